"""HDF5 and netCDF-4: a field is the dataset of its name, and a record an entry of the datasets' first axis.

Start with `reader.py`. It asks `layout` and `locations` where the fields are, has `slabs` read their rows, and has
`columns` convert those. The other files each deal with one subject:

- files and links: `files`, and `inputs` for the other files of the input
- what is stored: `storage` for chunks and filters, and `variable_length` for strings and lists
- virtual datasets: `mappings` and `sources`
- the conventions of writers: `conventions` and `times` for CF, `netcdf`, and `snapshots` for simulations
"""

from mapred.errors import UsageError

try:
    import h5py  # type: ignore[import-untyped]  # noqa: F401
except ImportError:
    raise UsageError("reading HDF5 needs h5py; install it with: pip install 'mapred[hdf5]'") from None

from mapred.io.hdf5.reader import Hdf5Reader

__all__ = ["Hdf5Reader"]
