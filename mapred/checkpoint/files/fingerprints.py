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

_PIECE_BYTES = 1 << 26
_BLOCK_BYTES = 1 << 20
_SMALL_FILE = 1 << 20
_MOST_READ_IN_FOLDER = 10_000
MOST_IN_FOLDER = 100_000
MISSING = "missing"
EMPTY = xxh3_128(xxh3_128().digest()).hexdigest()
"""The fingerprint of an empty file."""


def fingerprint(path: str) -> str:
    """Give a file's fingerprint: xxh3-128 of the xxh3-128 digests of each 64 MiB of it."""
    return _joined_digest([_digest_of_piece(path, start) for start in _piece_starts(path)])


def fingerprints(comm: Communicator, paths: Sequence[str]) -> dict[str, str]:
    """Collective: the fingerprint of each file, with the reading shared out."""
    urls = list(filter(is_url, paths))
    paths = list(filterfalse(is_url, paths))
    found: dict[str, str] = {}
    if urls:
        found.update(zip(urls, comm.parallel_map(_fingerprint_of_object, urls), strict=True))
    if not paths:
        return found

    starts_by_file = comm.broadcast(lambda: [list(_piece_starts(path)) for path in paths])
    pieces = [(path, start) for path, starts in zip(paths, starts_by_file, strict=True) for start in starts]
    digests = iter(comm.parallel_map(lambda piece: _digest_of_piece(*piece), pieces))
    for path, starts in zip(paths, starts_by_file, strict=True):
        found[path] = _joined_digest([next(digests) for _ in starts])
    return found


def _fingerprint_of_object(url: str) -> str:
    """Give the fingerprint of the object at a URL. Its content is read only if its server tells of no version."""
    found = remote_object(url)
    state = xxh3_128(ascii(tuple(found.status)).encode())
    if not found.status.version:
        with found.open() as file:
            while block := file.read(_BLOCK_BYTES):
                state.update(block)
    return state.hexdigest()


def _stamp_of_url(url: str) -> str:
    """Give the stamp of the object at a URL, or of the objects in a folder there."""
    try:
        listing = [(str(each), _fingerprint_of_object(each)) for each in find_files([url])]
        return xxh3_128(ascii(listing).encode()).hexdigest()
    except JobError:
        return MISSING


def exists(path: str) -> bool:
    if is_url(path):
        return _stamp_of_url(path) != MISSING
    return os.path.exists(path)


def _piece_starts(path: str) -> range:
    """The offset of each piece of a file. An empty file has one piece, and a missing file has none."""
    if not os.path.isfile(path):
        return range(0)
    return range(0, max(1, os.path.getsize(path)), _PIECE_BYTES)


def _digest_of_piece(path: str, start: int) -> bytes:
    state = xxh3_128()
    # A file that cannot be read is for its reader to report, if it has one.
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        for offset in range(start, start + _PIECE_BYTES, _BLOCK_BYTES):
            block = os.pread(file.fileno(), _BLOCK_BYTES, offset)
            if not block:
                break
            state.update(block)
    return state.digest()


def _joined_digest(digests: list[bytes]) -> str:
    return xxh3_128(b"".join(digests)).hexdigest() if digests else MISSING


def stamp(path: str) -> str:
    """Give a text that changes when a file, or one in a folder, is written. It reads no local file's content."""
    if is_url(path):
        return _stamp_of_url(path)
    if os.path.isdir(path):
        return xxh3_128(ascii([(file, stamp(file)) for file in files_in(path)]).encode()).hexdigest()
    try:
        status = os.stat(path)
    except OSError:
        return MISSING
    return f"{status.st_size} {status.st_mtime_ns}"


def fingerprint_of_folder(folder: str, is_left_out: Callable[[str], bool]) -> str:
    """Give the fingerprint of the files under a folder.

    They may never be read, so only the first small ones count by content, and the others by their stamps.
    """
    files = [file for file in files_in(folder) if not is_left_out(file)]
    listing = []
    for position, file in enumerate(files):
        with suppress(OSError):  # It has just been removed.
            is_read = position < _MOST_READ_IN_FOLDER and os.path.getsize(file) <= _SMALL_FILE
            found = fingerprint(file) if is_read else stamp(file)
            listing.append((file, found))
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
    """Make a path relative if it is in the working folder, so that a project can move with its checkpoint."""
    if is_url(path):
        return str(path)
    folder = os.path.join(os.getcwd(), "")
    absolute = os.path.abspath(path)
    if os.path.join(absolute, "") == folder:
        return "."
    return absolute.removeprefix(folder)
