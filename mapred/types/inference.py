"""Inferring a type for sort keys that have none declared. If no type fits, they are compared as objects.

Either way, the order is that of `types.order`. A class that defines its own `<` keeps it.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import lru_cache, reduce
from itertools import chain
from operator import attrgetter, itemgetter
from pathlib import PosixPath, PurePosixPath
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import Bools, Column, Struct, array_of, concat, fields_of, offsets_of
from mapred.columns.nested import List, Nullable, list_of, nullable_of
from mapred.errors import BadValue
from mapred.types.arrays import FixedArrayType
from mapred.types.casts import EXACT_FLOATS
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType, Digits
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.order import path_parts
from mapred.types.records import StructType
from mapred.types.scalars import FLOAT, INT, BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, TEXT
from mapred.types.temporal import DATE, DATETIME, DURATION, TIME, Zone, ZonedTimestampType

INFERRED_DECIMAL = DecimalType(Digits(38, 18))
"""The column for Decimals whose digits nobody has declared."""
NOTHING = IntegerType("nothing", np.int64)
"""The type of no values at all, which widens to any other."""

_LARGE_INT = IntegerType("large int", np.int64)  # for ints of which some would be rounded as floats
_HUGE_INT = DecimalType(Digits(38, 0))  # for ints past 64 signed bits, such as an unsigned hash
_INTEGERS_BY_WIDTH = (INT, _LARGE_INT, _HUGE_INT)
_WIDEST_TUPLE = 64  # Longer ones are lists, so that they do not take a column for each item.


class _ScalarKey(NamedTuple):
    """A type with no parts that sort keys may be inferred to have."""

    name: str
    """What stands for the type in a checkpoint's log and between ranks."""
    datatype: DataType
    classes: set[type]
    """The classes of the values that it is tried for."""


_INTEGERS: set[type] = {bool, int, *(np.dtype(code).type for code in "?bhilqBHILQ")}
# `infer` takes the first of these that holds all the values.
_LEAVES = (
    _ScalarKey("nothing", NOTHING, set()),
    _ScalarKey("int", INT, _INTEGERS),
    _ScalarKey("large int", _LARGE_INT, set()),
    _ScalarKey("huge int", _HUGE_INT, _INTEGERS),
    _ScalarKey("float", FLOAT, {*_INTEGERS, float, np.float16, np.float32, np.float64}),
    _ScalarKey("str", TEXT, {str, np.str_}),
    _ScalarKey("bytes", BINARY, {bytes, bytearray, np.bytes_}),
    _ScalarKey("date", DATE, {date}),
    _ScalarKey("datetime", DATETIME, {datetime}),
    _ScalarKey("instant", ZonedTimestampType(Zone("+00:00")), {datetime}),
    _ScalarKey("time", TIME, {time}),
    _ScalarKey("timedelta", DURATION, {timedelta}),
    _ScalarKey("datetime64", FixedArrayType(np.dtype("datetime64[ns]"), ()), {np.datetime64}),
    _ScalarKey("Decimal", INFERRED_DECIMAL, {Decimal}),
)


class Inferred(NamedTuple):
    """Some values in a column of the narrowest type that holds them."""

    datatype: DataType
    column: Column


class NoColumn(Exception):
    """The values fit no one type, so they can only be compared as objects."""


def infer(values: Sequence[Any]) -> Inferred:
    """Put some values in a column, or raise NoColumn."""
    classes = set(map(type, values))
    if NoneType in classes:
        valid = np.array([value is not None for value in values])
        return _optional(valid, infer([value for value in values if value is not None]))

    for leaf in _LEAVES:
        if classes <= leaf.classes:
            with suppress(BadValue, OverflowError):
                return _scalars(leaf.datatype, leaf.datatype.encode(values))

    if all(map(_is_sequence, classes)):
        return _infer_sequences(values, may_be_tuples=list not in classes)
    if any(map(_converter, classes)):
        return infer(list(map(_converted, values)))
    raise NoColumn


def _infer_sequences(values: Sequence[Sequence[Any]], *, may_be_tuples: bool) -> Inferred:
    """Put sequences in a column: of tuples if they may be and all have one small length, and else of lists."""
    lengths = list(map(len, values))
    width = lengths[0]
    if may_be_tuples and 0 < width <= _WIDEST_TUPLE and len(set(lengths)) == 1:
        fields = [infer(list(map(itemgetter(field), values))) for field in range(width)]
        return _tuple(fields)
    items = infer(list(chain.from_iterable(values)))
    return Inferred(ListType(list, items.datatype), List.from_offsets(offsets_of(lengths), items.column))


def infer_typed(datatype: DataType, column: Column) -> Inferred:
    """Give what `infer` would for a column's values, mostly without making Python objects of them."""
    if not len(column):
        return infer(())
    if isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        present = infer_typed(datatype.inner, nullable.present())
        return present if nullable.valid.all() else _optional(nullable.valid, present)
    if isinstance(datatype, ListType):
        dense = list_of(column).dense()
        items = infer_typed(datatype.item, dense.items)
        return Inferred(ListType(list, items.datatype), dense.with_children([items.column]))
    if isinstance(datatype, StructType) and _is_sequence(datatype.cls):
        return _tuple(list(map(infer_typed, datatype.children, fields_of(column))))
    if isinstance(datatype, BooleanType | IntegerType | FloatType):
        number = FLOAT if isinstance(datatype, FloatType) else INT
        with suppress(BadValue):
            return _scalars(number, number.cast(datatype, column))
    if any(leaf.datatype == datatype for leaf in _LEAVES):
        return Inferred(datatype, column)
    return infer(datatype.decode(column))


def unified(datatypes: Iterable[DataType | None]) -> DataType | None:
    """Find the narrowest type that holds the values of all these inferred ones. None stands for objects."""
    widest: DataType = NOTHING
    try:
        for datatype in datatypes:
            if datatype is None:
                return None
            widest = _wider(widest, datatype)
    except NoColumn:
        return None
    return widest


def _wider(first: DataType, second: DataType) -> DataType:
    """Find the narrowest type that holds the values of two inferred ones, or raise NoColumn."""
    if first in (second, NOTHING):
        return second
    if second == NOTHING:
        return first

    both = (first, second)
    if all(each in _INTEGERS_BY_WIDTH for each in both):
        return max(both, key=_INTEGERS_BY_WIDTH.index)
    if INT in both and FLOAT in both:
        return FLOAT
    if any(isinstance(each, OptionalType) for each in both):
        return OptionalType(_wider(required(first), required(second)))
    if all(isinstance(each, StructType) for each in both) and len(first.children) == len(second.children):
        return StructType(list(map(_wider, first.children, second.children)))
    if all(isinstance(each, StructType | ListType) for each in both):
        return ListType(list, reduce(_wider, [*first.children, *second.children]))
    raise NoColumn


def widened(column: Column, datatype: DataType, wider: DataType) -> Column:
    """Convert a column of an inferred type to one that `unified` gave for it."""
    if datatype == wider:
        return column
    if datatype == NOTHING:
        return wider.empty()
    if isinstance(wider, OptionalType):
        nullable = column if isinstance(column, Nullable) else Nullable.of_all(column)
        return Nullable.of_present(nullable.valid, widened(nullable.present(), required(datatype), wider.inner))
    if isinstance(wider, StructType):
        return Struct(*map(widened, fields_of(column), datatype.children, wider.children))
    if wider == _LARGE_INT:  # Its column is that of an int.
        return column
    if not isinstance(wider, ListType):
        return wider.cast(INT, column)
    if isinstance(datatype, ListType):
        dense = list_of(column).dense()
        return dense.with_children([widened(dense.items, datatype.item, wider.item)])
    fields = zip(fields_of(column), datatype.children, strict=True)
    return _as_lists([widened(field, child, wider.item) for field, child in fields])


def _as_lists(fields: Sequence[Column]) -> List:
    """Turn tuples, whose fields are all of one type, into lists."""
    width = len(fields)
    count = len(fields[0])
    row_by_row = np.arange(width * count).reshape(width, -1).T.reshape(-1)
    return List.from_offsets(np.arange(count + 1) * width, concat(fields)[row_by_row])


def describe(datatype: DataType | None) -> Any:
    """Spell an inferred type in what msgpack and JSON can carry. Checkpoints hold these, so they cannot change."""
    if datatype is None:
        return "object"
    if isinstance(datatype, OptionalType):
        return ["optional", describe(datatype.inner)]
    if isinstance(datatype, ListType):
        return ["list", describe(datatype.item)]
    if isinstance(datatype, StructType):
        return ["tuple", *map(describe, datatype.children)]
    return next(leaf.name for leaf in _LEAVES if leaf.datatype == datatype)


def described(description: Any) -> DataType | None:
    """Undo `describe`."""
    return None if description == "object" else _described(description)


def _described(description: Any) -> DataType:
    if isinstance(description, str):
        return next(leaf.datatype for leaf in _LEAVES if leaf.name == description)
    wrapper, *inside = description
    children = list(map(_described, inside))
    if wrapper == "tuple":
        return StructType(children)
    if wrapper == "optional":
        return OptionalType(*children)
    return ListType(list, *children)


def comparable(value: Any) -> tuple[Any, ...]:
    """Give an object that compares under `<` as the value would in a column.

    It is a tuple, whose first item is 0 for None, 2 for a NaN or NaT, and 1 for all that lies between.
    """
    if value is None:
        return (0,)
    value = _converted(value)
    if _is_sequence(type(value)):
        return 1, tuple(map(comparable, value))
    if isinstance(value, float | Decimal | np.generic) and value != value:
        return (2,)
    if type(value) is datetime and value.utcoffset() is not None:  # Within one zone, Python compares wall clocks.
        return 1, value.astimezone(UTC)
    if isinstance(value, np.integer | np.bool_):
        return 1, value.item()
    return 1, value


def _scalars(datatype: DataType, column: Column) -> Inferred:
    """Pair a column of scalars with its type. Ints count as large if a float might not hold one of them exactly."""
    if datatype == INT and len(column):
        numbers = array_of(column)
        if numbers.min() < -EXACT_FLOATS or numbers.max() > EXACT_FLOATS:
            return Inferred(_LARGE_INT, column)
    return Inferred(datatype, column)


def _optional(valid: Bools, present: Inferred) -> Inferred:
    """Put None in the rows that are not `valid`, among the values that are `present`."""
    return Inferred(OptionalType(present.datatype), Nullable.of_present(valid, present.column))


def _tuple(fields: Sequence[Inferred]) -> Inferred:
    """Join the columns of some fields into one of tuples."""
    return Inferred(StructType([field.datatype for field in fields]), Struct(*(field.column for field in fields)))


def _is_sequence(cls: Any) -> bool:
    """Tell whether a class compares as a tuple or a list does."""
    return cls.__lt__ is tuple.__lt__ or cls.__lt__ is list.__lt__


def _converted(value: Any) -> Any:
    """Give a plainer value that sorts in the same place, or the value itself if there is none."""
    convert = _converter(value.__class__)
    return convert(value) if convert else value


@lru_cache(maxsize=256)
def _converter(cls: Any) -> Callable[[Any], Any] | None:
    """Give a function that turns the values of a class into plainer ones in the same order, if there is one."""
    owner = next(base for base in cls.__mro__ if "__lt__" in vars(base))  # the class that defines its `<`
    if cls in (bool, int, str):
        return None
    if owner is int:
        return int.__index__
    if owner is str:
        return str.__str__

    if issubclass(cls, Enum) and owner is object:
        if issubclass(cls, Flag):
            return attrgetter("value")
        positions = {member: position for position, member in enumerate(cls)}
        return positions.__getitem__

    has_generated_order = getattr(vars(owner).get("__dataclass_params__"), "order", False)
    if has_generated_order:
        return _tuple_of_attributes([field.name for field in dataclasses.fields(owner) if field.compare])
    if dataclasses.is_dataclass(cls) and owner is object:
        return _tuple_of_attributes([field.name for field in dataclasses.fields(cls)])

    if owner is dict:
        return lambda mapping: sorted(mapping.items(), key=comparable)
    if owner in (set, frozenset):
        return lambda items: sorted(items, key=comparable)
    if cls is np.ndarray:
        return lambda array: list(array.flat)
    if cls in (complex, np.complex64, np.complex128):
        return lambda number: (number.real, number.imag) if number == number else (np.nan, 0.0)
    if cls in (PosixPath, PurePosixPath):
        return path_parts
    if (cls.__module__, cls.__name__) == ("uuid", "UUID"):
        return attrgetter("bytes")
    return None


def _tuple_of_attributes(names: Sequence[str]) -> Callable[[Any], Any]:
    """Give a function that turns a record into the tuple of its attributes with these names."""
    return lambda record: tuple([getattr(record, name) for name in names])
