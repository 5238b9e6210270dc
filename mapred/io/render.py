"""Columns as lines of text: delimited, JSON or bare."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Bytes, Column, Primitive, array_of, binary_of, fields_of
from mapred.errors import BadValue, brief
from mapred.kernels import render, text
from mapred.types.datatype import DataType
from mapred.types.fields import flatten, is_vector
from mapred.types.json_values import dump, to_json, to_text
from mapred.types.records import StructType
from mapred.types.strings import BINARY, TEXT

_TRUTHS = binary_of(TEXT.encode(["false", "true"]))


def delimited(datatype: DataType, column: Column, sep: bytes, *, for_eyes: bool = False) -> Bytes:
    """CSV or TSV rows. `for_eyes` quotes only what would break a row, at the price of not reading back."""
    anywhere, at_ends = (sep + b"\r\n", b"") if for_eyes else (sep + b'\r\n"', b" \t")
    parts: list[Any] = []
    for field, leaf in zip(flatten(datatype), column.leaves(), strict=True):
        elements = array_of(leaf).reshape(len(leaf), -1).T if is_vector(field.datatype) else None
        for values in [leaf] if elements is None else map(Primitive, elements):
            parts += (field.cell.fixed and _numbers(values)) or _cells(field.cell, values, anywhere, at_ends), sep
    if not for_eyes and not parts[0].lengths.all() and not np.any([cells.lengths for cells in parts[::2]], 0).all():
        raise BadValue("a row of nothing but None would be an empty row, which readers skip; write .jsonl or .parquet")
    return render.rows([*parts[:-1], b"\n"], len(column))


def header(datatype: DataType, widths: Sequence[int], sep: bytes) -> Bytes:
    """The row of names, given how many columns each field takes."""
    names = [name for field, width in zip(flatten(datatype), widths, strict=True) for name in field.columns(width)]
    return np.frombuffer(sep.join(map(str.encode, names)) + b"\n", np.uint8)


def _numbers(column: Column) -> Binary | None:
    """Booleans and numbers, which every text format spells alike. None for other types."""
    if isinstance(column, Primitive) and column.array.ndim == 1:
        array = column.array
        if array.dtype.kind == "b":
            return _TRUTHS[array.astype(np.int64)]
        if np.can_cast(array.dtype, np.int64):
            return Binary(*render.integers(array.astype(np.int64, copy=False)))
        if array.dtype.kind == "f":
            return Binary(*render.reals(array.astype(np.float64, copy=False)))
    return None


def _cells(datatype: DataType, column: Column, anywhere: bytes, at_ends: bytes) -> Binary:
    values = [] if datatype == TEXT else datatype.decode(column)
    strings = binary_of(TEXT.encode(map(to_text, values)) if values else column)
    data, spans = render.quoted(strings.data, strings.spans, anywhere, at_ends)
    # None is an empty cell. The empty string has quotes.
    spans[[row for row, value in enumerate(values) if value is None]] = 0
    return Binary(data, spans)


def json_lines(datatype: DataType, column: Column) -> Bytes:
    names = ("key", "value") if isinstance(datatype, StructType) and datatype.is_pair else ()
    return render.rows([*_json(datatype, column, names), b"\n"], len(column))


def _json(datatype: DataType, column: Column, names: Sequence[str] = ()) -> Iterator[bytes | Binary]:
    if isinstance(datatype, StructType):
        names = names or datatype.names
        yield b"{" if names else b"["
        for index, (child, field) in enumerate(zip(datatype.children, fields_of(column), strict=True)):
            yield ((", " if index else "") + (f'"{names[index]}": ' if names else "")).encode()
            yield from _json(child, field)
        yield b"}" if names else b"]"
    elif is_vector(datatype) and datatype.dtype.kind in "bif":
        yield from _json_array(array_of(column))
    elif datatype == TEXT:
        yield Binary(*render.json_strings(binary_of(column).data, binary_of(column).spans))
    else:
        yield (datatype.fixed and _numbers(column)) or binary_of(
            TEXT.encode(to_json(dump(value)) for value in datatype.decode(column))
        )


def _json_array(array: NDArray[Any]) -> Iterator[bytes | Binary]:
    if numbers := _numbers(Primitive(array)):
        yield numbers
        return
    for index in range(array.shape[1]):
        yield b", " if index else b"["
        yield from _json_array(array[:, index])
    yield b"]"


def bare_lines(datatype: DataType, column: Column) -> Bytes:
    """Each str or bytes on a line of its own."""
    data = render.rows([binary_of(column), b"\n"], len(column))
    if len(text.lines(data)) != len(column) or (data == ord("\r")).any():
        value = next(value for value in BINARY.decode(column) if b"\n" in value or b"\r" in value)
        raise BadValue(f"{brief(value.decode(errors='replace'))} holds a line end; write .jsonl or .parquet")
    return data
