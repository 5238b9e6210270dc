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


def opposite(side: int) -> int:
    """Give RIGHT for LEFT, and LEFT for RIGHT."""
    return 1 - side


class JoinKind(NamedTuple):
    """Which rows a join keeps."""

    matched: bool
    unmatched_left: bool
    unmatched_right: bool
    right_values: bool
    """Whether the result has the right side's values. If not, a left row comes out at most once."""

    def keeps_unmatched(self, side: int) -> bool:
        return self.unmatched_left if side == LEFT else self.unmatched_right


KINDS = {
    "inner": JoinKind(matched=True, unmatched_left=False, unmatched_right=False, right_values=True),
    "left": JoinKind(matched=True, unmatched_left=True, unmatched_right=False, right_values=True),
    "outer": JoinKind(matched=True, unmatched_left=True, unmatched_right=True, right_values=True),
    "semi": JoinKind(matched=True, unmatched_left=False, unmatched_right=False, right_values=False),
    "anti": JoinKind(matched=False, unmatched_left=True, unmatched_right=False, right_values=False),
}


class Conversion(NamedTuple):
    """The key or one value of the result: its type on the way, and its type in the result. A call converts a column."""

    given: DataType
    result: DataType
    default: Any = None
    """What stands for a side's value where it has none."""

    @property
    def filler(self) -> Column:
        """The default, as a column of one row."""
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
        """The type of the result's rows."""
        if not self.kind.right_values:
            values = self.left.result
        elif self.is_mirrored:
            values = pair_of(self.right.result, self.left.result)
        else:
            values = pair_of(self.left.result, self.right.result)
        return pair_of(self.key.result, values)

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
        """Give right values as `joined` takes them: in the result's type, with the filler last."""
        return concat([self.right(rights), self._filler])

    def matches(self, found: GroupIds, count: int) -> GroupIds:
        """Give the group ids that `joined` takes without spans.

        `found` has each left key's row among `count` right values, or -1 if it has none.
        """
        if not self.kind.right_values:  # The only right value is the filler, so a kept row gets 0 and any other -1.
            is_kept = found >= 0 if self.kind.matched else found < 0
            return is_kept.astype(np.int32) - np.int32(1)
        if self.kind.unmatched_left:  # The filler follows the right values.
            return np.where(found < 0, np.int32(count), found)
        return found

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
        """Give the rows that pair each left value with each of the `rights` in the span of its group.

        If `lefts` is None, each group id has the left filler. `keys` has a row for each left value or, with `by_group`,
        for each group. Without spans, a group id is the row of its one right value, or -1 to leave it out.
        """
        lefts = self._absent(LEFT, len(group_ids)) if lefts is None else self.left(lefts)
        row_bytes = mean_row_bytes(keys) + mean_row_bytes(lefts) + mean_row_bytes(rights)
        most = max(1, self.chunk_bytes // row_bytes)
        for rows, matches in _matches(group_ids, rights, spans, most):
            matched_keys = take(keys, group_ids[rows]) if by_group else keys[rows]
            yield from self._rows(self.key(matched_keys), lefts[rows], matches)

    def unmatched(self, side: int, keys: Column, values: Column) -> Iterator[Column]:
        """Give the rows for pairs of one side that have no match. The keys are already of the result's type."""
        filler_bytes = self._absent(opposite(side), 1).nbytes
        most = max(1, BATCH_BYTES // max(1, filler_bytes))
        for start in range(0, len(keys), most):
            rows = slice(start, start + most)
            some = values[rows]
            fillers = self._absent(opposite(side), len(some))
            if side == LEFT:
                yield from self._rows(keys[rows], self.left(some), fillers)
            else:
                yield from self._rows(keys[rows], fillers, self.right(some))

    def _absent(self, side: int, count: int) -> Column:
        """Give a side's filler so many times."""
        filler = self._filler if side == RIGHT else self.left.filler
        return filler[np.zeros(count, np.int64)]

    def _rows(self, keys: Column, lefts: Column, rights: Column) -> Iterator[Column]:
        """Put keys and values together as rows of the result, in columns of about `chunk_bytes`."""
        if not self.kind.right_values:
            values = lefts
        elif self.is_mirrored:
            values = Struct(rights, lefts)
        else:
            values = Struct(lefts, rights)
        return Struct(keys, values).pieces(self.chunk_bytes)


def _matches(group_ids: GroupIds, rights: Column, spans: Ints | None, most: int) -> Iterator[tuple[Indices, Column]]:
    """Give the left rows of up to `most` matches at a time, and the right value of each."""
    if spans is not None:
        row = 0
        done = 0  # how many matches of that row have been given
        while row < len(group_ids):
            left_rows, right_rows, row, done = match(group_ids, spans, row, done, most)
            yield left_rows, rights[right_rows]
    elif group_ids.min(initial=0) >= 0:  # No row is left out, so slices do.
        for start in range(0, len(group_ids), most):
            span = slice(start, start + most)
            yield span, take(rights, group_ids[span])
    else:
        kept = np.flatnonzero(group_ids >= 0)
        for start in range(0, len(kept), most):
            rows = kept[start : start + most]
            yield rows, take(rights, group_ids[rows])
