"""Python's order for every type, made total: None first, NaN last, and enums as they were defined."""

from collections.abc import Iterator
from enum import Flag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Column, Ints, Primitive, fields_of
from mapred.kernels import strings
from mapred.types.datatype import DataType
from mapred.types.nested import EnumType, ListType, MapType, NdArrayType, OptionalType
from mapred.types.records import StructType
from mapred.types.strings import BINARY, TEXT


def dense_rank(datatype: DataType, column: Column) -> Ints:
    """Each row's place in the order, from 0 and with no gaps. Equal rows share one."""
    result = None
    for array in _criteria(datatype, column):
        result = array if result is None else _dense(result * len(column) + array)
        if result.max(initial=-1) == len(column) - 1:
            break
    return np.zeros(len(column), np.int64) if result is None else result


def sorted_rows(datatype: DataType, column: Column) -> Ints:
    """The stable order that sorts a column."""
    return argsorted(dense_rank(datatype, column))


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


def _criteria(datatype: DataType, column: Column) -> Iterator[Ints]:
    """Places to compare, each settling the ties of those before it."""
    if isinstance(datatype, StructType):
        for child, field in zip(datatype.children, fields_of(column), strict=True):
            yield from _criteria(child, field)
    elif isinstance(column, Primitive):
        yield from map(_dense, column.array.reshape(len(column), column.width // column.array.itemsize).T)
    elif isinstance(column, Binary) and datatype in (TEXT, BINARY):
        yield strings.dense_rank(column.data, column.spans)  # UTF-8 sorts as its code points do.
    else:
        keys = [_comparable(datatype, value) for value in datatype.decode(column)]
        place = {key: i for i, key in enumerate(sorted(set(keys)))}
        yield np.array([place[key] for key in keys], np.int64)


def _comparable(datatype: DataType, value: Any) -> Any:
    if isinstance(datatype, OptionalType):
        return () if value is None else (_comparable(datatype.inner, value),)
    if isinstance(datatype, StructType):
        return tuple(map(_comparable, datatype.children, datatype.fields(value)))
    if isinstance(datatype, ListType):
        items = [_comparable(datatype.item, item) for item in value]
        return tuple(sorted(items) if datatype.unordered else items)
    if isinstance(datatype, MapType):
        return tuple(sorted((_comparable(datatype.key, k), _comparable(datatype.value, v)) for k, v in value.items()))
    if isinstance(datatype, EnumType):
        return value if isinstance(value, int | str) else _position(value)
    if isinstance(datatype, NdArrayType) or isinstance(value, np.ndarray):
        return tuple(map(_number, value.reshape(-1).tolist()))
    return _number(value)


def _position(member: Any) -> int:
    return int(member.value) if isinstance(member, Flag) else list(type(member).__members__.values()).index(member)


def _number(value: Any) -> Any:
    if isinstance(value, complex):
        return _number(value.real), _number(value.imag)
    return (1,) if value != value else (0, value)
