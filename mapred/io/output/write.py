"""Writing a dataset. Nothing takes the place of earlier output until every rank has succeeded with all its rows."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, starmap
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np

from mapred.batch.arrow.ragged import ArrayKind, array_kinds, has_ragged_arrays, with_axes
from mapred.columns.column import Bytes, Column, Primitive, require_shape
from mapred.comm.communicator import Communicator
from mapred.errors import BadValue, JobError, UsageError
from mapred.io.atomic import remove_leftovers
from mapred.io.hosts import require_shared
from mapred.io.output.formats import Format, Shapes, format_for
from mapred.io.output.single import concatenate, save_on_root, write_standard_output
from mapred.io.targets import COMPRESSIONS, SUFFIXES, Target, names_other_format, parts_suffix, suffix_of
from mapred.io.urls import is_url, is_web
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.types.fields import flatten, shapes_of
from mapred.types.strings import BINARY, TEXT

_FORMATS = f"{', '.join(SUFFIXES)}; {', '.join(COMPRESSIONS)} may follow a format of text"


class PartitionRows(NamedTuple):
    """One rank's rows of a partition, which is a relative path or ""."""

    partition: str
    columns: Iterable[Column]


class PartRows(NamedTuple):
    """The rows of one file in a partition."""

    partition: str
    number: int
    columns: Iterable[Column]


Cutter: TypeAlias = Callable[[Column, Iterable[PartitionRows]], Iterable[PartRows]]
"""Collective: turns this rank's rows into the parts that it writes. Its first argument is an empty column of them."""


def check_target(target: Target) -> None:
    """Refuse now what would fail at the end of the job. It does not communicate."""
    path = target.path
    if path is None:
        return
    if target.is_folder and names_other_format(path):
        raise UsageError(f"cannot write {path}: mapred lacks the format of that suffix; use one of {_FORMATS}")
    if not target.is_folder and os.path.isdir(path):
        raise UsageError(f"{path} is a folder; write {path}/ for a file per rank in it, or name a file")
    if not target.is_folder and not suffix_of(path):
        raise UsageError(f"cannot tell a format from {path!r}; end it in / for a folder, or in one of {_FORMATS}")

    if is_web(path):
        raise UsageError(f"cannot write {path}: a web server can only be read; write to a file or an object store")
    if not is_url(path):
        _require_writable(path, is_folder=target.is_folder)
    if target.is_folder:
        from mapred.io.output.parts import check_folder

        check_folder(target)


def _require_writable(path: str, *, is_folder: bool) -> None:
    real = os.path.realpath(path)
    if is_folder and os.path.exists(real) and not os.path.isdir(real):
        raise UsageError(f"cannot write {path}: it is a file, not a folder")
    folder = real if os.path.isdir(real) else os.path.dirname(real)
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write {path}: there is no folder {folder}")
    may_create = os.access(folder, os.W_OK | os.X_OK)
    if not may_create or (os.path.exists(real) and not os.access(real, os.W_OK)):
        raise UsageError(f"cannot write {path}: permission denied")


def require_shared_target(comm: Communicator, target: Target) -> None:
    """Collective: refuse a folder that the hosts do not share. A single file can pass through rank 0."""
    if target.is_folder and not is_url(target.folder):
        require_shared(comm, target.folder, "a folder of parts", "name a folder on one that they do, or write one file")


def write(
    comm: Communicator,
    memory: Memory,
    datatype: DataType,
    columns: Iterable[Column],
    target: Target,
    cut: Cutter | None = None,
) -> str | None:
    """Collective: write every rank's rows to a file, a folder of parts or standard output.

    A folder gets the parts that `cut` makes, or else one from each rank. For a folder, the result is that of
    `write_parts`, and otherwise it is None.
    """
    path = target.path
    if path is not None:
        if comm.rank == 0 and not (is_url(path) or target.is_folder):
            remove_leftovers(path)
        suffix = parts_suffix(path) if target.is_folder else suffix_of(path)
        if suffix == ".parquet":
            datatype, columns = _with_known_axes(comm, memory, datatype, columns)

    try:
        if target.is_folder:
            return _write_folder(comm, memory, datatype, columns, target, cut)
        _write_single(comm, memory, datatype, columns, path)
        return None
    except BadValue as error:
        raise JobError(f"cannot write {path or 'the output'}: {error}", where=path) from None


def _with_known_axes(
    comm: Communicator, memory: Memory, datatype: DataType, columns: Iterable[Column]
) -> tuple[DataType, Iterable[Column]]:
    """Give the type with the axes of its arrays that have no Shape, which a Parquet schema needs, and the rows.

    If there are such arrays, it is collective, and the rows are stored until all ranks have seen theirs.
    """
    if not has_ragged_arrays(datatype):
        return datatype, columns
    stored = Store(memory, columns)
    of_each_rank = comm.allgather(list(array_kinds(datatype, stored)))
    all_kinds = {ArrayKind(*kind) for kinds in of_each_rank for kind in kinds}
    return with_axes(datatype, all_kinds), stored.drain()


class _RowCounter:
    """Counts the rows that pass, and notes the shapes of their arrays."""

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm
        self.rows = 0
        self._seen: list[Shapes] = []
        """The first two different shapes of columns, which are enough to report a mismatch."""

    def watch(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Pass on the columns that are not empty, and count their rows."""
        for column in filter(len, columns):
            self.rows += len(column)
            if len(self._seen) < 2:
                shapes = shapes_of(column)
                if shapes not in self._seen:
                    self._seen.append(shapes)
            yield column
            self._comm.poll()

    def shapes(self, datatype: DataType) -> list[tuple[int, ...]]:
        """Give the shape of each field's values.

        If there is a Shape(None), it is collective, and the shape must be the same in the rows of all ranks.
        """
        seen = []
        if _has_open_shape(datatype):
            for shapes in chain(*self._comm.allgather(self._seen)):
                seen.append(list(map(tuple, shapes)))
        if not seen:
            return shapes_of(datatype.empty())

        first, *others = seen
        for other in others:
            for expected, shape in zip(first, other, strict=True):
                require_shape(expected, shape)
        return first


def _has_open_shape(datatype: DataType) -> bool:
    """Tell whether some field has a Shape(None), whose size only the rows can tell."""
    return any(field.width is None for field in flatten(datatype))


def _write_single(
    comm: Communicator, memory: Memory, datatype: DataType, columns: Iterable[Column], path: str | None
) -> None:
    """Collective: write all ranks' rows to one file or, with no path, to standard output.

    A rank's place in the output depends on all ranks before it, so its bytes wait, in memory or spilled.
    """
    suffix = suffix_of(path) if path else None
    format = format_for(datatype, suffix, memory.budget)
    tally = _RowCounter(comm)
    chunks = Store(memory)
    rendered = format.chunks(tally.watch(columns))
    if path is not None and not format.is_concatenation:
        agreed = _agreed(comm, rendered, check=partial(tally.shapes, datatype))
        save_on_root(comm, memory, path, format, agreed, waiting=chunks)
        return

    for chunk in rendered:
        chunks.append(Primitive(chunk))
    shapes = tally.shapes(datatype)
    if path is None:
        write_standard_output(comm, chunks)
    else:
        rows, nbytes = comm.allreduce(np.array([tally.rows, chunks.nbytes], np.int64)).tolist()
        concatenate(comm, memory, path, format.opening(rows, shapes), chunks, nbytes)


def _agreed(comm: Communicator, chunks: Iterable[Bytes], check: Callable[[], object]) -> Iterator[Bytes]:
    """Collective: the chunks, which end once all ranks have made theirs and passed the check."""
    yield from chunks
    check()
    comm.agree()


def _write_folder(
    comm: Communicator,
    memory: Memory,
    datatype: DataType,
    columns: Iterable[Column],
    target: Target,
    cut: Cutter | None,
) -> str:
    """Collective: write every rank's rows as the parts of a folder. The result is that of `write_parts`."""
    from mapred.io.output.partitions import Partitioning
    from mapred.io.output.parts import PartFile, write_parts

    partitions: Iterable[PartitionRows]
    tally = _RowCounter(comm)
    partitioning = Partitioning(datatype, target.partition_by) if target.partition_by else None
    file_datatype = partitioning.rest if partitioning else datatype
    suffix = _suffix_for(file_datatype, target.folder)
    format = format_for(file_datatype, suffix, memory.budget)

    if partitioning:
        partitions = starmap(PartitionRows, partitioning.group(tally.watch(columns), memory))
        shapes = partitioning.kept(tally.shapes(datatype))
    else:
        # Rows go straight to their part, unless its header depends on those of other ranks.
        if _has_open_shape(datatype):
            columns = Store(memory, tally.watch(columns))
        partitions = [PartitionRows("", columns)]
        shapes = tally.shapes(datatype)

    if cut:
        rows = cut(file_datatype.empty(), partitions)
    else:
        rows = (PartRows(partition, comm.rank, columns) for partition, columns in partitions)
    parts = (
        PartFile(each.partition, each.number, partial(_save_part, comm, format, shapes, each.columns)) for each in rows
    )
    return write_parts(comm, target, suffix, parts, memory.scratch)


def _save_part(comm: Communicator, format: Format, shapes: Shapes, columns: Iterable[Column], file: BinaryIO) -> None:
    """Write one part. Its opening is written again at the end, if that depends on the number of rows."""
    tally = _RowCounter(comm)
    guess = format.opening(0, shapes)
    file.write(guess)
    format.save(file, format.chunks(tally.watch(columns)))

    opening = format.opening(tally.rows, shapes)
    if opening != guess:
        file.seek(0)
        file.write(opening)


def _suffix_for(datatype: DataType, folder: str) -> str:
    """Give the suffix of a folder's parts. A folder named .txt gets .tsv parts for a type that .txt cannot hold."""
    suffix = parts_suffix(folder)
    if suffix.startswith(".txt") and not (datatype.fixed or datatype in (TEXT, BINARY)):
        return ".tsv"
    return suffix
