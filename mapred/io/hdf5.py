"""HDF5 files, read in slabs: a field is the dataset of its name, and a record an entry of the datasets' first axis."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import BATCH_BYTES, Column, offsets_of
from mapred.columns.nested import List, Nullable
from mapred.errors import BadValue, UsageError, brief
from mapred.io.reader import FileRange, Reader, Rows
from mapred.io.text.streams import compression_of
from mapred.types.datatype import DataType
from mapred.types.fields import Field, Header, by_position, is_named, is_vector, nested, shaped, takes_all
from mapred.types.json_values import loader
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import IntegerType
from mapred.types.strings import BINARY

try:
    import h5py  # type: ignore[import-untyped]
except ImportError:
    raise UsageError("reading HDF5 needs h5py; install it with: pip install 'mapred[hdf5]'") from None

_SLAB_BYTES = 2 << 20
_LARGEST_SLAB = 16 << 20  # A slab may grow to this to end where chunks do, so that each is decompressed once.
_OBJECT_BYTES = 1 << 10  # A guess at a value of variable length.


class _Location(NamedTuple):
    """Where a field's values are."""

    dataset: str
    steps: tuple[str | int | slice, ...] = ()
    """From the dataset inwards: members of a compound type by name, and columns of the second axis."""

    def pick(self, array: NDArray[Any]) -> NDArray[Any]:
        for step in self.steps:
            array = array[step] if isinstance(step, str) else array[:, step]
        return array

    def __str__(self) -> str:
        return ".".join([self.dataset, *(str(step) for step in self.steps if not isinstance(step, slice))])


class Hdf5Reader(Reader):
    why_uncut = "a compressed chunk cannot be cut, and this file has a large one"

    def inspect(self) -> None:
        with self._open() as file:
            datasets = list(_datasets(file, self._locations(file)).values())
            for dataset in datasets:
                _require_sources(dataset)
                if len(dataset) != len(datasets[0]):
                    lengths = " but ".join(f"{each.name} has {len(each):,}" for each in (datasets[0], dataset))
                    raise BadValue(f"a record takes an entry of each dataset, and {lengths}; read them as two types")
            # Only a chunk that has passed through a filter, such as compression, has to be read whole.
            filtered = [dataset for dataset in datasets if dataset.id.get_create_plist().get_nfilters()]
            self._rows = len(datasets[0])
            self._chunk_rows: int = max((dataset.chunks[0] for dataset in filtered), default=1)
            self._chunk_bytes = max((prod(dataset.chunks) * dataset.dtype.itemsize for dataset in filtered), default=0)

    def split(self, start: int, stop: int) -> list[FileRange]:
        rows, step = self._rows, self._chunk_rows
        chunks = self.rows_in(start, stop, -(-rows // step))
        return [FileRange(size, first * step, min(rows, (last or 0) * step)) for size, first, last, _ in chunks]

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        assert file_range.stop is not None
        # The cache is only for a chunk that is larger than a slab.
        with self._open(rdcc_nbytes=self._chunk_bytes * (self._chunk_bytes * len(self.fields) > _LARGEST_SLAB)) as file:
            locations = self._locations(file)
            datasets = _datasets(file, locations)
            row_bytes = max(1, sum(map(_row_bytes, datasets.values())))
            whole_chunks = max(1, _SLAB_BYTES // row_bytes // self._chunk_rows) * self._chunk_rows
            step = min(whole_chunks, 1 + _LARGEST_SLAB // row_bytes)
            batch = max(1, BATCH_BYTES // row_bytes)
            for start in range(file_range.start, file_range.stop, step):
                stop = min(start + step, file_range.stop)
                slabs = {name: _slab(dataset, start, stop) for name, dataset in datasets.items()}
                records, rows = partial(self._records, locations, slabs), range(stop - start)
                for first in rows[::batch]:
                    yield from self.bisect_bad_rows(records, rows[first : first + batch], start + first)

    def _records(self, locations: Sequence[_Location | None], slabs: dict[str, NDArray[Any]], rows: range) -> Column:
        def leaf(field: Field, location: _Location | None) -> Column:
            if location is None:
                return field.without_column(len(rows))
            try:
                array = location.pick(slabs[location.dataset][rows.start : rows.stop])
                return _column(field.datatype, array, self.options.dates)
            except BadValue as error:
                raise BadValue(f"in {location}, {error}") from None

        return nested(self.datatype, map(leaf, self.fields, locations))

    def _locations(self, file: h5py.File) -> list[_Location | None]:
        """That of each field, or None if its default or the file's path stands in."""
        name = self.options.group or "/"
        if (node := file.get(name)) is None or isinstance(node, h5py.Datatype):
            parent = next(filter(_is_group, map(file.get, map(str, PurePosixPath("/", name).parents))))
            raise BadValue(f"has no group {name!r}; {_contents(parent)}; name one of those with --group")
        start = _Location("/" + name.strip("/"))
        found = [_find(file, start, field.name) for field in self.fields]
        lacking = [field.name for field, at in zip(self.fields, found, strict=True) if not at and field.needs_column]
        if any(found) and not lacking:
            return found
        if _is_group(node) and len(node) == 1 and not is_named(self.datatype):
            start = _Location(f"{start.dataset.rstrip('/')}/{next(iter(node))}")
            node = file.get(start.dataset)
        if isinstance(node, h5py.Dataset) and not (is_named(self.datatype) and node.dtype.names):
            return self._by_position(start.dataset, node)
        needs = f"needs {', '.join(lacking[:9]) or 'a dataset'}" if is_named(self.datatype) else "names no dataset"
        raise BadValue(
            f"{self.datatype.name} {needs}, and {_contents(file[name])}; "
            "name the group or the dataset with --group, or give the fields an Alias"
        )

    def _by_position(self, name: str, dataset: h5py.Dataset) -> list[_Location | None]:
        members = dataset.dtype.names
        if not members and (not isinstance(self.datatype, StructType) or len(self.fields) == 1):
            return [_Location(name)]
        if members and len(members) >= len(self.fields) and (len(members) == 1 or not takes_all(self.datatype)):
            return [_Location(name, (member,)) for member in members[: len(self.fields)]]
        width = dataset.shape[1] if not members and dataset.ndim == 2 else 0
        positions = by_position(self.fields, width)
        needed = sum(map(len, positions))
        if not 0 < needed <= width or (needed < width and takes_all(self.datatype)):
            raise BadValue(f"{_contents(dataset)}, which does not make a {self.datatype.name}")
        return [
            _Location(name, (slice(at[0], at[-1] + 1) if is_vector(field.datatype) else at[0],)) if at else None
            for field, at in zip(self.fields, positions, strict=True)
        ]

    @contextmanager
    def _open(self, **options: int) -> Iterator[h5py.File]:
        if compression_of(self.path):
            raise BadValue("HDF5 compresses itself, and cannot be read from an archive; unpack it first")
        open(self.path, "rb").close()  # Its error is clearer than HDF5's.
        try:
            with h5py.File(self.path, "r", **options) as file:
                yield file
        except BlockingIOError:
            raise BadValue("is locked by a program that is writing it; wait until that has closed it") from None
        except (OSError, RuntimeError, KeyError) as error:
            raise BadValue(f"is truncated, damaged or not HDF5 ({error}); get a whole copy") from None


def _is_group(node: object) -> bool:
    return isinstance(node, h5py.Group)


def _contents(node: Any) -> str:
    if _is_group(node):
        return f"{node.name} holds {brief([name + '/' * _is_group(node.get(name)) for name in node])}"
    return f"{node.name} has {brief(list(node.dtype.names)) if node.dtype.names else f'the shape {node.shape}'}"


def _find(file: h5py.File, at: _Location, name: str) -> _Location | None:
    """Dots or slashes in a name lead into a group, into a compound type, or to a numbered column."""
    node, inside = file.get(at.dataset), {}
    if _is_group(node):
        inside = {child: _Location(f"{at.dataset.rstrip('/')}/{child}") for child in node if isinstance(child, str)}
    elif isinstance(node, h5py.Dataset) and node.shape:
        empty = at.pick(np.empty((0, *node.shape[1:]), node.dtype))
        steps = empty.dtype.names or range(empty.shape[1] if empty.ndim > 1 and name[:1].isdigit() else 0)
        inside = {str(step): _Location(at.dataset, (*at.steps, step)) for step in steps}
    header, locations = Header(list(inside)), list(inside.values())
    if (position := header.position(name)) is not None and not _is_group(file.get(locations[position].dataset)):
        return locations[position]
    for joint in re.finditer("[./]", name):
        position = header.position(name[: joint.start()])
        if position is not None and (found := _find(file, locations[position], name[joint.end() :])):
            return found
    return None


def _datasets(file: h5py.File, locations: Sequence[_Location | None]) -> dict[str, h5py.Dataset]:
    datasets = {location.dataset: file.get(location.dataset) for location in locations if location}
    for name, dataset in datasets.items():
        if not isinstance(dataset, h5py.Dataset):
            raise BadValue(f"{name} is a link that leads to no dataset; put the file that it names beside this one")
        if not dataset.shape:
            raise BadValue(f"{name} holds a single value, not an array of records; leave that field out")
    return datasets


def _require_sources(dataset: h5py.Dataset) -> None:
    """HDF5 gives a virtual dataset's fill value, with no error, for the rows of a file that is missing."""
    if not dataset.is_virtual or "HDF5_VDS_PREFIX" in os.environ:
        return
    for name in {source.file_name for source in dataset.virtual_sources()} - {"."}:
        folder = os.path.dirname(dataset.file.filename)
        places = [name, os.path.join(folder, name), os.path.join(folder, os.path.basename(name))]
        if "%" not in name and not any(map(os.path.exists, places)):
            raise BadValue(f"{dataset.name} takes its values from {name}, which is missing; put it beside this file")


def _row_bytes(dataset: h5py.Dataset) -> int:
    return int(prod(dataset.shape[1:]) * (dataset.dtype.itemsize + _OBJECT_BYTES * dataset.dtype.hasobject))


def _slab(dataset: h5py.Dataset, start: int, stop: int) -> NDArray[Any]:
    try:
        slab: NDArray[Any] = dataset[start:stop]
    except OSError:
        plist = dataset.id.get_create_plist()
        for code, *_ in map(plist.get_filter, range(plist.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                remedy = "install hdf5plugin, and import it in your app"
                raise BadValue(f"{dataset.name} is compressed with filter {code}, which h5py lacks; {remedy}") from None
        raise
    return slab


def _column(datatype: DataType, array: NDArray[Any], dates: str | None) -> Column:
    if isinstance(datatype, OptionalType):  # HDF5 has no null.
        return Nullable.of_all(_column(datatype.inner, array, dates))
    if isinstance(datatype, ListType) and (array.ndim > 1 or isinstance(h5py.check_vlen_dtype(array.dtype), np.dtype)):
        lengths = np.full(len(array), array.shape[1]) if array.ndim > 1 else np.array(list(map(len, array)))
        items = array.reshape(lengths.sum(), *array.shape[2:]) if array.ndim > 1 else np.concatenate(list(array))
        return List.from_offsets(offsets_of(lengths), _column(datatype.item, items, dates))
    if array.ndim == 1 and h5py.check_string_dtype(array.dtype):
        return _from_text(datatype, array.tolist(), dates)
    if array.ndim == 1 and not isinstance(datatype, IntegerType) and (members := h5py.check_enum_dtype(array.dtype)):
        names = {code: name.encode() for name, code in members.items()}
        codes, rows = np.unique(array, return_inverse=True)
        return _from_text(datatype, [names.get(code, b"%d" % code) for code in codes.tolist()], dates)[rows]
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    if is_vector(datatype) and array.ndim <= 2 and not array.dtype.hasobject:
        return shaped(datatype, len(array), array)
    return datatype.from_array(array)


def _from_text(datatype: DataType, values: list[bytes], dates: str | None) -> Column:
    if datatype == BINARY:
        return datatype.encode(values)
    try:
        return datatype.encode(map(loader(datatype, dates), map(bytes.decode, values)))
    except UnicodeDecodeError as error:
        raise datatype.type_error(error.object, ", which is not UTF-8; declare it as bytes") from None
