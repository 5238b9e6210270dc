"""Many keys with all their values, and the folds over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar, overload

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mapred.batch import sums
from mapred.batch.batch import Batch, read_only
from mapred.batch.partial_sums import WIDEST, as_matrix, slabs
from mapred.batch.quantiles import require_quantile, row_quantiles
from mapred.columns.column import Ints, Primitive, array_of, concat, fields_of, offsets_of, require_shape
from mapred.columns.group_ids import KeyTable, TaggedValues, arranged, count_groups
from mapred.columns.nested import Nullable, nullable_of
from mapred.errors import brief, require_flag
from mapred.kernels import aggregate
from mapred.types.arrays import FixedArrayType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.keys import KeyEncoder
from mapred.types.nested import OptionalType, optional
from mapred.types.order import dense_rank
from mapred.types.records import StructType
from mapred.types.scalars import FLOAT, INT, ScalarType
from mapred.types.temporal import DurationType, TemporalType, TimestampType

K = TypeVar("K")
V = TypeVar("V")
S = TypeVar("S", bound=np.generic)


class Groups(Generic[K, V]):
    """Many whole keys with their values, for a reducer that works on all of them at once.

    Each fold, such as `sum`, gives a batch with one result for each key, in the order of `keys`. `len` counts the keys.

        @reducer
        def total(groups: Groups[str, int]) -> Batch[int]:
            return groups.sum()

    In the examples of the methods, `groups` has the key "a" with the values 1 and 4, and "b" with the value 2.
    """

    def __init__(
        self, count: int, keys: Callable[[], Batch[K]], datatype: DataType, parts: Sequence[TaggedValues]
    ) -> None:
        """Hold the values of `count` keys. They are of `datatype`, and come in `parts` with their group ids.

        `keys` is called only if the keys are asked for. Most folds do not look at them, and decoding them takes time.
        """
        self._count = count
        self._decode_keys = keys
        self._datatype = datatype
        self._parts = [part for part in parts if len(part.values)]
        if not self._parts:  # The folds need at least one.
            self._parts = [TaggedValues(np.empty(0, np.int32), datatype.empty())]

    def __len__(self) -> int:
        return self._count

    @cached_property
    def keys(self) -> Batch[K]:
        """The keys, each once, in the order in which every fold gives its results.

        >>> list(groups.keys)
        ['a', 'b']
        """
        return self._decode_keys()

    @cached_property
    def values(self) -> Batch[V]:
        """The values of all keys, one key after another. `offsets` tells where each key's values start.

        >>> list(groups.values)
        [1, 4, 2]
        """
        return Batch(self._datatype, arranged(self._parts, self.offsets))

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """The bounds of each key's values: key `i` has `values[offsets[i]:offsets[i + 1]]`.

        >>> groups.offsets
        array([0, 2, 3])
        """
        return read_only(offsets_of(self._sizes))

    @cached_property
    def _sizes(self) -> Ints:
        """The number of values of each key."""
        return count_groups(self._parts, len(self))

    def count(self, *, skip_none: bool = False) -> Batch[int]:
        """Count the values of each key. None is counted too, unless `skip_none` is set.

        >>> list(groups.count())
        [2, 1]
        """
        if require_flag("skip_none", skip_none) and isinstance(self._datatype, OptionalType):
            return Batch(INT, Primitive(sums.count_valid(self._parts, len(self))))
        return Batch(INT, Primitive(self._sizes))

    @overload
    def sum(self, *, exact: Literal[True] = ...) -> Batch[V]: ...
    @overload
    def sum(self, *, exact: Literal[False]) -> Batch[Any]: ...
    def sum(self, *, exact: bool = True) -> Batch[Any]:
        """Add up each key's numbers, decimals or durations: arrays element by element, and records field by field.

        It passes over None, and gives None for a key that has nothing else.

        Args:
            exact: keep the values' type, so that a sum that does not fit it is an error. With False, sums of numbers
                are given as floats, and records are not taken.

        >>> list(groups.sum())
        [5, 2]
        >>> list(groups.sum(exact=False))
        [5.0, 2.0]
        """
        if require_flag("exact", exact):
            return Batch(*sums.sums(self._datatype, self._parts, len(self), self._name_of_sum))
        partials = sums.partials_for_mean(self._datatype, self._parts, len(self))
        return Batch(*sums.inexact_totals(*partials, self._name_of_sum))

    def _name_of_sum(self, row: int) -> str:
        return f"the sum for key {brief(self.keys[row])}"

    def min(self, *, skip_none: bool = False) -> Batch[V]:
        """Find each key's least value: element by element for arrays with a Shape, and else in the order of `sort`.

        Args:
            skip_none: pass over None, which is otherwise the least value. A key with nothing else still gives None.

        >>> list(groups.min())
        [1, 2]
        """
        if require_flag("skip_none", skip_none):
            return self._of_present(Groups.min)
        return self._extreme(largest=False)

    def max(self) -> Batch[V]:
        """Find each key's greatest value: element by element for arrays with a Shape, and else in the order of `sort`.

        It passes over None, and gives None for a key that has nothing else.

        >>> list(groups.max())
        [4, 2]
        """
        return self._of_present(lambda groups: groups._extreme(largest=True))

    @overload
    def mean(self: Groups[K, NDArray[S]]) -> Batch[NDArray[np.float64]]: ...
    @overload
    def mean(
        self: Groups[K, int] | Groups[K, float] | Groups[K, bool] | Groups[K, Decimal] | Groups[K, S],
    ) -> Batch[float]: ...
    @overload
    def mean(
        self: Groups[K, int | None] | Groups[K, float | None] | Groups[K, Decimal | None],
    ) -> Batch[float | None]: ...
    @overload
    def mean(self: Groups[K, timedelta] | Groups[K, timedelta | None]) -> Batch[V]: ...
    def mean(self) -> Batch[Any]:
        """Average each key's values. Numbers give a float, durations a duration, and arrays with a Shape an array.

        It passes over None, and gives None for a key that has nothing else.

        >>> list(groups.mean())
        [2.5, 2.0]
        """
        return means(partial_sums_for_mean(self), self.count(skip_none=True))

    def quantile(self, q: float, /) -> Batch[Any]:
        """Find an exact quantile of each key's values, linear between two values as in `numpy.quantile`.

        Numbers give a float, and datetimes and durations their own type. It passes over None, and gives None for a
        key that has nothing else.

        Args:
            q: from 0 for the least value to 1 for the greatest; 0.5 is the median

        >>> list(groups.quantile(0.25))
        [1.75, 2.0]
        """
        fraction = require_quantile(q)
        return self._of_present(lambda groups: groups._quantile(fraction))

    def _of_present(self, fold: Callable[[Groups[K, Any]], Batch[Any]]) -> Batch[Any]:
        """Apply a fold to the values that are not None. A key that has no others gets None."""
        if not isinstance(self._datatype, OptionalType):
            return fold(self)

        has_values = sums.count_valid(self._parts, len(self)) > 0
        new_ids = np.cumsum(has_values, dtype=np.int32) - 1  # These number only the keys that have values.
        parts = []
        for part in self._parts:
            values = nullable_of(part.values)
            parts.append(TaggedValues(new_ids[part.group_ids[values.valid]], values.present()))

        folded = fold(Groups(int(has_values.sum()), lambda: self.keys[has_values], self._datatype.inner, parts))
        return Batch(optional(folded._datatype), Nullable.of_present(has_values, folded._column))

    def _quantile(self, q: float) -> Batch[Any]:
        """Find each key's quantile of values that cannot be None."""
        values: NDArray[Any]
        datatype = self._datatype
        column = self.values._column
        result_type: ScalarType = FLOAT
        if isinstance(datatype, DecimalType):
            values = datatype.to_floats(column)
        elif isinstance(datatype, ScalarType) and datatype.dtype.kind in "biuf":
            values = array_of(column).astype(WIDEST[datatype.dtype.kind], copy=False)
        elif isinstance(datatype, TimestampType | DurationType):
            values = array_of(column)
            result_type = datatype
        else:
            raise TypeError(f"a quantile needs numbers, datetimes or durations, not {datatype.name}")

        # Keys of one size make a matrix, and n values can have only about sqrt(2 n) sizes.
        sizes = self._sizes
        result = np.empty(len(self), result_type.dtype)
        for rows in _keys_by_size(sizes):
            windows = sliding_window_view(values, sizes[rows[0]])
            result[rows] = row_quantiles(windows[self.offsets[rows]], q)
        return Batch(result_type, Primitive(result))

    def _extreme(self, *, largest: bool) -> Batch[V]:
        """Find each key's greatest value if `largest`, and otherwise its least."""
        datatype = self._datatype
        if isinstance(datatype, ScalarType | FixedArrayType) and datatype.dtype.kind in "biuf":
            return Batch(datatype, Primitive(self._best(self._parts, largest)))
        if isinstance(datatype, TemporalType):
            ticks = [part._replace(values=Primitive(array_of(part.values).view(np.int64))) for part in self._parts]
            return Batch(datatype, Primitive(self._best(ticks, largest).view(datatype.dtype)))

        # Any other value becomes one integer, made of its place in the sort order and then its row.
        values = concat([part.values for part in self._parts])
        group_ids = np.concatenate([part.group_ids for part in self._parts])
        ranked = Primitive(dense_rank(datatype, values) * len(values) + np.arange(len(values)))
        best_rows = self._best([TaggedValues(group_ids, ranked)], largest) % max(1, len(values))
        return Batch(datatype, values[best_rows])

    def _best(self, parts: Sequence[TaggedValues], largest: bool) -> NDArray[Any]:
        """Find the least or the greatest of each key's numbers, element by element."""
        first = array_of(parts[0].values)
        for part in parts:
            require_shape(first.shape[1:], array_of(part.values).shape[1:])

        wide = WIDEST[first.dtype.kind]
        worst: float  # Any value replaces this one.
        if wide is np.float64:
            worst = -np.inf if largest else np.inf
        else:
            worst = np.iinfo(wide).min if largest else np.iinfo(wide).max

        best = np.empty((len(self), *first.shape[1:]), first.dtype)
        if not len(self):
            return best

        matrix = as_matrix(best)
        longest_part = max(len(part.values) for part in parts)
        for cut in slabs(matrix, len(self) + longest_part):
            found: NDArray[Any] = np.full(matrix[:, cut].shape, worst, wide)
            for part in parts:
                values = as_matrix(array_of(part.values))[:, cut]
                aggregate.extreme(found, part.group_ids, values.astype(wide, copy=False), largest)
            matrix[:, cut] = found
        return best


def _keys_by_size(sizes: Ints) -> list[Ints]:
    """Give the positions of the keys, in one array for each number of values that a key has."""
    if not len(sizes):
        return []
    by_size = np.argsort(sizes)
    changes = np.flatnonzero(np.diff(sizes[by_size])) + 1
    return np.split(by_size, changes)


def fields_of_groups(groups: Groups[K, Any], count: int) -> list[Groups[K, Any]]:
    """Give a Groups for each field of the values, with the same keys. Raises TypeError unless there are `count`."""
    datatype = groups._datatype
    if not isinstance(datatype, StructType) or len(datatype.children) != count:
        raise TypeError(f"it needs values that are tuples of {count}, with a field for each reducer")
    fields: list[Groups[K, Any]] = []
    for position, child in enumerate(datatype.children):
        parts = [part._replace(values=fields_of(part.values)[position]) for part in groups._parts]
        fields.append(Groups(len(groups), lambda: groups.keys, child, parts))
    return fields


def distinct_groups(groups: Groups[K, V]) -> Groups[K, V]:
    """Give the same keys with each of their values once."""
    encoder = KeyEncoder(groups._datatype)
    value_table = KeyTable(encoder.empty())
    pair_table = KeyTable(Primitive(np.empty(0, np.uint64)))
    parts = []
    for part in groups._parts:
        group_ids = part.group_ids
        both_ids = group_ids.astype(np.int64) << 32 | value_table.intern(encoder.encode(part.values))
        last_id = len(pair_table) - 1
        pair_ids = pair_table.intern(Primitive(both_ids.view(np.uint64)))
        # Ids are given out in order, so a pair is new just where the greatest id so far goes up.
        rows = np.flatnonzero(np.diff(np.maximum.accumulate(np.maximum(pair_ids, last_id)), prepend=last_id))
        parts.append(TaggedValues(group_ids[rows], part.values[rows]))
    return Groups(len(groups), lambda: groups.keys, groups._datatype, parts)


def partial_sums(groups: Groups[K, V]) -> Batch[Any]:
    """Sum each key's values with no limit of range. `Groups.sum` adds the results further, and `totals` ends that."""
    return Batch(*sums.partials(groups._datatype, groups._parts, len(groups)))


def totals(partials: Batch[V]) -> Batch[Any]:
    """Convert the results of `partial_sums` to the values' own type, or refuse a sum that does not fit it."""
    return Batch(*sums.totals(partials._datatype, partials._column, lambda _: "the sum"))


def partial_sums_for_mean(groups: Groups[K, V]) -> Batch[Any]:
    """Sum each key's values with no limit of range, in the wide type that `means` divides."""
    return Batch(*sums.partials_for_mean(groups._datatype, groups._parts, len(groups)))


def means(partials: Batch[Any], counts: Batch[int]) -> Batch[Any]:
    """Divide the results of `partial_sums_for_mean` by the number of values in each."""
    return Batch(*sums.means(partials._datatype, partials._column, counts.array))
