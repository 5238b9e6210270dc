"""Columns as lines of text: delimited, JSON or bare. They say what `json_values.dump` does, a column at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from mapred.columns.column import (
    Binary,
    Bytes,
    Column,
    Ints,
    Primitive,
    array_of,
    binary_of,
    concat,
    fields_of,
    offsets_of,
)
from mapred.columns.nested import List, Nullable, list_of, nullable_of
from mapred.errors import BadValue, brief
from mapred.kernels import render, text
from mapred.parsing.json_values import dumper, speller, to_json
from mapred.types.annotations import datatype_for
from mapred.types.datatype import FEW_OBJECTS, DataType
from mapred.types.decimals import DecimalType
from mapred.types.enums import CategoricalType
from mapred.types.fields import column_names, flatten, is_text, is_vector
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, TEXT, UuidType
from mapred.types.temporal import DateType, TemporalType, TimestampType, ZonedTimestampType

_Part: TypeAlias = bytes | Binary
"""Some of the text of every row: the same bytes in all, or a cell for each."""

_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(1) // _MICROSECOND


def delimited(datatype: DataType, column: Column, sep: bytes, *, for_eyes: bool = False) -> Bytes:
    """CSV or TSV rows. `for_eyes` quotes only what would break a row, at the price of not reading back."""
    parts: list[Any] = []
    for field, leaf in zip(flatten(datatype), column.leaves(), strict=True):
        elements = array_of(leaf).reshape(len(leaf), -1).T if is_vector(field.datatype) else None
        for values in [leaf] if elements is None else map(Primitive, elements):
            parts += _cells(field.cell, values, sep, for_eyes), sep
    if not for_eyes and not parts[0].lengths.all() and not np.any([cells.lengths for cells in parts[::2]], 0).all():
        raise BadValue("a row of nothing but None would be an empty row, which readers skip; write .jsonl or .parquet")
    if not for_eyes and len(parts) > 2 and all(is_text(field.datatype) for field in flatten(datatype)):
        parts[0] = _unlike_the_header(datatype, parts[::2], sep)
    return render.rows([*parts[:-1], b"\n"], len(column))


def _unlike_the_header(datatype: DataType, columns: Sequence[Binary], sep: bytes) -> Binary:
    """The first of these cells, in quotes where a row would otherwise be taken for a repeated header."""
    names = BINARY.decode(_cells(TEXT, _strings(field.name for field in flatten(datatype)), sep, False))
    rows = np.arange(len(columns[0]))
    for cells, name in zip(columns, names, strict=True):
        rows = rows[cells[rows].lengths == len(name)]
        for position, byte in enumerate(name):
            rows = rows[cells.data[cells.spans[rows, 0] + position] == byte]
    if not len(rows) or names[0].startswith(b'"'):
        return columns[0]
    picks = np.arange(len(columns[0]))
    picks[rows] = len(picks)
    return binary_of(concat([columns[0], BINARY.encode([b'"' + names[0] + b'"'])]))[picks]


def header(datatype: DataType, widths: Sequence[int], sep: bytes) -> bytes:
    """The row of names, given how many columns each field takes."""
    names = [name for field, width in zip(flatten(datatype), widths, strict=True) for name in field.columns(width)]
    return sep.join(BINARY.decode(_cells(TEXT, _strings(names), sep, False))) + b"\n"


def _cells(datatype: DataType, column: Column, sep: bytes, for_eyes: bool) -> Binary:
    if isinstance(datatype, OptionalType):  # None is an empty cell. The empty string has quotes.
        nullable = nullable_of(column)
        cells = _cells(datatype.inner, nullable.present(), sep, for_eyes)
        return binary_of(Nullable.of_present(nullable.valid, cells).values)
    if (scalars := _scalars(datatype, column)) is not None:
        return scalars
    anywhere, at_ends = (sep + b"\r\n", b"") if for_eyes else (sep + b'\r\n"', b" \t")
    strings = texts(datatype, column)
    return Binary(*render.quoted(strings.data, strings.spans, anywhere, at_ends))


def texts(datatype: DataType, column: Column) -> Binary:
    """`to_text` of each value, none of which is None."""
    if datatype == TEXT:
        return binary_of(column)
    if isinstance(datatype, ListType | StructType) or is_vector(datatype):
        return _joined(_json(datatype, column), len(column))
    scalars = _scalars(datatype, column)
    return _spelled(datatype, column, speller(datatype)) if scalars is None else scalars


def _scalars(datatype: DataType, column: Column, reals: str = "real") -> Binary | None:
    """Booleans, numbers, times and UUIDs, which hold nothing to escape. None for other types."""

    def cells(kind: str, values: Any, scale: int = 0) -> Binary:
        return Binary(*render.cells(kind, Primitive(values).data, scale), contiguous=True)

    if isinstance(datatype, BooleanType):
        return _strings(["false", "true"])[array_of(column).astype(np.int64)]
    if isinstance(datatype, IntegerType) and datatype.dtype == np.uint64:
        return cells("decimal", np.stack([array_of(column), np.zeros(len(column), np.uint64)], axis=1))
    if isinstance(datatype, IntegerType):
        return cells("integer", array_of(column).astype(np.int64, copy=False))
    if isinstance(datatype, FloatType):
        return cells(reals, array_of(column).astype(np.float64, copy=False))
    if isinstance(datatype, DecimalType):
        return cells("decimal", array_of(column), datatype.scale)
    if isinstance(datatype, UuidType):
        return cells("uuid", binary_of(column).dense().data)
    if isinstance(datatype, ZonedTimestampType):
        instants = array_of(column).view(np.int64)
        offsets, which = np.unique(_utc_offsets(datatype, instants), return_inverse=True)
        suffixes = _strings(map(_offset_text, offsets.tolist()))
        return _joined([cells("datetime", instants + offsets[which]), suffixes[which]], len(column))
    if isinstance(datatype, TemporalType):
        with_time = "datetime" if isinstance(datatype, TimestampType) else "duration"
        return cells("date" if isinstance(datatype, DateType) else with_time, array_of(column))
    return None


def _utc_offsets(datatype: ZonedTimestampType, instants: Ints) -> Ints:
    """In microseconds. The zone is asked about each day's two ends, and about its instants only if those differ."""

    def at(counts: Ints) -> Ints:
        moments = map(datatype.restore, counts.clip(datatype.least, datatype.most).tolist())
        return np.array([(moment.utcoffset() or timedelta()) // _MICROSECOND for moment in moments], np.int64)

    days, which = np.unique(instants // _DAY, return_inverse=True)
    first, last = at(days * _DAY), at((days + 1) * _DAY - 1)
    offsets, changing = first[which], (first != last)[which]
    offsets[changing] = at(instants[changing])
    return offsets


def _offset_text(micros: int) -> str:
    clock = (datetime.min + abs(micros) * _MICROSECOND).time().isoformat("seconds")
    return ("-" if micros < 0 else "+") + clock.removesuffix(":00")


def _spelled(datatype: DataType, column: Column, spell: Callable[[Any], str]) -> Binary:
    """By a function of one value."""
    if not isinstance(datatype, CategoricalType):
        pieces = (column[start : start + FEW_OBJECTS] for start in range(0, len(column), FEW_OBJECTS))
        return _strings(map(spell, chain.from_iterable(map(datatype.decode, pieces))))
    spellings = list(map(spell, datatype.members))
    if len(set(spellings)) < len(spellings):
        raise BadValue(f"two values of {datatype.name} would be written alike; rename one")
    return _strings(spellings)[array_of(column)]


def _strings(values: Iterable[str]) -> Binary:
    return binary_of(TEXT.encode(values))


def _joined(parts: Iterable[_Part], count: int) -> Binary:
    parts, lengths = list(parts), np.zeros(count, np.int64)
    for part in parts:
        lengths += len(part) if isinstance(part, bytes) else part.lengths
    return Binary.from_offsets(render.rows([*parts], count), offsets_of(lengths))


def json_lines(datatype: DataType, column: Column) -> Bytes:
    names = column_names(datatype) if isinstance(datatype, StructType) and datatype.is_pair else ()
    return render.rows([*_json(datatype, column, names), b"\n"], len(column))


def _json(datatype: DataType, column: Column, names: Sequence[str] = ()) -> Iterator[_Part]:
    if isinstance(datatype, StructType):
        names = names or datatype.labels
        yield b"{" if names else b"["
        for index, (child, field) in enumerate(zip(datatype.children, fields_of(column), strict=True)):
            yield ((", " if index else "") + (f"{to_json(names[index])}: " if names else "")).encode()
            yield from _json(child, field)
        yield b"}" if names else b"]"
    elif isinstance(datatype, OptionalType):
        valid, present = nullable_of(column).valid, nullable_of(column).present()
        cells = concat([_strings(["null"]), _joined(_json(datatype.inner, present), len(present))])
        yield binary_of(cells)[np.where(valid, np.cumsum(valid), 0)]
    elif isinstance(datatype, ListType):
        yield from _json_lists(datatype.item, list_of(column).dense())
    elif is_vector(datatype):
        array = array_of(column)
        item, items = datatype_for(datatype.dtype.type), Primitive(array.reshape(-1))
        yield from _json(*_as_lists(item, items, array.shape))
    elif datatype == TEXT:
        yield Binary(*render.json_strings(binary_of(column).data, binary_of(column).spans))
    elif (scalars := _scalars(datatype, column, "json real")) is None:
        dumped = dumper(datatype)
        yield _spelled(datatype, column, lambda value: to_json(dumped(value)))
    elif isinstance(datatype, BooleanType | IntegerType | FloatType):
        yield scalars
    else:
        yield from (b'"', scalars, b'"')


def _json_lists(item: DataType, lists: List) -> Iterator[_Part]:
    items = _joined([*_json(item, lists.items), b", "], len(lists.items))
    spans = np.append(items.spans[:, 0], len(items.data))[lists.spans]
    spans[:, 1] -= len(b", ") * (lists.lengths > 0)
    yield from (b"[", Binary(items.data, spans), b"]")


def _as_lists(datatype: DataType, column: Column, shape: tuple[int, ...]) -> tuple[DataType, Column]:
    """The elements of an array of this shape as nested lists, one for each entry of its first axis."""
    for size in shape[:0:-1]:
        offsets = np.arange(0, len(column) + 1, max(1, size))
        datatype, column = ListType(list, datatype), List.from_offsets(offsets, column)
    return datatype, column


def bare_lines(datatype: DataType, column: Column) -> Bytes:
    """Each str or bytes on a line of its own."""
    data = render.rows([binary_of(column), b"\n"], len(column))
    if len(text.lines(data)) != len(column) or (data == ord("\r")).any():
        value = next(value for value in BINARY.decode(column) if b"\n" in value or b"\r" in value)
        raise BadValue(f"{brief(value.decode(errors='replace'))} holds a line end; write .jsonl or .parquet")
    return data
