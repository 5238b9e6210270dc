"""Which parts of a virtual dataset come from which sources."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import count
from math import prod
from typing import Any, NamedTuple

import h5py  # type: ignore[import-untyped]
import numpy as np

from mapred.columns.column import Bools
from mapred.errors import BadValue
from mapred.io.hdf5.files import DEEPEST, OpenFiles, identity, locate, missing, path_of

_UNLIMITED = h5py.h5s.UNLIMITED


class Axis(NamedTuple):
    """The indices that a selection has on one axis: from `start` to `stop`, `block` in a row at every `stride`."""

    start: int
    stop: int
    stride: int = 1
    block: int = 1

    @property
    def is_solid(self) -> bool:
        """Whether the indices have no gaps."""
        return self.stride <= self.block or self.stop - self.start <= self.block

    @property
    def size(self) -> int:
        """The number of indices."""
        length = max(0, self.stop - self.start)
        if self.is_solid:
            return length
        whole_strides, rest = divmod(length, self.stride)
        return whole_strides * self.block + min(rest, self.block)

    def before(self, index: int) -> int:
        """Count the indices of this axis that are less than `index`."""
        return self._replace(stop=min(index, self.stop)).size

    def first(self, size: int) -> "Axis":
        """Give an axis with only the first `size` of these indices."""
        if self.is_solid or not size:
            return self._replace(stop=self.start + size)
        blocks, last = divmod(size - 1, self.block)
        return self._replace(stop=self.start + blocks * self.stride + last + 1)


Hyperslab = tuple[Axis, ...]
"""A regular selection of a dataset's elements, with an Axis for each of its axes."""


class VirtualSource(NamedTuple):
    """One source of a virtual dataset, and where its elements go."""

    file: str
    dataset: str
    target: list[Hyperslab]
    """The elements of the virtual dataset that it fills."""
    source: list[Hyperslab] | None
    """The elements that are taken from the source. None stands for all of it, whatever its shape."""

    @property
    def rows(self) -> range:
        """The virtual dataset's rows, from the first that this source fills to the last."""
        return _rows(self.target)

    def row_shift(self, source: h5py.Dataset) -> int | None:
        """Give what is added to a virtual row's number to get its source's, or None if it is not that simple."""
        axes = self._paired_rows(source)
        if axes is None or not all(axis.is_solid for axis in axes):
            return None
        virtual_axis, source_axis = axes
        return source_axis.start - virtual_axis.start

    def source_rows(self, source: h5py.Dataset, rows: range) -> range:
        """Give the source's rows that these virtual rows may come from."""
        axes = self._paired_rows(source)
        if axes is None:
            return _rows(self.source or [_whole(source.shape)])
        virtual_axis, source_axis = axes
        start = source_axis.first(virtual_axis.before(rows.start) + 1).stop - 1
        stop = source_axis.first(virtual_axis.before(rows.stop)).stop
        return range(start, stop)

    def _paired_rows(self, source: h5py.Dataset) -> tuple[Axis, Axis] | None:
        """Give the virtual rows and the source's rows if they match one to one, and otherwise None."""
        taken = self.source or [_whole(source.shape)]
        if len(taken) != 1 or len(self.target) != 1:
            return None
        virtual_axis = self.target[0][0]
        source_axis = taken[0][0]
        if source_axis.size != virtual_axis.size:
            return None
        return virtual_axis, source_axis

    def fits(self, source: h5py.Dataset) -> bool:
        """Tell whether the source has the elements that are taken from it."""
        if self.source is None:
            filled = sum(prod(axis.size for axis in hyperslab) for hyperslab in self.target)
            return bool(source.size == filled)
        return _lies_in(self.source, source.shape or ())

    def mark(self, covered: Bools, start: int) -> None:
        """Set the elements that this source fills in `covered`, a mask of the virtual rows from `start` on."""
        corner = (start, *[0] * (covered.ndim - 1))
        for hyperslab in self.target:
            box = []
            pattern: Any = True
            for number, (axis, origin, size) in enumerate(zip(hyperslab, corner, covered.shape, strict=True)):
                first = max(axis.start, origin)
                stop = max(first, min(axis.stop, origin + size))
                box.append(slice(first - origin, stop - origin))
                if not axis.is_solid:
                    is_taken = (np.arange(first, stop) - axis.start) % axis.stride < axis.block
                    later_axes = covered.ndim - number - 1
                    pattern = pattern & is_taken.reshape(-1, *[1] * later_axes)
            covered[tuple(box)] |= pattern


class VirtualDataset:
    """The mappings of a virtual dataset, and how its sources are found. It holds nothing open."""

    def __init__(self, dataset: h5py.Dataset, above: Sequence[object], files: OpenFiles) -> None:
        """`above` is the `chain` of the virtual dataset that this one is a source of, if any."""
        self.path = path_of(dataset)
        self.user = f"the virtual dataset {dataset.name} takes values from"
        """How an error message about one of the sources starts."""
        key = identity(self.path), dataset.name
        if key in above or len(above) == DEEPEST:
            cause = f"is its own source, or lies under {DEEPEST} others"
            raise BadValue(f"the virtual dataset {dataset.name} {cause}; map it to the stored datasets directly")
        self.chain = (*above, key)
        """The identity of each virtual dataset from the outermost down to this one, which shows a cycle."""

        self._prefixes = os.environ.get("HDF5_VDS_PREFIX", "").split(os.pathsep)
        self._prefixes.append(os.fsdecode(dataset.id.get_access_plist().get_virtual_prefix()))

        mappings = [mapping for mapping in self._mappings(dataset, files) if mapping.rows]
        self.mappings = sorted(mappings, key=lambda mapping: mapping.rows.start)
        self._bounds = np.array([(each.rows.start, each.rows.stop) for each in self.mappings]).reshape(-1, 2)
        for mapping in self.mappings:
            if not _lies_in(mapping.target, dataset.shape):  # HDF5 ends it at the first source that it cannot open.
                raise BadValue(f"{self.user} {mapping.file}, which HDF5 could not open; raise ulimit -n")

    def overlapping(self, rows: range) -> list[VirtualSource]:
        """List the mappings that may fill any of these rows, in the order of their first rows."""
        starts, stops = self._bounds.T
        overlaps = (starts < rows.stop) & (stops > rows.start)
        return [self.mappings[index] for index in np.flatnonzero(overlaps)]

    def source_path(self, name: str) -> str:
        """Find the file that HDF5 takes a mapping's file name for. A missing one is an error."""
        path = self._located(name)
        if path is None:
            raise missing(self.user, name)
        return path

    def open_source(self, file: str, dataset: str, files: OpenFiles) -> h5py.Dataset:
        """Open a mapping's file in `files`, and give its source dataset."""
        path = self.source_path(file)
        root = files.open_other(path, self.user)
        try:
            source = files.find(root, dataset)
        except BadValue as error:
            raise BadValue(f"{self.user} {path}, where {error}") from None
        if not isinstance(source, h5py.Dataset):
            raise BadValue(f"{self.user} {path}, which has no dataset {dataset}; get a whole copy of that file")
        return source

    def _located(self, name: str) -> str | None:
        """Find the file of this name, or give None. The name "." is the virtual dataset's own file."""
        return self.path if name == "." else locate(name, self.path, self._prefixes)

    def _mappings(self, dataset: h5py.Dataset, files: OpenFiles) -> Iterator[VirtualSource]:
        """Read the mappings of a dataset. Those that are unlimited are resolved against the sources that exist."""
        plist = dataset.id.get_create_plist()
        for index in range(plist.get_virtual_count()):
            target = _hyperslabs(plist.get_virtual_vspace(index))
            if target is None:
                target = [_whole(dataset.shape)]
            if not target:
                continue

            source = _hyperslabs(plist.get_virtual_srcspace(index))
            mapping = VirtualSource(
                file=plist.get_virtual_filename(index),
                dataset=plist.get_virtual_dsetname(index),
                target=target,
                source=source,
            )
            if _unlimited_axis(target) is None:
                yield _numbered(mapping, 0)
            elif source is not None and _unlimited_axis(source) is not None:
                yield self._clipped(_numbered(mapping, 0), files)
            else:
                yield from self._series(mapping, files)

    def _clipped(self, mapping: VirtualSource, files: OpenFiles) -> VirtualSource:
        """Cut a mapping that grows with its source to the length that the source has now."""
        assert mapping.source is not None
        with OpenFiles(files.locking) as sources:
            dataset = self.open_source(mapping.file, mapping.dataset, sources)
            if dataset.is_virtual:
                VirtualDataset(dataset, self.chain, sources)  # In a cycle, HDF5 would never find its shape.
            shape = dataset.shape or ()
        if len(shape) != len(mapping.source[0]):
            raise self.misfit(mapping, shape)

        source = list(mapping.source[0])
        source_axis = _unlimited_axis(mapping.source) or 0
        source[source_axis] = source[source_axis]._replace(stop=shape[source_axis])

        target = list(mapping.target[0])
        target_axis = _unlimited_axis(mapping.target) or 0
        target[target_axis] = target[target_axis].first(source[source_axis].size)
        return mapping._replace(target=[tuple(target)], source=[tuple(source)])

    def _series(self, pattern: VirtualSource, files: OpenFiles) -> Iterator[VirtualSource]:
        """Give a mapping for each block of a pattern that names its sources by number, up to the first gap."""
        number = _unlimited_axis(pattern.target) or 0
        axis = pattern.target[0][number]
        for index in count():
            mapping = _numbered(pattern, index)
            if not self._exists(mapping, files):
                if index == 0 or self._has_later_file(pattern.file, index):
                    self.open_source(mapping.file, mapping.dataset, files)  # This says what is wrong.
                return
            target = list(pattern.target[0])
            start = axis.start + index * axis.stride
            target[number] = Axis(start, start + axis.block)
            yield mapping._replace(target=[tuple(target)])

    def _exists(self, mapping: VirtualSource, files: OpenFiles) -> bool:
        """Tell whether a mapping's file is there and has its dataset."""
        path = self._located(mapping.file)
        if path is None:
            return False
        with OpenFiles(files.locking) as sources:
            root = sources.open_other(path, self.user)
            return sources.find(root, mapping.dataset) is not None

    def _has_later_file(self, pattern: str, index: int) -> bool:
        """Tell whether a series has a file numbered `index` or higher, which HDF5 would not read."""
        if "%b" not in pattern:
            return False
        name = os.path.basename(pattern)
        folder = os.path.dirname(self.source_path(_spelled(pattern, 0)))
        numbered = re.compile(re.escape(name).replace("%b", r"(0|[1-9]\d*)"))
        candidates = glob.glob(glob.escape(name).replace("%b", "*"), root_dir=folder or ".")
        matches = map(numbered.fullmatch, candidates)
        return any(match and match.groups() and int(match[1]) >= index for match in matches)

    def misfit(self, mapping: VirtualSource, shape: object) -> BadValue:
        """Make the error for a source that lacks elements that are taken from it."""
        return BadValue(
            f"{self.user} {self.source_path(mapping.file)}, whose {mapping.dataset} has the shape {shape}, which is "
            "not the one that it was mapped with; get the right copy of that file, or make the virtual dataset again"
        )


def _numbered(mapping: VirtualSource, index: int) -> VirtualSource:
    """Give a mapping with the names of its file and its dataset spelled out for the block `index`."""
    return mapping._replace(file=_spelled(mapping.file, index), dataset=_spelled(mapping.dataset, index))


def _spelled(pattern: str, index: int) -> str:
    """Spell out a source's name, in which %b stands for the number of a block, and %% for a percent sign."""
    return "%".join(part.replace("%b", str(index)) for part in pattern.split("%%"))


def _hyperslabs(space: Any) -> list[Hyperslab] | None:
    """Give the selection of a dataspace, or None if all of it is selected."""
    kind = space.get_select_type()
    if kind == h5py.h5s.SEL_ALL:
        return None
    if kind == h5py.h5s.SEL_NONE:
        return []
    if space.is_regular_hyperslab():
        return [tuple(map(_axis, *space.get_regular_hyperslab()))]
    blocks = space.get_select_hyper_blocklist().tolist()
    return [_box(first_corner, last_corner) for first_corner, last_corner in blocks]


def _box(first_corner: Sequence[int], last_corner: Sequence[int]) -> Hyperslab:
    """Select all elements from one corner to another, including both."""
    return tuple(Axis(first, last + 1) for first, last in zip(first_corner, last_corner, strict=True))


def _axis(start: int, stride: int, blocks: int, block: int) -> Axis:
    """Make an Axis from HDF5's description of it, which has the number of blocks in place of a stop."""
    if _UNLIMITED in (blocks, block):
        return Axis(start, _UNLIMITED, stride, block)
    return Axis(start, start + (blocks - 1) * stride + block, stride, block)


def _unlimited_axis(selection: list[Hyperslab]) -> int | None:
    """Give the number of the axis on which a selection has no end, or None."""
    return next((number for number, axis in enumerate(selection[0]) if axis.stop == _UNLIMITED), None)


def _whole(shape: Sequence[int]) -> Hyperslab:
    """Select all of a shape. A single value, which has no axes, counts as one row."""
    return tuple(Axis(0, size) for size in shape or (1,))


def _rows(selection: list[Hyperslab]) -> range:
    """Give the rows from the first that a selection touches to the last."""
    return range(min(each[0].start for each in selection), max(each[0].stop for each in selection))


def _lies_in(selection: list[Hyperslab], shape: Sequence[int]) -> bool:
    """Tell whether a selection has the axes of a shape, and lies inside it."""
    shape = shape or (1,)
    if len(selection[0]) != len(shape):
        return False
    return all(axis.stop <= size for each in selection for axis, size in zip(each, shape, strict=True))
