"""A join whose two sides follow one plan, in which a key costs the product of its sizes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mapred.balance import join_sketch
from mapred.balance.workload import Counts, Floats, Sizes, Workload
from mapred.columns.column import (
    Bools,
    Column,
    Ints,
    Primitive,
    Struct,
    array_of,
    coalesced,
    concat,
    fields_of,
    offsets_of,
    spans_of,
)
from mapred.columns.group_ids import KeyTable, arranged
from mapred.columns.grouping import GroupedValues
from mapred.columns.keys import hashes_of
from mapred.execution.shuffle import Shuffle
from mapred.operators.cogroup import KeyOnDisk, cogrouped
from mapred.operators.join.matching import JoinMatcher
from mapred.shuffle.exchange import allgathered
from mapred.shuffle.plan import Plan
from mapred.shuffle.reader import LargeKey
from mapred.shuffle.writer import ShuffleWriter
from mapred.storage.store import Store

_REMEDY = "only the balancers auto, online and steal split keys"


def shuffle_join(shuffle: Shuffle, matcher: JoinMatcher, writers: list[ShuffleWriter]) -> "ShuffleJoin":
    """Collective: move both sides. It empties `writers`, so that their memory is free once they are sent."""
    readers, plan = shuffle.move(writers, _workload(shuffle, matcher.kind.right_values, writers), _REMEDY)
    writers.clear()
    result = ShuffleJoin(shuffle, matcher, plan)
    with shuffle.step.phase("group"):
        for sides in cogrouped(readers):
            if isinstance(sides, KeyOnDisk):
                result.add_large_key(*sides, no_values=readers[1].empty.values)
            else:
                result.add(*sides)
            shuffle.job.comm.poll()
    result.close()
    return result


def _workload(shuffle: Shuffle, multiplying: bool, writers: Sequence[ShuffleWriter]) -> Workload:
    """Collective. A semi or an anti join cuts only its left side, as each piece would give the same left rows."""
    comm, work = shuffle.job.comm, Workload(_cost, (0, 1), name="join") if multiplying else Workload(cuttable=(0,))
    if shuffle.job.settings.dry_run or shuffle.balancer in ("prefix", "local"):  # These go by every key.
        return work
    pairs = comm.iallreduce(np.array([sum(writer.pairs for writer in writers)]))

    def summarize(local: Callable[[], Counts]) -> Counts:
        return join_sketch.summarized(comm, local, multiplying) if pairs()[0] >= join_sketch.FEWEST_PAIRS else local()

    return replace(work, summarize=summarize)


def _cost(sizes: Sizes) -> Floats:
    return sizes[:, 0] * sizes[:, 1] + sizes[:, 0] + sizes[:, 1]


class ShuffleJoin:
    """The two sides as they arrived. Their product is made a batch at a time, whenever it is read.

    They are kept in blocks. A block has keys, each key's run of right values, and left values with their group ids.
    """

    def __init__(self, shuffle: Shuffle, matcher: JoinMatcher, plan: Plan) -> None:
        self._shuffle, self._matcher, self._plan = shuffle, matcher, plan
        self._lefts, self._heads, self._rights = (Store(shuffle.job.memory) for _ in range(3))
        self._left_columns: list[range] = []
        """Which of `_lefts` belong to each block."""
        self._pieces_held = [shuffle.keys.empty()]
        """The split keys for which this rank has values of the side that was cut."""
        self._pieces_lacked: list[tuple[Column, bool]] = []
        """The split keys for which it has none, and whether it is the first of the key's ranks."""
        self._not_unmatched = KeyTable(shuffle.keys.empty())
        """The keys that look unmatched here, but whose rows other ranks answer for."""

    @property
    def nbytes(self) -> int:
        return self._lefts.nbytes + self._rights.nbytes

    def add(self, left: GroupedValues, right: GroupedValues) -> None:
        """Whole keys, which both sides number alike."""
        self._note_pieces(left.keys, (left.sizes, right.sizes))
        columns = self._keep_lefts(Struct(Primitive(part.group_ids), part.values) for part in left.parts)
        values = arranged(right.parts, offsets_of(right.sizes))
        self._keep_block(columns, left.keys, left.sizes > 0, right.sizes, values)

    def add_large_key(self, left: LargeKey, right: LargeKey, no_values: Column) -> None:
        """One key from disk. Each piece of its right values is a block, with all its left values."""
        self._note_pieces(left.key, (np.array([left.size]), np.array([right.size])))
        columns = self._keep_lefts(
            Struct(Primitive(np.zeros(len(runs.values), np.int32)), runs.values) for runs in left.pieces()
        )
        for values in coalesced(runs.values for runs in right.pieces()) if right.size else [no_values]:
            self._keep_block(columns, left.key, np.array([left.size > 0]), np.array([len(values)]), values)
            if not self._matcher.kind.right_values:
                break

    def _keep_lefts(self, columns: Iterable[Column]) -> range:
        start = len(self._lefts)
        for column in coalesced(columns):
            self._lefts.append(column)
        return range(start, len(self._lefts))

    def _keep_block(self, columns: range, keys: Column, has_left: Bools, sizes: Ints, values: Column) -> None:
        self._left_columns.append(columns)
        self._heads.append(Struct(keys, Primitive(has_left), Primitive(sizes)))
        self._rights.append(values if self._matcher.kind.right_values else values[:0])

    def _note_pieces(self, keys: Column, sizes: Sequence[Ints]) -> None:
        for row, split in self._plan.split_rows(hashes_of(keys)) if self._plan.splits else ():
            assert split.cut is not None
            key = keys[row : row + 1].compact()
            if sizes[split.cut][row]:
                self._pieces_held.append(key)
            else:
                self._pieces_lacked.append((key, split.ranks[0] == self._shuffle.job.comm.rank))

    def close(self) -> None:
        """Collective: settle the split keys of which this rank got only the side that was copied to every piece.

        Those rows are unmatched only if no piece has the other side, and then just one rank must say so.
        """
        kind, copied = self._matcher.kind, {1 - (split.cut or 0) for split in self._plan.splits.values()}
        if not any((kind.unmatched_left, kind.unmatched_right)[side] for side in copied):
            return
        held = KeyTable(self._pieces_held[0])
        held.intern(allgathered(self._shuffle.job.comm, concat(self._pieces_held)))
        for key, first in self._pieces_lacked:
            if not first or held.intern(key, adding=False)[0] >= 0:
                self._not_unmatched.intern(key)

    def __iter__(self) -> Iterator[Column]:
        for columns, heads, values in zip(self._left_columns, self._heads, self._rights, strict=True):
            encoded, has_left, sizes = fields_of(heads)
            yield from self._block(columns, encoded, array_of(has_left), array_of(sizes), values)

    def _block(self, columns: range, encoded: Column, has_left: Bools, sizes: Ints, values: Column) -> Iterator[Column]:
        matcher, kind = self._matcher, self._matcher.kind
        keys, rights = self._shuffle.keys.decode(encoded), matcher.with_filler(values)
        settled = self._not_unmatched.intern(encoded, adding=False) < 0 if len(self._not_unmatched) else True
        filler = len(values), len(values) + 1
        spans = spans_of(offsets_of(sizes)) if kind.right_values else np.zeros((len(sizes), 2), np.int64)
        if kind.matched and not kind.right_values:
            spans[sizes > 0] = filler
        if kind.unmatched_left:
            spans[(sizes == 0) & settled] = filler
        for group_ids, lefts in (fields_of(self._lefts[column]) for column in columns):
            yield from matcher.joined(keys, lefts, array_of(group_ids), rights, spans, by_group=True)
        if kind.unmatched_right:
            alone = np.flatnonzero(~has_left & settled).astype(np.int32)
            yield from matcher.joined(keys, None, alone, rights, spans, by_group=True)
