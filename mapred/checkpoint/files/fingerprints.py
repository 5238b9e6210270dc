"""Telling whether a file has changed: by a checksum of its content, or by its size and time."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse, islice

from xxhash import xxh3_128

from mapred.comm.communicator import Communicator
from mapred.errors import JobError
from mapred.io.filesystem import remote_object
from mapred.io.paths import find_files
from mapred.io.urls import is_url

_PIECE, _BLOCK = 1 << 26, 1 << 20
_SMALL_FILE = 1 << 20
_MOST_READ_IN_FOLDER = 10_000
MOST_IN_FOLDER = 100_000
MISSING = "missing"
EMPTY = xxh3_128(xxh3_128().digest()).hexdigest()


def fingerprint(path: str) -> str:
    """xxh3-128 of the xxh3-128 digests of each 64 MiB of a file."""
    return _joined([_piece(path, start) for start in _starts(path)])


def fingerprints(comm: Communicator, paths: Sequence[str]) -> dict[str, str]:
    """Collective: the fingerprint of each file, with the reading shared out."""
    urls = list(filter(is_url, paths))
    paths = list(filterfalse(is_url, paths))
    of_objects = dict(zip(urls, comm.parallel_map(_of_object, urls), strict=True)) if urls else {}
    if not paths:
        return of_objects
    starts = comm.broadcast(lambda: [list(_starts(path)) for path in paths])
    pieces = [(path, start) for path, some in zip(paths, starts, strict=True) for start in some]
    digests = iter(comm.parallel_map(lambda piece: _piece(*piece), pieces))
    return of_objects | {path: _joined([next(digests) for _ in some]) for path, some in zip(paths, starts, strict=True)}


def _of_object(url: str) -> str:
    """An object is read only if its server tells of no version."""
    found = remote_object(url)
    state = xxh3_128(ascii(tuple(found.status)).encode())
    if not found.status.version:
        with found.open() as file:
            while block := file.read(_BLOCK):
                state.update(block)
    return state.hexdigest()


def _stamp_at(url: str) -> str:
    """Do as `stamp`, for an object or the objects in a folder."""
    try:
        return xxh3_128(ascii([(str(each), _of_object(each)) for each in find_files([url])]).encode()).hexdigest()
    except JobError:
        return MISSING


def exists(path: str) -> bool:
    return _stamp_at(path) != MISSING if is_url(path) else os.path.exists(path)


def _starts(path: str) -> range:
    return range(0, max(1, os.path.getsize(path)), _PIECE) if os.path.isfile(path) else range(0)


def _piece(path: str, start: int) -> bytes:
    state = xxh3_128()
    # A file that cannot be read is for its reader to report, if it has one.
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        for at in range(start, start + _PIECE, _BLOCK):
            if not (block := os.pread(file.fileno(), _BLOCK, at)):
                break
            state.update(block)
    return state.digest()


def _joined(digests: list[bytes]) -> str:
    return xxh3_128(b"".join(digests)).hexdigest() if digests else MISSING


def stamp(path: str) -> str:
    """What changes when a file, or one in a folder, is written. It reads no content."""
    if is_url(path):
        return _stamp_at(path)
    if os.path.isdir(path):
        return xxh3_128(ascii([(file, stamp(file)) for file in files_in(path)]).encode()).hexdigest()
    try:
        status = os.stat(path)
    except OSError:
        return MISSING
    return f"{status.st_size} {status.st_mtime_ns}"


def fingerprint_of_folder(folder: str, is_left_out: Callable[[str], bool]) -> str:
    """A folder's files may never be read, so only the first small ones count by content, and the others by stamp."""
    files = [file for file in files_in(folder) if not is_left_out(file)]
    listing = []
    for position, file in enumerate(files):
        with suppress(OSError):  # It has just been removed.
            is_read = position < _MOST_READ_IN_FOLDER and os.path.getsize(file) <= _SMALL_FILE
            listing.append((file, fingerprint(file) if is_read else stamp(file)))
    return xxh3_128(ascii(listing).encode()).hexdigest()


def is_too_large(folder: str) -> bool:
    """Whether a folder has too many entries to go through at each start. Any string may name one, like "/home"."""
    return any(islice(_entries(folder), MOST_IN_FOLDER, None))


def files_in(folder: str) -> list[str]:
    return list(filter(os.path.isfile, _entries(folder)))


def _entries(folder: str) -> Iterator[str]:
    """The files and folders under a folder, without the hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        yield parent
        yield from (os.path.join(parent, name) for name in sorted(names) if name[0] != ".")


def portable(path: str) -> str:
    """Relative to the working folder if it is in there, so that a project can move with its checkpoint."""
    if is_url(path):
        return str(path)
    folder = os.path.join(os.getcwd(), "")
    absolute = os.path.abspath(path)
    return "." if os.path.join(absolute, "") == folder else absolute.removeprefix(folder)
