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

import numpy as np

from mapred.columns.column import Bytes, Column, Primitive, array_of, require_shape
from mapred.comm.communicator import Communicator
from mapred.comm.launchers import stdout_is_terminal
from mapred.errors import BadValue, JobError, UsageError, printable
from mapred.io import npy, render
from mapred.io.atomic import refresh_folder, replace_file, writing
from mapred.io.parts import require_own_parts, write_parts
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.types.fields import shapes_of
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


def write(comm: Communicator, memory: Memory, datatype: DataType, columns: Iterable[Column], path: str | None) -> None:
    """Collective: write every rank's rows, in rank order, to a file, a folder of parts or (None) standard output."""
    suffix = None if path is None else _suffix(path)
    staged = _stage(comm, memory, datatype, columns, _renderer(datatype, suffix), path)
    opening = []
    if suffix in _SEPARATORS:
        opening = [render.header(datatype, [prod(shape) or 1 for shape in staged.shapes], _SEPARATORS[suffix])]
    elif suffix == ".npy":
        opening = [npy.header(datatype, staged.rows, staged.shapes)]
    if path is not None and path.endswith("/"):
        write_parts(comm, path, chain(opening, staged.chunks))
        return
    chunks = comm.stream_to_root(staged.chunks)
    if comm.rank == 0 and path is None:
        _print(map(_escaped, chunks) if stdout_is_terminal() else chunks)
    elif comm.rank == 0 and path is not None:
        with replace_file(path) as file:
            _save(file, datatype, suffix, chain(opening, chunks))
    for _ in chunks:  # The other ranks' sending, and what a closed pipe did not take.
        pass
    if path is not None:  # The job may go on to read it.
        comm.agree()
        refresh_folder(os.path.dirname(os.path.realpath(path)))


def _suffix(path: str) -> str:
    return ".tsv" if path.endswith("/") else os.path.splitext(path)[1].lower()


def _renderer(datatype: DataType, suffix: str | None) -> Callable[[Column], Bytes]:
    if suffix is None:  # One string a row has no neighbours to be told from.
        return partial(render.delimited, datatype, sep=b"\n" if datatype == TEXT else b"\t", for_eyes=True)
    if suffix in _SEPARATORS:
        return partial(render.delimited, datatype, sep=_SEPARATORS[suffix])
    if suffix == ".jsonl":
        return partial(render.json_lines, datatype)
    if suffix == ".parquet":
        from mapred.io.parquet import writer as parquet

        return parquet.renderer(datatype)
    if suffix == ".npy" and datatype.fixed:
        return lambda column: Primitive(datatype.to_array(column)).data
    if suffix == ".txt" and datatype in (TEXT, BINARY):
        return partial(render.bare_lines, datatype)
    if suffix == ".txt" and datatype.fixed:  # Edge lists and points, as other programs expect them.
        return partial(render.delimited, datatype, sep=b" ", for_eyes=True)
    raise UsageError(f"a {suffix} file cannot hold {datatype.name}; write .tsv, .csv, .jsonl or .parquet")


def _stage(
    comm: Communicator,
    memory: Memory,
    datatype: DataType,
    columns: Iterable[Column],
    to_bytes: Callable[[Column], Bytes],
    path: str | None,
) -> _Staged:
    store, rows, shapes = Store(memory), 0, list[list[tuple[int, ...]]]()
    for column in columns:
        try:
            for piece in column.pieces():
                store.append(Primitive(to_bytes(piece)))
                comm.poll()
        except BadValue as error:
            raise JobError(f"cannot write {path or 'the output'}: {error}", where=path) from None
        if len(column) and (found := shapes_of(column)) not in shapes:
            shapes.append(found)
        rows += len(column)
    counts, seen = zip(*comm.allgather([rows, shapes[:2]]), strict=True)
    first, *others = [list(map(tuple, found)) for found in chain(*seen)] or [shapes_of(datatype.empty())]
    for other in others:
        for expected, shape in zip(first, other, strict=True):
            require_shape(expected, shape)
    return _Staged(map(array_of, store), sum(counts), first)


def _save(file: BinaryIO, datatype: DataType, suffix: str | None, chunks: Iterable[Bytes]) -> None:
    if suffix == ".parquet":
        from mapred.io.parquet import writer as parquet

        parquet.save(file, datatype, chunks)
    else:
        file.writelines(chunk.data for chunk in chunks)


def _escaped(rows: Bytes) -> Bytes:
    return np.frombuffer(printable(rows.tobytes().decode(), keep="\n\t").encode(), np.uint8)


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
