"""The partitioned hash join: unique build keys are spread by hash, and each rank fetches the values for its own."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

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


class PartitionedJoin(HashJoin):
    @cached_property
    def _homes(self) -> Plan:
        return hash_plan(self._comm.size)

    def _place_keys(self) -> bool:
        comm = self._comm
        no_keys = self._shuffle.keys.empty()
        spreads, loads = self._spreads()
        rows, nbytes, key_bytes = comm.allreduce(loads)
        if footprint(int(nbytes.max()), int(rows.max())) > self._memory.lookup:
            return False
        self._table.reserve(int(rows[comm.rank]), int(key_bytes[comm.rank]))
        pending = self._build.encoded_keys()
        for columns, order, counts in comm.lockstep(spreads, (0, None, np.zeros(comm.size, np.int64))):
            self._insert(self._exchanged(concat([no_keys, *islice(pending, columns)]), order, counts))
            spread = BuildExchange(columns, order, Pattern(counts))
            self.recording.spreads.append(spread)
            self.recording.nbytes += spread.counts.nbytes + (0 if order is None else order.nbytes)
        return not (self._matcher.kind.right_values and comm.any(len(self._table) < rows[comm.rank]))

    def _spreads(self) -> tuple[list[tuple[int, GroupIds | None, Ints]], Ints]:
        """Give the fields of each BuildExchange, and for each rank its rows, their bytes and those of their keys."""
        sizes = self._build.pairs.packed_sizes()
        pending = self._build.encoded_keys()
        spreads = []
        loads = np.zeros((3, self._comm.size))
        for some in slices_by_size(sizes, self._memory.round // _ROUND_PARTS):
            columns = some.stop - some.start
            keys = concat(list(islice(pending, columns)))
            order, counts = self._by_owner(keys)
            is_in_place = counts[self._comm.rank] == len(keys)  # As after a reduce by the same key.
            spreads.append((columns, None if is_in_place else order, counts))
            loads += np.outer([len(keys), sizes[some].sum(), keys.nbytes], counts / len(keys))
        return spreads, loads.round().astype(np.int64)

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
        """Each rank asks the rank that a key hashes to whether it has the key."""
        comm = self._comm
        choice = self.recording.choice
        requests = Requests(self._step, choice.most_keys, self._memory.lookup_keys, choice.may_ask_twice)
        for request in comm.lockstep(requests.of(probe_keys), Request(self._shuffle.keys.empty(), [])):
            order, counts = self._by_owner(request.keys)
            rows = self._find(self._exchanged(request.keys, order, counts), asked)
            askers = alltoall(comm, counts[:, None])[:, 0]
            is_found = rows >= 0
            answered = order[array_of(self._exchanged(Primitive(is_found), None, askers))]
            arrivals = np.full(len(request.keys), -1, np.int32)
            arrivals[answered] = np.arange(len(answered), dtype=np.int32)
            fetch = Fetch(rows[is_found], Pattern(np.diff(offsets_of(is_found)[offsets_of(askers)])))
            yield Segment(request.by_column(self._matcher.matches(arrivals, len(answered))), fetch)

    def _add(self, segment: Segment, values: PackedColumn) -> None:
        assert segment.fetch
        if self._matcher.kind.right_values:
            fetched = self._exchanged(values.take(segment.fetch.rows), None, segment.fetch.counts)
            self._step.mine["pairs"] += len(fetched)
            self._result.add_build_values(fetched)
        self._result.add_matches(segment.matches)

    def _unasked(self, asked: Bools) -> tuple[GroupIds, GroupIds]:
        rows = np.flatnonzero(~asked[:-1]).astype(np.int32)
        return rows, rows

    def _exchanged(self, column: Column, order: GroupIds | None, counts: Ints | Pattern) -> Column:
        return exchange_all(self._comm, column if order is None else take(column, order), counts, self._memory.round)
