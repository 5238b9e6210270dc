"""Writing a dataset, whole or not at all.

Every rank first turns all its rows into chunks and keeps them, in memory or spilled. Only when all have succeeded
does anything reach the target, through rank 0 and in rank order.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from math import prod
from typing import BinaryIO, NamedTuple

from mapred.columns.column import Bytes, Column, Fixed, array_of, require_shape
from mapred.comm.communicator import Team
from mapred.errors import BadValue, JobError, UsageError
from mapred.io import npy
from mapred.io import render as rendering
from mapred.io.atomic import replace_file, writing
from mapred.io.fields import shapes_of
from mapred.io.parts import require_own_parts, write_parts
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.datatype import Codec
from mapred.types.strings import BINARY, TEXT

SUFFIXES = (".tsv", ".csv", ".jsonl", ".parquet", ".npy", ".txt")
_SEPARATORS = {".tsv": b"\t", ".csv": b","}


class _Staged(NamedTuple):
    chunks: Iterator[Bytes]
    """This rank's."""
    rows: int
    """On all ranks."""
    shapes: list[tuple[int, ...]]
    """That of each field's values, which for Shape(None) only the rows can tell."""


def check_target(path: str | None) -> None:
    """Refuse now what would fail at the end of the job. It does not communicate."""
    if path is None:
        return
    parts = path.endswith("/")
    if not parts and os.path.isdir(path):
        raise UsageError(f"{path} is a folder; write {path}/ for a file per rank in it, or name a file")
    if _suffix(path) not in SUFFIXES:
        raise UsageError(f"cannot tell a format from {path!r}; end it in {', '.join(SUFFIXES)}, or / for a folder")
    target = os.path.realpath(path)
    if parts and os.path.exists(target) and not os.path.isdir(target):
        raise UsageError(f"cannot write {path}: it is a file, not a folder")
    folder = target if os.path.isdir(target) else os.path.dirname(target)
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK | os.X_OK) or (os.path.exists(target) and not os.access(target, os.W_OK)):
        raise UsageError(f"cannot write {path}: permission denied")
    if parts:
        require_own_parts(path)


def write(team: Team, memory: Memory, codec: Codec, columns: Iterable[Column], path: str | None) -> None:
    """Collective: write every rank's rows, in rank order, to a file, a folder of parts or (None) standard output."""
    suffix = None if path is None else _suffix(path)
    staged = _stage(team, memory, codec, columns, _renderer(codec, suffix), path)
    opening = []
    if suffix in _SEPARATORS:
        opening = [rendering.header(codec, [prod(shape) or 1 for shape in staged.shapes], _SEPARATORS[suffix])]
    elif suffix == ".npy":
        opening = [npy.header(codec, staged.rows, staged.shapes)]
    if path is not None and path.endswith("/"):
        write_parts(team, path, chain(opening, staged.chunks))
        return
    chunks = team.funnel(staged.chunks)
    if team.rank == 0 and path is None:
        _print(chunks)
    elif team.rank == 0 and path is not None:
        with replace_file(path) as file:
            _save(file, codec, suffix, chain(opening, chunks))
    for _ in chunks:  # The other ranks' sending, and what a closed pipe did not take.
        pass


def _suffix(path: str) -> str:
    return ".tsv" if path.endswith("/") else os.path.splitext(path)[1].lower()


def _renderer(codec: Codec, suffix: str | None) -> Callable[[Column], Bytes]:
    if suffix is None:  # One string a row has no neighbours to be told from.
        return partial(rendering.delimited, codec, sep=b"\n" if codec == TEXT else b"\t", for_eyes=True)
    if suffix in _SEPARATORS:
        return partial(rendering.delimited, codec, sep=_SEPARATORS[suffix])
    if suffix == ".jsonl":
        return partial(rendering.json_lines, codec)
    if suffix == ".parquet":
        from mapred.io.parquet import reader as parquet

        return parquet.renderer(codec)
    if suffix == ".npy" and codec.fixed:
        return lambda column: Fixed(codec.to_array(column)).data
    if suffix == ".txt" and codec in (TEXT, BINARY):
        return partial(rendering.bare_lines, codec)
    if suffix == ".txt" and codec.fixed:  # Edge lists and points, as other programs expect them.
        return partial(rendering.delimited, codec, sep=b" ", for_eyes=True)
    raise UsageError(f"a {suffix} file cannot hold {codec.name}; write .tsv, .csv, .jsonl or .parquet")


def _stage(
    team: Team,
    memory: Memory,
    codec: Codec,
    columns: Iterable[Column],
    render: Callable[[Column], Bytes],
    path: str | None,
) -> _Staged:
    store, rows, shapes = Store(memory), 0, list[list[tuple[int, ...]]]()
    for column in columns:
        try:
            for piece in column.pieces():
                store.append(Fixed(render(piece)))
                team.tick()
        except BadValue as error:
            raise JobError(f"cannot write {path or 'the output'}: {error}", where=path) from None
        if len(column) and (found := shapes_of(column)) not in shapes:
            shapes.append(found)
        rows += len(column)
    counts, seen = zip(*team.allgather([rows, shapes[:2]]), strict=True)
    first, *others = [list(map(tuple, found)) for found in chain(*seen)] or [shapes_of(codec.empty())]
    for other in others:
        for expected, shape in zip(first, other, strict=True):
            require_shape(expected, shape)
    return _Staged(map(array_of, store), sum(counts), first)


def _save(file: BinaryIO, codec: Codec, suffix: str | None, chunks: Iterable[Bytes]) -> None:
    if suffix == ".parquet":
        from mapred.io.parquet import reader as parquet

        parquet.save(file, codec, chunks)
    else:
        file.writelines(chunk.data for chunk in chunks)


def _print(chunks: Iterable[Bytes]) -> None:
    with writing("standard output"):
        try:
            sys.stdout.flush()
            for chunk in chunks:
                if hasattr(sys.stdout, "buffer"):
                    while len(chunk):  # An unbuffered stream may take only a part.
                        chunk = chunk[sys.stdout.buffer.write(chunk.data) :]
                else:  # A notebook's.
                    sys.stdout.write(chunk.tobytes().decode())
            sys.stdout.flush()
        except BrokenPipeError:
            # Python would meet the closed pipe again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
