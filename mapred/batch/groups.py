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
    """Whole keys and their values. Each fold gives one result for each key, in the order of `keys`."""

    def __init__(
        self, count: int, keys: Callable[[], Batch[K]], datatype: DataType, parts: Sequence[TaggedValues]
    ) -> None:
        """`keys` is called only if they are asked for. Most folds do not look at them, and decoding them takes time."""
        self._count, self._decode_keys, self._datatype = count, keys, datatype
        self._parts = [part for part in parts if len(part.values)] or [
            TaggedValues(np.empty(0, np.int32), datatype.empty())
        ]

    def __len__(self) -> int:
        return self._count

    @cached_property
    def keys(self) -> Batch[K]:
        return self._decode_keys()

    @cached_property
    def values(self) -> Batch[V]:
        """All the values: those of key i are `values[offsets[i]:offsets[i + 1]]`."""
        return Batch(self._datatype, arranged(self._parts, self.offsets))

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return read_only(offsets_of(self._sizes))

    @cached_property
    def _sizes(self) -> Ints:
        return count_groups(self._parts, len(self))

    def count(self, *, skip_none: bool = False) -> Batch[int]:
        if require_flag("skip_none", skip_none) and isinstance(self._datatype, OptionalType):
            return Batch(INT, Primitive(sums.count_valid(self._parts, len(self))))
        return Batch(INT, Primitive(self._sizes))

    @overload
    def sum(self, *, exact: Literal[True] = ...) -> Batch[V]: ...
    @overload
    def sum(self, *, exact: Literal[False]) -> Batch[Any]: ...
    def sum(self, *, exact: bool = True) -> Batch[Any]:
        """Sums numbers, arrays element by element, and records field by field. It passes over None.

        A sum that does not fit the values' type is an error. Unless `exact`, sums of numbers are given as floats.
        """
        if require_flag("exact", exact):
            return Batch(*sums.sums(self._datatype, self._parts, len(self), self._name_of_sum))
        partials = sums.partials_for_mean(self._datatype, self._parts, len(self))
        return Batch(*sums.inexact_totals(*partials, self._name_of_sum))

    def _name_of_sum(self, row: int) -> str:
        return f"the sum for key {brief(self.keys[row])}"

    def min(self, *, skip_none: bool = False) -> Batch[V]:
        """The least value: element by element for arrays with a Shape, in the order of `sort` for all else."""
        if require_flag("skip_none", skip_none):
            return self._of_present(Groups.min)
        return self._extreme(largest=False)

    def max(self) -> Batch[V]:
        """The greatest value: element by element for arrays with a Shape, in the order of `sort` for all else."""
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
        """Of numbers, of arrays element by element, or of durations. It passes over None."""
        return means(partial_sums_for_mean(self), self.count(skip_none=True))

    def quantile(self, q: float, /) -> Batch[Any]:
        """As `numpy.quantile` gives it: a float for numbers, and their own type for times. It passes over None."""
        fraction = require_quantile(q)
        return self._of_present(lambda groups: groups._quantile(fraction))

    def _of_present(self, fold: Callable[[Groups[K, Any]], Batch[Any]]) -> Batch[Any]:
        """A fold of the values that are not None. It gives None for a key that has no others."""
        if not isinstance(self._datatype, OptionalType):
            return fold(self)
        valid = sums.count_valid(self._parts, len(self)) > 0
        ids, parts = np.cumsum(valid, dtype=np.int32) - 1, []
        for part in self._parts:
            values = nullable_of(part.values)
            parts.append(TaggedValues(ids[part.group_ids[values.valid]], values.present()))
        folded = fold(Groups(int(valid.sum()), lambda: self.keys[valid], self._datatype.inner, parts))
        return Batch(optional(folded._datatype), Nullable.of_present(valid, folded._column))

    def _quantile(self, q: float) -> Batch[Any]:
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
        sizes = self._sizes
        # Keys of one size make a matrix, and n values can have only about sqrt(2 n) sizes.
        result = np.empty(len(self), result_type.dtype)
        by_size = np.argsort(sizes)
        for rows in np.split(by_size, np.flatnonzero(np.diff(sizes[by_size])) + 1) if len(self) else ():
            result[rows] = row_quantiles(sliding_window_view(values, sizes[rows[0]])[self.offsets[rows]], q)
        return Batch(result_type, Primitive(result))

    def _extreme(self, largest: bool) -> Batch[V]:
        datatype = self._datatype
        if isinstance(datatype, ScalarType | FixedArrayType) and datatype.dtype.kind in "biuf":
            return Batch(datatype, Primitive(self._best(self._parts, largest)))
        if isinstance(datatype, TemporalType):
            ticks = [part._replace(values=Primitive(array_of(part.values).view(np.int64))) for part in self._parts]
            return Batch(datatype, Primitive(self._best(ticks, largest).view(datatype.dtype)))
        values = concat([part.values for part in self._parts])
        group_ids = np.concatenate([part.group_ids for part in self._parts])
        ranked = Primitive(dense_rank(datatype, values) * len(values) + np.arange(len(values)))
        return Batch(datatype, values[self._best([TaggedValues(group_ids, ranked)], largest) % max(1, len(values))])

    def _best(self, parts: Sequence[TaggedValues], largest: bool) -> NDArray[Any]:
        """Find the least or the greatest of each key's numbers, element by element."""
        first = array_of(parts[0].values)
        for part in parts:
            require_shape(first.shape[1:], array_of(part.values).shape[1:])
        wide = WIDEST[first.dtype.kind]
        limits = (-np.inf, np.inf) if wide is np.float64 else (np.iinfo(wide).min, np.iinfo(wide).max)
        best = np.empty((len(self), *first.shape[1:]), first.dtype)
        matrix = as_matrix(best)
        for cut in slabs(matrix, len(self) + max(len(part.values) for part in parts)) if len(self) else ():
            found: NDArray[Any] = np.full(matrix[:, cut].shape, limits[not largest], wide)
            for part in parts:
                values = as_matrix(array_of(part.values))[:, cut]
                aggregate.extreme(found, part.group_ids, values.astype(wide, copy=False), largest)
            matrix[:, cut] = found
        return best


def fields_of_groups(groups: Groups[K, Any], count: int) -> list[Groups[K, Any]]:
    """Give the same keys with each field of their values. Raises TypeError unless those have `count` fields."""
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
    values = KeyTable(encoder.empty())
    seen = KeyTable(Primitive(np.empty(0, np.uint64)))
    parts = []
    for part in groups._parts:
        group_ids = part.group_ids
        both_ids = group_ids.astype(np.int64) << 32 | values.intern(encoder.encode(part.values))
        known = len(seen)
        pair_ids = seen.intern(Primitive(both_ids.view(np.uint64)))
        # Ids are given out in order, so a new pair's is greater than all before it.
        rows = np.flatnonzero(np.diff(np.maximum.accumulate(np.maximum(pair_ids, known - 1)), prepend=known - 1))
        parts.append(TaggedValues(group_ids[rows], part.values[rows]))
    return Groups(len(groups), lambda: groups.keys, groups._datatype, parts)


def partial_sums(groups: Groups[K, V]) -> Batch[Any]:
    """Sum each key's values with no limit of range. `Groups.sum` adds the results further, and `totals` ends that."""
    return Batch(*sums.partials(groups._datatype, groups._parts, len(groups)))


def totals(partials: Batch[V]) -> Batch[Any]:
    """Give what `partial_sums` gave in the values' own type, or refuse a sum that does not fit it."""
    return Batch(*sums.totals(partials._datatype, partials._column, lambda _: "the sum"))


def partial_sums_for_mean(groups: Groups[K, V]) -> Batch[Any]:
    """Do as `partial_sums`, for `means` in place of `totals`."""
    return Batch(*sums.partials_for_mean(groups._datatype, groups._parts, len(groups)))


def means(partials: Batch[Any], counts: Batch[int]) -> Batch[Any]:
    """Divide what `partial_sums_for_mean` gave by the number of values in each."""
    return Batch(*sums.means(partials._datatype, partials._column, counts.array))
