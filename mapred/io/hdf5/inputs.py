"""What the reader of one HDF5 file needs to know about the other files of its input."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice

import h5py  # type: ignore[import-untyped]

from mapred.errors import BadValue
from mapred.io.arrays import OTHERS_ASKED, ArrayShape
from mapred.io.hdf5.files import OpenFiles, identity, with_files


class InputFiles:
    """All files of an input. Each fact about them is looked up once on a rank, and only if a reader asks."""

    _latest: "InputFiles | None" = None

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._real_names: dict[str, str | None] = {}

    @classmethod
    def of(cls, paths: Sequence[str]) -> "InputFiles":
        """The one that the readers of these paths share."""
        if cls._latest is None or cls._latest._paths is not paths:
            cls._latest = cls(paths)
        return cls._latest

    @cached_property
    def _identities(self) -> set[Hashable]:
        return set(map(identity, self._paths))

    def holds_another(self, path: str, own: str) -> bool:
        """Whether `path` is one of the files, and not the file `own`."""
        return identity(path) in self._identities and identity(path) != identity(own)

    def real_name(self, group: str) -> str | None:
        """Where a group's name leads, by any links, in the first file that has something in it. None if none has."""
        if group not in self._real_names:
            names = (with_files(partial(_real_name, path, group)) for path in self._paths)
            self._real_names[group] = next(filter(None, names), None)
        return self._real_names[group]

    def shapes(self, dataset: str) -> Iterator[ArrayShape]:
        """The shapes that a dataset has in the first few files."""
        for path in islice(self._paths, OTHERS_ASKED):
            yield with_files(partial(_shape, path, dataset))


def counted_twice(user: str, path: str) -> BadValue:
    """The error for a file whose records are those of another file of the input."""
    return BadValue(
        f"{user} {path}, which is in the input too, so its records would count twice; "
        "name either this virtual file or its parts, as by a pattern like 'snap.*.hdf5'"
    )


def _real_name(path: str, group: str, files: OpenFiles) -> str | None:
    with suppress(BadValue):  # The file's own reader reports it.
        node = files.find(files.open(path), group)
        if isinstance(node, h5py.Dataset) or (isinstance(node, h5py.Group) and len(node)):
            return str(node.name)
    return None


def _shape(path: str, dataset: str, files: OpenFiles) -> ArrayShape:
    with suppress(BadValue):  # The file's own reader reports it.
        node = files.find(files.open(path), dataset)
        if isinstance(node, h5py.Dataset):
            return node.shape or ()
    return ()
