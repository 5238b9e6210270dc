"""Running any callable over records, as `filter`, `map(f, U)`, `key_by` and sort keys do."""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_origin

from mapred.batch.batch import Batch
from mapred.errors import UsageError, brief
from mapred.types.annotations import datatype_for
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.nested import required
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, BooleanType, FloatType, IntegerType
from mapred.types.scalars import TRUTH as TRUTH
from mapred.types.strings import TEXT
from mapred.udf.functions import Function, Mapper
from mapred.udf.mapper import MapperRunner
from mapred.udf.signatures import Call, MapperTypes, Result, Signature
from mapred.udf.task import TaskContext


def runner_for(
    task: TaskContext,
    method: str,
    function: Callable[..., Any],
    given: DataType,
    gives: DataType,
    producer: str = "the dataset holds",
) -> MapperRunner:
    """A runner that gives one result of type `gives` for each record. A mapper may do that a Batch at a time.

    Raises UsageError, which names the `method` of Dataset, if it is plain that the function cannot.
    """
    if isinstance(function, Mapper):
        call = Call(given, producer, function.bind({}))
        types = function.types_in(call)
        wanted = BOOL if gives is TRUTH else gives
        if types.gives.many or types.gives.batched != types.batched or not wanted.compatible(types.gives.datatype):
            each = f"{'any number of ' * types.gives.many}{types.gives.datatype.name}"
            raise function.signature.error(f"gives {each}, but {method} needs one {wanted.name} for each record")
        return MapperRunner(task, function.signature.name, call.function, types, given)
    if not callable(function) or isinstance(function, Function):
        raise UsageError(f"{method} needs a function of one record, such as a lambda, not {name_of(function)}")
    with suppress(ValueError, TypeError):  # Many builtins have no signature.
        _require_fit(Signature(function, {}), method, given, producer)
    name = name_of(function)
    types = MapperTypes(None, given, False, Result(gives, many=False, batched=False))
    return MapperRunner(task, name if name.isidentifier() else f"{method}({name})", function, types, given)


def name_of(function: object) -> str:
    """What a message calls a function. A lambda goes by its place."""
    name = getattr(function, "__name__", None)
    if name == "<lambda>" and inspect.isfunction(function):
        return f"lambda at {os.path.basename(function.__code__.co_filename)}:{function.__code__.co_firstlineno}"
    if isinstance(name, str):
        return name
    return f"<{type(function).__name__}>" if callable(function) else brief(function)


def _require_fit(signature: Signature, method: str, given: DataType, producer: str) -> None:
    try:
        signature.python.bind(None)
    except TypeError:
        pair = isinstance(given, StructType) and len(given.children) == len(signature.positional)
        remedy = "take the whole tuple, as in lambda pair: pair[0]" if pair else "bind the rest with functools.partial"
        raise signature.error(f"takes {signature.python}, but {method} gives it one {given.name}; {remedy}") from None
    if inspect.isgeneratorfunction(signature.function):
        raise signature.error(f"yields, but {method} needs one result for each record; use @mapper and map(f)")
    try:
        hint = signature.hint(signature.positional[0].name)
        takes = None if get_origin(hint) is Batch else datatype_for(hint)
    except Exception:  # It need have no annotation, and may have any.
        return
    if takes is None:
        raise signature.error(f"takes a Batch, but {method} gives it one {given.name}; decorate it with @mapper")
    if _clash(takes, given):
        raise signature.error(f"takes {takes.name}, but {method} gives it what {producer}, {given.name}")


def _clash(first: DataType, second: DataType) -> bool:
    """Whether no value can be of both types. In doubt it says no, as a plain function's annotations bind nobody."""
    first, second = required(first), required(second)
    if isinstance(first, StructType) and isinstance(second, StructType):
        return len(first.children) != len(second.children) or any(map(_clash, first.children, second.children))
    return len({_family(first), _family(second)} - {None}) > 1


def _family(datatype: DataType) -> str | None:
    if isinstance(datatype, BooleanType | IntegerType | FloatType | DecimalType):
        return "number"
    return "record" if isinstance(datatype, StructType) else "text" if datatype == TEXT else None
