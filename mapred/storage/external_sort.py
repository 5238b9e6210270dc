"""Sorting more rows than fit in memory, by partitioning them into ranges that do fit."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from mapred.columns.column import Column, Ints, coalesced, concat, offsets_of
from mapred.columns.group_ids import GroupIds, counting_sort
from mapred.kernels import aggregate
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.storage.workspace import WORST_EXPANSION, workspace
from mapred.types.order import argsorted

Order: TypeAlias = Callable[[Column], Ints]
"""Gives each row a number that sorts as the row should."""

_WORKSPACE = 48  # bytes a row that sorting needs beside the row
_MOST_RANGES = 64
_SMALLEST_BATCH = 1 << 16
_SAMPLE_PER_RANGE = 64


def weight_of(store: Store, order: Order, memory: Memory) -> int:
    """The memory that it would take to sort a store at once. An order that compares Python objects takes far more."""
    needed = _WORKSPACE * store.rows
    if WORST_EXPANSION * store.nbytes > memory.objects:
        objects = workspace(order, store, store.nbytes)
        needed = max(needed, objects - memory.objects // 2)
    return store.nbytes + needed


def batches(columns: Iterable[Column], limit: int) -> Iterator[Column]:
    """The same rows in columns of about `limit` bytes."""
    limit = max(_SMALLEST_BATCH, limit)
    return coalesced((piece for column in columns for piece in column.pieces(limit)), limit)


def sort(store: Store, order: Order, memory: Memory, expansion: float | None = None) -> Iterator[Column]:
    """A store's rows in order. Equal rows come in any order. `expansion` is its weight for each byte, if known."""
    if expansion is None:
        expansion = weight_of(store, order, memory) / max(1, store.nbytes)
    weight, room = max(int(expansion * store.nbytes), store.nbytes + _WORKSPACE * store.rows), memory.sort
    if weight <= room or store.rows == 1:
        if store.rows:
            column = concat(list(store))
            yield from (column[rows] for rows in _sorted_rows(column, order))
        return
    count = min(2 * weight // room + 1, _MOST_RANGES)  # Half full on average, so that few need a second pass.
    chosen = concat(sample(store, min(_SAMPLE_PER_RANGE * count, affordable(store.rows, weight, memory))))
    splitters = Splitters(chosen, count := min(count, len(chosen) + 1), order)
    ranges = [Store(memory) for _ in range(count)]
    for column in batches(store, memory.working * store.nbytes // weight):
        rows, sizes = counting_sort(splitters.ranges(column), count)
        for part, start, size in zip(ranges, offsets_of(sizes), sizes, strict=False):
            part.extend(column[rows[start : start + size]])
    del store, column, chosen, splitters
    while ranges:
        yield from sort(ranges.pop(0), order, memory, expansion)


def _sorted_rows(column: Column, order: Order) -> list[Ints]:
    return np.array_split(argsorted(order(column)), min(len(column), column.nbytes >> 20) or 1)


def affordable(rows: int, nbytes: int, memory: Memory) -> int:
    """How many of these rows a sample may hold."""
    return max(2, memory.sample * rows // max(1, nbytes))


def sample(store: Store, count: int) -> list[Column]:
    """Up to `count` rows, one from each of as many equal slices. None comes twice, so splitters always divide."""
    count = min(count, store.rows)
    ends = np.arange(count + 1) * store.rows // max(1, count)
    picks = np.random.default_rng(0).integers(ends[:-1], ends[1:])
    chosen, start = [], 0
    for column in store:
        first, last = np.searchsorted(picks, [start, start + len(column)])
        chosen.append(column[picks[first:last] - start].compact())
        start += len(column)
    return chosen


class Splitters:
    """Cuts the order into `count` ranges that hold about equal shares of a sample."""

    def __init__(self, chosen: Column, count: int, order: Order) -> None:
        picks, self._which = np.unique(np.arange(1, count) * len(chosen) // count, return_inverse=True)
        self._rows = chosen[np.argsort(order(chosen))[picks]].compact()
        self._order, self._turns = order, np.zeros(count, np.int64)

    def ranges(self, column: Column) -> GroupIds:
        """Each row's range. Rows equal to a splitter take turns among those it borders, so that none fills up."""
        cuts, ranks = np.split(self._order(concat([self._rows, column])), [len(self._rows)])
        first, last = cuts[self._which].searchsorted(ranks, "left"), cuts[self._which].searchsorted(ranks, "right")
        tied = np.flatnonzero(last > first)
        order, sizes = counting_sort(first[tied].astype(np.int32), len(self._turns))
        tied = tied[order]
        first[tied] += aggregate.ranges(self._turns, sizes) % (last - first + 1)[tied]
        self._turns += sizes
        return first.astype(np.int32)
