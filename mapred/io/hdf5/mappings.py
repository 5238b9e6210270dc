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
    """Indices from `start` to `stop`: `block` of them in a row, every `stride`."""

    start: int
    stop: int
    stride: int = 1
    block: int = 1

    @property
    def is_solid(self) -> bool:
        return self.stride <= self.block or self.stop - self.start <= self.block

    @property
    def size(self) -> int:
        length = max(0, self.stop - self.start)
        if self.is_solid:
            return length
        return length // self.stride * self.block + min(length % self.stride, self.block)

    def before(self, index: int) -> int:
        """How many of its indices are less than this one."""
        return self._replace(stop=min(index, self.stop)).size

    def first(self, size: int) -> "Axis":
        """The first `size` of its indices."""
        if self.is_solid or not size:
            return self._replace(stop=self.start + size)
        blocks, last = divmod(size - 1, self.block)
        return self._replace(stop=self.start + blocks * self.stride + last + 1)


Hyperslab = tuple[Axis, ...]


class VirtualSource(NamedTuple):
    """One source of a virtual dataset, and where its elements go."""

    file: str
    dataset: str
    target: list[Hyperslab]
    source: list[Hyperslab] | None
    """None stands for all of the source, whatever its shape."""

    @property
    def rows(self) -> range:
        """The virtual dataset's rows, from the first that it fills to the last."""
        return _rows(self.target)

    def row_shift(self, source: h5py.Dataset) -> int | None:
        """What is added to a virtual row's number to give its source's. None if it is not that simple."""
        axes = self._paired_rows(source)
        if axes is None or not all(axis.is_solid for axis in axes):
            return None
        mine, theirs = axes
        return theirs.start - mine.start

    def source_rows(self, source: h5py.Dataset, rows: range) -> range:
        """The source's rows that these virtual rows may come from."""
        axes = self._paired_rows(source)
        if axes is None:
            return _rows(self.source or [_whole(source.shape)])
        mine, theirs = axes
        start = theirs.first(mine.before(rows.start) + 1).stop - 1
        return range(start, theirs.first(mine.before(rows.stop)).stop)

    def _paired_rows(self, source: h5py.Dataset) -> tuple[Axis, Axis] | None:
        """The virtual rows and the source's, if each of the former comes from one of the latter."""
        taken = self.source or [_whole(source.shape)]
        if len(taken) != 1 or len(self.target) != 1 or taken[0][0].size != self.target[0][0].size:
            return None
        return self.target[0][0], taken[0][0]

    def fits(self, source: h5py.Dataset) -> bool:
        """Whether the source has the elements that are taken from it."""
        if self.source is None:
            return bool(source.size == sum(prod(axis.size for axis in hyperslab) for hyperslab in self.target))
        return _lies_in(self.source, source.shape or ())

    def mark(self, covered: Bools, start: int) -> None:
        """Set the elements that it fills, in a mask of the rows from `start` on."""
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
                    pattern = pattern & is_taken.reshape(-1, *[1] * (covered.ndim - number - 1))
            covered[tuple(box)] |= pattern


class VirtualDataset:
    """The mappings of a virtual dataset, and how its sources are found. It holds nothing open."""

    def __init__(self, dataset: h5py.Dataset, above: Sequence[object], files: OpenFiles) -> None:
        """`above` is the `chain` of the virtual dataset that this one is a source of, if any."""
        self.path = path_of(dataset)
        self.user = f"the virtual dataset {dataset.name} takes values from"
        key = identity(self.path), dataset.name
        if key in above or len(above) == DEEPEST:
            cause = f"is its own source, or lies under {DEEPEST} others"
            raise BadValue(f"the virtual dataset {dataset.name} {cause}; map it to the stored datasets directly")
        self.chain = (*above, key)
        self._prefixes = os.environ.get("HDF5_VDS_PREFIX", "").split(os.pathsep)
        self._prefixes.append(os.fsdecode(dataset.id.get_access_plist().get_virtual_prefix()))
        mappings = [mapping for mapping in self._mappings(dataset, files) if mapping.rows]
        self.mappings = sorted(mappings, key=lambda mapping: mapping.rows.start)
        self._bounds = np.array([(each.rows.start, each.rows.stop) for each in self.mappings]).reshape(-1, 2)
        for mapping in self.mappings:
            if not _lies_in(mapping.target, dataset.shape):  # HDF5 ends it at the first source that it cannot open.
                raise BadValue(f"{self.user} {mapping.file}, which HDF5 could not open; raise ulimit -n")

    def overlapping(self, rows: range) -> list[VirtualSource]:
        """The mappings that may fill any of these rows, in the order of their first rows."""
        overlaps = (self._bounds[:, 0] < rows.stop) & (self._bounds[:, 1] > rows.start)
        return [self.mappings[index] for index in np.flatnonzero(overlaps)]

    def source_path(self, name: str) -> str:
        """The file that HDF5 takes a mapping's name for."""
        path = self._located(name)
        if path is None:
            raise missing(self.user, name)
        return path

    def open_source(self, file: str, dataset: str, files: OpenFiles) -> h5py.Dataset:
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
        return self.path if name == "." else locate(name, self.path, self._prefixes)

    def _mappings(self, dataset: h5py.Dataset, files: OpenFiles) -> Iterator[VirtualSource]:
        plist = dataset.id.get_create_plist()
        for index in range(plist.get_virtual_count()):
            target = _hyperslabs(plist.get_virtual_vspace(index))
            if target is None:
                target = [_whole(dataset.shape)]
            if not target:
                continue
            source = _hyperslabs(plist.get_virtual_srcspace(index))
            mapping = VirtualSource(
                plist.get_virtual_filename(index), plist.get_virtual_dsetname(index), target, source
            )
            if _unlimited_axis(target) is None:
                yield _numbered(mapping, 0)
            elif source is not None and _unlimited_axis(source) is not None:
                yield self._clipped(_numbered(mapping, 0), files)
            else:
                yield from self._series(mapping, files)

    def _clipped(self, mapping: VirtualSource, files: OpenFiles) -> VirtualSource:
        """A mapping that grows with its source, as far as the source reaches now."""
        assert mapping.source is not None
        with OpenFiles(files.locking) as sources:
            dataset = self.open_source(mapping.file, mapping.dataset, sources)
            if dataset.is_virtual:
                VirtualDataset(dataset, self.chain, sources)  # In a cycle, HDF5 would never find its shape.
            shape = dataset.shape or ()
        if len(shape) != len(mapping.source[0]):
            raise self.misfit(mapping, shape)
        source = list(mapping.source[0])
        theirs = _unlimited_axis(mapping.source) or 0
        source[theirs] = source[theirs]._replace(stop=shape[theirs])
        target = list(mapping.target[0])
        mine = _unlimited_axis(mapping.target) or 0
        target[mine] = target[mine].first(source[theirs].size)
        return mapping._replace(target=[tuple(target)], source=[tuple(source)])

    def _series(self, pattern: VirtualSource, files: OpenFiles) -> Iterator[VirtualSource]:
        """A mapping for each block, whose source is named by a pattern with its number. They end at the first gap."""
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
        path = self._located(mapping.file)
        with OpenFiles(files.locking) as sources:
            return path is not None and sources.find(sources.open_other(path, self.user), mapping.dataset) is not None

    def _has_later_file(self, pattern: str, index: int) -> bool:
        """Whether a series has more files than the `index` that HDF5 reads."""
        if "%b" not in pattern:
            return False
        name = os.path.basename(pattern)
        folder = os.path.dirname(self.source_path(_spelled(pattern, 0)))
        numbered = re.compile(re.escape(name).replace("%b", r"(0|[1-9]\d*)"))
        matches = map(numbered.fullmatch, glob.glob(glob.escape(name).replace("%b", "*"), root_dir=folder or "."))
        return any(match and match.groups() and int(match[1]) >= index for match in matches)

    def misfit(self, mapping: VirtualSource, shape: object) -> BadValue:
        """The error for a source that lacks elements that are taken from it."""
        return BadValue(
            f"{self.user} {self.source_path(mapping.file)}, whose {mapping.dataset} has the shape {shape}, which is "
            "not the one that it was mapped with; get the right copy of that file, or make the virtual dataset again"
        )


def _numbered(mapping: VirtualSource, index: int) -> VirtualSource:
    return mapping._replace(file=_spelled(mapping.file, index), dataset=_spelled(mapping.dataset, index))


def _spelled(pattern: str, index: int) -> str:
    """A source's name, in which %b stands for the number of a block, and %% for a percent sign."""
    return "%".join(part.replace("%b", str(index)) for part in pattern.split("%%"))


def _hyperslabs(space: Any) -> list[Hyperslab] | None:
    """A dataspace's selection. None if that is all of it."""
    kind = space.get_select_type()
    if kind == h5py.h5s.SEL_ALL:
        return None
    if kind == h5py.h5s.SEL_NONE:
        return []
    if space.is_regular_hyperslab():
        return [tuple(map(_axis, *space.get_regular_hyperslab()))]
    blocks = space.get_select_hyper_blocklist().tolist()
    return [tuple(Axis(first, last + 1) for first, last in zip(*block, strict=True)) for block in blocks]


def _axis(start: int, stride: int, blocks: int, block: int) -> Axis:
    if _UNLIMITED in (blocks, block):
        return Axis(start, _UNLIMITED, stride, block)
    return Axis(start, start + (blocks - 1) * stride + block, stride, block)


def _unlimited_axis(selection: list[Hyperslab]) -> int | None:
    return next((number for number, axis in enumerate(selection[0]) if axis.stop == _UNLIMITED), None)


def _whole(shape: Sequence[int]) -> Hyperslab:
    """All of a shape. A single value, which has no axes, counts as one row."""
    return tuple(Axis(0, size) for size in shape or (1,))


def _rows(selection: list[Hyperslab]) -> range:
    return range(min(each[0].start for each in selection), max(each[0].stop for each in selection))


def _lies_in(selection: list[Hyperslab], shape: Sequence[int]) -> bool:
    shape = shape or (1,)
    if len(selection[0]) != len(shape):
        return False
    return all(axis.stop <= size for each in selection for axis, size in zip(each, shape, strict=True))
