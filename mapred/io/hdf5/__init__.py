"""HDF5 and netCDF-4: a field is the dataset of its name, and a record an entry of the datasets' first axis."""

from mapred.errors import UsageError

try:
    import h5py  # type: ignore[import-untyped]  # noqa: F401
except ImportError:
    raise UsageError("reading HDF5 needs h5py; install it with: pip install 'mapred[hdf5]'") from None

from mapred.io.hdf5.reader import Hdf5Reader

__all__ = ["Hdf5Reader"]
