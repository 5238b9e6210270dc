"""A join whose two sides follow one plan, in which a key costs the product of its sizes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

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
from mapred.operators.join.matching import LEFT, RIGHT, JoinMatcher, opposite
from mapred.shuffle.exchange import allgathered
from mapred.shuffle.plan import Plan
from mapred.shuffle.reader import LargeKey
from mapred.shuffle.writer import ShuffleWriter
from mapred.storage.store import Store

_REMEDY = "only the balancers auto, online and steal split keys"


def shuffle_join(shuffle: Shuffle, matcher: JoinMatcher, writers: list[ShuffleWriter]) -> "ShuffleJoin":
    """Collective: move both sides. It empties `writers`, so that their memory is free once they are sent."""
    work = _workload(shuffle, writers, multiplying=matcher.kind.right_values)
    readers, plan = shuffle.move(writers, work, _REMEDY)
    writers.clear()

    result = ShuffleJoin(shuffle, matcher, plan)
    with shuffle.step.phase("group"):
        for sides in cogrouped(readers):
            if isinstance(sides, KeyOnDisk):
                result.add_large_key(sides.left, sides.right, no_values=readers[RIGHT].empty.values)
            else:
                result.add(sides.left, sides.right)
            shuffle.job.comm.poll()
    result.close()
    return result


def _workload(shuffle: Shuffle, writers: Sequence[ShuffleWriter], *, multiplying: bool) -> Workload:
    """Collective: describe for the balancer what the join's keys cost, and which sides may be cut.

    A semi or an anti join is not `multiplying`. It cuts only its left side, as each piece of the right one would give
    the same left rows.
    """
    comm = shuffle.job.comm
    work = Workload(cuttable=(LEFT,))
    if multiplying:
        work = Workload(_cost, cuttable=(LEFT, RIGHT), name="join")
    if shuffle.job.settings.dry_run or shuffle.balancer in ("prefix", "local"):  # These go by every key.
        return work
    total_pairs = comm.iallreduce(np.array([sum(writer.pairs for writer in writers)]))

    def summarize(local: Callable[[], Counts]) -> Counts:
        if total_pairs()[0] < join_sketch.FEWEST_PAIRS:
            return local()
        return join_sketch.summarized(comm, local, multiplying)

    return replace(work, summarize=summarize)


def _cost(sizes: Sizes) -> Floats:
    """A key costs the rows that it gives, and the pairs that it has on both sides."""
    left = sizes[:, LEFT]
    right = sizes[:, RIGHT]
    return left * right + left + right


class _LackedPiece(NamedTuple):
    """A split key for which this rank has no values of the side that was cut."""

    key: Column
    is_first: bool
    """Whether this rank is the first of the key's ranks."""


class ShuffleJoin:
    """The two sides as they arrived. Their product is made a batch at a time, whenever it is read.

    They are kept in blocks. A block has keys, each key's run of right values, and left values with their group ids.
    """

    def __init__(self, shuffle: Shuffle, matcher: JoinMatcher, plan: Plan) -> None:
        self._shuffle = shuffle
        self._matcher = matcher
        self._plan = plan
        self._lefts = Store(shuffle.job.memory)
        """Columns of group ids and left values."""
        self._heads = Store(shuffle.job.memory)
        """A column for each block: its encoded keys, whether each has left values, and how many right ones."""
        self._rights = Store(shuffle.job.memory)
        """A column for each block: its right values, in order of key."""
        self._left_columns: list[range] = []
        """Which of `_lefts` belong to each block."""
        self._pieces_held = [shuffle.keys.empty()]
        """The split keys for which this rank has values of the side that was cut."""
        self._pieces_lacked: list[_LackedPiece] = []
        self._not_unmatched = KeyTable(shuffle.keys.empty())
        """The keys that look unmatched here, but whose rows other ranks answer for."""

    @property
    def nbytes(self) -> int:
        return self._lefts.nbytes + self._rights.nbytes

    def add(self, left: GroupedValues, right: GroupedValues) -> None:
        """Add a block of whole keys, which both sides number alike."""
        self._note_pieces(left.keys, (left.sizes, right.sizes))
        columns = self._keep_lefts(Struct(Primitive(part.group_ids), part.values) for part in left.parts)
        values = arranged(right.parts, offsets_of(right.sizes))
        self._keep_block(columns, left.keys, left.sizes > 0, right.sizes, values)

    def add_large_key(self, left: LargeKey, right: LargeKey, no_values: Column) -> None:
        """Add one key from disk. Each piece of its right values is a block, with all its left values."""
        self._note_pieces(left.key, (np.array([left.size]), np.array([right.size])))
        columns = self._keep_lefts(
            Struct(Primitive(np.zeros(len(runs.values), np.int32)), runs.values) for runs in left.pieces()
        )

        has_left = np.array([left.size > 0])
        if not right.size:
            self._keep_block(columns, left.key, has_left, np.array([0]), no_values)
            return
        for values in coalesced(runs.values for runs in right.pieces()):
            self._keep_block(columns, left.key, has_left, np.array([len(values)]), values)
            if not self._matcher.kind.right_values:  # One block shows that the key has a match.
                break

    def _keep_lefts(self, columns: Iterable[Column]) -> range:
        """Store columns of group ids and left values, and give their positions in `_lefts`."""
        start = len(self._lefts)
        for column in coalesced(columns):
            self._lefts.append(column)
        return range(start, len(self._lefts))

    def _keep_block(self, columns: range, keys: Column, has_left: Bools, sizes: Ints, values: Column) -> None:
        self._left_columns.append(columns)
        self._heads.append(Struct(keys, Primitive(has_left), Primitive(sizes)))
        self._rights.append(values if self._matcher.kind.right_values else values[:0])

    def _note_pieces(self, keys: Column, sizes: Sequence[Ints]) -> None:
        """Note for each split key whether this rank has values of the side that was cut. `sizes` goes by side."""
        if not self._plan.splits:
            return
        for row, split in self._plan.split_rows(hashes_of(keys)):
            assert split.cut is not None
            key = keys[row : row + 1].compact()
            if sizes[split.cut][row]:
                self._pieces_held.append(key)
            else:
                self._pieces_lacked.append(_LackedPiece(key, is_first=split.ranks[0] == self._shuffle.job.comm.rank))

    def close(self) -> None:
        """Collective: settle the split keys of which this rank got only the side that was copied to every piece.

        Those rows are unmatched only if no piece has the other side, and then just one rank must say so.
        """
        copied_sides = {opposite(split.cut or LEFT) for split in self._plan.splits.values()}
        if not any(map(self._matcher.kind.keeps_unmatched, copied_sides)):
            return

        held = KeyTable(self._pieces_held[0])
        held.intern(allgathered(self._shuffle.job.comm, concat(self._pieces_held)))
        for key, is_first in self._pieces_lacked:
            if not is_first or held.intern(key, adding=False)[0] >= 0:
                self._not_unmatched.intern(key)

    def __iter__(self) -> Iterator[Column]:
        for columns, heads, values in zip(self._left_columns, self._heads, self._rights, strict=True):
            encoded, has_left, sizes = fields_of(heads)
            yield from self._block(columns, encoded, array_of(has_left), array_of(sizes), values)

    def _block(self, columns: range, encoded: Column, has_left: Bools, sizes: Ints, values: Column) -> Iterator[Column]:
        """Give the result's rows for one block. `sizes` has the number of right values of each key."""
        matcher = self._matcher
        kind = matcher.kind
        keys = self._shuffle.keys.decode(encoded)
        rights = matcher.with_filler(values)
        may_be_unmatched: Bools | bool = True
        if len(self._not_unmatched):
            may_be_unmatched = self._not_unmatched.intern(encoded, adding=False) < 0

        # A key's span has the right values that each of its left values is paired with.
        filler_span = len(values), len(values) + 1
        if kind.right_values:
            spans = spans_of(offsets_of(sizes))
        else:
            spans = np.zeros((len(sizes), 2), np.int64)
            if kind.matched:
                spans[sizes > 0] = filler_span
        if kind.unmatched_left:
            spans[(sizes == 0) & may_be_unmatched] = filler_span

        for column in columns:
            group_ids, lefts = fields_of(self._lefts[column])
            yield from matcher.joined(keys, lefts, array_of(group_ids), rights, spans, by_group=True)
        if kind.unmatched_right:
            alone = np.flatnonzero(~has_left & may_be_unmatched).astype(np.int32)
            yield from matcher.joined(keys, lefts=None, group_ids=alone, rights=rights, spans=spans, by_group=True)
