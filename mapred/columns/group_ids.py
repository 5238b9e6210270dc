"""Group ids: numbering distinct keys, and putting values together by their key's number."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Column, Dictionary, Ints, Primitive, array_of, concat, offsets_of
from mapred.kernels import aggregate
from mapred.kernels.hash_table import Table

GroupIds: TypeAlias = NDArray[np.int32]

SLOT_BYTES = 48  # what a key table and its counts take for a key, beside the key itself
_SHORT_RUN = 3  # Up to this mean length, an id for each value takes no more memory than an id and a size for each run.


class TaggedValues(NamedTuple):
    """Values with their keys' group ids: grouped, though not yet moved together."""

    ids: GroupIds
    values: Column
    repeats: Ints | None = None
    """How many values in a row each id stands for, if not one."""

    @property
    def group_ids(self) -> GroupIds:
        """The id of each value."""
        return self.ids if self.repeats is None else np.repeat(self.ids, self.repeats)

    @property
    def nbytes(self) -> int:
        repeats_bytes = 0 if self.repeats is None else self.repeats.nbytes
        return self.ids.nbytes + self.values.nbytes + repeats_bytes

    def count_into(self, counts: Ints) -> None:
        """Add the number of each key's values to its entry in `counts`."""
        if self.repeats is None:
            aggregate.count(counts, self.ids)
        else:
            aggregate.add(counts[:, None], self.ids, self.repeats[:, None])

    def multiplied(self) -> "TaggedValues":
        """Give values with the same sums, in which each run of a constant integer is one product.

        The values stay as they are if they are of another kind, or if a product might overflow.
        """
        array = array_of(self.values)
        if self.repeats is None or not self.values.constant:
            return self
        if array.ndim > 1 or array.dtype.kind not in "biu":
            return self

        value = int(array[0])
        if abs(value) * len(array) >= 2**63:
            return self
        return TaggedValues(self.ids, Primitive(self.repeats * value))

    @staticmethod
    def of_runs(group_ids: GroupIds, sizes: Ints, values: Column) -> "TaggedValues":
        """Tag runs of `sizes[i]` values with `group_ids[i]`.

        The result has an id for each run or for each value, whichever takes less memory.
        """
        if len(values) > _SHORT_RUN * len(group_ids):
            return TaggedValues(group_ids, values, sizes)
        if len(values) == len(group_ids):
            return TaggedValues(group_ids, values)
        return TaggedValues(np.repeat(group_ids, sizes), values)


class KeyTable:
    """A table that numbers distinct encoded keys from 0, in order of first appearance."""

    def __init__(self, like: Column) -> None:
        self._words = isinstance(like, Primitive)
        self._table = Table(self._words)
        self._dictionary: tuple[Binary, GroupIds] | None = None
        """The values of the last Dictionary column, and the id of each, or -1."""

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def reserve(self, keys: int, nbytes: int = 0) -> None:
        """Make room at once for so many more keys of so many bytes in all, which saves growing step by step."""
        if self._words:
            nbytes = 8 * keys
        self._table.reserve(keys, nbytes)

    def intern(self, keys: Column, *, adding: bool = True) -> GroupIds:
        """Give each key's group id. An unknown key gets the next id if `adding`, and otherwise -1."""
        if isinstance(keys, Dictionary) and adding:
            return self._intern_dictionary(keys)
        assert isinstance(keys, Primitive | Binary)
        spans = keys.spans if isinstance(keys, Binary) else None
        return self._table.intern(keys.data, spans, adding)

    def _intern_dictionary(self, keys: Dictionary) -> GroupIds:
        """Do as `intern`, but look each of a dictionary's values up just once.

        A value gets its id when a row first uses it, so that no group is without rows.
        """
        indices = np.ascontiguousarray(keys.indices)
        group_ids = np.empty(len(keys), np.int32)
        if self._dictionary is None or self._dictionary[0] is not keys.values:
            self._dictionary = keys.values, np.full(len(keys.values), -1, np.int32)
        elif aggregate.translate(indices, self._dictionary[1], group_ids):
            return group_ids  # All the values in use had their ids already.

        known = self._dictionary[1]
        new = aggregate.first_uses(indices, known)
        known[new] = self.intern(keys.values[new])
        aggregate.translate(indices, known, group_ids)
        return group_ids

    @property
    def keys(self) -> Column:
        """The encoded keys, in order of their ids."""
        data, offsets = self._table.keys()
        if self._words:
            return Primitive(data.view(np.uint64))
        return Binary.from_offsets(data, offsets)


def count_groups(parts: Sequence[TaggedValues], keys: int) -> Ints:
    """Count the values in these parts, for each of so many keys."""
    counts = np.zeros(keys, np.int64)
    for part in parts:
        part.count_into(counts)
    return counts


def arranged(parts: Sequence[TaggedValues], starts: Ints) -> Column:
    """Join the values of one or more parts, with those of group i together from `starts[i]`, in their present order."""
    parts = [part for part in parts if len(part.values)] or parts[:1]
    first = parts[0].values
    groups = len(starts) - 1
    if len(parts) == 1 and len(parts[0].ids) == groups and (np.diff(parts[0].ids) > 0).all():
        return first  # The values are in order already, as they are after combining.

    if all(part.values.constant for part in parts):
        joined = concat([part.values for part in parts])
        if joined.constant:
            return joined

    if all(map(_is_words, first.leaves())):
        return _arranged_words(parts, starts)
    group_ids = array_of(concat([Primitive(part.group_ids) for part in parts]))
    return concat([part.values for part in parts])[aggregate.scatter(group_ids, starts.copy())]


def _arranged_words(parts: Sequence[TaggedValues], starts: Ints) -> Column:
    """Do as `arranged` for values whose fields are all words, which are written straight to their places."""
    first = parts[0].values
    count = int(starts[-1])
    leaves = [Primitive(np.empty(count, array_of(leaf).dtype)) for leaf in first.leaves()]
    for position, leaf in enumerate(leaves):
        cursors = starts.copy()
        for part in parts:
            words = _words(part.values.leaves()[position])
            aggregate.scatter_words(_words(leaf), part.group_ids, words, cursors)
    return first.with_leaves(iter(leaves))


def take(column: Column, group_ids: GroupIds) -> Column:
    """Give `column[group_ids]`, about twice as fast as that for the 8-byte fields."""

    def pick(leaf: Column) -> Column:
        if _is_words(leaf) and array_of(leaf).flags.c_contiguous:
            return Primitive(aggregate.take(_words(leaf), group_ids).view(array_of(leaf).dtype))
        return leaf[group_ids]

    return column.with_leaves(map(pick, column.leaves()))


def _is_words(leaf: Column) -> bool:
    return isinstance(leaf, Primitive) and leaf.is_words


def _words(leaf: Column) -> NDArray[np.uint64]:
    """View a column of 8-byte numbers as unsigned words."""
    return array_of(leaf).view(np.uint64)


def counting_sort(group_ids: GroupIds, count: int) -> tuple[Ints, Ints]:
    """Give the stable order that sorts ids below `count`, and how often each id occurs."""
    sizes = np.zeros(count, np.int64)
    aggregate.count(sizes, group_ids)
    return aggregate.scatter(group_ids, offsets_of(sizes)), sizes
