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
    """Calls as they travel between ranks: each with its id, its group and its position in that group."""

    ids: CallIds
    groups: Ints
    """A saved call's piece, or the rank that has a wanted call."""
    positions: Ints

    @staticmethod
    def of(column: Column) -> "_NumberedCalls":
        return _NumberedCalls(*map(array_of, fields_of(column)))


def _calls_column(ids: CallIds, group: int) -> Column:
    """Make a column of `_NumberedCalls` from the ids of the calls in one group."""
    return Struct(Primitive(ids), Primitive(np.full(len(ids), group)), Primitive(np.arange(len(ids))))


_NO_CALLS = _calls_column(np.empty((0, 2), np.uint64), 0)


def sent(job: Job, log: StepLog, pieces: Sequence[Piece], owners: Callable[[CallIds], Any]) -> list[tuple[Piece, Ints]]:
    """Collective: give the saved calls for which `owners` gives this rank, as pieces with positions in them."""
    return _by_piece(pieces, _routed(job, _saved_calls(job, log, pieces), lambda calls: owners(calls.ids)))


def fetched(job: Job, log: StepLog, pieces: Sequence[Piece], wanted: Iterable[CallIds]) -> list[tuple[Piece, Ints]]:
    """Collective: give the saved calls that have the `wanted` ids, as pieces with positions in them.

    Of calls with equal ids, no two ranks get the same.
    """

    def homes(calls: _NumberedCalls) -> Any:
        """The rank on which the saved and the wanted calls with each id meet."""
        return calls.ids[:, 1] % np.uint64(job.comm.size)

    here = concat([_NO_CALLS, *_routed(job, _saved_calls(job, log, pieces), homes)])
    index = CallIndex(_NumberedCalls.of(here).ids)
    targets = np.full(len(here), -1)  # The rank that gets each saved call, or -1.
    wanted_columns = (_calls_column(ids, job.comm.rank) for ids in wanted)
    for asked in map(_NumberedCalls.of, _routed(job, wanted_columns, homes)):
        found = index.take(asked.ids)
        is_found = found >= 0
        targets[found[is_found]] = asked.groups[is_found]

    rows = np.flatnonzero(targets >= 0)
    return _by_piece(pieces, _routed(job, [here[rows]], lambda _: targets[rows]))


def _saved_calls(job: Job, log: StepLog, pieces: Sequence[Piece]) -> Iterator[Column]:
    """The calls in this rank's share of the pieces."""
    for number in job.comm.share_of(range(len(pieces))):
        yield _calls_column(Heads.of(next(log.messages(pieces[number]))).ids, number)


def _routed(job: Job, columns: Iterable[Column], targets: Callable[[_NumberedCalls], Any]) -> Iterator[Column]:
    """Collective: send each call to the rank that `targets` gives for it, and give those that arrive here."""

    def ranks(column: Column) -> Any:
        return targets(_NumberedCalls.of(column)).astype(np.int32)

    return redistribute(job.comm, columns, _NO_CALLS, ranks, job.memory.round)


def _by_piece(pieces: Sequence[Piece], columns: Iterable[Column]) -> list[tuple[Piece, Ints]]:
    """Group some saved calls by their pieces, and give each piece with the rising positions of its calls."""
    calls = _NumberedCalls.of(concat([_NO_CALLS, *columns]))
    order = np.lexsort((calls.positions, calls.groups))
    numbers, starts = np.unique(calls.groups[order], return_index=True)
    positions = np.split(calls.positions[order], starts)[1:]
    return [(pieces[number], in_piece) for number, in_piece in zip(numbers.tolist(), positions, strict=True)]
