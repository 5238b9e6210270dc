"""The partitioned hash join: unique build keys are spread by hash, and each rank fetches the values for its own."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from mapred.columns.column import (
    Bools,
    Column,
    Ints,
    Primitive,
    array_of,
    concat,
    fields_of,
    offsets_of,
    slices_by_size,
)
from mapred.columns.group_ids import GroupIds, counting_sort, take
from mapred.columns.keys import hashes_of
from mapred.columns.packed import PackedColumn
from mapred.operators.join.hash_join import HashJoin
from mapred.operators.join.recording import BuildExchange, Fetch, Segment
from mapred.operators.join.requests import Request, Requests
from mapred.operators.join.side import footprint
from mapred.shuffle.exchange import Pattern, exchange_all
from mapred.shuffle.plan import Plan, hash_plan
from mapred.shuffle.transfer import alltoall
from mapred.storage.allocator import release_freed_pages

_ROUND_PARTS = 4  # Build rows travel in parts of a round, which are small enough to reuse each other's memory.


class _PlannedExchange(NamedTuple):
    """A `BuildExchange` that is yet to be made, with plain counts."""

    columns: int
    order: GroupIds | None
    counts: Ints


class PartitionedJoin(HashJoin):
    """A hash join in which each rank builds a table of the build keys that hash to it."""

    @cached_property
    def _homes(self) -> Plan:
        return hash_plan(self._comm.size)

    def _place_keys(self) -> bool:
        comm = self._comm
        no_keys = self._shuffle.keys.empty()
        planned, loads = self._plan_exchanges()
        rows, nbytes, key_bytes = comm.allreduce(loads)
        if footprint(int(nbytes.max()), int(rows.max())) > self._memory.lookup:
            return False

        self._table.reserve(int(rows[comm.rank]), int(key_bytes[comm.rank]))
        pending = self._build.encoded_keys()
        nothing = _PlannedExchange(columns=0, order=None, counts=np.zeros(comm.size, np.int64))
        for columns, order, counts in comm.lockstep(planned, nothing):
            self._insert(self._exchanged(concat([no_keys, *islice(pending, columns)]), order, counts))
            spread = BuildExchange(columns, order, Pattern(counts))
            self.recording.spreads.append(spread)
            self.recording.nbytes += spread.counts.nbytes
            if order is not None:
                self.recording.nbytes += order.nbytes

        if not self._matcher.kind.right_values:  # Without values, a key that comes twice does no harm.
            return True
        has_repeats = len(self._table) < rows[comm.rank]
        return not comm.any(has_repeats)

    def _plan_exchanges(self) -> tuple[list[_PlannedExchange], Ints]:
        """Cut the build side into exchanges. Also give a table of what this rank will send to each rank.

        Its three rows have the number of pairs, their bytes, and the bytes of their keys.
        """
        sizes = self._build.pairs.packed_sizes()
        pending = self._build.encoded_keys()
        planned = []
        loads = np.zeros((3, self._comm.size))
        for some in slices_by_size(sizes, self._memory.round // _ROUND_PARTS):
            columns = some.stop - some.start
            keys = concat(list(islice(pending, columns)))
            order, counts = self._by_owner(keys)
            is_in_place = counts[self._comm.rank] == len(keys)  # As after a reduce by the same key.
            planned.append(_PlannedExchange(columns, None if is_in_place else order, counts))
            loads += np.outer([len(keys), sizes[some].sum(), keys.nbytes], counts / len(keys))
        return planned, loads.round().astype(np.int64)

    def _by_owner(self, keys: Column) -> tuple[GroupIds, Ints]:
        """Give the order of encoded keys by the rank that they hash to, and the number for each rank."""
        order, counts = counting_sort(self._homes.owners_of(hashes_of(keys)), self._comm.size)
        return order.astype(np.int32), counts

    def _placed_values(self) -> PackedColumn:
        no_values = self._matcher.right.given.empty()
        pending = (fields_of(pairs)[1] for pairs in self._build.pairs.drain())
        parts = [PackedColumn.of(no_values)]
        if not self._matcher.kind.right_values:
            self._result.add_build_values(no_values)
            return parts[0]

        for columns, order, counts in self.recording.spreads:
            parts.append(
                PackedColumn.of(self._exchanged(concat([no_values, *islice(pending, columns)]), order, counts))
            )
        del pending
        if not self._shuffle.job.iterating:  # What is freed is in small blocks, which the one large block cannot use.
            release_freed_pages()
        return PackedColumn.joined(parts)

    def _segments(self, probe_keys: Iterator[Column], asked: Bools) -> Iterator[Segment]:
        """Collective: ask the rank that each probe key hashes to whether it has the key, a request at a time."""
        comm = self._comm
        choice = self.recording.choice
        requests = Requests(self._step, choice.most_keys, self._memory.lookup_keys, choice.may_ask_twice)
        for request in comm.lockstep(requests.of(probe_keys), Request(self._shuffle.keys.empty(), [])):
            # Send the keys to their owners, and look up those that arrive.
            order, counts = self._by_owner(request.keys)
            rows = self._find(self._exchanged(request.keys, order, counts), asked)
            asked_by_rank = alltoall(comm, counts[:, None])[:, 0]

            # Tell each rank which of its keys were found. Their values will come in the order of these answers.
            is_found = rows >= 0
            answered = order[array_of(self._exchanged(Primitive(is_found), order=None, counts=asked_by_rank))]
            arrivals = np.full(len(request.keys), -1, np.int32)
            arrivals[answered] = np.arange(len(answered), dtype=np.int32)

            found_by_rank = np.diff(offsets_of(is_found)[offsets_of(asked_by_rank)])
            fetch = Fetch(rows[is_found], Pattern(found_by_rank))
            yield Segment(request.by_column(self._matcher.matches(arrivals, len(answered))), fetch)

    def _add(self, segment: Segment, values: PackedColumn) -> None:
        assert segment.fetch
        if self._matcher.kind.right_values:
            fetched = self._exchanged(values.take(segment.fetch.rows), order=None, counts=segment.fetch.counts)
            self._step.mine["pairs"] += len(fetched)
            self._result.add_build_values(fetched)
        self._result.add_matches(segment.matches)

    def _unasked(self, asked: Bools) -> tuple[GroupIds, GroupIds]:
        rows = np.flatnonzero(~asked[:-1]).astype(np.int32)
        return rows, rows

    def _exchanged(self, column: Column, order: GroupIds | None, counts: Ints | Pattern) -> Column:
        """Collective: put the rows in this order, if there is one, and send `counts[i]` of them to rank i."""
        in_order = column if order is None else take(column, order)
        return exchange_all(self._comm, in_order, counts, self._memory.round)
