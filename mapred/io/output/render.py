"""Columns as lines of text: delimited, JSON or bare. Values are spelled as by `json_dumping.dump`, but in bulk."""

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
from mapred.parsing.json_dumping import dumper, speller, to_json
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
_DAY = timedelta(days=1) // _MICROSECOND


def delimited(datatype: DataType, column: Column, sep: bytes, *, for_eyes: bool = False) -> Bytes:
    """Render CSV or TSV rows. `for_eyes` quotes only what would break a row, at the price of not reading back."""
    fields = flatten(datatype)
    columns: list[Binary] = []  # The cells of each column of the table.
    for field, leaf in zip(fields, column.leaves(), strict=True):
        if is_vector(field.datatype):
            for elements in array_of(leaf).reshape(len(leaf), -1).T:
                columns.append(_cells(field.cell, Primitive(elements), sep, for_eyes=for_eyes))
        else:
            columns.append(_cells(field.cell, leaf, sep, for_eyes=for_eyes))

    if not for_eyes:
        _require_no_empty_row(columns)
        if len(columns) > 1 and all(is_text(field.datatype) for field in fields):
            columns[0] = _unlike_the_header(datatype, columns, sep)

    parts: list[_Part] = []
    for cells in columns:
        parts += [cells, sep]
    return render.rows([*parts[:-1], b"\n"], len(column))


def _require_no_empty_row(columns: Sequence[Binary]) -> None:
    if columns[0].lengths.all():
        return
    has_text = np.any([cells.lengths for cells in columns], axis=0)
    if not has_text.all():
        raise BadValue("a row of nothing but None would be an empty row, which readers skip; write .jsonl or .parquet")


def _unlike_the_header(datatype: DataType, columns: Sequence[Binary], sep: bytes) -> Binary:
    """Give the first column's cells, in quotes where a row would otherwise be taken for a repeated header."""
    names = _header_cells((field.name for field in flatten(datatype)), sep)
    rows = np.arange(len(columns[0]))  # The rows that equal the header so far.
    for cells, name in zip(columns, names, strict=True):
        rows = rows[cells[rows].lengths == len(name)]
        for position, byte in enumerate(name):
            rows = rows[cells.data[cells.spans[rows, 0] + position] == byte]
    if not len(rows) or names[0].startswith(b'"'):
        return columns[0]

    quoted_name = BINARY.encode([b'"' + names[0] + b'"'])
    picks = np.arange(len(columns[0]))
    picks[rows] = len(picks)  # That is the index of the quoted name.
    return binary_of(concat([columns[0], quoted_name]))[picks]


def header(datatype: DataType, widths: Sequence[int], sep: bytes) -> bytes:
    """The row of names, given how many columns each field takes."""
    names = [name for field, width in zip(flatten(datatype), widths, strict=True) for name in field.columns(width)]
    return sep.join(_header_cells(names, sep)) + b"\n"


def _header_cells(names: Iterable[str], sep: bytes) -> Sequence[bytes]:
    return BINARY.decode(_cells(TEXT, _strings(names), sep, for_eyes=False))


def _cells(datatype: DataType, column: Column, sep: bytes, *, for_eyes: bool) -> Binary:
    """Render each value as one cell of a table, with quotes where it needs them."""
    if isinstance(datatype, OptionalType):  # None is an empty cell. The empty string has quotes.
        nullable = nullable_of(column)
        cells = _cells(datatype.inner, nullable.present(), sep, for_eyes=for_eyes)
        return binary_of(Nullable.of_present(nullable.valid, cells).values)
    scalars = _scalars(datatype, column)
    if scalars is not None:
        return scalars

    # The bytes that call for quotes anywhere in a cell, and those that do only at its ends.
    if for_eyes:
        anywhere = sep + b"\r\n"
        at_ends = b""
    else:
        anywhere = sep + b'\r\n"'
        at_ends = b" \t"
    strings = texts(datatype, column)
    return Binary(*render.quoted(strings.data, strings.spans, anywhere, at_ends))


def texts(datatype: DataType, column: Column) -> Binary:
    """Give the text of each value, as `json_dumping.to_text` would. No value may be None."""
    if datatype == TEXT:
        return binary_of(column)
    if isinstance(datatype, ListType | StructType) or is_vector(datatype):
        return _joined(_json(datatype, column), len(column))
    scalars = _scalars(datatype, column)
    if scalars is not None:
        return scalars
    return _spelled(datatype, column, speller(datatype))


def _scalars(datatype: DataType, column: Column, reals: str = "real") -> Binary | None:
    """Render booleans, numbers, times and UUIDs, which hold nothing to escape. Give None for other types.

    `reals` is the kernel's kind for floats: "real" or "json real".
    """

    def cells(kind: str, values: Any, scale: int = 0) -> Binary:
        return Binary(*render.cells(kind, Primitive(values).data, scale), contiguous=True)

    if isinstance(datatype, BooleanType):
        return _strings(["false", "true"])[array_of(column).astype(np.int64)]
    if isinstance(datatype, IntegerType) and datatype.dtype == np.uint64:
        # The kernel's integers are signed, so these go as decimals of 16 bytes.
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
    if isinstance(datatype, DateType):
        return cells("date", array_of(column))
    if isinstance(datatype, TimestampType):
        return cells("datetime", array_of(column))
    if isinstance(datatype, TemporalType):
        return cells("duration", array_of(column))
    return None


def _utc_offsets(datatype: ZonedTimestampType, instants: Ints) -> Ints:
    """Give each instant's offset from UTC, in microseconds.

    The zone is asked about each day's two ends, and about the day's instants only if those differ.
    """

    def offsets_at(counts: Ints) -> Ints:
        moments = map(datatype.restore, counts.clip(datatype.least, datatype.most).tolist())
        return np.array([(moment.utcoffset() or timedelta()) // _MICROSECOND for moment in moments], np.int64)

    days, which = np.unique(instants // _DAY, return_inverse=True)
    at_day_start = offsets_at(days * _DAY)
    at_day_end = offsets_at((days + 1) * _DAY - 1)
    offsets = at_day_start[which]
    changing = (at_day_start != at_day_end)[which]
    offsets[changing] = offsets_at(instants[changing])
    return offsets


def _offset_text(micros: int) -> str:
    """Spell an offset from UTC like +02:00, with seconds only if it has any."""
    clock = (datetime.min + abs(micros) * _MICROSECOND).time().isoformat("seconds")
    sign = "-" if micros < 0 else "+"
    return sign + clock.removesuffix(":00")


def _spelled(datatype: DataType, column: Column, spell: Callable[[Any], str]) -> Binary:
    """Render each value by calling `spell` on it. For a categorical type, that is called once for each member."""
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
    """Join the parts into one text for each of `count` rows."""
    parts = list(parts)
    lengths = np.zeros(count, np.int64)
    for part in parts:
        lengths += len(part) if isinstance(part, bytes) else part.lengths
    return Binary.from_offsets(render.rows([*parts], count), offsets_of(lengths))


def json_lines(datatype: DataType, column: Column) -> Bytes:
    """Render each record as a line of JSON. A pair becomes an object, with the names of its columns as keys."""
    names = column_names(datatype) if isinstance(datatype, StructType) and datatype.is_pair else ()
    return render.rows([*_json(datatype, column, names), b"\n"], len(column))


def _json(datatype: DataType, column: Column, names: Sequence[str] = ()) -> Iterator[_Part]:
    """Give the parts that, joined, are each value's JSON. `names` overrules the keys of a record."""
    if isinstance(datatype, StructType):
        yield from _json_records(datatype, column, names or datatype.labels)
    elif isinstance(datatype, OptionalType):
        nullable = nullable_of(column)
        present = nullable.present()
        cells = concat([_strings(["null"]), _joined(_json(datatype.inner, present), len(present))])
        yield binary_of(cells)[np.where(nullable.valid, np.cumsum(nullable.valid), 0)]  # Cell 0 is the null.
    elif isinstance(datatype, ListType):
        yield from _json_lists(datatype.item, list_of(column).dense())
    elif is_vector(datatype):
        array = array_of(column)
        element_type = datatype_for(datatype.dtype.type)
        elements = Primitive(array.reshape(-1))
        yield from _json(*_as_lists(element_type, elements, array.shape))
    elif datatype == TEXT:
        strings = binary_of(column)
        yield Binary(*render.json_strings(strings.data, strings.spans))
    else:
        yield from _json_scalars(datatype, column)


def _json_records(datatype: StructType, column: Column, names: Sequence[str] | None) -> Iterator[_Part]:
    """Give the parts of an object with these keys for each record or, with no names, of an array."""
    yield b"{" if names else b"["
    for index, (child, field) in enumerate(zip(datatype.children, fields_of(column), strict=True)):
        comma = ", " if index else ""
        key = f"{to_json(names[index])}: " if names else ""
        yield (comma + key).encode()
        yield from _json(child, field)
    yield b"}" if names else b"]"


def _json_scalars(datatype: DataType, column: Column) -> Iterator[_Part]:
    """Give the JSON of values that have no columns inside. Those that no kernel renders are dumped one by one."""
    scalars = _scalars(datatype, column, reals="json real")
    if scalars is None:
        dumped = dumper(datatype)
        yield _spelled(datatype, column, lambda value: to_json(dumped(value)))
    elif isinstance(datatype, BooleanType | IntegerType | FloatType):
        yield scalars
    else:
        yield from (b'"', scalars, b'"')


def _json_lists(item: DataType, lists: List) -> Iterator[_Part]:
    """Give the parts of a JSON array for each list. The lists must be dense."""
    items = _joined([*_json(item, lists.items), b", "], len(lists.items))
    # A list's text runs from its first item to the end of its last, less the comma after that.
    spans = np.append(items.spans[:, 0], len(items.data))[lists.spans]
    spans[:, 1] -= len(b", ") * (lists.lengths > 0)
    yield from (b"[", Binary(items.data, spans), b"]")


def _as_lists(datatype: DataType, column: Column, shape: tuple[int, ...]) -> tuple[DataType, Column]:
    """The elements of an array of this shape as nested lists, one for each entry of its first axis."""
    for size in reversed(shape[1:]):
        offsets = np.arange(0, len(column) + 1, max(1, size))
        datatype = ListType(list, datatype)
        column = List.from_offsets(offsets, column)
    return datatype, column


def bare_lines(datatype: DataType, column: Column) -> Bytes:
    """Render each str or bytes as it is, on a line of its own. A value that holds a line end is refused."""
    data = render.rows([binary_of(column), b"\n"], len(column))
    if len(text.lines(data)) != len(column) or (data == ord("\r")).any():
        value = next(value for value in BINARY.decode(column) if b"\n" in value or b"\r" in value)
        raise BadValue(f"{brief(value.decode(errors='replace'))} holds a line end; write .jsonl or .parquet")
    return data
