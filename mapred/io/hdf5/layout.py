"""What a reader learns about an HDF5 file before it reads any rows, and what it refuses the file for."""

from collections.abc import Collection, Sequence
from copy import copy
from math import prod
from typing import Any, NamedTuple

import h5py  # type: ignore[import-untyped]
from numpy.typing import NDArray

from mapred.errors import BadValue
from mapred.io import arrays
from mapred.io.hdf5 import netcdf
from mapred.io.hdf5.columns import always_fits, holds_times
from mapred.io.hdf5.conventions import Coding, coding_of
from mapred.io.hdf5.files import OpenFiles, path_of
from mapred.io.hdf5.inputs import InputFiles, counted_twice
from mapred.io.hdf5.locations import Finder, Location, no_rows_of
from mapred.io.hdf5.snapshots import is_part_without_records
from mapred.io.hdf5.sources import Sources
from mapred.io.hdf5.storage import filtered_rows, require_readable
from mapred.io.hdf5.times import time_units
from mapred.io.hdf5.variable_length import count_in
from mapred.types.datatype import DataType
from mapred.types.fields import Field

_OBJECT_BYTES = 128  # What Python takes for a string or a list of variable length, beside its items.


class DatasetInfo(NamedTuple):
    """A dataset that fields are read from."""

    path: str
    """The file that the dataset is in, which a link may have led to."""
    name: str
    """The dataset's name in that file."""
    rows: int
    no_rows: NDArray[Any]
    """An empty array with the shape and the type of its rows."""
    chunk_rows: int
    coding: Coding
    is_virtual: bool

    @property
    def shape(self) -> arrays.ArrayShape:
        return self.rows, *self.no_rows.shape[1:]

    @property
    def row_bytes(self) -> int:
        """The size of a row as h5py gives it, without the items of values of variable length."""
        dtype = self.no_rows.dtype
        return prod(self.no_rows.shape[1:]) * (dtype.itemsize + count_in(dtype) * _OBJECT_BYTES)


class Hdf5Layout:
    """Where the records of one file are. It holds nothing open."""

    def __init__(
        self,
        files: OpenFiles,
        path: str,
        datatype: DataType,
        fields: Sequence[Field],
        group: str,
        inputs: InputFiles,
        limit: int,
    ) -> None:
        """Find the fields in the file at `path`, and check them. `limit` is the most bytes in a row or a chunk."""
        self.fields = fields
        self.sources = Sources(path, inputs, limit)
        self.locations: list[Location | None] = []
        """The location of each field, or None if its default or the file's path stands in."""
        self.datasets: dict[str, DatasetInfo] = {}
        """The datasets that are read, by the names that they have in `locations`."""
        self.rows = 0
        self.record_bytes = 0
        """The size of a record in its columns, without the items of values of variable length."""

        file = files.open(path)
        finder = Finder(files, file, datatype, fields)
        try:
            self.locations = finder.locations(group)
        except BadValue:
            if is_part_without_records(files, file, group, fields, inputs):
                return
            raise

        dimensions = netcdf.Dimensions()
        for name in dict.fromkeys(location.dataset for location in self.locations if location):
            self.datasets[name] = self._describe(name, finder.node(name), dimensions, files, limit)

        self._require_own_records(path, inputs)
        self._require_upright(inputs)
        self.rows = self._common_length()
        self._require_time_units()
        if self.rows:
            self.record_bytes = self._record_bytes()
            self._require_small_rows(limit)

    def without(self, unused: Collection[int]) -> "Hdf5Layout":
        """Give this layout without the datasets that only `unused` fields need, if no value there can be refused."""
        needed = set()
        for position, location in enumerate(self.locations):
            if location is None:
                continue
            can_skip = position in unused and self._always_fits(self.fields[position].datatype, location)
            if not can_skip:
                needed.add(location.dataset)

        layout = copy(self)
        layout.datasets = {name: dataset for name, dataset in self.datasets.items() if name in needed}
        return layout

    def _always_fits(self, datatype: DataType, location: Location) -> bool:
        dataset = self.datasets[location.dataset]
        return not dataset.is_virtual and always_fits(datatype, location.pick(dataset.no_rows), dataset.coding)

    @property
    def stored_bytes(self) -> int:
        """The size of a row of all datasets, without the items of values of variable length."""
        return sum(dataset.row_bytes for dataset in self.datasets.values())

    @property
    def chunk_rows(self) -> int:
        """The most rows that are decompressed together."""
        return max((dataset.chunk_rows for dataset in self.datasets.values()), default=1)

    def _describe(
        self, name: str, dataset: h5py.Dataset, dimensions: netcdf.Dimensions, files: OpenFiles, limit: int
    ) -> DatasetInfo:
        """Check that a dataset can be read as records, and note what the reader needs to know of it."""
        if dataset.is_virtual:
            self.sources.inspect(dataset, files)
        if not dataset.shape:
            raise BadValue(f"{name} holds a single value, not an array of records; leave that field out")
        require_readable(dataset, limit)
        return DatasetInfo(
            path=path_of(dataset),
            name=dataset.name,
            rows=dimensions.rows(dataset),
            no_rows=no_rows_of(dataset),
            chunk_rows=filtered_rows(dataset),
            coding=coding_of(dataset),
            is_virtual=dataset.is_virtual,
        )

    def _stored_fields(self) -> list[tuple[Field, Location]]:
        """List the fields that are in the file, each with its location."""
        return [(field, location) for field, location in zip(self.fields, self.locations, strict=True) if location]

    def _require_own_records(self, path: str, inputs: InputFiles) -> None:
        """Refuse a file of links into the input's other files. One with a dataset of its own may share the rest."""
        if all(each.path != path and inputs.holds_another(each.path, path) for each in self.datasets.values()):
            name, dataset = next(iter(self.datasets.items()))
            raise counted_twice(f"{name} is a link to", dataset.path)

    def _require_upright(self, inputs: InputFiles) -> None:
        """Refuse a dataset whose records seem to be its columns."""
        columns_taken: dict[str, int] = {}  # For each dataset, how many columns the fields reach to.
        for field, location in self._stored_fields():
            name = location.dataset
            shape = self.datasets[name].shape
            step = location.steps[0] if location.steps else None
            if step is None and self.datasets[name].no_rows.dtype != "S1":  # A row of characters is one value.
                needed = arrays.numbers_in(field)
                if needed and arrays.fits_only_transposed(shape, needed):
                    raise arrays.transposed(name, shape, needed)
            elif isinstance(step, int | slice):
                stop = step.stop if isinstance(step, slice) else step + 1
                columns_taken[name] = max(stop, columns_taken.get(name, 0))

        suspects = {}
        for name, needed in columns_taken.items():
            shape = self.datasets[name].shape
            if arrays.looks_transposed(shape, needed) and not arrays.is_short_part(shape, needed, inputs.shapes(name)):
                suspects[name] = needed

        # A suspect is cleared if a dataset that is not one has as many rows.
        confirmed = {dataset.rows for name, dataset in self.datasets.items() if name not in suspects}
        for name, needed in suspects.items():
            if self.datasets[name].rows not in confirmed:
                raise arrays.transposed(name, self.datasets[name].shape, needed)

    def _common_length(self) -> int:
        """Give the number of rows that all datasets have, or refuse datasets that differ in it."""
        (first_name, first), *others = self.datasets.items()
        for name, dataset in others:
            if dataset.rows != first.rows:
                lengths = f"{first_name} has {first.rows:,} but {name} has {dataset.rows:,}"
                remedy = "read them as two types"
                if dataset.shape[-1] == first.shape[-1]:
                    remedy = "their last axes agree, so save the transpose of one whose records are its columns"
                raise BadValue(f"a record takes an entry of each dataset, and {lengths}; {remedy}")
        return first.rows

    def _require_time_units(self) -> None:
        """Refuse units that give no times now, since no row is at fault that could be skipped."""
        for field, location in self._stored_fields():
            dataset = self.datasets[location.dataset]
            coding = dataset.coding
            if coding.units and dataset.no_rows.dtype.kind in "iuf" and any(map(holds_times, field.datatype.walk())):
                try:
                    time_units(coding.units, coding.calendar)
                except BadValue as error:
                    raise BadValue(f"{location.dataset} {error}") from None

    def _record_bytes(self) -> int:
        """Estimate the size of a record in its columns, without the items of values of variable length."""
        not_stored = (field for field, location in zip(self.fields, self.locations, strict=True) if not location)
        nbytes = arrays.default_bytes(not_stored)
        for field, location in self._stored_fields():
            stored = location.pick(self.datasets[location.dataset].no_rows)
            is_characters = stored.dtype == "S1" and not field.datatype.children
            element_bytes = 1 if is_characters else max(stored.itemsize, arrays.element_bytes(field.datatype))
            nbytes += prod(stored.shape[1:]) * element_bytes
        return nbytes

    def _require_small_rows(self, limit: int) -> None:
        """Refuse rows that take more than `limit` bytes, as they are stored or once they are converted."""
        nbytes = max(self.stored_bytes, self.record_bytes)
        if nbytes > limit:
            name = max(self.datasets, key=lambda name: self.datasets[name].row_bytes)
            what = f"a row of {name}, whose shape is {self.datasets[name].shape},"
            raise arrays.too_large(what, nbytes, limit, "store it with more and smaller rows")
