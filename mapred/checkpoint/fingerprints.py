"""Checksums of files, and which files are the user's code."""

import os
import site
import sys
import sysconfig
from collections.abc import Collection, Sequence

from xxhash import xxh3_128

from mapred.comm.communicator import Communicator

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
    with open(path, "rb", buffering=0) as file:
        for at in range(start, start + _PIECE, _BLOCK):
            if not (block := os.pread(file.fileno(), _BLOCK, at)):
                break
            state.update(block)
    return state.digest()


def _joined(digests: list[bytes]) -> str:
    return xxh3_128(b"".join(digests)).hexdigest() if digests else MISSING


def code_files(decorating: Collection[str]) -> dict[str, str]:
    """By module: the loaded files that are not Python's or an installed package's, or that use mapred's decorators."""
    installed = [
        *map(sysconfig.get_path, ("stdlib", "platstdlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    others = tuple(os.path.join(folder, "") for folder in (*installed, _PACKAGE))
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and (name in decorating or not file.startswith(others))
    }
