"""A stable sort of any number of rows on one rank, which partitions them into ranges that can be sorted at once."""

from collections.abc import Iterable, Iterator

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Ints, coalesced, concat, offsets_of
from mapred.columns.group_ids import counting_sort
from mapred.kernels import strings
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.storage.workspace import WORST_EXPANSION, workspace
from mapred.types.order import Order

_WORKSPACE = 32  # bytes a row that sorting needs beside the row
_FEWEST_RANGES = 16  # One pass may cut into so many ranges, however small the budget.
_MOST_RANGES = 512  # It cuts into no more, however large the budget.
_SMALLEST_PIECE = 1 << 14  # bytes that a range gets of each batch, at least
_PIECE = 1 << 16  # bytes that it gets if there is room
_LARGEST_RANGE = 16 << 20  # Whatever the budget, as a range is sorted faster in the processor's cache.
_SMALLEST_BATCH = 1 << 16  # bytes that are cut into ranges at once, at least
_BATCH = 8 << 20  # bytes that are cut at once if there is room
_SAMPLE_ROWS = 1 << 14


def weight_of(store: Store, order: Order, memory: Memory) -> int:
    """Estimate a store's weight: the memory that it would take to sort it at once.

    An order that compares Python objects takes far more than the rows do.
    """
    needed = _WORKSPACE * store.rows
    if WORST_EXPANSION * store.nbytes > memory.objects:
        objects = workspace(order.sorted_rows, store, store.nbytes)
        needed = max(needed, objects - memory.objects // 2)
    return store.nbytes + needed


def batches(columns: Iterable[Column], wanted: int, room: int) -> Iterator[Column]:
    """Give the same rows in columns of `wanted` bytes or more, but not much more than `room`."""
    room = max(_SMALLEST_BATCH, room)
    pieces = (piece for column in columns for piece in column.pieces(room))
    return coalesced(pieces, min(wanted, room))


def sort(store: Store, order: Order, memory: Memory, expansion: float | None = None) -> Iterator[Column]:
    """Drain a store, and give what the order keeps of its rows, in order.

    `expansion` is the store's weight for each of its bytes, if that is known.
    """
    if not store.rows:
        return
    if expansion is None:
        expansion = weight_of(store, order, memory) / store.nbytes
    weight = max(int(expansion * store.nbytes), store.nbytes + _WORKSPACE * store.rows)

    if weight <= memory.sort or store.rows == 1:
        column = concat(list(store.drain()))
        rows = order.sorted_rows(column)
        column = order.kept(column)
        batch_count = min(len(rows), column.nbytes // BATCH_BYTES + 1)
        yield from map(column.__getitem__, np.array_split(rows, batch_count))
    else:
        rows = spread(store.rows, min(_SAMPLE_ROWS, affordable(store.rows, weight, memory)))
        ranges = SortRanges(store.drain(), keys_at(store, rows, order), weight, order, memory, expansion)
        del store
        yield from ranges.sorted()


class SortRanges:
    """Rows that weigh about `weight` in all, partitioned by a sample of their keys.

    Rows that are equal to a bound have a range of their own, which needs no sorting. So every pass makes headway.
    """

    def __init__(
        self, columns: Iterable[Column], sample: Column, weight: int, order: Order, memory: Memory, expansion: float
    ) -> None:
        self._order = order
        self._memory = memory
        self._expansion = expansion
        room = memory.working // 2  # for a batch, which is held twice while it is joined
        most = min(max(_FEWEST_RANGES, room // _SMALLEST_PIECE), _MOST_RANGES)
        count = min(range_count(weight, memory), most, len(sample) + 1)
        if count == 1:
            self._stores = [Store(memory, columns)]
            return

        quantiles = np.arange(1, count) * len(sample) // count
        bounds = sample[order.argsort(sample)[quantiles]].compact()
        # Store 2i has the rows between bounds i - 1 and i, and store 2i + 1 those that are equal to bound i.
        self._stores = [Store(memory) for _ in range(2 * count - 1)]
        for column in batches(columns, max(_BATCH, count * _PIECE), room):
            # Keys may take many times the memory of their rows, so they are made for less than a batch at a time.
            pieces = column.pieces(max(_SMALLEST_BATCH, int(room / expansion)))
            slots = np.concatenate([order.search(bounds, order.keys(piece)) for piece in pieces])
            rows, sizes = counting_sort(slots, len(self._stores))
            starts = offsets_of(sizes)
            for slot in np.flatnonzero(sizes).tolist():
                self._stores[slot].extend(column[rows[starts[slot] : starts[slot + 1]]])

    @property
    def rows(self) -> int:
        return sum(store.rows for store in self._stores)

    def sorted(self) -> Iterator[Column]:
        """Give what the order keeps of the rows, in order. Each range is let go of once it has been read."""
        while self._stores:
            yield from sort(self._stores.pop(0), self._order, self._memory, self._expansion)
            if self._stores:  # The next range has the rows that are equal to a bound.
                yield from map(self._order.kept, self._stores.pop(0).drain())


def range_count(weight: int, memory: Memory) -> int:
    """Give the number of ranges for rows of this weight. They are two thirds full, so few need a second pass."""
    largest = min(memory.sort, _LARGEST_RANGE)
    if weight <= largest:
        return 1
    return 3 * weight // (2 * largest) + 1


def affordable(rows: int, weight: int, memory: Memory) -> int:
    """Give the most rows that a sample may hold, out of so many rows with this weight in all."""
    return max(2, memory.sample * rows // max(1, weight))


def spread(rows: int, count: int, seed: int = 0) -> Ints:
    """Pick up to `count` rising row numbers, one at random from each of as many equal slices of the rows."""
    count = min(count, rows)
    ends = np.arange(count + 1) * rows // max(1, count)
    # Hashes serve as random numbers, because numpy.random loads slowly.
    chances = strings.hash_words(np.arange(count, dtype=np.uint64) + np.uint64(seed << 32))
    return ends[:-1] + (chances >> np.uint64(1)).astype(np.int64) % np.diff(ends)


def keys_at(columns: Iterable[Column], rows: Ints, order: Order) -> Column:
    """Give the sort keys of the rows with these rising numbers, which count through one or more columns."""
    chosen: list[Column] = []
    start = 0
    for column in columns:
        first, last = np.searchsorted(rows, [start, start + len(column)])
        if last > first or not chosen:  # With no rows at all, the result still needs a column of the right type.
            chosen.append(order.keys(column[rows[first:last] - start]).compact())
        start += len(column)
    return concat(chosen)
