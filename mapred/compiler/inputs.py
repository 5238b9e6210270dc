"""From a row of the input's columns to a value. Where the columns lie is passed in parameters, anew for each run."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import SPAN_BYTES, Column, Dictionary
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

Describe: TypeAlias = Callable[[Any], Sequence[int]]
"""A function that gives the values of some parameters for a column, such as the address and the stride of its array."""

_ZERO = np.zeros(1, np.int32)


def column_at(root: Column, path: Path) -> Column:
    column = root
    for index in path:
        column = column.children[index]
    return column


def is_mutable(held_as: types.Type) -> bool:
    """Tell whether a type is or holds a list, a dict or a set."""
    return any(isinstance(each, types.ListPointer | types.TableType) for each in held_as.walk())


class ColumnRow(NamedTuple):
    """The column that a value was read from, and its row there. For a Dictionary, that is a row of its `values`."""

    path: Path
    datatype: DataType
    row: Word


class _ColumnParameters(NamedTuple):
    """Consecutive parameters that describe the input's column at `path`."""

    slots: slice
    path: Path
    describe: Describe


class Inputs:
    """Writes the code that loads values from the input's columns, and remembers where each value came from."""

    def __init__(self, e: Emitter) -> None:
        self._emitter = e
        self._bindings: list[_ColumnParameters] = []
        self._sources: dict[tuple[Word, ...], ColumnRow] = {}
        self._fields: dict[tuple[types.Type, tuple[Word, ...]], ColumnRow] = {}
        self._row: Word | None = None
        self.texts: dict[Path, tuple[Word, Word]] = {}
        """The address and the size of the data of each column of text."""

    def bind(self, root: Column, parameters: NDArray[np.int64]) -> None:
        """Put the addresses and the strides of an input's columns into the parameters of a run."""
        for slots, path, describe in self._bindings:
            parameters[slots] = describe(column_at(root, path))

    def source_of(self, value: Value) -> ColumnRow | None:
        """Find where a value was read, if it is unchanged text, an unchanged array or an Opaque."""
        if type(value.type) is Opaque:
            return ColumnRow(value.type.source, value.type.datatype, value.word)
        return self._sources.get(value.words)

    def _parameters(self, path: Path, count: int, describe: Describe) -> list[Word]:
        """Give `count` new parameters, which `describe` fills from the column at `path` before each run."""
        first = self._emitter.new_parameters(count)
        self._bindings.append(_ColumnParameters(slice(first, first + count), path, describe))
        return [self._emitter.parameter(first + i) for i in range(count)]

    def _address(self, path: Path, array: str, row: Word) -> Word:
        """Give the address of a row in one array of the column at `path`. `array` names its attribute."""

        def describe(column: Column) -> Sequence[int]:
            found = getattr(column, array)
            return address_of(found), found.strides[0]

        start, stride = self._parameters(path, 2, describe)
        return start + row * stride

    def field_of(self, value: Value) -> ColumnRow | None:
        """Find where a value was read, if it is the current record or a field of it, and cannot have changed."""
        return self._fields.get((value.type, value.words))

    def load(self, datatype: DataType, path: Path, row: Word) -> Value:
        """Load a row of the column at `path`."""
        value = self._loaded(datatype, path, row)
        if row is self._row and value.words and not is_mutable(value.type):
            self._fields[value.type, value.words] = ColumnRow(path, datatype, row)
        return value

    def arguments(self, datatypes: Sequence[DataType], row: Word) -> list[Value]:
        """Load the current record, as a value for each of the function's arguments."""
        self._row = row
        return [self.load(each, (position,), row) for position, each in enumerate(datatypes)]

    def _loaded(self, datatype: DataType, path: Path, row: Word) -> Value:
        """Write the load of a row, by the layout of its declared type."""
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
                code = e.code.load(self._address(path, "array", row), kind="i", size=4)
                return e.call(operator.getitem, list(datatype.members), e.value(types.INT, code))
            case FixedArrayType() if datatype.dims and datatype.dtype.kind in "biuf":
                return self._array(datatype, path, row)
            case DecimalType():
                low, high = self._address(path, "array", row).load(2)
                is_negative = high < 0
                return e.value(types.DECIMAL, high, low, -datatype.scale, is_negative)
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
        valid = e.code.load(self._address(path, "valid", row), kind="b", size=1)
        load_present = partial(self.load, datatype.inner, (*path, 0), row)
        if datatype.inner not in SCALAR_TYPES:
            return e.choose(valid, load_present)
        value = load_present()  # This needs no branch: a null's slot holds zero, as the words of a union must.
        return e.value(unify(NONE, value.type), valid, *value.words)

    def _text(self, datatype: DataType, path: Path, row: Word) -> Value:
        """Load a str or a bytes, as the address and the size of its span of the column's data.

        One formula finds the span in a Binary and in a Dictionary, so that the same code runs whichever comes.
        """
        code = self._emitter.code
        parameters = self._parameters(path, len(_TextParameters._fields), _describe_text)
        data, size, spans, indices, index_stride, row_step = parameters
        span_row = code.load(indices + row * index_stride, kind="i", size=4) + row * row_step
        start, stop = (spans + span_row * SPAN_BYTES).load(2)
        value = Value(SCALAR_TYPES[datatype], (data + start, stop - start))
        self.texts[path] = (data, size)
        self._sources[value.words] = ColumnRow(path, datatype, span_row)
        return value

    def _container(self, datatype: MapType | SetType, path: Path, row: Word) -> Value:
        """Load a dict or a set. It stays msgpack, unless an earlier pass saw the function look into it."""
        e = self._emitter
        packed = self._text(BINARY, path, row)
        if path in e.facts.unpacked:
            return python_call(e, held_type(e, datatype), datatype.from_bytes, packed)
        return Value(Packed(object, path, datatype), packed.words)

    def _array(self, datatype: FixedArrayType, path: Path, row: Word) -> Value:
        """Load a numpy array of a fixed shape, whose numbers stay in the column."""
        held_as = ArrayType(np.ndarray, NumpyScalar.of(datatype.dtype), len(datatype.dims))
        address = self._address(path, "array", row)
        axes = self._parameters(path, 2 * held_as.axes, _describe_axes)
        value = Value(held_as, (address, *axes))
        self._sources[value.words] = ColumnRow(path, datatype, row)
        return value

    def _list(self, datatype: ListType, path: Path, row: Word) -> Value:
        """Load a list. Its items are copied, as the function may change them."""
        e = self._emitter
        start, stop = self._address(path, "spans", row).load(2)
        size = stop - start
        items = new_list(e, size, datatype.cls)
        first = items.word[ITEMS]
        items.word[SIZE] = size

        def copy(position: Word) -> None:
            item = self.load(datatype.item, (*path, 0), start + position)
            item = e.stored(item, items.type.item)
            address = first + position * (8 * item.type.width)
            address.store(item.words)

        e.repeat(size, copy)
        return items


def _describe_axes(column: Any) -> Sequence[int]:
    """List the size and the stride of each axis of the arrays in a column. The first axis is that of its rows."""
    axes = zip(column.array.shape[1:], column.array.strides[1:], strict=True)
    return [number for axis in axes for number in axis]


class _TextParameters(NamedTuple):
    """Where a column of text lies. A row has the span at `indices[row] + row * row_step`."""

    data: int
    size: int
    spans: int
    indices: int
    index_stride: int
    row_step: int


def _describe_text(column: Any) -> _TextParameters:
    data = address_of(column.data)
    size = len(column.data)
    if isinstance(column, Dictionary):
        spans = address_of(column.values.spans)
        indices = address_of(column.indices)
        return _TextParameters(data, size, spans, indices, index_stride=column.indices.strides[0], row_step=0)
    spans = address_of(column.spans)
    return _TextParameters(data, size, spans, indices=address_of(_ZERO), index_stride=0, row_step=1)
