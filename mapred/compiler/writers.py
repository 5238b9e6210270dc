"""From the values that a function gives to columns. There is a writer for each part of the declared type.

A writer takes what the type's builder takes, or leaves the record to the interpreter, which has the error message.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np

from mapred.columns.column import Binary, Column, Dictionary, Primitive, Struct, binary_of
from mapred.columns.nested import List, Nullable
from mapred.compiler import types
from mapred.compiler.buffers import Buffer, Buffers, Extent
from mapred.compiler.conversions import decimal_coefficient, record_fields, refuse, stored_word
from mapred.compiler.held_types import SCALAR_TYPES, taken_type
from mapred.compiler.inputs import Path, column_at
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.library.python_calls import python_call, unboxed
from mapred.compiler.types import (
    BOXED,
    NONE,
    Boxed,
    Packed,
    TableType,
    Type,
)
from mapred.compiler.values import Value
from mapred.types.containers import MapType, SetType
from mapred.types.datatype import DataType
from mapred.types.decimals import INT128, DecimalType
from mapred.types.enums import CategoricalType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import TRUTH, BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, TEXT

_FEWEST_CONSTANT = 64  # rows, as in `Primitive.with_constants`, so that a shuffle treats both tiers' columns alike


class Writer(ABC):
    def __init__(self, outputs: Buffers, datatype: Any, path: Path, extent: Extent) -> None:
        self.outputs, self.e, self.datatype, self.path, self.extent = outputs, outputs.e, datatype, path, extent
        self._field: Path | None = None
        """The input's column that has just the same values, if there is one."""
        self._prepare()

    @property
    def _takes_objects(self) -> bool:
        return self.datatype is TRUTH or isinstance(self.datatype, MapType | SetType)

    @abstractmethod
    def _prepare(self) -> None: ...

    def write(self, value: Value, row: Word) -> None:
        def write_if_it_fits(alternative: Value) -> None:
            if alternative.type is BOXED and not self._takes_objects:
                return self.write(unboxed(self.e, alternative, taken_type(self.e, self.datatype)), row)
            try:
                self._write(alternative, row)
            except Unsupported:
                if alternative.type is NONE:
                    self.e.raises()
                if len({*types.alternatives_of(value.type)} - {NONE}) > 1:
                    self.e.gives_up()  # It may never be of this type.
                raise

        if self.e.facts.always(("field", self.path), field := self._same_field(value)):
            self._field = field
        else:
            self.e.split(value, write_if_it_fits)

    def _same_field(self, value: Value) -> Path | None:
        source = self.outputs.inputs.field_of(value)
        has_row_for_each_record = self.outputs.gives_one and self.extent is self.outputs.rows
        return source.path if has_row_for_each_record and source and source.datatype == self.datatype else None

    def column(self, arguments: Column) -> Column:
        if self._field is None:
            return self._column(arguments)
        return column_at(arguments, self._field)[self.outputs.done]

    @abstractmethod
    def _write(self, value: Value, row: Word) -> None:
        """For a value of one type."""

    @abstractmethod
    def _column(self, arguments: Column) -> Column: ...

    def _refuse(self, value: Value) -> NoReturn:
        refuse(self.e, value, self.datatype)


class _Number(Writer):
    """One word a row. If that is always the same literal, as in counting jobs, nothing is written."""

    def _prepare(self) -> None:
        self._words: Buffer | None = None
        self._literal = 0
        self._is_bool = isinstance(self.datatype, BooleanType)

    def _write(self, value: Value, row: Word) -> None:
        word = stored_word(self.e, value, self.datatype)
        if self.e.facts.always(("literal", self.path), word.literal):
            self._literal = word.literal or 0
        else:
            self._words = self._words or Buffer(self.e, self.extent, np.bool_ if self._is_bool else np.int64)
            self._words.store(row, word)

    def _column(self, arguments: Column) -> Column:
        count = self.extent.tally.total
        if not self._words and count >= _FEWEST_CONSTANT:
            one: Primitive = self.datatype.column(np.array([self._literal]))
            return one.repeated(count) if one.is_words else Primitive(one.array.repeat(count))
        if self._words and self._is_bool:
            return Primitive(self._words.take())
        column: Column = self.datatype.column(self._words.take() if self._words else np.full(count, self._literal))
        return column


class _Text(Writer):
    """Text that comes unchanged from one column is noted by its row there, so that a Dictionary stays one.

    Other text is noted by its span: in a column of the input for as long as all of it lies there, and from then on in
    a copy.
    """

    def _prepare(self) -> None:
        self._source: Path | None = None
        self._rows: Buffer | None = None
        self._spans: Buffer | None = None
        self._copied = Extent(self.outputs, 0)
        self._data = Buffer(self.e, self._copied, np.uint8)

    def _write(self, value: Value, row: Word) -> None:
        e, texts = self.e, self.outputs.inputs.texts
        if value.type is not SCALAR_TYPES[self.datatype]:
            self._refuse(value)
        source = self.outputs.inputs.source_of(value)
        if e.facts.always(("source", self.path), source and source.path) and source:
            self._source, self._rows = source.path, self._rows or Buffer(e, self.extent, np.int32)
            self._rows.store(row, source.row)
            return
        if not self._spans:
            self._source, self._spans = next(iter(texts), None), Buffer(e, self.extent, "2i8")
        address, size = value.words
        span = self._spans.address(row)

        def copy() -> None:
            e.code.copy(self._data.address(start := self._copied.claim(size)), address, size)
            span.store([start, start + size])

        if self._source is None:
            return copy()
        data, data_size = texts[self._source]
        limit, start = self._copied.limit.select(0, data_size + 1), address - data
        e.choose(start.below(limit) & (start + size < limit), lambda: span.store([start, start + size]), copy)

    def _column(self, arguments: Column) -> Column:
        data = self._data.take()
        if not self.extent.tally.total:
            empty: Column = self.datatype.empty()
            return empty
        if self._source is None or (self._spans and self._copied.room):
            assert self._spans
            return Binary(data, self._spans.take(), contiguous=True)
        source = binary_of(column_at(arguments, self._source))
        if self._spans:
            return Binary(source.data, self._spans.take())
        assert self._rows
        rows = self._rows.take()
        return Dictionary(source.values, rows) if isinstance(source, Dictionary) else source[rows]


class _Decimal(Writer):
    def _prepare(self) -> None:
        self._numbers = Buffer(self.e, self.extent, INT128)

    def _write(self, value: Value, row: Word) -> None:
        high, low = decimal_coefficient(self.e, value, self.datatype)
        self._numbers.address(row).store([low, high])

    def _column(self, arguments: Column) -> Column:
        return Primitive(self._numbers.take())


class _Container(Writer):
    """A dict or a set, which Python packs unless it comes unchanged from the input."""

    def _prepare(self) -> None:
        self._packed = _Text(self.outputs, BINARY, (*self.path, 0), self.extent)

    def _write(self, value: Value, row: Word) -> None:
        if isinstance(value.type, Packed) and value.type.datatype == self.datatype:
            return self._packed.write(Value(types.BYTES, value.words), row)
        if not all(map(_can_be_packed, value.type.walk())) or not isinstance(value.type, TableType | Boxed):
            for each in value.type.walk():
                self.e.unpack_next_time(Value(each))
            self._refuse(value)
        self._packed.write(python_call(self.e, bytes, self.datatype.packing(), value), row)

    def _column(self, arguments: Column) -> Column:
        return self._packed.column(arguments)


def _can_be_packed(held_as: Type) -> bool:
    is_other = isinstance(held_as, types.Opaque | types.Wrapper | types.Static | types.ArrayType | types.PatternType)
    return held_as is types.NOTHING or not is_other


class _Unchanged(Writer):
    """For a type that compiled code cannot make, but can pass on from one column of the input."""

    def _prepare(self) -> None:
        self._source: Path | None = None
        self._rows = Buffer(self.e, self.extent, np.int64)

    def _write(self, value: Value, row: Word) -> None:
        source = self.outputs.inputs.source_of(value)
        if not source or source.datatype != self.datatype or self._source not in (None, source.path):
            self._refuse(value)
        self._source = source.path
        self._rows.store(row, source.row)

    def _column(self, arguments: Column) -> Column:
        rows = self._rows.take()
        return self.datatype.empty() if self._source is None else column_at(arguments, self._source)[rows]


class _StructWriter(Writer):
    def _prepare(self) -> None:
        children = enumerate(self.datatype.children)
        self._fields = [writer_for(self.outputs, child, (*self.path, i), self.extent) for i, child in children]

    def _write(self, value: Value, row: Word) -> None:
        fields = record_fields(self.e, value, self.datatype)
        for writer, field in zip(self._fields, fields, strict=True):
            writer.write(field, row)

    def _column(self, arguments: Column) -> Column:
        return Struct(*(field.column(arguments) for field in self._fields))


class _Optional(Writer):
    def _prepare(self) -> None:
        self._valid = Buffer(self.e, self.extent, np.bool_)
        self._present = writer_for(self.outputs, self.datatype.inner, (*self.path, 0), Extent(self.outputs))

    def _write(self, value: Value, row: Word) -> None:
        self._valid.store(row, int(value.type is not NONE))
        if value.type is not NONE:
            self._present.write(value, self._present.extent.claim())

    def _column(self, arguments: Column) -> Column:
        return Nullable.of_present(self._valid.take(), self._present.column(arguments))


class _ListWriter(Writer):
    def _prepare(self) -> None:
        self._spans = Buffer(self.e, self.extent, "2i8")
        self._items = writer_for(self.outputs, self.datatype.item, (*self.path, 0), Extent(self.outputs))

    def _write(self, value: Value, row: Word) -> None:
        if not issubclass(value.type.python, self.datatype.cls):
            self._refuse(value)
        extent = self._items.extent
        start = extent.tally.get()
        self.e.each(value, lambda item: self._items.write(item, extent.claim()))
        self._spans.address(row).store([start, extent.tally.get()])

    def _column(self, arguments: Column) -> Column:
        return List(self._spans.take(), self._items.column(arguments), dense=True)


_WRITERS: dict[type, type[Writer]] = {
    StructType: _StructWriter,
    OptionalType: _Optional,
    ListType: _ListWriter,
    DecimalType: _Decimal,
    MapType: _Container,
    SetType: _Container,
}


def writer_for(outputs: Buffers, datatype: DataType, path: Path, extent: Extent) -> Writer:
    kind = _WRITERS.get(type(datatype), _Unchanged)
    if datatype in (TEXT, BINARY):
        kind = _Text
    elif datatype in SCALAR_TYPES or isinstance(datatype, BooleanType | IntegerType | FloatType | CategoricalType):
        kind = _Number
    return kind(outputs, datatype, path, extent)
