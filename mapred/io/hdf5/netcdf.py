"""How netCDF-4 lays out its dimensions and variables in HDF5."""

from functools import partial
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np

_DIMENSION_ONLY = b"This is a netCDF dimension but not a netCDF variable"
_BESIDE_DIMENSION = "_nc4_non_coord_"
"""This starts the name of a variable that is called what a dimension is, and is not its coordinates."""
_DEFAULT_FILLS = {
    "i1": -127,
    "u1": 255,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


def children(group: h5py.Group) -> dict[str, str]:
    """Give the name in HDF5 of each child of a group, by its name in netCDF."""
    names = {name: name for name in group if isinstance(name, str)}
    for name in list(names):
        if name.startswith(_BESIDE_DIMENSION):
            names[name.removeprefix(_BESIDE_DIMENSION)] = names.pop(name)
    return names


def is_bare_dimension(node: Any) -> bool:
    """Tell whether this is the dataset that stands for a dimension with no variable. It reads as zeros."""
    if not isinstance(node, h5py.Dataset) or not h5py.h5a.exists(node.id, b"NAME"):
        return False
    name = node.attrs["NAME"]
    if isinstance(name, str):
        name = name.encode(errors="replace")
    return isinstance(name, bytes) and name.startswith(_DIMENSION_ONLY)


def is_variable(dataset: h5py.Dataset) -> bool:
    """Tell whether netCDF wrote this dataset. Older versions mark only some datasets, and not the file."""
    has = partial(h5py.h5a.exists, dataset.id)
    return bool(has(b"_NCProperties", obj_name=b"/") or has(b"_Netcdf4Dimid") or has(b"_Netcdf4Coordinates"))


def default_fill(dataset: h5py.Dataset) -> int | float | None:
    """Give the value that means "never written" in a dataset with no _FillValue, or None if netCDF has none for it."""
    dtype = dataset.dtype
    fill = _DEFAULT_FILLS.get(dtype.str[1:])
    if fill is None or dtype.itemsize == 1:  # Bytes have no value to spare.
        return None
    # The largest unsigned number is a common choice elsewhere too, but the other values are netCDF's alone.
    is_filled_with_it = dtype.kind != "u" and dataset.fillvalue == dtype.type(fill)
    return fill if is_filled_with_it or is_variable(dataset) else None


def unwritten(dataset: h5py.Dataset) -> Any:
    """Give the value that netCDF gives for an entry past the end of a dataset."""
    if "_FillValue" in dataset.attrs:
        fill = np.ravel(dataset.attrs["_FillValue"])[0]
        return fill.encode() if isinstance(fill, str) else fill
    item = h5py.check_vlen_dtype(dataset.dtype)
    if isinstance(item, np.dtype):
        return np.empty(0, item)
    return _DEFAULT_FILLS.get(dataset.dtype.str[1:], dataset.fillvalue)


class Dimensions:
    """The lengths of unlimited dimensions. A variable's dataset ends at the last entry that was written to it."""

    def __init__(self) -> None:
        self._lengths: dict[h5py.Dataset, int] = {}

    def rows(self, dataset: h5py.Dataset) -> int:
        """Give the length of a dataset's first axis, as netCDF sees it."""
        is_unlimited = dataset.maxshape[0] is None
        if not is_unlimited or not is_variable(dataset):
            return len(dataset)
        scales = [dataset] if dataset.is_scale else dataset.dims[0].values()
        if not scales:
            return len(dataset)

        # The dimension is as long as the longest dataset that uses it.
        scale = scales[0]
        if scale not in self._lengths:
            users = scale.attrs.get("REFERENCE_LIST", ())
            lengths = [scale.file[reference].shape[axis] for reference, axis in users]
            self._lengths[scale] = max([len(scale), *lengths])
        return max(len(dataset), self._lengths[scale])
