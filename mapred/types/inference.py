"""Sort keys that have no declared type: a column for them where one fits, and else objects in the same order.

The order is that of `types.order`. A class that defines its own `<` keeps it.
"""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import lru_cache, reduce
from itertools import chain
from operator import attrgetter, itemgetter
from pathlib import PosixPath, PurePosixPath
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from mapred.columns.column import Column, Struct, array_of, concat, fields_of, offsets_of
from mapred.columns.nested import List, Nullable, list_of, nullable_of
from mapred.errors import BadValue
from mapred.types.arrays import FixedArrayType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType, Digits
from mapred.types.nested import ListType, OptionalType
from mapred.types.order import path_parts
from mapred.types.records import StructType
from mapred.types.scalars import FLOAT, INT, BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, TEXT
from mapred.types.temporal import DATE, DATETIME, DURATION, TIME, Zone, ZonedTimestampType

Kind: TypeAlias = Any
"""An inferred type, in a form that msgpack carries: a name, ["optional", kind], ["list", kind] or ["tuple", *kinds]."""

NOTHING = "nothing"
"""The kind of no values at all, which widens to any other."""
OBJECT = "object"
"""The kind of values that fit no column."""

INFERRED_DECIMAL = DecimalType(Digits(38, 18))
"""The column for Decimals whose digits nobody has declared."""

_INTEGERS: set[type] = {bool, int, *(np.dtype(code).type for code in "?bhilqBHILQ")}
_LEAVES: dict[str, tuple[set[type], DataType]] = {
    NOTHING: (set(), INT),
    "int": (_INTEGERS, INT),
    "large int": (set(), INT),  # Some would be rounded as floats.
    "huge int": (_INTEGERS, DecimalType(Digits(38, 0))),  # such as an unsigned hash
    "float": ({*_INTEGERS, float, np.float16, np.float32, np.float64}, FLOAT),
    "str": ({str, np.str_}, TEXT),
    "bytes": ({bytes, bytearray, np.bytes_}, BINARY),
    "date": ({date}, DATE),
    "datetime": ({datetime}, DATETIME),
    "instant": ({datetime}, ZonedTimestampType(Zone("+00:00"))),
    "time": ({time}, TIME),
    "timedelta": ({timedelta}, DURATION),
    "datetime64": ({np.datetime64}, FixedArrayType(np.dtype("datetime64[ns]"), ())),
    "Decimal": ({Decimal}, INFERRED_DECIMAL),
}
_WIDEST_TUPLE = 64  # Longer ones are lists, so that they do not take a column for each item.


class NoColumn(Exception):
    """The values are of the kind OBJECT."""


def infer(values: Sequence[Any]) -> tuple[Kind, Column]:
    """The narrowest kind of these values, and their column. Raises NoColumn if there is none."""
    classes = set(map(type, values))
    if NoneType in classes:
        kind, present = infer([value for value in values if value is not None])
        return ["optional", kind], Nullable.of_present(np.array([value is not None for value in values]), present)
    for name, (accepted, datatype) in _LEAVES.items():
        if classes <= accepted:
            with suppress(BadValue, OverflowError):
                return _leaf(name, datatype.encode(values))
    if all(map(_is_sequence, classes)):
        lengths = set(map(len, values))
        if len(lengths) == 1 and 0 < (width := lengths.pop()) <= _WIDEST_TUPLE and list not in classes:
            return _tuple([infer(list(map(itemgetter(i), values))) for i in range(width)])
        kind, items = infer(list(chain.from_iterable(values)))
        return ["list", kind], List.from_offsets(offsets_of(list(map(len, values))), items)
    if any(map(_converter, classes)):
        return infer(list(map(_converted, values)))
    raise NoColumn


def infer_typed(datatype: DataType, column: Column) -> tuple[Kind, Column]:
    """What `infer` gives for a column's values, mostly without making them."""
    if not len(column):
        return infer(())
    if isinstance(datatype, OptionalType):
        valid = nullable_of(column).valid
        kind, present = infer_typed(datatype.inner, nullable_of(column).present())
        return (kind, present) if valid.all() else (["optional", kind], Nullable.of_present(valid, present))
    if isinstance(datatype, ListType):
        dense = list_of(column).dense()
        kind, items = infer_typed(datatype.item, dense.items)
        return ["list", kind], dense.with_children([items])
    if isinstance(datatype, StructType) and _is_sequence(datatype.cls):
        return _tuple(list(map(infer_typed, datatype.children, fields_of(column))))
    if isinstance(datatype, BooleanType | IntegerType | FloatType):
        name = "float" if isinstance(datatype, FloatType) else "int"
        with suppress(BadValue):
            return _leaf(name, _LEAVES[name][1].cast(datatype, column))
    for name, (accepted, leaf) in _LEAVES.items():
        if accepted and leaf == datatype:
            return name, column
    return infer(datatype.decode(column))


def unified(first: Kind, second: Kind) -> Kind:
    """The narrowest kind that holds the values of both."""
    if first == second or NOTHING in (first, second):
        return second if first == NOTHING else first
    (head, *parts), (other_head, *other_parts) = ([kind] if isinstance(kind, str) else kind for kind in (first, second))
    heads = {head, other_head}
    if heads <= {"int", "large int", "huge int"} or heads == {"int", "float"}:
        return max(heads, key=list(_LEAVES).index)
    if "optional" in heads:
        wider = ["optional", unified(_required(first), _required(second))]
    elif heads == {"tuple"} and len(parts) == len(other_parts):
        wider = ["tuple", *map(unified, parts, other_parts)]
    elif heads <= {"tuple", "list"}:
        wider = ["list", reduce(unified, parts + other_parts)]
    else:
        return OBJECT
    return OBJECT if OBJECT in wider else wider


def widened(column: Column, kind: Kind, wider: Kind) -> Column:
    """A column of one kind as another that `unified` gave for it."""
    if kind == wider:
        return column
    if kind == NOTHING:
        return empty(wider)
    if isinstance(wider, str):
        return _LEAVES[wider][1].cast(INT, column)
    if wider[0] == "optional":
        nullable = column if isinstance(column, Nullable) else Nullable.of_all(column)
        return Nullable.of_present(nullable.valid, widened(nullable.present(), _required(kind), wider[1]))
    if wider[0] == "tuple":
        return Struct(*map(widened, fields_of(column), kind[1:], wider[1:]))
    if isinstance(column, List):
        dense = column.dense()
        return dense.with_children([widened(dense.items, kind[1], wider[1])])
    fields = [widened(field, part, wider[1]) for field, part in zip(fields_of(column), kind[1:], strict=True)]
    row_by_row = np.arange(len(fields) * len(column)).reshape(len(fields), -1).T.reshape(-1)
    return List.from_offsets(np.arange(len(column) + 1) * len(fields), concat(fields)[row_by_row])


def empty(kind: Kind) -> Column:
    if isinstance(kind, str):
        return _LEAVES[kind][1].empty()
    parts = list(map(empty, kind[1:]))
    if kind[0] == "tuple":
        return Struct(*parts)
    return Nullable.of_all(parts[0]) if kind[0] == "optional" else List.from_offsets(offsets_of([]), parts[0])


def comparable(value: Any) -> tuple[Any, ...]:
    """An object that compares under `<` as the value would in a column."""
    if value is None:
        return (0,)
    value = _converted(value)
    if _is_sequence(type(value)):
        return 1, tuple(map(comparable, value))
    if isinstance(value, float | Decimal | np.generic) and value != value:
        return (2,)
    if type(value) is datetime and value.utcoffset() is not None:  # Within one zone, Python compares wall clocks.
        return 1, value.astimezone(UTC)
    return 1, value.item() if isinstance(value, np.integer | np.bool_) else value


def _leaf(name: str, column: Column) -> tuple[Kind, Column]:
    if name == "int" and len(column) and not -(2**53) <= array_of(column).min() <= array_of(column).max() <= 2**53:
        return "large int", column
    return name, column


def _tuple(fields: list[tuple[Kind, Column]]) -> tuple[Kind, Column]:
    kinds, columns = zip(*fields, strict=True)
    return ["tuple", *kinds], Struct(*columns)


def _required(kind: Kind) -> Kind:
    return kind[1] if kind[0] == "optional" else kind


def _is_sequence(cls: Any) -> bool:
    return cls.__lt__ is tuple.__lt__ or cls.__lt__ is list.__lt__


def _converted(value: Any) -> Any:
    convert = _converter(value.__class__)
    return convert(value) if convert else value


@lru_cache(maxsize=256)
def _converter(cls: Any) -> Callable[[Any], Any] | None:
    """How to get plainer values in the same order, if there are any."""
    owner = next(base for base in cls.__mro__ if "__lt__" in vars(base))
    if owner in (int, str):
        return None if cls in (bool, int, str) else int.__index__ if owner is int else str.__str__
    if issubclass(cls, Enum) and owner is object:
        return attrgetter("value") if issubclass(cls, Flag) else {member: i for i, member in enumerate(cls)}.__getitem__
    generated = getattr(vars(owner).get("__dataclass_params__"), "order", False)
    if generated or (dataclasses.is_dataclass(cls) and owner is object):
        fields = dataclasses.fields(owner if generated else cls)
        names = [field.name for field in fields if field.compare or not generated]
        return lambda record: tuple([getattr(record, name) for name in names])
    if owner in (set, frozenset, dict):
        return lambda items: sorted(items.items() if owner is dict else items, key=comparable)
    if cls is np.ndarray:
        return lambda array: list(array.flat)
    if cls in (complex, np.complex64, np.complex128):
        return lambda number: (number.real, number.imag) if number == number else (np.nan, 0.0)
    if cls in (PosixPath, PurePosixPath):
        return path_parts
    return attrgetter("bytes") if (cls.__module__, cls.__name__) == ("uuid", "UUID") else None
