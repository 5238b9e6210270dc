"""From a row of the input's columns to a value. Where the columns lie is passed in parameters, anew for each run."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Dictionary
from mapred.compiler import types
from mapred.compiler.emitter import Emitter
from mapred.compiler.held_types import SCALAR_TYPES, held_type
from mapred.compiler.ir import Word
from mapred.compiler.library.arrays import load_number
from mapred.compiler.library.list_memory import ITEMS, SIZE, new_list
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.types import NONE, ArrayType, NumpyScalar, Opaque, Packed, unify
from mapred.compiler.values import Value, record
from mapred.kernels.runtime import address_of
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import MapType, SetType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.enums import CategoricalType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, TEXT

Path: TypeAlias = tuple[int, ...]
"""Names a column inside another: the child to take at each level."""

_ZERO = np.zeros(1, np.int32)


def column_at(root: Column, path: Path) -> Column:
    return reduce(lambda column, index: column.children[index], path, root)


def is_mutable(held_as: types.Type) -> bool:
    return any(isinstance(each, types.ListPointer | types.TableType) for each in held_as.walk())


class ColumnRow(NamedTuple):
    """The column that a value was read from, and its row there. For a Dictionary, that is a row of its `values`."""

    path: Path
    datatype: DataType
    row: Word


class Inputs:
    def __init__(self, e: Emitter) -> None:
        self._emitter = e
        self._bindings: list[tuple[slice, Path, Callable[[Any], Sequence[int]]]] = []
        self._sources: dict[tuple[Word, ...], ColumnRow] = {}
        self._fields: dict[tuple[types.Type, tuple[Word, ...]], ColumnRow] = {}
        self._row: Word | None = None
        self.texts: dict[Path, tuple[Word, Word]] = {}
        """The address and the size of the data of each column of text."""

    def bind(self, root: Column, parameters: NDArray[np.int64]) -> None:
        for slots, path, describe in self._bindings:
            parameters[slots] = describe(column_at(root, path))

    def source_of(self, value: Value) -> ColumnRow | None:
        """For text or an array that is just as it was read, or a value that can only be passed on."""
        if type(value.type) is Opaque:
            return ColumnRow(value.type.source, value.type.datatype, value.word)
        return self._sources.get(value.words)

    def _parameters(self, path: Path, count: int, describe: Callable[[Any], Sequence[int]]) -> list[Word]:
        first = self._emitter.new_parameters(count)
        self._bindings.append((slice(first, first + count), path, describe))
        return [self._emitter.parameter(first + i) for i in range(count)]

    def _address(self, path: Path, array: str, row: Word) -> Word:
        """Of a row in the array that a column has under this name."""

        def describe(column: Column) -> Sequence[int]:
            found = getattr(column, array)
            return address_of(found), found.strides[0]

        start, stride = self._parameters(path, 2, describe)
        return start + row * stride

    def field_of(self, value: Value) -> ColumnRow | None:
        """For a value that is a field of the record at hand, or the whole record, and cannot have been changed."""
        return self._fields.get((value.type, value.words))

    def load(self, datatype: DataType, path: Path, row: Word) -> Value:
        value = self._loaded(datatype, path, row)
        if row is self._row and value.words and not is_mutable(value.type):
            self._fields[value.type, value.words] = ColumnRow(path, datatype, row)
        return value

    def arguments(self, datatypes: Sequence[DataType], row: Word) -> list[Value]:
        """Load the record at hand."""
        self._row = row
        return [self.load(each, (position,), row) for position, each in enumerate(datatypes)]

    def _loaded(self, datatype: DataType, path: Path, row: Word) -> Value:
        e = self._emitter
        match datatype:
            case StructType():
                fields = [self.load(child, (*path, i), row) for i, child in enumerate(datatype.children)]
                return record(fields, datatype.cls)
            case OptionalType():
                return self._optional(datatype, path, row)
            case ListType():
                return self._list(datatype, path, row)
            case CategoricalType():
                code = e.code.load(self._address(path, "array", row), "i", 4)
                return e.call(operator.getitem, list(datatype.members), e.value(types.INT, code))
            case FixedArrayType() if datatype.dims and datatype.dtype.kind in "biuf":
                return self._array(datatype, path, row)
            case DecimalType():
                low, high = self._address(path, "array", row).load(2)
                return e.value(types.DECIMAL, high, low, -datatype.scale, high < 0)
            case MapType() | SetType():
                return self._container(datatype, path, row)
        if datatype in (TEXT, BINARY):
            return self._text(datatype, path, row)
        if datatype in SCALAR_TYPES or isinstance(datatype, BooleanType | IntegerType | FloatType):
            dtype = getattr(datatype, "dtype")  # noqa: B009
            held_as = SCALAR_TYPES.get(datatype) or NumpyScalar.of(dtype)
            return e.value(held_as, *load_number(e, self._address(path, "array", row), dtype))
        return e.value(Opaque(object, path, datatype), row)

    def _optional(self, datatype: OptionalType, path: Path, row: Word) -> Value:
        e = self._emitter
        valid = e.code.load(self._address(path, "valid", row), "b", 1)
        present = partial(self.load, datatype.inner, (*path, 0), row)
        if datatype.inner not in SCALAR_TYPES:
            return e.choose(valid, present)
        value = present()  # A null's slot holds zero, as a union must.
        return e.value(unify(NONE, value.type), valid, *value.words)

    def _text(self, datatype: DataType, path: Path, row: Word) -> Value:
        """One formula serves for both layouts, so that the same code runs whichever comes."""
        code = self._emitter.code
        data, size, spans, indices, stride, step = self._parameters(path, 6, _describe_text)
        row = code.load(indices + row * stride, "i", 4) + row * step
        start, stop = (spans + row * 16).load(2)
        value = Value(SCALAR_TYPES[datatype], (data + start, stop - start))
        self.texts[path], self._sources[value.words] = (data, size), ColumnRow(path, datatype, row)
        return value

    def _container(self, datatype: MapType | SetType, path: Path, row: Word) -> Value:
        e = self._emitter
        packed = self._text(BINARY, path, row)
        if path in e.facts.unpacked:
            return python_call(e, held_type(e, datatype), datatype.from_bytes, packed)
        return Value(Packed(object, path, datatype), packed.words)

    def _array(self, datatype: FixedArrayType, path: Path, row: Word) -> Value:
        def describe(column: Any) -> Sequence[int]:
            return [number for axis in zip(column.array.shape, column.array.strides, strict=True) for number in axis][
                2:
            ]

        held_as = ArrayType(np.ndarray, NumpyScalar.of(datatype.dtype), len(datatype.dims))
        value = Value(held_as, (self._address(path, "array", row), *self._parameters(path, 2 * held_as.axes, describe)))
        self._sources[value.words] = ColumnRow(path, datatype, row)
        return value

    def _list(self, datatype: ListType, path: Path, row: Word) -> Value:
        """The items are copied, as the function may change them."""
        e = self._emitter
        start, stop = self._address(path, "spans", row).load(2)
        items = new_list(e, size := stop - start, datatype.cls)
        first, items.word[SIZE] = items.word[ITEMS], size

        def copy(position: Word) -> None:
            item = self.load(datatype.item, (*path, 0), start + position)
            item = e.stored(item, items.type.item)
            (first + position * (8 * item.type.width)).store(item.words)

        e.repeat(size, copy)
        return items


def _describe_text(column: Any) -> Sequence[int]:
    data = address_of(column.data), len(column.data)
    if isinstance(column, Dictionary):
        return *data, address_of(column.values.spans), address_of(column.indices), column.indices.strides[0], 0
    return *data, address_of(column.spans), address_of(_ZERO), 0, 1
