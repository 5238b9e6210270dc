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
    """Raise UsageError if `method` cannot call a function with just one record. None passes."""
    if function is not None and not callable(function):
        raise UsageError(f"{method} needs a function of one record, such as a lambda, not {brief(function)}")
    signature = _signature(function)
    if signature is None:
        return

    try:
        signature.python.bind(None)
    except TypeError:
        takes_each_field = isinstance(given, StructType) and len(given.children) == len(signature.positional)
        if takes_each_field:
            remedy = "take the whole tuple, as in lambda pair: pair[0]"
        else:
            remedy = "bind the rest with functools.partial"
        raise signature.error(f"takes {signature.python}, but {method} gives it one {given.name}; {remedy}") from None


def require_fit(function: Callable[..., Any], method: str, given: DataType, gives: DataType) -> None:
    """Raise UsageError if a function plainly cannot turn one record of type `given` into one of type `gives`."""
    require_one_argument(function, method, given)
    signature = _signature(function)
    if signature is None:
        return
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise signature.error(f"must return one result for {method}; if it yields, use @mapper and map(f)")

    takes = _hint(signature, signature.positional[0].name)
    if get_origin(takes) is Batch:
        raise signature.error(f"takes a Batch, but {method} gives it one {given.name}; decorate it with @mapper")
    clash = _clashing(takes, given)
    if clash:
        raise signature.error(
            f"takes {clash.name}, but {method} gives it {given.name}; change its annotation, or convert them with map"
        )

    if gives is TRUTH:  # A filter may return anything.
        return
    clash = _clashing(_hint(signature, "return"), gives)
    if clash:
        raise signature.error(f"returns {clash.name}, but {method} was told {gives.name}; give both the same type")


def require_merge_fit(merge: Callable[..., Any], owner: str, state: DataType) -> None:
    """Raise UsageError if a `merge` of a key and a list plainly cannot join the states that its `owner` gives."""
    signature = _signature(merge)
    if signature is None or len(signature.positional) != 2:
        return

    def require(verb: str, annotation: Any, wanted: DataType) -> None:
        clash = _clashing(annotation, wanted)
        if clash:
            raise signature.error(
                f"{verb} {clash.name}, but as the merge= of {owner} it must take a key and a list[{state.name}], "
                f"and return one {state.name}"
            )

    require("takes", _hint(signature, signature.positional[1].name), ListType(list, state))
    require("returns", _hint(signature, "return"), state)


def _signature(function: Any) -> Signature | None:
    with suppress(TypeError, ValueError):  # Many builtins have none.
        return Signature(function, {})
    return None


def _hint(signature: Signature, name: str) -> Any:
    """Give the annotation of a parameter or of "return", or None if it is missing or cannot be evaluated."""
    with suppress(Exception):
        return signature.hint(name)
    return None


def _clashing(annotation: Any, datatype: DataType) -> DataType | None:
    """Give the annotation's type if no value can be both of that and of `datatype`. In doubt, give None."""
    with suppress(Exception):
        declared = datatype_for(annotation)
        if _clash(declared, datatype):
            return declared
    return None


def _clash(first: DataType, second: DataType) -> bool:
    """Tell whether it is certain that no value but None can be of both types."""
    first = required(first)
    second = required(second)
    if type(first) is type(second) and isinstance(first, StructType | ListType):
        return len(first.children) != len(second.children) or any(map(_clash, first.children, second.children))
    families = {_family(first), _family(second)} - {None}
    return len(families) > 1


def _family(datatype: DataType) -> str | None:
    """Say whether a type is a number, a sequence or text. It gives None for all others, which clash with nothing."""
    if isinstance(datatype, BooleanType | IntegerType | FloatType | DecimalType):
        return "number"
    if isinstance(datatype, StructType | ListType):
        return "sequence"
    if datatype == TEXT:
        return "text"
    return None
