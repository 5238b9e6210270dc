"""The reader of one HDF5 file, which cuts it into ranges, a range into slabs, and a slab into batches."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from mapred.batch.bad_rows import each_field, prefixed
from mapred.columns.column import Column, Ints, offsets_of
from mapred.errors import BadValue
from mapred.io.arrays import batch_rows, size_limit
from mapred.io.hdf5.columns import to_column
from mapred.io.hdf5.files import OpenFiles, with_files
from mapred.io.hdf5.inputs import InputFiles
from mapred.io.hdf5.layout import Hdf5Layout
from mapred.io.hdf5.locations import Location
from mapred.io.hdf5.slabs import Room, Slab, read_slab
from mapred.io.pushdown import Pushdown
from mapred.io.reader import FileRange, Reader, ReadRange, Rows
from mapred.io.text.streams import compression_of
from mapred.metrics.skipped import COLUMN
from mapred.types.fields import Field, nested

_SLAB_BYTES = 4 << 20
_SLAB_BYTES_PER_DATASET = 32 << 10  # Each dataset is opened for each slab, which a few rows would not repay.
_LARGE_SLAB = 16 << 20
_LARGEST_SLAB = 512 << 20


class Hdf5Reader(Reader):
    """Reads the records of one HDF5 or netCDF-4 file.

    Nothing stays open from one slab to the next, because HDF5 holds buffers for each dataset and each source.
    """

    why_uncut = "a compressed chunk cannot be cut, and this file has a large one"

    def inspect(self) -> None:
        if compression_of(self.path):
            raise BadValue("HDF5 compresses itself, and cannot be read from an archive; unpack it first")
        layout = _layout_of(self)
        self._rows = layout.rows
        self._chunk_rows = layout.chunk_rows

    def split(self, start: int, stop: int) -> list[FileRange]:
        chunk_rows = self._chunk_rows
        chunk_count = -(-self._rows // chunk_rows)  # Rounded up.
        ranges = []
        for size, first_chunk, stop_chunk, _ in self.rows_in(start, stop, chunk_count):
            stop_row = min(self._rows, (stop_chunk or 0) * chunk_rows)
            ranges.append(FileRange(size, first_chunk * chunk_rows, stop_row))
        return ranges

    def has_column(self, position: int) -> bool:
        locations = _layout_of(self).locations
        return bool(locations and locations[position])

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        return self._read(_layout_of(self), file_range)

    def read_function(self, pushdown: Pushdown) -> ReadRange:
        whole = _layout_of(self)
        layout = whole.without(pushdown.unused)
        unread = whole.datasets.keys() - layout.datasets.keys()
        pushdown.skipped.update(COLUMN + name.lstrip("/") for name in unread)
        return partial(self._read, layout)

    def _read(self, layout: Hdf5Layout, file_range: FileRange) -> Iterator[Rows]:
        """Read a range of rows a slab at a time, and convert each slab in batches."""
        assert file_range.stop is not None
        most_rows = self._slab_rows(layout)
        start = file_range.start
        step = most_rows
        while start < file_range.stop:
            wanted = range(start, min(start + step, file_range.stop))
            slabs = with_files(partial(self._slabs, layout, wanted))
            rows = min((len(slab.array) for slab in slabs.values()), default=len(wanted))
            records = partial(self._records, layout, slabs)
            for batch in _batches(layout, slabs, rows):
                yield from self.bisect_bad_rows(records, batch, start + batch.start, _take)

            del slabs, records  # The next ones would be read beside them.
            start += rows
            step = min(most_rows, 2 * rows)  # Where fewer rows fit than were wanted, the next ones are likely alike.

    def _slab_rows(self, layout: Hdf5Layout) -> int:
        """Choose how many rows to read at once. A slab grows to end where chunks do, so each is decompressed once."""
        row_bytes = max(1, layout.stored_bytes)
        nbytes = min(max(_SLAB_BYTES, len(layout.datasets) * _SLAB_BYTES_PER_DATASET), _LARGE_SLAB)
        if any(dataset.is_virtual for dataset in layout.datasets.values()):
            nbytes = _LARGE_SLAB  # Opening one takes time for each of its sources.
        whole_chunks = max(1, nbytes // row_bytes // layout.chunk_rows) * layout.chunk_rows
        largest = min(max(_LARGE_SLAB, self.memory.working), _LARGEST_SLAB)
        return min(whole_chunks, max(1, largest // row_bytes))

    def _slabs(self, layout: Hdf5Layout, rows: range, files: OpenFiles) -> dict[str, Slab]:
        """Read these rows of each dataset, or at least the first of them."""
        with_heap = sum(dataset.no_rows.dtype.hasobject for dataset in layout.datasets.values())
        room = Room(slab=_SLAB_BYTES // max(1, with_heap), row=size_limit(self.memory))
        slabs = {}
        for name, dataset in layout.datasets.items():
            with OpenFiles(files.locking) as others:
                if dataset.path == self.path:
                    file = files.open(self.path)
                else:
                    file = others.open_other(dataset.path, f"{name} is a link to")
                slabs[name] = read_slab(file[dataset.name], rows, dataset.coding, room, layout.sources, others)
            rows = rows[: len(slabs[name].array)]
        return slabs

    def _records(self, layout: Hdf5Layout, slabs: dict[str, Slab], rows: range | Ints) -> Column:
        """Convert some rows of the slabs to records. The rows are counted from the start of the slabs."""
        index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows

        def leaf(field: Field, location: Location | None) -> Column:
            if location is None:
                return field.without_column(len(rows))
            if location.dataset not in layout.datasets:
                return field.placeholders(len(rows))
            coding = layout.datasets[location.dataset].coding
            for step in location.steps:
                if isinstance(step, str) and coding.fills:
                    coding = coding.member(step)
            array = location.pick(slabs[location.dataset].array[index])
            try:
                return to_column(field.datatype, array, coding, self.options.dates)
            except BadValue as error:
                raise prefixed(str(location), error) from None

        return nested(self.datatype, iter(each_field(leaf, layout.fields, layout.locations)))


@lru_cache(maxsize=1)
def _layout_of(reader: Hdf5Reader) -> Hdf5Layout:
    """Give the layout of a reader's file. Only the latest is kept, as a rank has a reader for each of its files."""
    fields = reader.fields
    del reader.fields  # It is a cached property.
    group = reader.options.group or "/"
    inputs = InputFiles.of(reader.inputs)
    limit = size_limit(reader.memory)

    def layout(files: OpenFiles) -> Hdf5Layout:
        return Hdf5Layout(files, reader.path, reader.datatype, fields, group=group, inputs=inputs, limit=limit)

    return with_files(layout)


def _take(rows: range | Ints, positions: Ints) -> Ints:
    """Pick the row numbers at these positions."""
    return positions + rows.start if isinstance(rows, range) else rows[positions]


def _batches(layout: Hdf5Layout, slabs: dict[str, Slab], rows: int) -> Iterator[range]:
    """Cut the first `rows` rows of the slabs into runs that are converted at once."""
    row_bytes = max(1, layout.record_bytes)
    step = batch_rows(row_bytes, len(layout.fields))
    heaps = [slab.heap_bytes[:rows] for slab in slabs.values() if slab.heap_bytes is not None]
    if not heaps:
        yield from (range(first, min(first + step, rows)) for first in range(0, rows, step))
        return

    # The rows differ in size, so each batch takes as many as fit in the bytes of `step` plain rows.
    starts = offsets_of(np.sum(heaps, axis=0) + row_bytes)
    first = 0
    while first < rows:
        fitting = int(starts.searchsorted(starts[first] + step * row_bytes, "right")) - 1
        stop = max(first + 1, fitting)
        yield range(first, stop)
        first = stop
