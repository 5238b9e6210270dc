"""What each kind of join makes of a key's rows, and the matcher that pairs them up. Nothing here communicates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mapred.columns.column import BATCH_BYTES, Column, Indices, Ints, Struct, concat
from mapred.columns.group_ids import GroupIds, take
from mapred.columns.weights import mean_row_bytes
from mapred.kernels.join import match
from mapred.types.datatype import DataType
from mapred.types.records import pair_of

LEFT = 0
RIGHT = 1


class JoinKind(NamedTuple):
    """Which rows a join keeps."""

    matched: bool
    unmatched_left: bool
    unmatched_right: bool
    right_values: bool
    """Whether the result has them. If not, a left row comes out at most once."""


KINDS = {
    "inner": JoinKind(matched=True, unmatched_left=False, unmatched_right=False, right_values=True),
    "left": JoinKind(matched=True, unmatched_left=True, unmatched_right=False, right_values=True),
    "outer": JoinKind(matched=True, unmatched_left=True, unmatched_right=True, right_values=True),
    "semi": JoinKind(matched=True, unmatched_left=False, unmatched_right=False, right_values=False),
    "anti": JoinKind(matched=False, unmatched_left=True, unmatched_right=False, right_values=False),
}


class Conversion(NamedTuple):
    """A part of the result, with the type that it has on the way and the one that it ends with."""

    given: DataType
    result: DataType
    default: Any = None
    """What stands for a side's value where it has none."""

    @property
    def filler(self) -> Column:
        return self.result.encode([self.default])

    def __call__(self, column: Column) -> Column:
        return self.result.cast(self.given, column)


@dataclass(frozen=True)
class JoinMatcher:
    """Makes the rows of one join's result."""

    kind: JoinKind
    key: Conversion
    left: Conversion
    right: Conversion
    chunk_bytes: int
    """About the size of the columns that it gives."""
    is_mirrored: bool = False
    """Whether its left side is the user's right one, so that the two values of a result change places."""

    @property
    def datatype(self) -> DataType:
        values = [self.left.result, self.right.result][:: -1 if self.is_mirrored else 1]
        return pair_of(self.key.result, pair_of(*values) if self.kind.right_values else self.left.result)

    def mirrored(self) -> "JoinMatcher":
        """Give the matcher that makes the same rows from the two sides in the other order."""
        kind = self.kind._replace(unmatched_left=self.kind.unmatched_right, unmatched_right=self.kind.unmatched_left)
        return replace(self, kind=kind, left=self.right, right=self.left, is_mirrored=not self.is_mirrored)

    @cached_property
    def _filler(self) -> Column:
        """The one right value that stands for no match, or none if the kind has no use for it."""
        is_needed = self.kind.unmatched_left or not self.kind.right_values
        return self.right.filler if is_needed else self.right.result.empty()

    def with_filler(self, rights: Column) -> Column:
        """Right values as `joined` takes them: in the result's type, with the filler last."""
        return concat([self.right(rights), self._filler])

    def matches(self, found: GroupIds, count: int) -> GroupIds:
        """Group ids for `joined` without spans, from each left key's row among `count` right values, or -1."""
        if self.kind.right_values:
            return np.where(found < 0, np.int32(count), found) if self.kind.unmatched_left else found
        return (found >= 0 if self.kind.matched else found < 0).astype(np.int32) - np.int32(1)

    def joined(
        self,
        keys: Column,
        lefts: Column | None,
        group_ids: GroupIds,
        rights: Column,
        spans: Ints | None,
        *,
        by_group: bool = False,
    ) -> Iterator[Column]:
        """Each left value, or None for each group id, with each of the `rights` in its group's span.

        `keys` has a row for each left value or, with `by_group`, for each group. Without spans, a group id is the row
        of its one right value, or -1 to leave it out.
        """
        lefts = self._absent(0, len(group_ids)) if lefts is None else self.left(lefts)
        most = max(1, self.chunk_bytes // sum(map(mean_row_bytes, (keys, lefts, rights))))
        for rows, matches in _matches(group_ids, rights, spans, most):
            matched_keys = take(keys, group_ids[rows]) if by_group else keys[rows]
            yield from self._rows(self.key(matched_keys), lefts[rows], matches)

    def unmatched(self, side: int, keys: Column, values: Column) -> Iterator[Column]:
        """The rows for pairs of one side that have no match. The keys are already of the result's type."""
        most = max(1, BATCH_BYTES // max(1, self._absent(1 - side, 1).nbytes))
        for start in range(0, len(keys), most):
            some = values[start : start + most]
            others = self._absent(1 - side, len(some))
            lefts, rights = (self.left(some), others) if side == 0 else (others, self.right(some))
            yield from self._rows(keys[start : start + most], lefts, rights)

    def _absent(self, side: int, count: int) -> Column:
        """What stands for a side's value where it has none, so many times."""
        return (self._filler if side == RIGHT else self.left.filler)[np.zeros(count, np.int64)]

    def _rows(self, keys: Column, lefts: Column, rights: Column) -> Iterator[Column]:
        both = Struct(rights, lefts) if self.is_mirrored else Struct(lefts, rights)
        return Struct(keys, both if self.kind.right_values else lefts).pieces(self.chunk_bytes)


def _matches(group_ids: GroupIds, rights: Column, spans: Ints | None, most: int) -> Iterator[tuple[Indices, Column]]:
    """Left rows and their right values, up to `most` at a time."""
    if spans is None:
        kept = None if group_ids.min(initial=0) >= 0 else np.flatnonzero(group_ids >= 0)
        for start in range(0, len(group_ids if kept is None else kept), most):
            rows = slice(start, start + most) if kept is None else kept[start : start + most]
            yield rows, take(rights, group_ids[rows])
        return
    row = done = 0
    while row < len(group_ids):
        left_rows, right_rows, row, done = match(group_ids, spans, row, done, most)
        yield left_rows, rights[right_rows]
