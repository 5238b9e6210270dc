"""numpy's own format: a record for each entry of the array's first axis."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.batch.bad_rows import from_array
from mapred.columns.column import Column, Primitive
from mapred.errors import BadValue, brief
from mapred.io import arrays
from mapred.io.filesystem import open_file, read_at, size_of
from mapred.io.reader import FileRange, Reader, Rows
from mapred.io.text.streams import compression_of
from mapred.io.urls import is_url
from mapred.types.datatype import DataType
from mapred.types.fields import Field, Header, by_position, is_named, is_vector, nested, shaped, takes_all
from mapred.types.nested import required
from mapred.types.records import StructType
from mapred.types.scalars import ScalarType
from mapred.types.spelling import nearest

_LONGEST_HEADER = 1 << 20  # numpy's own limit is passed by a few hundred fields.
_NOT_WHOLE = "is not a whole .npy file of fixed-width values"

Convert = Callable[[NDArray[Any]], Column]


class _NpyConversion(NamedTuple):
    """How an array's rows become records."""

    convert: Convert
    without_columns: list[Field]
    """The fields that the array has no column for."""


class NpyReader(Reader):
    """Reads a .npy file, which can be cut between any two rows."""

    why_uncut = "a row cannot be cut, and this array has large ones"

    def inspect(self) -> None:
        array = outline(self.path)
        self._rows = len(array)
        if self._rows and not array.dtype.names:
            self._require_upright(array.shape)
        row_bytes = self._row_bytes(array)
        limit = arrays.size_limit(self.memory)
        if self._rows and row_bytes > limit:
            what = f"a row of its array, whose shape is {array.shape},"
            raise arrays.too_large(what, row_bytes, limit, "save it with more and smaller rows")

    def split(self, start: int, stop: int) -> list[FileRange]:
        return self.rows_in(start, stop, self._rows)

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        array = _rows_of(self.path, slice(file_range.start, file_range.stop))
        convert, without_columns = self._conversion(array)
        row_bytes = self._row_bytes(array) + arrays.default_bytes(without_columns)
        step = arrays.batch_rows(row_bytes, len(self.fields))
        for start in range(0, len(array), step):
            rows = array[start : start + step].astype(array.dtype.newbyteorder("="), order="C")
            yield from self.bisect_bad_rows(convert, rows, file_range.start + start)

    def has_column(self, position: int) -> bool:
        return self.fields[position] not in self._conversion(outline(self.path)).without_columns

    def _require_upright(self, shape: arrays.ArrayShape) -> None:
        """Refuse an array whose records seem to be its columns."""
        needed = self._numbers_per_record(shape)
        if not needed:
            return
        if takes_all(self.datatype) or needed > shape[1]:
            if arrays.fits_only_transposed(shape, needed):
                raise arrays.transposed("its array", shape, needed)
        elif arrays.looks_transposed(shape, needed) and not arrays.is_short_part(shape, needed, self._other_shapes()):
            raise arrays.transposed("its array", shape, needed)
        elif shape[1] > needed + arrays.USUAL_SPARE:
            self.notice = f"has the shape {shape}, and only the first {needed} numbers of each row are read"

    def _numbers_per_record(self, shape: arrays.ArrayShape) -> int | None:
        """Count the numbers that a record takes from a row of an array of this shape. None if that is not fixed."""
        if not isinstance(self.datatype, StructType):
            return arrays.numbers_in(self.fields[0])
        if len(shape) == 2 and all(field.width for field in self.fields):
            return sum(map(len, by_position(self.fields, shape[1])))
        return None

    def _other_shapes(self) -> Iterator[arrays.ArrayShape]:
        """Give the shapes of the arrays in the input's first few files."""
        for path in self.inputs[: arrays.OTHERS_ASKED]:
            with suppress(BadValue, OSError):  # The file's own reader reports it.
                yield outline(path).shape

    def _row_bytes(self, array: NDArray[Any]) -> int:
        """The size of a row in the file or in its columns, whichever is larger."""
        element_bytes = array.itemsize
        if not array.dtype.names and (takes_all(self.datatype) or array.ndim > 2):
            element_bytes = max(element_bytes, arrays.element_bytes(self.datatype))
        return prod(array.shape[1:]) * element_bytes

    def _conversion(self, array: NDArray[Any]) -> _NpyConversion:
        """Choose how this array's rows become records: by the names of its fields, by position, or whole."""
        if array.dtype.names:
            members = dict(_members(array.dtype))
            header = Header(list(members))
            if self._goes_by_header(header):
                return self._by_name(header, list(members.values()))
        elif array.ndim != 2 and array.shape[1:2] != (1,) and self._is_one_column():
            return _NpyConversion(self._as_one_column, [field for field in self.fields if field.from_path])
        elif isinstance(self.datatype, StructType) and array.ndim == 2:
            return self._by_position(array.shape[1])
        return _NpyConversion(self._whole_rows, without_columns=[])

    def _is_one_column(self) -> bool:
        """Whether the record has one field that a folder does not give, which then takes the array's whole rows."""
        return isinstance(self.datatype, StructType) and sum(not field.from_path for field in self.fields) == 1

    def _as_one_column(self, array: NDArray[Any]) -> Column:
        def leaf(field: Field) -> Column:
            if field.from_path:
                return field.without_column(len(array))
            return from_array(field.datatype, array)

        return nested(self.datatype, map(leaf, self.fields))

    def _goes_by_header(self, header: Header) -> bool:
        """Whether a structured array's names are matched as a table's are, because they do not fit as they stand."""
        names = set(header.names)
        if any(field.from_path for field in self.fields) and len(names) != len(self.fields):
            return True
        is_respelled = any(field.name not in names and header.holds(field) for field in self.fields)
        is_misspelt = bool(header.lacks(self.fields)) and any(map(header.holds, self.fields))
        return is_named(self.datatype) and (is_respelled or is_misspelt)

    def _by_name(self, header: Header, paths: list[tuple[str, ...]]) -> _NpyConversion:
        """Match the fields to those of a structured array. `paths` has the names that lead to each of the latter."""
        positions = [header.position(field.name) for field in self.fields]
        lacking = [field for field, position in zip(self.fields, positions, strict=True) if position is None]
        for field in lacking:
            if field.needs_column:
                remedy = f"rename the field{nearest([field.name], header.unused_by(self.fields))}"
                raise BadValue(f"the array has no field {field.name!r}, only {brief(header.names)}; {remedy}")

        def leaf(array: NDArray[Any], field: Field, position: int | None) -> Column:
            if position is None:
                return field.without_column(len(array))
            for name in paths[position]:
                array = array[name]
            return from_array(field.datatype, array)

        def convert(array: NDArray[Any]) -> Column:
            return nested(self.datatype, map(partial(leaf, array), self.fields, positions))

        return _NpyConversion(convert, lacking)

    def _by_position(self, width: int) -> _NpyConversion:
        """Match the fields, in their order, to the columns of a two-dimensional array of this width."""
        positions = by_position(self.fields, width)
        needed = sum(map(len, positions))
        lacking = [field for field, columns in zip(self.fields, positions, strict=True) if not columns]
        is_cut_short = needed < width and takes_all(self.datatype)
        if needed > width or is_cut_short or not all(field.from_path for field in lacking):
            raise BadValue(f"has {width} columns, which do not make a {self.datatype.name}")

        def convert(array: NDArray[Any]) -> Column:
            return nested(self.datatype, map(partial(_field_column, array), self.fields, positions))

        return _NpyConversion(convert, lacking)

    def _whole_rows(self, array: NDArray[Any]) -> Column:
        """Make one value of each row, after adding or dropping an axis of length 1 to suit the type."""
        if array.ndim == 1 and is_vector(self.datatype):
            array = array[:, None]
        elif array.shape[1:] == (1,) and isinstance(required(self.datatype), ScalarType):
            array = array[:, 0]
        return from_array(self.datatype, array)


class _NpyHeader(NamedTuple):
    """What a .npy file's header says of its array."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    nbytes: int
    """The length of the header, which is where the array starts."""


def _header_of(path: str) -> _NpyHeader:
    """Read a file's header. Raises BadValue unless the file holds just one whole array of fixed-width values."""
    if compression_of(path):
        raise BadValue("a compressed .npy file cannot be read in pieces; unpack it first")
    try:
        with open_file(path) as file:
            header = _NpyHeader(*_read_header(file), nbytes=file.tell())
    except (ValueError, EOFError) as error:
        raise BadValue(f"{_NOT_WHOLE} ({error})") from None

    extra = size_of(path) - header.nbytes - prod(header.shape) * header.dtype.itemsize
    if header.dtype.hasobject:
        raise BadValue(f"{_NOT_WHOLE} (it holds Python objects)")
    if extra < 0 or min(header.shape, default=0) < 0:
        raise BadValue(f"{_NOT_WHOLE} (it is too short)")
    if extra:
        raise BadValue(f"has {extra:,} bytes after its array, which would be lost; save one array in each file")
    if not header.shape:
        raise BadValue("holds a single value, not an array of records")
    return header


def _read_header(file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Parse a header of any version into the array's shape, whether it is in Fortran order, and its dtype."""
    major, _ = np.lib.format.read_magic(file)
    if major == 1:
        return np.lib.format.read_array_header_1_0(file, _LONGEST_HEADER)
    if major == 3:  # It is version 2 in UTF-8, for which numpy has no public reader.
        length = min(int.from_bytes(file.read(4), "little"), _LONGEST_HEADER)
        text = file.read(length).decode().encode("ascii", "backslashreplace")
        file = io.BytesIO(len(text).to_bytes(4, "little") + text)
    return np.lib.format.read_array_header_2_0(file, _LONGEST_HEADER)


def outline(path: str) -> NDArray[Any]:
    """Give an array of the shape and the dtype of a file's. Only the header is read, so its values mean nothing."""
    header = _header_of(path)
    return np.broadcast_to(np.zeros((), header.dtype), header.shape)


def _rows_of(path: str, rows: slice) -> NDArray[Any]:
    """Give some rows of a file's array.

    A local file is mapped anew for each range, so that its pages are let go. A remote object's range is fetched.
    """
    shape, is_fortran, dtype, offset = _header_of(path)
    order: Literal["C", "F"] = "F" if is_fortran else "C"
    if not is_url(path):
        return np.asarray(np.memmap(path, dtype, mode="r", offset=offset, shape=shape, order=order))[rows]

    start, stop, _ = rows.indices(shape[0])
    width = prod(shape[1:])
    # Each run is the index of its first element in the file, and its number of elements.
    if is_fortran:
        runs = [(column * shape[0] + start, stop - start) for column in range(width)]
    else:
        runs = [(start * width, (stop - start) * width)]
    data = b"".join(read_at(path, offset + first * dtype.itemsize, count * dtype.itemsize) for first, count in runs)
    return np.ndarray((stop - start, *shape[1:]), dtype, data, order=order)


def _field_column(array: NDArray[Any], field: Field, columns: list[int]) -> Column:
    """Make one field's column from these columns of a two-dimensional array."""
    if not columns:
        return field.without_column(len(array))
    if is_vector(field.datatype):
        return shaped(field.datatype, len(array), array[:, columns])
    return from_array(field.datatype, np.ascontiguousarray(array[:, columns[0]]))


def _members(dtype: np.dtype[Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The name that each field of a structured array has as a table's column, and the names that lead to it."""
    if not dtype.names:
        inner = [re.sub(r"^f(?=\d+$)", "", name) for name in path[1:]]  # numpy calls a tuple's fields f0, f1 and so on.
        yield ".".join([path[0], *inner]), path
    for name in dtype.names or ():
        yield from _members(dtype[name].base, (*path, name))


def _labelled(datatype: DataType, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Give a record type's structured dtype with the names that its fields have in files."""
    if not isinstance(datatype, StructType):
        return dtype
    fields = enumerate(zip(datatype.labels or dtype.names or (), datatype.children, strict=True))
    return np.dtype([(label, _labelled(child, dtype[index])) for index, (label, child) in fields])


def header(datatype: DataType, rows: int, shapes: Sequence[tuple[int, ...]]) -> bytes:
    """Give the header of a .npy file that holds so many records. `shapes` has the shape of each field's values."""
    empty = datatype.empty()
    leaves = (
        Primitive(np.empty((0, *shape), leaf.array.dtype))
        for leaf, shape in zip(empty.leaves(), shapes, strict=True)
        if isinstance(leaf, Primitive)
    )
    array = datatype.to_array(empty.with_leaves(leaves))
    description = np.lib.format.header_data_from_array_1_0(array.view(_labelled(datatype, array.dtype)))
    description["shape"] = (rows, *array.shape[1:])

    file = io.BytesIO()
    try:
        np.lib.format.write_array_header_1_0(file, description)
    except ValueError:
        raise BadValue(
            f"{datatype.name} has too many fields for .npy, or names outside Latin-1; write .parquet"
        ) from None
    return file.getvalue()
