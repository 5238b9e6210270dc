"""Telling each rank which saved calls it needs, after a restart on another number of ranks.

Only references travel. A rank then reads the results from the checkpoint.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mapred.checkpoint.work.pieces import Piece
from mapred.checkpoint.work.saved_calls import CallIndex, Heads
from mapred.checkpoint.work.step_log import StepLog
from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, concat, fields_of
from mapred.execution.job import Job
from mapred.shuffle.exchange import redistribute
from mapred.udf.call_ids import CallIds


class _NumberedCalls(NamedTuple):
    """Calls, each with its id and two numbers."""

    ids: CallIds
    groups: Ints
    """A saved call's piece, or the rank that has a wanted call."""
    positions: Ints

    @staticmethod
    def of(column: Column) -> "_NumberedCalls":
        return _NumberedCalls(*map(array_of, fields_of(column)))


def _column(ids: CallIds, group: int) -> Column:
    return Struct(Primitive(ids), Primitive(np.full(len(ids), group)), Primitive(np.arange(len(ids))))


_NONE = _column(np.empty((0, 2), np.uint64), 0)


def sent(job: Job, log: StepLog, pieces: Sequence[Piece], owners: Callable[[CallIds], Any]) -> list[tuple[Piece, Ints]]:
    """Collective: the calls for which `owners` gives this rank, as pieces with positions in them."""
    return _by_piece(pieces, _routed(job, _saved(job, log, pieces), lambda calls: owners(calls.ids)))


def fetched(job: Job, log: StepLog, pieces: Sequence[Piece], wanted: Iterable[CallIds]) -> list[tuple[Piece, Ints]]:
    """Collective: likewise, the calls that have these ids. Of equal ones, no two ranks get the same."""

    def homes(calls: _NumberedCalls) -> Any:
        return calls.ids[:, 1] % np.uint64(job.comm.size)

    here = concat([_NONE, *_routed(job, _saved(job, log, pieces), homes)])
    index = CallIndex(_NumberedCalls.of(here).ids)
    targets = np.full(len(here), -1)
    for asked in map(_NumberedCalls.of, _routed(job, (_column(ids, job.comm.rank) for ids in wanted), homes)):
        found = index.take(asked.ids)
        targets[found[found >= 0]] = asked.groups[found >= 0]
    rows = np.flatnonzero(targets >= 0)
    return _by_piece(pieces, _routed(job, [here[rows]], lambda _: targets[rows]))


def _saved(job: Job, log: StepLog, pieces: Sequence[Piece]) -> Iterator[Column]:
    """The calls in this rank's share of the pieces."""
    for number in job.comm.share_of(range(len(pieces))):
        yield _column(Heads.of(next(log.messages(pieces[number]))).ids, number)


def _routed(job: Job, columns: Iterable[Column], targets: Callable[[_NumberedCalls], Any]) -> Iterator[Column]:
    def ranks(column: Column) -> Any:
        return targets(_NumberedCalls.of(column)).astype(np.int32)

    return redistribute(job.comm, columns, _NONE, ranks, job.memory.round)


def _by_piece(pieces: Sequence[Piece], columns: Iterable[Column]) -> list[tuple[Piece, Ints]]:
    calls = _NumberedCalls.of(concat([_NONE, *columns]))
    order = np.lexsort((calls.positions, calls.groups))
    numbers, starts = np.unique(calls.groups[order], return_index=True)
    positions = np.split(calls.positions[order], starts)[1:]
    return [(pieces[number], some) for number, some in zip(numbers.tolist(), positions, strict=True)]
