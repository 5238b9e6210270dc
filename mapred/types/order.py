"""Python's order for every type, made total: None first, NaN last, and enums as they were defined."""

from collections.abc import Iterator
from enum import Flag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Blobs, Column, Fixed, Ints, fields_of
from mapred.kernels import strings as spans
from mapred.types.datatype import Codec
from mapred.types.nested import AnyShape, Choice, Dictionary, Items, Nullable
from mapred.types.records import Record
from mapred.types.strings import BINARY, TEXT


def places(codec: Codec, column: Column) -> Ints:
    """Each row's place in the order, from 0 and with no gaps. Equal rows share one."""
    result = None
    for array in _criteria(codec, column):
        result = array if result is None else _dense(result * len(column) + array)
        if result.max(initial=-1) == len(column) - 1:
            break
    return np.zeros(len(column), np.int64) if result is None else result


def sorted_rows(codec: Codec, column: Column) -> Ints:
    """The stable order that sorts a column."""
    return argsorted(places(codec, column))


def argsorted(numbers: Ints) -> Ints:
    """A stable argsort. Each row rides in its number's low bits, as a plain sort is several times faster."""
    if not len(numbers):
        return np.arange(0)
    packed, row_bits = (numbers - numbers.min()).view(np.uint64), len(numbers).bit_length()
    lost = max(0, int(packed.max()).bit_length() + row_bits - 64)
    packed >>= lost
    packed <<= row_bits
    packed |= np.arange(len(numbers), dtype=np.uint64)
    packed.sort()
    packed &= (1 << row_bits) - 1
    rows: Ints = packed.view(np.int64)
    if lost and ((nearly := numbers[rows])[1:] < nearly[:-1]).any():
        rows = rows[np.argsort(nearly, kind="stable")]
    return rows


def _dense(array: NDArray[Any]) -> Ints:
    return np.unique(array, return_inverse=True)[1]


def _criteria(codec: Codec, column: Column) -> Iterator[Ints]:
    """Places to compare, each settling the ties of those before it."""
    if isinstance(codec, Record):
        for child, field in zip(codec.children, fields_of(column), strict=True):
            yield from _criteria(child, field)
    elif isinstance(column, Fixed):
        yield from map(_dense, column.array.reshape(len(column), column.width // column.array.itemsize).T)
    elif isinstance(column, Blobs) and codec in (TEXT, BINARY):
        yield spans.places(column.data, column.spans)  # UTF-8 sorts as its code points do.
    else:
        keys = [_comparable(codec, value) for value in codec.decode(column)]
        place = {key: i for i, key in enumerate(sorted(set(keys)))}
        yield np.array([place[key] for key in keys], np.int64)


def _comparable(codec: Codec, value: Any) -> Any:
    if isinstance(codec, Nullable):
        return () if value is None else (_comparable(codec.inner, value),)
    if isinstance(codec, Record):
        return tuple(map(_comparable, codec.children, codec.fields(value)))
    if isinstance(codec, Items):
        items = [_comparable(codec.item, item) for item in value]
        return tuple(sorted(items) if codec.unordered else items)
    if isinstance(codec, Dictionary):
        return tuple(sorted((_comparable(codec.key, k), _comparable(codec.value, v)) for k, v in value.items()))
    if isinstance(codec, Choice):
        return value if isinstance(value, int | str) else _position(value)
    if isinstance(codec, AnyShape) or isinstance(value, np.ndarray):
        return tuple(map(_number, value.reshape(-1).tolist()))
    return _number(value)


def _position(member: Any) -> int:
    return int(member.value) if isinstance(member, Flag) else list(type(member).__members__.values()).index(member)


def _number(value: Any) -> Any:
    if isinstance(value, complex):
        return _number(value.real), _number(value.imag)
    return (1,) if value != value else (0, value)
