"""numpy's own format: a record for each entry of the array's first axis."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import BATCH_BYTES, Column, Primitive
from mapred.errors import BadValue, brief
from mapred.io.reader import FileRange, Reader, Rows, input_error
from mapred.io.text.streams import compression_of
from mapred.types.datatype import DataType
from mapred.types.fields import Field, Header, by_position, is_named, is_vector, nested, shaped, takes_all
from mapred.types.records import StructType


class NpyReader(Reader):
    why_uncut = "a row cannot be cut, and this array has large ones"

    def inspect(self) -> None:
        array = self._open()
        self._rows = len(array)
        if array.ndim == 2 and not takes_all(self.datatype) and all(field.width for field in self.fields):
            needed = sum(map(len, by_position(self.fields, array.shape[1])))
            # A weight or a time to spare is usual. More, or a row for each field, suggests another layout.
            if array.shape[1] > needed + 2 or array.shape[1] > needed == len(array):
                self.notice = f"has shape {array.shape}, and only the first {needed} numbers of each row are read; "
                self.notice += "if its records are its columns, save it transposed"

    def split(self, start: int, stop: int) -> list[FileRange]:
        return self.rows_in(start, stop, self._rows)

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        # Mapped anew for each range, so that its pages are let go.
        array = self._open()[file_range.start : file_range.stop]
        step = max(1, BATCH_BYTES // max(1, array[:1].nbytes))
        for start in range(0, len(array), step):
            yield from self.bisect_bad_rows(
                self._column, np.array(array[start : start + step], order="C"), file_range.start + start
            )

    def _column(self, array: NDArray[Any]) -> Column:
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        fields = self.fields
        if array.dtype.names and self._goes_by_header(array):
            return nested(self.datatype, (_named(array, field) for field in fields))
        if array.dtype.names or not isinstance(self.datatype, StructType) or array.ndim != 2:
            return self.datatype.from_array(array[:, None] if array.ndim == 1 and is_vector(self.datatype) else array)
        width = array.shape[1]
        positions = by_position(fields, width)
        needed = sum(map(len, positions))
        lacking = any(not (columns or field.from_path) for field, columns in zip(fields, positions, strict=True))
        if needed > width or lacking or (needed < width and takes_all(self.datatype)):
            raise input_error(self.path, f"has {width} columns, which do not make a {self.datatype.name}")
        return nested(self.datatype, map(partial(_numbered, array), fields, positions))

    def _goes_by_header(self, array: NDArray[Any]) -> bool:
        """Whether a structured array's names are matched as a table's are, because they do not fit as they stand."""
        names = [name for name, _ in _leaves(array)]
        if any(field.from_path for field in self.fields) and len(names) != len(self.fields):
            return True
        is_respelled = any(field.name not in names and Header(names).holds(field) for field in self.fields)
        return is_named(self.datatype) and is_respelled

    def _open(self) -> NDArray[Any]:
        if compression_of(self.path):
            raise BadValue("a compressed .npy file cannot be read in pieces; unpack it first")
        try:
            array = np.lib.format.open_memmap(self.path, "r")
        except (ValueError, EOFError) as error:
            raise BadValue(f"is not a whole .npy file of fixed-width values ({error})") from None
        if extra := os.path.getsize(self.path) - array.offset - array.nbytes:
            raise BadValue(f"has {extra:,} bytes after its array, which would be lost; save one array in each file")
        if not array.ndim:
            raise BadValue("holds a single value, not an array of records")
        return np.asarray(array)


def _numbered(array: NDArray[Any], field: Field, columns: list[int]) -> Column:
    if not columns:
        return field.without_column(len(array))
    if is_vector(field.datatype):
        return shaped(field.datatype, len(array), array[:, columns])
    return field.datatype.from_array(np.ascontiguousarray(array[:, columns[0]]))


def _named(array: NDArray[Any], field: Field) -> Column:
    names, leaves = zip(*_leaves(array), strict=True)
    position = Header(names).position(field.name)
    found = None if position is None else leaves[position]
    if found is None and field.needs_column:
        raise BadValue(f"the array has no field {field.name!r}, only {brief(array.dtype.names)}; rename the field")
    return field.without_column(len(array)) if found is None else field.datatype.from_array(found)


def _leaves(array: NDArray[Any], names: tuple[str, ...] = ()) -> Iterator[tuple[str, NDArray[Any]]]:
    """A structured array's fields, named as the columns of a table are. numpy calls a tuple's f0, f1 and so on."""
    if not array.dtype.names:
        yield ".".join(names), array
    for name in array.dtype.names or ():
        yield from _leaves(array[name], (*names, re.sub(r"^f(?=\d+$)", "", name) if names else name))


def _labelled(datatype: DataType, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """With the names that a record's fields have in files."""
    if not isinstance(datatype, StructType):
        return dtype
    fields = enumerate(zip(datatype.labels or dtype.names or (), datatype.children, strict=True))
    return np.dtype([(label, _labelled(child, dtype[index])) for index, (label, child) in fields])


def header(datatype: DataType, rows: int, shapes: Sequence[tuple[int, ...]]) -> bytes:
    """What comes before the rows' bytes."""
    empty = datatype.empty()
    leaves = (
        Primitive(np.empty((0, *shape), leaf.array.dtype))
        for leaf, shape in zip(empty.leaves(), shapes, strict=True)
        if isinstance(leaf, Primitive)
    )
    array, file = datatype.to_array(empty.with_leaves(leaves)), io.BytesIO()
    description = np.lib.format.header_data_from_array_1_0(array.view(_labelled(datatype, array.dtype)))
    description["shape"] = (rows, *array.shape[1:])
    try:
        np.lib.format.write_array_header_1_0(file, description)
    except ValueError:
        raise BadValue(
            f"{datatype.name} has too many fields for .npy, or names outside Latin-1; write .parquet"
        ) from None
    return file.getvalue()
