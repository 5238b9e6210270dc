"""Reading rows of one dataset, and no more of them than fit."""

from math import prod
from typing import Any, NamedTuple

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Ints
from mapred.errors import BadValue
from mapred.io.arrays import too_large
from mapred.io.filesystem import size_of
from mapred.io.hdf5 import netcdf, variable_length
from mapred.io.hdf5.conventions import Coding
from mapred.io.hdf5.files import OpenFiles, path_of
from mapred.io.hdf5.sources import Held, Sources, attributes_differ
from mapred.io.hdf5.storage import require_filters

_SMALL_FILE = 1 << 20  # The values of variable length in a file of this size need no counting.


class Slab(NamedTuple):
    """Consecutive rows of one dataset."""

    array: NDArray[Any]
    heap_bytes: Ints | None = None
    """The bytes that each row has in values of variable length, if they were counted."""


class Room(NamedTuple):
    """The most bytes that values of variable length may take."""

    slab: int
    """The limit for all rows of one slab, unless it has only one row."""
    row: int
    """The limit for a single row."""


def read_slab(
    dataset: h5py.Dataset, rows: range, coding: Coding, room: Room, sources: Sources, files: OpenFiles
) -> Slab:
    """Read these rows of a dataset, or at least the first of them."""
    if not dataset.is_virtual:
        length = len(dataset)
        if rows.start >= length:
            return Slab(_unwritten(dataset, len(rows)))
        rows = range(rows.start, min(rows.stop, length))

    held = sources.hold(dataset, rows, coding, files)
    rows = held.rows
    heap_bytes = None
    try:
        if dataset.dtype.hasobject:
            heap_bytes = _fitting(dataset, rows, _heap_bytes(dataset, held), room)
            rows = rows[: len(heap_bytes)]
        array = _read(dataset, rows, held)
    except OSError:
        for stored in held.stored:
            require_filters(stored.dataset)
        raise
    if dataset.dtype.hasobject:
        variable_length.correct_byte_order(array, dataset.dtype)

    distinct_codings = {repr(each): each for each in held.codings}
    for source_coding in distinct_codings.values():
        if _hides_missing(array, coding, source_coding):
            raise attributes_differ(f"a source of {dataset.name}")
    return Slab(array, heap_bytes)


def _hides_missing(array: NDArray[Any], coding: Coding, source_coding: Coding) -> bool:
    """Tell whether a virtual dataset's coding takes an element for data that a source's coding calls missing."""
    if array.dtype.names:
        members = array.dtype.names
        return any(_hides_missing(array[name], coding.member(name), source_coding.member(name)) for name in members)
    hidden = source_coding.missing(array)
    if hidden is None:
        return False
    known = coding.missing(array)
    if known is not None:
        hidden &= ~known
    return bool((hidden & (array == array)).any())  # A NaN is left out, since nobody takes it for a number.


def _unwritten(dataset: h5py.Dataset, rows: int) -> NDArray[Any]:
    """Make the rows of a netCDF variable that lie past the end of its dataset."""
    if not netcdf.is_variable(dataset):
        raise BadValue(f"{dataset.name} has become shorter since the job first saw it; wait until it is written")
    array = np.empty((rows, *dataset.shape[1:]), dataset.dtype)
    array.fill(netcdf.unwritten(dataset))
    return array


def _heap_bytes(dataset: h5py.Dataset, held: Held) -> Ints:
    """Count or guess the bytes that each held row has in values of variable length. In a small file they count as 0."""
    rows = held.rows
    nbytes = np.zeros(len(rows), np.int64)
    for source, stored_rows, shift in held.stored:
        if shift is None or not source.dtype.hasobject:
            nbytes += variable_length.guess(dataset)
        elif size_of(path_of(source)) > _SMALL_FILE and prod(source.shape):
            stored_rows = range(stored_rows.start, min(stored_rows.stop, rows.stop + shift))
            first = stored_rows.start - shift - rows.start
            if stored_rows:
                nbytes[first : first + len(stored_rows)] += variable_length.heap_bytes(source, stored_rows)
    return nbytes


def _fitting(dataset: h5py.Dataset, rows: range, heap_bytes: Ints, room: Room) -> Ints:
    """Cut `heap_bytes` to as many of the first rows as there is room for, but at least one."""
    if heap_bytes[0] > room.row:
        raise too_large(f"row {rows.start} of {dataset.name}", int(heap_bytes[0]), room.row, "store it in pieces")
    fitting = np.cumsum(heap_bytes).searchsorted(room.slab, "right")
    return heap_bytes[: max(1, fitting)]


def _read(dataset: h5py.Dataset, rows: range, held: Held) -> NDArray[Any]:
    """Read rows of a dataset. Refuse them if some are gone, or if a virtual dataset's type cannot hold a value."""
    dtype = dataset.dtype
    wider = [each.dataset.dtype for each in held.stored if not np.can_cast(each.dataset.dtype, dtype)]
    comparable_kinds = "S" if dtype.kind == "S" else "iuf"
    may_be_clipped = dtype.kind in "iuS" and bool(wider) and all(each.kind in comparable_kinds for each in wider)
    if not may_be_clipped:
        array: NDArray[Any] = dataset[rows.start : rows.stop]
    else:
        # HDF5 would clip or cut what the virtual dataset's type cannot hold. It converts straight from each source.
        exact = dataset.astype(np.result_type(dtype, *wider))[rows.start : rows.stop]
        array = dataset[rows.start : rows.stop]
        if (array != exact).any():
            cause = f"cannot hold its source's value {exact[array != exact][0]}"
            raise BadValue(f"the virtual dataset {dataset.name} of {dtype} {cause}; give it the sources' type")

    if len(array) != len(rows):
        raise BadValue(f"{dataset.name} has lost rows since the job first saw it; wait until its sources are written")
    return array
