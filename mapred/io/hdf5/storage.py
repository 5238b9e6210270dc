"""Checks that a dataset's stored values can be read: its chunks, its filters, and raw files that hold it."""

import os
from math import prod

import h5py  # type: ignore[import-untyped]

from mapred.errors import BadValue
from mapred.io.arrays import too_large
from mapred.io.hdf5.files import path_of, read_start, require_local_origin
from mapred.io.hdf5.variable_length import count_in


def require_readable(dataset: h5py.Dataset, limit: int) -> None:
    """Refuse a dataset whose chunks have more than `limit` bytes, or which HDF5 would fill up with zeros."""
    plist = dataset.id.get_create_plist()
    # Only a chunk that has passed through a filter, such as compression, or holds descriptors is read whole.
    if plist.get_nfilters() or (dataset.dtype.hasobject and dataset.chunks):
        element_bytes = dataset.dtype.itemsize + 8 * count_in(dataset.dtype)  # A descriptor takes up to 8 more.
        nbytes = prod(dataset.chunks) * element_bytes
        if nbytes > limit:
            raise too_large(f"a chunk of {dataset.name}", nbytes, limit, "give it smaller chunks with h5repack")
    if plist.get_external_count():
        _require_raw_files(dataset)


def filtered_rows(dataset: h5py.Dataset) -> int:
    """Give the number of rows that are decompressed together: those of a chunk if it has filters, and else 1."""
    has_filters = dataset.id.get_create_plist().get_nfilters() > 0
    return int(dataset.chunks[0]) if has_filters else 1


def require_filters(dataset: h5py.Dataset) -> None:
    """Explain a failed read by a filter that is not installed. One that no chunk has passed through does no harm."""
    plist = dataset.id.get_create_plist()
    for code, *_ in map(plist.get_filter, range(plist.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            remedy = "install hdf5plugin, and import it in your app"
            raise BadValue(f"{dataset.name} is compressed with filter {code}, which h5py lacks; {remedy}") from None


def _is_same_file(path: str, existing: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, existing)


def _require_raw_files(dataset: h5py.Dataset) -> None:
    """Refuse a dataset that is stored in raw files, if one is missing, short, or not where HDF5 looks for it."""
    prefix = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
    left = dataset.size * dataset.id.get_type().get_size()
    for name, offset, size in dataset.external:
        taken = min(size, left)
        left -= taken
        if not taken:
            continue

        path = os.path.join(prefix, name)
        user = f"{dataset.name} is stored in {name}"
        require_local_origin(path_of(dataset), name)
        beside = os.path.join(os.path.dirname(path_of(dataset)), name)
        if not prefix and os.path.exists(beside) and not _is_same_file(path, beside):
            remedy = "to read the one beside this file, set HDF5_EXTFILE_PREFIX='${ORIGIN}'"
            raise BadValue(f"{user}, which HDF5 looks for in the working folder; {remedy}")
        if not os.path.exists(path):
            raise BadValue(f"{user}, which is missing; put it there, or name its folder in HDF5_EXTFILE_PREFIX")
        try:
            read_start(path, 1)
        except BadValue as error:
            raise BadValue(f"{user}, which {error}") from None
        if os.path.getsize(path) < offset + taken:
            sizes = f"has {os.path.getsize(path):,} bytes of {offset + taken:,}"
            raise BadValue(f"{user}, which is truncated: it {sizes}; get a whole copy")
