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
        """Give the instance that all readers of these paths share. Only the latest is kept."""
        if cls._latest is None or cls._latest._paths is not paths:
            cls._latest = cls(paths)
        return cls._latest

    @cached_property
    def _identities(self) -> set[Hashable]:
        return set(map(identity, self._paths))

    def holds_another(self, path: str, own: str) -> bool:
        """Tell whether `path` is one of the input's files, and not the file `own`."""
        return identity(path) in self._identities and identity(path) != identity(own)

    def real_name(self, group: str) -> str | None:
        """Follow a group's name through any links, in the first file that has something in that group.

        It gives the name at the end of the links, or None if no file has anything there.
        """
        if group not in self._real_names:
            names = (with_files(partial(_real_name, path, group)) for path in self._paths)
            self._real_names[group] = next(filter(None, names), None)
        return self._real_names[group]

    def shapes(self, dataset: str) -> Iterator[ArrayShape]:
        """Give the shape that a dataset has in each of the first few files."""
        for path in islice(self._paths, OTHERS_ASKED):
            yield with_files(partial(_shape, path, dataset))


def counted_twice(user: str, path: str) -> BadValue:
    """Make the error for a file whose records are those of another file of the input.

    `user` starts the message, and says how the file refers to `path`, as in "/x is a link to".
    """
    return BadValue(
        f"{user} {path}, which is in the input too, so its records would count twice; "
        "name either this virtual file or its parts, as by a pattern like 'snap.*.hdf5'"
    )


def _real_name(path: str, group: str, files: OpenFiles) -> str | None:
    """Give the name that a group's name leads to in one file, or None if nothing or an empty group is there."""
    with suppress(BadValue):  # The file's own reader reports it.
        node = files.find(files.open(path), group)
        if isinstance(node, h5py.Dataset) or (isinstance(node, h5py.Group) and len(node)):
            return str(node.name)
    return None


def _shape(path: str, dataset: str, files: OpenFiles) -> ArrayShape:
    """Give the shape of a dataset in one file, or () if it is not there."""
    with suppress(BadValue):  # The file's own reader reports it.
        node = files.find(files.open(path), dataset)
        if isinstance(node, h5py.Dataset):
            return node.shape or ()
    return ()
