"""Making sure that HDF5 will find the rows of a virtual dataset.

Where it cannot, it gives the fill value and no error. So the sources of the rows are opened and checked first, at any
depth, and stay open while HDF5 reads them.
"""

import resource
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import h5py  # type: ignore[import-untyped]
import numpy as np

from mapred.errors import BadValue
from mapred.io.hdf5.conventions import Coding, coding_of
from mapred.io.hdf5.files import OpenFiles, path_of, read_start
from mapred.io.hdf5.inputs import InputFiles, counted_twice
from mapred.io.hdf5.mappings import VirtualDataset, VirtualSource
from mapred.io.hdf5.storage import require_readable

_MOST_OPEN_FILES = 32  # HDF5 takes about half a megabyte for each.
_LARGEST_MASK = 4 << 20


class Stored(NamedTuple):
    """Rows of a dataset that is not virtual, from which rows of a virtual one come."""

    dataset: h5py.Dataset
    rows: range
    shift: int | None
    """What is added to a virtual row's number to give the stored row's. None if it is not that simple."""


class Held(NamedTuple):
    """Rows of a dataset that can now be read, and the stored rows that they come from."""

    rows: range
    stored: list[Stored]
    codings: list[Coding]
    """The codings of all sources, at any depth."""


class Sources:
    """The sources of the virtual datasets that one file of an input is read by."""

    def __init__(self, path: str, inputs: InputFiles, limit: int) -> None:
        """`limit` is the most bytes in a chunk."""
        self._path = path
        self._inputs = inputs
        self._limit = limit
        self._virtual: dict[tuple[str, str, Sequence[object]], VirtualDataset] = {}

    def inspect(self, dataset: h5py.Dataset, files: OpenFiles) -> None:
        """Refuse a virtual dataset for what shows without opening its sources."""
        virtual = self._parsed(dataset, (), files)
        for name in dict.fromkeys(mapping.file for mapping in virtual.mappings):
            self._require_no_input(virtual, virtual.source_path(name))

    def hold(self, dataset: h5py.Dataset, rows: range, coding: Coding, files: OpenFiles) -> Held:
        """Open the sources of these rows in `files`, or those of the first few rows if there are many."""
        if not dataset.is_virtual:
            return Held(rows, [Stored(dataset, rows, 0)], [])
        held = self._hold(dataset, rows, coding, files, ())
        read_start(self._path, 0)  # HDF5 opens a file once more to see that it has it open.
        return held

    def _hold(
        self, dataset: h5py.Dataset, rows: range, coding: Coding, files: OpenFiles, above: Sequence[object]
    ) -> Held:
        """Open and check the sources of a virtual dataset's rows. `above` is the chain that has led to it.

        If that would take too many open files, only the first of the rows are held.
        """
        virtual = self._parsed(dataset, above, files)
        open_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        most_files = _MOST_OPEN_FILES
        if open_limit >= 0:  # A negative one is no limit.
            most_files = min(_MOST_OPEN_FILES, open_limit // 8)

        stop = rows.stop
        stored: list[Stored] = []
        codings: list[Coding] = []
        for mapping in virtual.overlapping(rows):
            if len(files) >= most_files and mapping.rows.start > rows.start:
                stop = min(stop, mapping.rows.start)
            mapped_rows = range(max(rows.start, mapping.rows.start), min(stop, mapping.rows.stop))
            if not mapped_rows:
                break

            source = virtual.open_source(mapping.file, mapping.dataset, files)
            shift, held = self._hold_source(virtual, mapping, source, mapped_rows, coding, files)
            if shift is not None and held.rows.stop < mapped_rows.stop + shift:
                stop = held.rows.stop - shift
            codings += held.codings
            for each in held.stored:
                total_shift = None
                if shift is not None and each.shift is not None:
                    total_shift = shift + each.shift
                stored.append(each._replace(shift=total_shift))

        rows = range(rows.start, stop)
        _require_no_gap(dataset, virtual, rows, coding)
        return Held(rows, stored, codings)

    def _hold_source(
        self,
        virtual: VirtualDataset,
        mapping: VirtualSource,
        source: h5py.Dataset,
        rows: range,
        coding: Coding,
        files: OpenFiles,
    ) -> tuple[int | None, Held]:
        """Check one source, and hold its rows for these virtual rows. Give the mapping's `row_shift` with them."""
        path = path_of(source)
        self._require_no_input(virtual, path)
        if source.is_virtual:
            self._parsed(source, virtual.chain, files)  # This refuses a cycle before HDF5 is asked for its shape.
        if not mapping.fits(source):
            raise virtual.misfit(mapping, source.shape)

        shift = mapping.row_shift(source)
        wanted = mapping.source_rows(source, rows)
        try:
            own_coding = coding_of(source)
            if own_coding.unpacks_unlike(coding):
                raise attributes_differ(source.name)
            if not source.is_virtual:
                require_readable(source, self._limit)
                return shift, Held(wanted, [Stored(source, wanted, 0)], [own_coding])

            held = self._hold(source, wanted, coding, files, virtual.chain)
            while shift is None and held.rows.stop < wanted.stop:  # Any of its rows may be needed.
                more = self._hold(source, range(held.rows.stop, wanted.stop), coding, files, virtual.chain)
                held = Held(
                    rows=range(wanted.start, more.rows.stop),
                    stored=held.stored + more.stored,
                    codings=held.codings + more.codings,
                )
            return shift, held._replace(codings=[own_coding, *held.codings])
        except BadValue as error:
            raise BadValue(f"{virtual.user} {path}, where {error}") from None

    def _parsed(self, dataset: h5py.Dataset, above: Sequence[object], files: OpenFiles) -> VirtualDataset:
        """Give the mappings of a virtual dataset, which are read only once."""
        key = path_of(dataset), dataset.name, above
        if key not in self._virtual:
            self._virtual[key] = VirtualDataset(dataset, above, files)
        return self._virtual[key]

    def _require_no_input(self, virtual: VirtualDataset, path: str) -> None:
        """Refuse a source that is another file of the input, as its records would count twice."""
        if self._inputs.holds_another(path, self._path):
            raise counted_twice(virtual.user, path)


def _require_no_gap(dataset: h5py.Dataset, virtual: VirtualDataset, rows: range, coding: Coding) -> None:
    """Refuse rows with an element that has no source, unless the fill value that it gets stands for a missing one."""
    if dataset.dtype.kind in "iuf" and coding.missing(np.array([dataset.fillvalue], dataset.dtype)) is not None:
        return

    step = max(1, _LARGEST_MASK // max(1, prod(dataset.shape[1:])))
    for start in rows[::step]:
        part = range(start, min(start + step, rows.stop))
        covered = np.zeros((len(part), *dataset.shape[1:]), np.bool_)
        for mapping in virtual.overlapping(part):
            mapping.mark(covered, start)
        if not covered.all():
            row = part[np.unravel_index(covered.argmin(), covered.shape)[0]]
            raise BadValue(
                f"the virtual dataset {dataset.name} has no source for all or part of its row {row:,}; map one "
                "there, or set its _FillValue attribute to its fill value, which is then read as None"
            )


def attributes_differ(source: str) -> BadValue:
    """Make the error for a source whose values would be misread by the attributes of the virtual dataset."""
    remedy = "give it the same ones, or read the sources themselves"
    return BadValue(f"{source} has CF attributes or a fill value that the virtual dataset lacks; {remedy}")
