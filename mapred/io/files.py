"""Files of any formats as one source of records."""

import logging
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, TypeVar

from mapred.batch.batch import Batch
from mapred.columns.column import BATCH_BYTES, Column, concat, require_shape
from mapred.comm.communicator import Team
from mapred.errors import BadValue
from mapred.io.fields import shapes_of
from mapred.io.options import ReadOptions
from mapred.io.paths import find_files
from mapred.io.reader import Piece, Reader, Rows, fault
from mapred.io.source import Source
from mapred.io.text.lines import LineReader, PathReader
from mapred.io.text.streams import compression_of
from mapred.kernels.csv import STATES
from mapred.types.datatype import Codec
from mapred.types.strings import BINARY, PATH, TEXT

__all__ = ["ReadOptions", "find_files", "open_source"]

T = TypeVar("T")

SPLIT_BYTES = 4 << 20
_SPLITS_PER_RANK = 16
_WORTH_A_NOTICE = 1 << 20
_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".mtx": "mtx",
    ".npy": "npy",
    ".parquet": "parquet",
    ".pq": "parquet",
}

log = logging.getLogger("mapred")


def open_source(files: Sequence[str], codec: Codec, options: ReadOptions) -> Source:
    """The records of these files. Nothing is read until the source is prepared."""
    return _Files(files, codec, options)


class _Files(Source):
    """A split is one piece of a large file, or several small files."""

    def __init__(self, files: Sequence[str], codec: Codec, options: ReadOptions) -> None:
        self._files, self._codec, self._options = files, codec, options
        self._splits: list[list[tuple[Reader, Piece]]] = []
        self._shapes: list[tuple[int, ...]] = []

    def prepare(self, team: Team) -> Sequence[int]:
        readers = list(map(self._reader, self._files))
        surveys = _shared_out(team, readers, _survey)
        goal = min(SPLIT_BYTES, 1 + sum(size for size, _ in surveys) // (team.size * _SPLITS_PER_RANK))
        pieces = [
            (reader, piece)
            for reader, (size, facts) in zip(readers, surveys, strict=True)
            for piece in reader.cut(facts, size, goal)
        ]
        self._splits = []
        sizes: list[int] = []
        for reader, piece in _with_states(team, pieces):
            size = max(1, piece.size)
            if not sizes or sizes[-1] + size > goal:
                self._splits.append([])
                sizes.append(0)
            self._splits[-1].append((reader, piece))
            sizes[-1] += size
        if team.rank == 0 and self._codec != PATH:
            _give_notices(readers, pieces, team.size)
        return sizes

    def read(self, split: int) -> Iterator[Batch[Any]]:
        held: list[Rows] = []
        nbytes = 0
        several = len(self._splits[split]) > 1
        for reader, piece in self._splits[split]:
            with _naming(reader):
                for column, origin in reader.read(piece):
                    if len(column):
                        self._require_one_shape(column)
                        held.append((column, origin))
                        nbytes += column.nbytes if several else BATCH_BYTES
                    if nbytes >= BATCH_BYTES // 2:
                        yield self._batch(held)
                        held, nbytes = [], 0
        if held:
            yield self._batch(held)

    def _require_one_shape(self, column: Column) -> None:
        self._shapes = self._shapes or shapes_of(column)
        for expected, found in zip(self._shapes, shapes_of(column), strict=True):
            require_shape(expected, found)

    def _batch(self, held: list[Rows]) -> Batch[Any]:
        starts = [0, *accumulate(len(column) for column, _ in held)]

        def origin(row: int) -> str:
            index = bisect_right(starts, row) - 1
            return held[index][1](row - starts[index])

        return Batch(self._codec, concat([column for column, _ in held]), origin)

    def _reader(self, path: str) -> Reader:
        name = os.path.splitext(path)[0] if compression_of(path) else path
        format = self._options.format or _SUFFIXES.get(os.path.splitext(name)[1].lower(), "text")
        kind: type[Reader]
        # Each import waits until its format is met, because Arrow takes longer to load than a small job to run.
        if self._codec == PATH:
            kind = PathReader
        elif format == "npy":
            from mapred.io.npy import NpyReader as kind
        elif format == "parquet":
            from mapred.io.parquet.reader import ParquetReader as kind
        elif self._codec in (TEXT, BINARY) and self._options.format in (None, "text"):
            kind = LineReader
        elif format == "jsonl":
            from mapred.io.json.reader import JsonReader as kind
        else:
            from mapred.io.csv.reader import TableReader as kind
        return kind(path, format, self._codec, self._options, self._count_bad)

    def _count_bad(self) -> None:
        self.bad_records += 1


@contextmanager
def _naming(reader: Reader) -> Iterator[None]:
    """Put the file's name on errors that lack it."""
    try:
        yield
    except OSError as error:
        remedy = "; every rank must see the input at the same path" if isinstance(error, FileNotFoundError) else ""
        raise fault(reader.path, f"cannot be read: {error.strerror or error}{remedy}") from None
    except BadValue as error:
        raise fault(reader.path, str(error)) from None


def _shared_out(team: Team, items: Sequence[T], work: Callable[[T], Any]) -> list[Any]:
    """Collective: the result for every item, of which each rank works out a consecutive share."""
    results = []
    for item in items[len(items) * team.rank // team.size : len(items) * (team.rank + 1) // team.size]:
        results.append(work(item))
        team.tick()
    return [result for share in team.allgather(results) for result in share]


def _survey(reader: Reader) -> tuple[int, Any]:
    with _naming(reader):
        return os.stat(reader.path).st_size, reader.survey()


def _with_states(team: Team, pieces: list[tuple[Reader, Piece]]) -> Iterator[tuple[Reader, Piece]]:
    """Collective: tell each piece whether it starts inside quotes, by chaining the transitions of those before it."""

    def transition(item: tuple[Reader, Piece]) -> Sequence[int]:
        with _naming(item[0]):
            return item[0].transition(item[1])

    state = 0
    for (reader, piece), ends in zip(pieces, _shared_out(team, pieces, transition), strict=True):
        yield reader, piece._replace(state=state)
        state = ends[STATES.index(state)] if ends else 0


def _give_notices(readers: list[Reader], pieces: list[tuple[Reader, Piece]], ranks: int) -> None:
    if noticed := [reader for reader in readers if reader.notice]:
        others = f" (and likewise in {len(noticed) - 1} more files)" if len(noticed) > 1 else ""
        log.warning("%s: %s%s", noticed[0].path, noticed[0].notice, others)
    if pieces:
        reader, largest = max(pieces, key=lambda item: item[1].size)
        share = sum(piece.size for _, piece in pieces) / ranks
        if largest.size > max(1.5 * share, _WORTH_A_NOTICE):
            log.warning("%s: %s, so other ranks are idle while one reads it", reader.path, reader.why_uncut)
