"""Strings and lists of variable length: how long they are before they are read, and their byte order after."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Ints
from mapred.io.filesystem import read_at
from mapred.io.hdf5.files import path_of

_DESCRIPTOR_BYTES = 16
"""A value of variable length is stored as a 4-byte count of its items, and 12 bytes that locate those in a heap."""
_COUNT_BYTES = 4
_POINTER_BYTES = 8  # What a string takes in h5py's dtype.
_GUESS = 1 << 10  # The bytes of a value whose descriptor is out of reach.


class _Descriptor(NamedTuple):
    """The stored stand-in for one string or list of variable length."""

    offset: int
    """Where it is in a stored element."""
    item_bytes: int


def heap_bytes(dataset: h5py.Dataset, rows: range) -> Ints:
    """Count the bytes that each row has in values of variable length.

    HDF5 tells that only by reading them, so this looks at the stored descriptors, as its file format defines them.
    """
    descriptors, element_bytes = _descriptors(dataset.dtype)
    stored = _stored_elements(dataset, rows, element_bytes)
    if stored is None:
        return np.full(len(rows), guess(dataset))

    elements = stored.view(np.uint8).reshape(-1, element_bytes)
    nbytes = np.zeros(len(elements), np.int64)
    for offset, item_bytes in descriptors:
        counts = elements[:, offset : offset + _COUNT_BYTES].copy().view("<u4")[:, 0]
        nbytes += counts.astype(np.int64) * item_bytes
    return nbytes.reshape(len(rows), -1).sum(axis=1)  # type: ignore[no-any-return]


def guess(dataset: h5py.Dataset) -> int:
    """Guess the bytes that a row has in values of variable length, where they cannot be counted."""
    return int(prod(dataset.shape[1:]) * count_in(dataset.dtype) * _GUESS)


def count_in(dtype: np.dtype[Any]) -> int:
    """Count the values of variable length in one element of a dtype."""
    if dtype.names:
        return sum(count_in(dtype[name]) for name in dtype.names)
    if dtype.shape:
        return prod(dtype.shape) * count_in(dtype.base)
    return int(dtype.hasobject)


def _descriptors(dtype: np.dtype[Any]) -> tuple[list[_Descriptor], int]:
    """Give the descriptors in a stored element, and its size. A string takes 8 bytes more there than in h5py."""
    found: list[_Descriptor] = []
    growth = 0
    for offset, item in _variable_parts(dtype):
        if isinstance(item, np.dtype):
            found.append(_Descriptor(offset + growth, item.itemsize + count_in(item) * _GUESS))
        else:
            found.append(_Descriptor(offset + growth, 1))
            growth += _DESCRIPTOR_BYTES - _POINTER_BYTES

    element_bytes = dtype.itemsize + growth
    if found:
        element_bytes = max(element_bytes, found[-1].offset + _DESCRIPTOR_BYTES)
    return found, element_bytes


def _variable_parts(dtype: np.dtype[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    """Give the offset in HDF5's memory of each value of variable length, in order, with the type of its items."""
    if dtype.fields:
        for member, offset, *_ in sorted(dtype.fields.values(), key=lambda field: field[1]):
            yield from _variable_parts(member, start + offset)
    elif dtype.shape and dtype.hasobject:
        is_list = isinstance(h5py.check_vlen_dtype(dtype.base), np.dtype)
        stride = _DESCRIPTOR_BYTES if is_list else dtype.base.itemsize
        for index in range(prod(dtype.shape)):
            yield from _variable_parts(dtype.base, start + index * stride)
    else:
        item = h5py.check_vlen_dtype(dtype)
        if item is not None:
            yield start, item


def _stored_elements(dataset: h5py.Dataset, rows: range, element_bytes: int) -> NDArray[Any] | None:
    """Read rows as they lie in the file, with no conversion. Give None where they are out of reach."""
    address_bytes, _ = dataset.file.id.get_create_plist().get_sizes()
    if address_bytes != 8:
        return None
    if dataset.chunks:
        return _from_chunks(dataset, rows, element_bytes)

    offset = dataset.id.get_offset()
    if offset is None or dataset.id.get_storage_size() != dataset.size * element_bytes:
        return None
    row_bytes = prod(dataset.shape[1:]) * element_bytes
    data = read_at(path_of(dataset), offset + rows.start * row_bytes, len(rows) * row_bytes)
    return np.frombuffer(data, np.uint8)


def _from_chunks(dataset: h5py.Dataset, rows: range, element_bytes: int) -> NDArray[Any]:
    """Read the stored elements of some rows of a chunked dataset.

    The chunks are copied into a dataset of opaque elements, so that HDF5 undoes their filters and nothing else.
    """
    original = dataset.id.get_create_plist()
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk(dataset.chunks)
    for code, _, parameters, _ in map(original.get_filter, range(original.get_nfilters())):
        plist.set_filter(code, h5py.h5z.FLAG_OPTIONAL, parameters)
    space = h5py.h5s.create_simple(dataset.shape, (h5py.h5s.UNLIMITED,) * dataset.ndim)

    height, *widths = dataset.chunks
    corners = [range(rows.start - rows.start % height, rows.stop, height)]
    corners += [range(0, size, width) for size, width in zip(dataset.shape[1:], widths, strict=True)]

    with _file_in_memory() as scratch:
        opaque = h5py.h5t.py_create(np.dtype(f"V{element_bytes}"))
        copy = h5py.h5d.create(scratch.id, b"copy", opaque, space, dcpl=plist)
        for corner in product(*corners):
            with suppress(OSError, RuntimeError, ValueError):  # A chunk that was never written is not there.
                skipped_filters, data = dataset.id.read_direct_chunk(corner)
                copy.write_direct_chunk(corner, data, skipped_filters)
        copy.close()
        return scratch["copy"][rows.start : rows.stop]  # type: ignore[no-any-return]


def _file_in_memory() -> h5py.File:
    return h5py.File(io.BytesIO(), "w")


def correct_byte_order(array: NDArray[Any], dtype: np.dtype[Any]) -> None:
    """Give each list in an array the byte order that its bytes have. `dtype` is that of the array in the file."""
    dtype = dtype.base
    for name in dtype.names or ():
        if dtype[name].hasobject:
            correct_byte_order(array[name], dtype[name])
    item = h5py.check_vlen_dtype(dtype)
    if not isinstance(item, np.dtype):
        return
    if item.hasobject:
        for row in array.flat:
            correct_byte_order(row, item)
    elif item.kind in "iufc" and not item.isnative and _h5py_mislabels_lists():
        for index in np.ndindex(array.shape):
            array[index] = array[index].view(item)


@cache
def _h5py_mislabels_lists() -> bool:
    """Tell whether h5py calls the items of a list native when they are not, as versions up to 3.16 at least do."""
    foreign = np.dtype(np.int32).newbyteorder()
    with _file_in_memory() as file:
        dataset = file.create_dataset("probe", (1,), h5py.vlen_dtype(foreign))
        dataset[0] = np.ones(1, foreign)
        return bool(dataset[:][0][0] != 1)
