"""What balancers know of a step: the hashes and sizes of its keys. Neither need fit in memory."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from mapred.balance.workload import Counts, Floats, Sizes, Workload
from mapred.columns.column import Column, Primitive, Struct, array_of, coalesced, concat, fields_of
from mapred.columns.group_ids import GroupIds
from mapred.columns.keys import Hashes
from mapred.comm.communicator import Communicator
from mapred.shuffle.exchange import redistribute
from mapred.shuffle.plan import Plan, hash_plan
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.order import Order

_BY_HASH = Order(lambda column: fields_of(column)[0])


class Census:
    """The keys of a step on all ranks. A step has one side, or for a join two."""

    def __init__(
        self,
        comm: Communicator,
        memory: Memory,
        work: Workload,
        local: Callable[[], Counts],
        sides: int = 1,
        *,
        has_repeats: bool = False,
    ) -> None:
        """`has_repeats` says that `local` is likely to give each key many times. Those are then added up first."""
        self._has_repeats = has_repeats
        self.comm = comm
        self.work = work
        self.sides = sides
        self.memory = memory
        self.local = local
        """Gives the hashes of this rank's own keys, and their sizes here. A key may come more than once."""

    def exact(self) -> Counts:
        """Collective the first time: give the global sizes of the keys that hash to this rank, by rising hash."""
        return map(_arrays, self._exact)

    @cached_property
    def _exact(self) -> Store:
        """Collective: send each hash and its sizes to its home, the rank that it hashes to, and add them up there."""
        memory = self.memory
        homes = hash_plan(self.comm.size)

        def home_of(column: Column) -> GroupIds:
            hashes, _ = _arrays(column)
            return homes.owners_of(hashes)

        local = self.work.summarize(self.local) if self.work.summarize else self.local()
        pieces: Iterator[Column] = (piece for counts in local for piece in _column(*counts).pieces(memory.round))
        if self._has_repeats:
            pieces = self._added_up(pieces)
        outgoing = coalesced(pieces, memory.round // 2)

        empty = _column(np.empty(0, np.uint64), np.empty((0, self.sides)))
        arrived = redistribute(self.comm, outgoing, empty, home_of, memory.round)
        return Store(memory, self._added_up(arrived))

    def _added_up(self, columns: Iterable[Column]) -> Iterator[Column]:
        """Add up the sizes in these columns, and give one row for each hash, by rising hash."""
        from mapred.storage import external_sort

        memory = self.memory
        summed = _summed(external_sort.sort(Store(memory, columns), _BY_HASH, memory))
        return (piece for column in summed for piece in column.pieces(memory.round))

    def without(self, hashes: Hashes) -> "Census":
        """Collective the first time: give a census whose `exact` leaves out the keys with these hashes."""
        left_out = Primitive(np.sort(hashes))

        def kept(column: Column) -> Column:
            is_left_out = _BY_HASH.search(left_out, _BY_HASH.keys(column)) & 1  # The lowest bit marks an equal hash.
            return column[np.flatnonzero(is_left_out == 0)]

        rest = copy.copy(self)
        rest._exact = Store(self.memory, map(kept, self._exact))
        return rest

    def total(self, weigh: Callable[[Sizes], Floats]) -> float:
        """Collective: add up a weight over all keys."""
        return float(self.comm.allreduce(np.array([self.subtotal(weigh)]))[0])

    def subtotal(self, weigh: Callable[[Sizes], Floats]) -> float:
        """Collective the first time: add up a weight over the keys that hash to this rank."""
        return sum((float(weigh(sizes).sum()) for _, sizes in self.exact()), 0.0)

    def loads(self, plan: Plan, ranks: int) -> Floats:
        """Collective: work out the cost that a plan gives each rank."""
        loads = np.zeros(ranks)
        for hashes, sizes in self.exact():
            costs = self.work.cost(sizes).copy()
            for row, split in plan.split_rows(hashes):
                costs[row] = 0  # The key's pieces count in its place.
                pieces = np.array([len(split.ranks)])
                loads[split.ranks] += self.work.piece_cost(sizes[row : row + 1], pieces)
            loads += np.bincount(plan.owners_of(hashes), costs, ranks)
        return self.comm.allreduce(loads)


def _column(hashes: Hashes, sizes: Sizes) -> Column:
    return Struct(Primitive(hashes), Primitive(sizes))


def _arrays(column: Column) -> tuple[Hashes, Sizes]:
    hashes, sizes = fields_of(column)
    return array_of(hashes), array_of(sizes)


def _summed(columns: Iterable[Column]) -> Iterator[Column]:
    """Add up the sizes of each hash, in columns that are sorted by hash."""
    last: list[Column] = []
    for column in columns:
        hashes, sizes = _arrays(concat([*last, column]))
        firsts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]]))
        summed = _column(hashes[firsts], np.add.reduceat(sizes, firsts))
        last = [summed[-1:]]  # It is held back, as the next column may add to it.
        yield summed[:-1]
    yield from last
