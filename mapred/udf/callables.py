"""Running any callable over records, as `filter`, `map(f, U)` and `key_by` do."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from mapred.errors import UsageError, brief
from mapred.types.datatype import DataType
from mapred.types.scalars import BOOL, TRUTH
from mapred.udf.fit import require_fit
from mapred.udf.functions import Function, Mapper
from mapred.udf.mapper import MapperRunner
from mapred.udf.signatures import Call, MapperTypes, Result
from mapred.udf.task import TaskContext


def runner_for(
    task: TaskContext,
    method: str,
    function: Callable[..., Any],
    given: DataType,
    gives: DataType,
    producer: str,
) -> MapperRunner:
    """Make a runner that gives one result of type `gives` for each record. A mapper may do that a Batch at a time.

    Raises UsageError, which names the `method` of Dataset, if it is plain that the function cannot. `producer` is how
    a message introduces the type that the function is `given`.
    """
    if isinstance(function, Mapper):
        call = Call(given, producer, function.bind(function.snapshot({})))
        types = function.types_in(call)
        wanted = BOOL if gives is TRUTH else gives
        if types.gives.many or types.gives.batched != types.batched or not wanted.compatible(types.gives.datatype):
            how_many = "any number of " if types.gives.many else ""
            raise function.signature.error(
                f"gives {how_many}{types.gives.datatype.name}, but {method} needs one {wanted.name} for each record"
            )
        return MapperRunner(task, function.signature.name, call.function, types, given)

    if not callable(function) or isinstance(function, Function):
        raise UsageError(f"{method} needs a function of one record, such as a lambda, not {name_of(function)}")
    require_fit(function, method, given, gives)
    name = name_of(function)
    if not name.isidentifier():
        name = f"{method}({name})"
    types = MapperTypes(annotation=None, takes=given, batched=False, gives=Result(gives, many=False, batched=False))
    return MapperRunner(task, name, function, types, given)


def name_of(function: object) -> str:
    """Give the name by which a message calls a function. A lambda goes by its file and line."""
    name = getattr(function, "__name__", None)
    if name == "<lambda>" and inspect.isfunction(function):
        return f"lambda at {os.path.basename(function.__code__.co_filename)}:{function.__code__.co_firstlineno}"
    if isinstance(name, str):
        return name
    if callable(function):
        return f"<{type(function).__name__}>"
    return brief(function)
