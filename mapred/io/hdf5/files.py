"""Opening HDF5 files, and following the links between them.

HDF5 can follow links itself, but then a link that leads nowhere looks like a name that is not there.
"""

import errno
import os
import posixpath
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import h5py  # type: ignore[import-untyped]

from mapred.errors import BadValue
from mapred.io.filesystem import open_file, read_at
from mapred.io.urls import is_url

T = TypeVar("T")

DEEPEST = 16
"""The most links, or virtual datasets, on the way to a value. For links this is HDF5's own limit."""

_TO_NETCDF4 = "which is not HDF5; convert it with: nccopy -k nc4 OLD.nc NEW.nc"
_OTHER_FORMATS = {
    b"CDF\x01": f"is netCDF-3 (classic), {_TO_NETCDF4}",
    b"CDF\x02": f"is netCDF-3 (64-bit offset), {_TO_NETCDF4}",
    b"CDF\x05": f"is netCDF-3 (CDF-5, 64-bit data), {_TO_NETCDF4}",
    b"\x0e\x03\x13\x01": "is HDF4, which is not HDF5; convert it with h4toh5",
}
_H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)


_urls: dict[str, str] = {}
"""The URL of each remote object that has been opened, by the file name that HDF5 has for it."""


class _LockingFails(Exception):
    """A file cannot be opened with HDF5's locks, but may be without them."""


class OpenFiles(ExitStack):
    """HDF5 files that stay open until the `with` block of this object ends.

    All are locked or none is: HDF5 opens a source as it opened the virtual file, and only if that agrees with how
    the process has it open already.
    """

    def __init__(self, locking: bool | None) -> None:
        super().__init__()
        self.locking = locking
        self._files: dict[str, h5py.File] = {}

    def __len__(self) -> int:
        return len(self._files)

    def open(self, path: str) -> h5py.File:
        if path not in self._files:
            self._files[path] = self.enter_context(_open(path, self.locking))
        return self._files[path]

    def open_other(self, path: str, user: str) -> h5py.File:
        """Open a file that another file names. `user` says how for an error message, as in "/x is a link to"."""
        try:
            return self.open(path)
        except BadValue as error:
            raise BadValue(f"{user} {path}, which {error}") from None

    def find(self, group: h5py.Group, path: str, depth: int = 0) -> Any:
        """Give the group or the dataset at a path, or None if a name in it is not there.

        A broken link is an error. `depth` counts the links that were followed on the way here.
        """
        node = group
        if path.startswith("/") and not isinstance(group, h5py.File):
            node = group.file
        for name in path.split("/"):
            if name not in ("", "."):
                node = self._child(node, name, depth) if isinstance(node, h5py.Group) else None
        return node

    def _child(self, group: h5py.Group, name: str, depth: int) -> Any:
        """Give a group's child, or what it leads to if it is a soft or an external link. None if it is not there."""
        encoded = name.encode(errors="surrogateescape")
        if not group.id.links.exists(encoded):
            return None
        if group.id.links.get_info(encoded).type == h5py.h5l.TYPE_HARD:
            return group[encoded]

        link = group.get(name, getlink=True)
        user = f"{posixpath.join(group.name, name)} is a link to"
        if depth == DEEPEST:
            raise BadValue(f"{user} itself, or one of more than {DEEPEST} links in a row; link to the dataset directly")
        target = link.path
        if isinstance(link, h5py.ExternalLink):
            prefixes = os.environ.get("HDF5_EXT_PREFIX", "").split(os.pathsep)
            path = locate(link.filename, path_of(group), prefixes)
            if path is None:
                raise missing(user, link.filename)
            group = self.open_other(path, user)
            target += f" in {path}"

        node = self.find(group, link.path, depth + 1)
        if node is None:
            raise BadValue(f"{user} {target}, which is not there; restore it, or remove the link")
        return node


def with_files(work: Callable[[OpenFiles], T]) -> T:
    """Give the result of `work`, which opens its files in the OpenFiles that it is passed.

    It is run again without locks if a file system has none. HDF5's errors become a BadValue with a remedy.
    """
    try:
        try:
            with OpenFiles(locking=None) as files:
                return work(files)
        except _LockingFails:
            with OpenFiles(locking=False) as files:
                return work(files)
    except BadValue:
        raise
    except _H5PY_ERRORS as error:
        raise BadValue(f"is damaged, or holds what h5py cannot read ({error}); get a whole copy") from None


def _open(path: str, locking: bool | None) -> h5py.File:
    try:
        # A cache of chunks would take memory for each dataset, and slabs end where chunks do.
        if is_url(path):
            file = open_file(path)
            _urls[repr(file)] = path
            return h5py.File(file, "r", rdcc_nbytes=0, rdcc_nslots=1)
        return h5py.File(path, "r", locking=locking, rdcc_nbytes=0, rdcc_nslots=1)
    except BlockingIOError:
        raise BadValue("is locked by a program that is writing it; wait until that has closed it") from None
    except OSError as error:
        is_about_locks = "unable to lock" in str(error) or "file locking" in str(error)
        if is_about_locks and locking is None:
            raise _LockingFails from None
        if is_about_locks:
            raise BadValue(f"cannot be locked ({error}); set HDF5_USE_FILE_LOCKING=FALSE") from None
        raise _why_not_opened(path, error) from None


def _why_not_opened(path: str, error: OSError) -> BadValue:
    """Make the error for a file that HDF5 could not open. It names the file's format if that is a related one."""
    try:
        signature = read_start(path, 4)
    except BadValue as unreadable:  # The system's error is clearer than HDF5's.
        return unreadable
    return BadValue(_OTHER_FORMATS.get(signature, f"is truncated, damaged or not HDF5 ({error}); get a whole copy"))


def read_start(path: str, nbytes: int) -> bytes:
    """Read the first bytes of a file, which also shows that it can be opened."""
    try:
        return read_at(path, 0, nbytes)
    except OSError as error:
        remedies = {
            errno.EMFILE: "; raise the limit with ulimit -n",
            errno.ENOENT: "; every rank must see the input at the same path",
        }
        remedy = remedies.get(error.errno or 0, "")
        raise BadValue(f"cannot be read: {error.strerror}{remedy}") from None


def locate(name: str, origin: str, prefixes: Sequence[str]) -> str | None:
    """Find the file that `name` means in the file `origin`, or give None.

    The places and their order are those of HDF5's H5F_prefix_open_file.
    """
    require_local_origin(origin, name)
    places = []
    if os.path.isabs(name):
        places.append(name)
        name = os.path.basename(name)
    folders = [*filter(None, prefixes), os.path.dirname(origin), ""]
    places += [os.path.join(folder, name) for folder in folders]

    for place in places:
        if os.path.exists(place):
            return place
    beside_real_file = os.path.join(os.path.dirname(os.path.realpath(origin)), name)
    return beside_real_file if os.path.exists(beside_real_file) else None


def require_local_origin(origin: str, name: str) -> None:
    """Refuse a remote object that names another file. HDF5 would look for that on the local disk."""
    if is_url(origin):
        raise BadValue(f"takes values from {name}, which cannot be followed at a URL; name that file, or download both")


def missing(user: str, name: str) -> BadValue:
    """Make the error for a file that `locate` did not find. `user` starts it, as in "/x is a link to"."""
    return BadValue(f"{user} {name}, which is missing; put it beside the file that names it")


def path_of(node: Any) -> str:
    """Give the file that a group or a dataset is in. This is several times as fast as `node.file.filename`."""
    name = os.fsdecode(h5py.h5f.get_name(node.id))
    return _urls.get(name, name)


def identity(path: str) -> Hashable:
    """Give a value that is equal for all names of one file."""
    if is_url(path):
        return path
    status = os.stat(path)
    return status.st_dev, status.st_ino
