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
_SPAN = "2i8"  # The dtype of a start and a stop.


class Writer(ABC):
    """Writes the code that stores values of one declared type, and makes a column of them after each run.

    `path` is the place of that column inside the whole result, and `extent` counts its rows.
    """

    def __init__(self, outputs: Buffers, datatype: Any, path: Path, extent: Extent) -> None:
        self.outputs = outputs
        self.e = outputs.e
        self.datatype = datatype
        self.path = path
        self.extent = extent
        self._field: Path | None = None
        """The input's column that has just the same values, if there is one."""
        self._prepare()

    @property
    def _takes_objects(self) -> bool:
        """Whether the writer takes a Python object, such as parsed JSON, without unboxing it."""
        return self.datatype is TRUTH or isinstance(self.datatype, MapType | SetType)

    @abstractmethod
    def _prepare(self) -> None:
        """Make the writer's buffers, and the writers of its children."""

    def write(self, value: Value, row: Word) -> None:
        """Write the code that stores a value at a row. If it is always one field of the input, that needs none."""

        def write_if_it_fits(alternative: Value) -> None:
            if alternative.type is BOXED and not self._takes_objects:
                self.write(unboxed(self.e, alternative, taken_type(self.e, self.datatype)), row)
                return
            try:
                self._write(alternative, row)
            except Unsupported:
                if alternative.type is NONE:
                    self.e.raises()
                present_types = set(types.alternatives_of(value.type)) - {NONE}
                if len(present_types) > 1:
                    self.e.gives_up()  # The value may never have this type, so the function is not refused.
                raise

        field = self._same_field(value)
        if self.e.facts.always(("field", self.path), field):
            self._field = field
        else:
            self.e.split(value, write_if_it_fits)

    def _same_field(self, value: Value) -> Path | None:
        """Find the input's column that a value is an unchanged row of, if that can serve as this column."""
        source = self.outputs.inputs.field_of(value)
        has_row_for_each_record = self.outputs.gives_one and self.extent is self.outputs.rows
        if has_row_for_each_record and source and source.datatype == self.datatype:
            return source.path
        return None

    def column(self, arguments: Column) -> Column:
        """Give the values that the last run wrote. `arguments` is the column that it read."""
        if self._field is None:
            return self._column(arguments)
        return column_at(arguments, self._field)[self.outputs.done]

    @abstractmethod
    def _write(self, value: Value, row: Word) -> None:
        """Write the code that stores a value which is no union."""

    @abstractmethod
    def _column(self, arguments: Column) -> Column:
        """Make a column from the writer's own buffers."""

    def _refuse(self, value: Value) -> NoReturn:
        refuse(self.e, value, self.datatype)


class _Number(Writer):
    """The writer for types of one word a row. If that is always one literal, as in counting jobs, it stores nothing."""

    def _prepare(self) -> None:
        self._words: Buffer | None = None
        self._literal = 0
        self._is_bool = isinstance(self.datatype, BooleanType)

    def _write(self, value: Value, row: Word) -> None:
        word = stored_word(self.e, value, self.datatype)
        if self.e.facts.always(("literal", self.path), word.literal):
            self._literal = word.literal or 0
        else:
            if self._words is None:
                dtype = np.bool_ if self._is_bool else np.int64
                self._words = Buffer(self.e, self.extent, dtype)
            self._words.store(row, word)

    def _column(self, arguments: Column) -> Column:
        count = self.extent.tally.total
        if not self._words and count >= _FEWEST_CONSTANT:
            one: Primitive = self.datatype.column(np.array([self._literal]))
            if one.is_words:
                return one.repeated(count)
            return Primitive(one.array.repeat(count))
        if self._words and self._is_bool:
            return Primitive(self._words.take())
        words = self._words.take() if self._words else np.full(count, self._literal)
        column: Column = self.datatype.column(words)
        return column


class _Text(Writer):
    """The writer for str and bytes.

    Text that comes unchanged from one column is noted by its row there, so that a Dictionary stays one. Other text is
    noted by its span: in a column of the input for as long as all of it lies there, and from then on in a copy.
    """

    def _prepare(self) -> None:
        self._source: Path | None = None
        """The input's column that the rows or the spans refer to."""
        self._rows: Buffer | None = None
        self._spans: Buffer | None = None
        self._copied = Extent(self.outputs, room=0)
        """The extent of the copy. It gets room only when some text does not lie in the input."""
        self._data = Buffer(self.e, self._copied, np.uint8)

    def _write(self, value: Value, row: Word) -> None:
        if value.type is not SCALAR_TYPES[self.datatype]:
            self._refuse(value)
        source = self.outputs.inputs.source_of(value)
        source_path = source.path if source else None
        if self.e.facts.always(("source", self.path), source_path) and source:
            self._source = source.path
            if self._rows is None:
                self._rows = Buffer(self.e, self.extent, np.int32)
            self._rows.store(row, source.row)
        else:
            self._write_span(value, row)

    def _write_span(self, value: Value, row: Word) -> None:
        """Store the span of a text: in the input's first column of text if it can, and otherwise in the copy."""
        e = self.e
        texts = self.outputs.inputs.texts
        if not self._spans:
            self._source = next(iter(texts), None)
            self._spans = Buffer(e, self.extent, _SPAN)
        address, size = value.words
        span = self._spans.address(row)

        def copy() -> None:
            start = self._copied.claim(size)
            e.code.copy(self._data.address(start), address, size)
            span.store([start, start + size])

        if self._source is None:
            copy()
            return
        data, data_size = texts[self._source]
        limit = self._copied.limit.select(0, data_size + 1)  # Once the copy has room, all text goes there.
        start = address - data
        lies_in_input = start.below(limit) & (start + size < limit)
        e.choose(lies_in_input, lambda: span.store([start, start + size]), copy)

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
        if isinstance(source, Dictionary):
            return Dictionary(source.values, rows)
        return source[rows]


class _Decimal(Writer):
    """The writer for decimals, each of which is stored as a coefficient of 128 bits."""

    def _prepare(self) -> None:
        self._numbers = Buffer(self.e, self.extent, INT128)

    def _write(self, value: Value, row: Word) -> None:
        high, low = decimal_coefficient(self.e, value, self.datatype)
        self._numbers.address(row).store([low, high])

    def _column(self, arguments: Column) -> Column:
        return Primitive(self._numbers.take())


class _Container(Writer):
    """The writer for dicts and sets. Python packs each, unless it comes unchanged from the input."""

    def _prepare(self) -> None:
        self._packed = _Text(self.outputs, BINARY, (*self.path, 0), self.extent)

    def _write(self, value: Value, row: Word) -> None:
        if isinstance(value.type, Packed) and value.type.datatype == self.datatype:
            self._packed.write(Value(types.BYTES, value.words), row)
            return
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
    """The writer for a type that compiled code cannot make, but can pass on from one column of the input."""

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
        if self._source is None:
            empty: Column = self.datatype.empty()
            return empty
        return column_at(arguments, self._source)[rows]


class _StructWriter(Writer):
    """The writer for records, which has a writer for each field."""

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
    """The writer for optionals. It stores whether each row has a value, and the values in an extent of their own."""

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
    """The writer for lists. It stores the span of each row, and the items in an extent of their own."""

    def _prepare(self) -> None:
        self._spans = Buffer(self.e, self.extent, _SPAN)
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
    """Make the writer for the part of the results at `path`, which has this declared type."""
    kind = _WRITERS.get(type(datatype), _Unchanged)
    if datatype in (TEXT, BINARY):
        kind = _Text
    elif datatype in SCALAR_TYPES or isinstance(datatype, BooleanType | IntegerType | FloatType | CategoricalType):
        kind = _Number
    return kind(outputs, datatype, path, extent)
