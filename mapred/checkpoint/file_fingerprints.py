"""Checksums of files, and which files are the user's code."""

import os
import site
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from xxhash import xxh3_128

from mapred.comm.communicator import Communicator
from mapred.udf.signatures import Signature

_PIECE, _BLOCK = 1 << 26, 1 << 20
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
MISSING = "missing"


def fingerprint(path: str) -> str:
    """xxh3-128 of the xxh3-128 digests of each 64 MiB of a file."""
    return _joined([_piece(path, start) for start in _starts(path)])


def fingerprints(comm: Communicator, paths: Sequence[str]) -> dict[str, str]:
    """Collective: the fingerprint of each file, with the reading shared out."""
    starts = comm.broadcast(lambda: [list(_starts(path)) for path in paths])
    pieces = [(path, start) for path, some in zip(paths, starts, strict=True) for start in some]
    digests = iter(comm.parallel_map(lambda piece: _piece(*piece), pieces))
    return {path: _joined([next(digests) for _ in some]) for path, some in zip(paths, starts, strict=True)}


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


@cache
def installed_folders() -> tuple[str, ...]:
    """Where Python, its installed packages and mapred lie. Each ends in a separator."""
    folders = [*map(sysconfig.get_path, ("stdlib", "platstdlib")), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in (*folders, _PACKAGE))


def is_users(module: str) -> bool:
    """Whether a module is neither Python's nor an installed package's, or uses mapred's decorators."""
    if module == "__main__" or module in Signature.modules:
        return True
    file = _file_of(module)
    return file is not None and not file.startswith(installed_folders())


def code_files() -> dict[str, str]:
    """The file of each loaded module that is the user's."""
    files = {name: file for name in list(sys.modules) if (file := _file_of(name))}
    return {
        name: file
        for name, file in files.items()
        if name in Signature.modules or not file.startswith(installed_folders())
    }


def _file_of(module: str) -> str | None:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None
