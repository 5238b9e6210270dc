"""Refusing, before any input is read, an undecorated function that plainly cannot do what it is asked.

It need have no annotations, and those that it has may be wider than its records. So in doubt it passes.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_origin

from mapred.batch.batch import Batch
from mapred.errors import UsageError, brief
from mapred.types.annotations import datatype_for
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.nested import ListType, required
from mapred.types.records import StructType
from mapred.types.scalars import TRUTH, BooleanType, FloatType, IntegerType
from mapred.types.strings import TEXT
from mapred.udf.signatures import Signature


def require_one_argument(function: Callable[..., Any] | None, method: str, given: DataType) -> None:
    if function is not None and not callable(function):
        raise UsageError(f"{method} needs a function of one record, such as a lambda, not {brief(function)}")
    if (signature := _signature(function)) is None:
        return
    try:
        signature.python.bind(None)
    except TypeError:
        pair = isinstance(given, StructType) and len(given.children) == len(signature.positional)
        remedy = "take the whole tuple, as in lambda pair: pair[0]" if pair else "bind the rest with functools.partial"
        raise signature.error(f"takes {signature.python}, but {method} gives it one {given.name}; {remedy}") from None


def require_fit(function: Callable[..., Any], method: str, given: DataType, gives: DataType) -> None:
    """For a function from one record of type `given` to one result of type `gives`."""
    require_one_argument(function, method, given)
    if (signature := _signature(function)) is None:
        return
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise signature.error(f"must return one result for {method}; if it yields, use @mapper and map(f)")
    takes = _hint(signature, signature.positional[0].name)
    if get_origin(takes) is Batch:
        raise signature.error(f"takes a Batch, but {method} gives it one {given.name}; decorate it with @mapper")
    if other := _clashing(takes, given):
        raise signature.error(
            f"takes {other.name}, but {method} gives it {given.name}; change its annotation, or convert them with map"
        )
    if gives is not TRUTH and (other := _clashing(_hint(signature, "return"), gives)):
        raise signature.error(f"returns {other.name}, but {method} was told {gives.name}; give both the same type")


def require_merge_fit(merge: Callable[..., Any], owner: str, state: DataType) -> None:
    """For the `merge` that takes a key and a list of the states that `owner` gives."""
    if (signature := _signature(merge)) is None or len(signature.positional) != 2:
        return
    for verb, name, wanted in (
        ("takes", signature.positional[1].name, ListType(list, state)),
        ("returns", "return", state),
    ):
        if other := _clashing(_hint(signature, name), wanted):
            raise signature.error(
                f"{verb} {other.name}, but as the merge= of {owner} it must take a key and a list[{state.name}], "
                f"and return one {state.name}"
            )


def _signature(function: Any) -> Signature | None:
    with suppress(TypeError, ValueError):  # Many builtins have none.
        return Signature(function, {})
    return None


def _hint(signature: Signature, name: str) -> Any:
    with suppress(Exception):
        return signature.hint(name)
    return None


def _clashing(annotation: Any, datatype: DataType) -> DataType | None:
    """The annotation's type, if no value can be of both."""
    with suppress(Exception):
        return declared if _clash(declared := datatype_for(annotation), datatype) else None
    return None


def _clash(first: DataType, second: DataType) -> bool:
    first, second = required(first), required(second)
    if type(first) is type(second) and isinstance(first, StructType | ListType):
        return len(first.children) != len(second.children) or any(map(_clash, first.children, second.children))
    return len({_family(first), _family(second)} - {None}) > 1


def _family(datatype: DataType) -> str | None:
    if isinstance(datatype, BooleanType | IntegerType | FloatType | DecimalType):
        return "number"
    return "sequence" if isinstance(datatype, StructType | ListType) else "text" if datatype == TEXT else None
