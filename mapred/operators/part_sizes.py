"""Cutting the rows of a write into parts of one size, each of which is whole on the rank that writes it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np

from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, coalesced, fields_of, offsets_of
from mapred.columns.group_ids import GroupIds
from mapred.columns.keys import ordered_keys
from mapred.errors import BadValue
from mapred.execution.job import Job
from mapred.io.output.write import PartitionRows, PartRows
from mapred.shuffle.exchange import redistribute
from mapred.storage import external_sort
from mapred.storage.store import Store
from mapred.types.order import Order

MOST_PARTS = 1_000_000
_BY_POSITION = Order(lambda rows: ordered_keys(fields_of(rows)[0]), kept=lambda rows: fields_of(rows)[1])


def cut_into_parts(job: Job, size: int, empty: Column, partitions: Iterable[PartitionRows]) -> Iterator[PartRows]:
    """Collective: give the parts that this rank writes. It takes in all its rows before it returns.

    The rows of all ranks are numbered partition by partition. Each rank gets consecutive parts, with about equal rows.
    """
    comm = job.comm
    stored = Store(job.memory)
    own_counts: dict[str, int] = {}
    for name, columns in partitions:
        before = stored.rows
        stored.extend_joined(filter(len, columns))
        own_counts[name] = stored.rows - before

    names = _all_names(job, list(own_counts))
    counts = np.array([own_counts.get(name, 0) for name in names], np.int64)
    layout = _PartLayout(names, comm.allreduce(counts), size, comm.size)
    first_positions = dict(zip(names, layout.partition_starts[:-1] + comm.exscan_each(counts), strict=True))

    numbered = _numbered(stored.drain(), [first_positions[name] for name in own_counts], list(own_counts.values()))
    no_rows = Struct(Primitive(np.arange(0)), empty)
    limit = job.memory.round
    arrived = Store(job.memory, redistribute(comm, coalesced(numbered, limit), no_rows, layout.ranks_of, limit))

    is_unpartitioned = names == [""]
    total_rows = layout.partition_starts[-1]
    if is_unpartitioned and not total_rows:  # Only a part can tell a reader what the columns are.
        empty_parts = [PartRows("", 0, ())] if comm.rank == 0 else []
        return iter(empty_parts)
    return layout.parts_of(comm.rank, external_sort.sort(arrived, _BY_POSITION, job.memory))


def _all_names(job: Job, mine: list[str]) -> list[str]:
    """Collective: give the names of the partitions of all ranks, in order."""
    lines = job.comm.gather_bytes(json.dumps(mine).encode() + b"\n").splitlines()

    def merged() -> str:
        return json.dumps(sorted({name for line in lines for name in json.loads(line)}))

    names: list[str] = json.loads(job.comm.broadcast(merged))
    return names


def _numbered(columns: Iterable[Column], firsts: Sequence[int], counts: Sequence[int]) -> Iterator[Column]:
    """Put each row's position beside it. The next `counts[i]` rows have those from `firsts[i]` on."""
    starts = offsets_of(counts)
    shifts = np.array(firsts, np.int64) - starts[:-1]
    done = 0
    for column in columns:
        rows = np.arange(done, done + len(column))
        done += len(column)
        yield Struct(Primitive(rows + shifts[starts.searchsorted(rows, "right") - 1]), column)


class _PartLayout:
    """Where each part starts among the rows of all partitions, and which rank writes it."""

    def __init__(self, names: Sequence[str], totals: Ints, size: int, ranks: int) -> None:
        """`totals` has the rows of each partition, and `size` is the rows of a full part."""
        parts = -(-totals // size)
        if parts.sum() > MOST_PARTS:
            raise BadValue(f"it would have {parts.sum():,} parts, past the limit of {MOST_PARTS:,}; make them larger")

        self._names = names
        self.partition_starts = offsets_of(totals)
        self._partitions = np.repeat(np.arange(len(names)), parts)
        """The partition of each part."""
        self._numbers = np.arange(parts.sum()) - offsets_of(parts)[self._partitions]
        """The number of each part within its partition."""
        total = int(self.partition_starts[-1])
        self._starts = np.append(self.partition_starts[self._partitions] + self._numbers * size, total)
        """The position of each part's first row, and then the total."""
        self._first_parts = self._starts.searchsorted([total * rank // ranks for rank in range(ranks)])
        """The first part of each rank."""

    def ranks_of(self, rows: Column) -> GroupIds:
        """Give the rank that writes each of these numbered rows."""
        positions = array_of(fields_of(rows)[0])
        rank_starts = self._starts[self._first_parts]
        return (rank_starts.searchsorted(positions, "right") - 1).astype(np.int32)

    def parts_of(self, rank: int, columns: Iterable[Column]) -> Iterator[PartRows]:
        """Cut a rank's rows, which are in order. Each part must be read before the next is asked for."""
        first_part = int(self._first_parts[rank])
        for part, pieces in groupby(self._pieces(first_part, columns), itemgetter(0)):
            name = self._names[self._partitions[part]]
            yield PartRows(name, int(self._numbers[part]), map(itemgetter(1), pieces))

    def _pieces(self, part: int, columns: Iterable[Column]) -> Iterator[tuple[int, Column]]:
        """Cut columns, which start with this part, wherever a part ends. Give each piece with its part."""
        position = int(self._starts[part])
        for column in columns:
            while len(column):
                room = int(self._starts[part + 1]) - position
                piece = column[:room]
                yield part, piece
                column = column[len(piece) :]
                position += len(piece)
                if len(piece) == room:
                    part += 1
