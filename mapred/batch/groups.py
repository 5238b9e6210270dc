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

from mapred.batch.batch import Batch, read_only
from mapred.columns.column import (
    Column,
    Ints,
    Primitive,
    Struct,
    array_of,
    concat,
    fields_of,
    offsets_of,
    require_shape,
)
from mapred.columns.group_ids import TaggedValues, arranged, count_groups
from mapred.columns.nested import Nullable, nullable_of
from mapred.errors import BadValue, brief
from mapred.kernels import aggregate
from mapred.types.arrays import FixedArrayType
from mapred.types.casts import cast
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType, from_limbs, to_limbs
from mapred.types.nested import OptionalType, optional
from mapred.types.order import dense_rank
from mapred.types.records import StructType
from mapred.types.scalars import FLOAT, INT, ScalarType
from mapred.types.temporal import DURATION, TemporalType, TimestampType, TimeType

K = TypeVar("K")
V = TypeVar("V")
S = TypeVar("S", bound=np.generic)

_WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128, "m": np.int64}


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
        if skip_none and isinstance(self._datatype, OptionalType):
            return Batch(INT, Primitive(self._count_valid(self._parts)))
        return Batch(INT, Primitive(self._sizes))

    @overload
    def sum(self, *, exact: Literal[True] = ...) -> Batch[V]: ...
    @overload
    def sum(self, *, exact: Literal[False]) -> Batch[Any]: ...
    def sum(self, *, exact: bool = True) -> Batch[Any]:
        """Sums numbers, arrays element by element, and records field by field. It passes over None.

        An overflow is an error. Unless `exact`, numbers are summed as floats, which have none.
        """
        return Batch(*self._sum(self._datatype, self._parts)) if exact else self._of_present(Groups._inexact_sum)

    def min(self, *, skip_none: bool = False) -> Batch[V]:
        """The least value: element by element for arrays with a Shape, in the order of `sort` for all else."""
        return self._of_present(Groups.min) if skip_none else self._extreme(largest=False)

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
        return self.sum(exact=False) / self.count(skip_none=True).array

    def quantile(self, q: float, /) -> Batch[Any]:
        """As `numpy.quantile` gives it: a float for numbers, and their own type for times. It passes over None."""
        return self._of_present(lambda groups: groups._quantile(q))

    def _of_present(self, fold: Callable[[Groups[K, Any]], Batch[Any]]) -> Batch[Any]:
        """A fold of the values that are not None. It gives None for a key that has no others."""
        if not isinstance(self._datatype, OptionalType):
            return fold(self)
        valid = self._count_valid(self._parts) > 0
        ids, parts = np.cumsum(valid, dtype=np.int32) - 1, []
        for part in self._parts:
            values = nullable_of(part.values)
            parts.append(TaggedValues(ids[part.group_ids[values.valid]], values.present()))
        folded = fold(Groups(int(valid.sum()), lambda: self.keys[valid], self._datatype.inner, parts))
        return Batch(optional(folded._datatype), Nullable.of_present(valid, folded._column))

    def _count_valid(self, parts: Sequence[TaggedValues]) -> Ints:
        return self._add(_converted(parts, lambda values: nullable_of(values).valid), np.int64)[0]

    def _inexact_sum(self) -> Batch[Any]:
        datatype = self._datatype
        if datatype == DURATION:
            return self.sum()
        if isinstance(datatype, DecimalType):
            return Batch(FLOAT, Primitive(self._add(_converted(self._parts, datatype.to_floats), np.float64)[0]))
        if not isinstance(datatype, ScalarType | FixedArrayType) or datatype.dtype.kind not in "biuf":
            raise TypeError(f"a mean needs numbers, arrays of them with a Shape, or durations, not {datatype.name}")
        totals, _ = self._add(self._parts, np.float64)
        result = FixedArrayType(totals.dtype, datatype.dims) if isinstance(datatype, FixedArrayType) else FLOAT
        return Batch(result, Primitive(totals))

    def _quantile(self, q: float) -> Batch[Any]:
        values: NDArray[Any]
        datatype, column, sizes = self._datatype, self.values._column, self._sizes
        if isinstance(datatype, DecimalType):
            values, datatype = datatype.to_floats(column), FLOAT
        elif isinstance(datatype, ScalarType) and datatype.dtype.kind in "biuf":
            values, datatype = array_of(column).astype(np.float64, copy=False), FLOAT
        elif isinstance(datatype, TimestampType) or datatype == DURATION:
            values = array_of(column)
        else:
            raise TypeError(f"a quantile needs numbers, datetimes or durations, not {datatype.name}")
        # Keys of one size make a matrix, and n values can have only about sqrt(2 n) sizes.
        result, by_size = np.empty(len(self), values.dtype), np.argsort(sizes)
        for rows in np.split(by_size, np.flatnonzero(np.diff(sizes[by_size])) + 1) if len(self) else ():
            result[rows] = _row_quantiles(sliding_window_view(values, sizes[rows[0]])[self.offsets[rows]], q)
        return Batch(datatype, Primitive(result))

    def _sum(self, datatype: DataType, parts: Sequence[TaggedValues]) -> tuple[DataType, Column]:
        if isinstance(datatype, OptionalType):  # A null's slot holds zeros, which add nothing.
            inner, column = self._sum(datatype.inner, [p._replace(values=nullable_of(p.values).values) for p in parts])
            return optional(inner), Nullable.masked(self._count_valid(parts) > 0, column)
        if isinstance(datatype, StructType):
            sums = [
                self._sum(child, [part._replace(values=fields_of(part.values)[i]) for part in parts])
                for i, child in enumerate(datatype.children)
            ]
            return StructType([c for c, _ in sums], datatype.cls, datatype.names, datatype.labels), Struct(
                *(column for _, column in sums)
            )
        if isinstance(datatype, DecimalType):
            return datatype, self._sum_decimals(datatype, parts)
        if (
            not isinstance(datatype, ScalarType | FixedArrayType)
            or datatype.dtype.kind not in _WIDEST
            or isinstance(datatype, TimeType)
        ):
            needs = "numbers or durations, or records of them or arrays with a Shape"
            raise TypeError(f"a sum needs {needs}, not {datatype.name}")
        if datatype.dtype.kind == "m":
            return datatype, self._sum_durations(datatype.dtype, parts)
        totals, wrapped = self._add(parts, _WIDEST[datatype.dtype.kind])
        if datatype.dtype.kind == "b":
            return FixedArrayType(totals.dtype, datatype.dims) if isinstance(
                datatype, FixedArrayType
            ) else INT, Primitive(totals)
        if wrapped:
            self._require_range(parts, totals)
        return datatype, Primitive(cast(totals, datatype.dtype, f"a sum of {datatype.name}"))

    def _sum_durations(self, dtype: np.dtype[Any], parts: Sequence[TaggedValues]) -> Column:
        """As in numpy, a sum that holds a NaT is NaT."""
        missing, _ = self._add(_converted(parts, lambda values: np.isnat(array_of(values))), np.int64)
        parts = _converted(parts, lambda values: array_of(values).astype(np.int64) * ~np.isnat(array_of(values)))
        totals, wrapped = self._add(parts, np.int64)
        if wrapped:
            self._require_range(parts, totals)
        if np.isnat(totals.view(dtype)).any():
            raise BadValue(f"a sum overflows {dtype}")
        return Primitive(np.where(missing, np.iinfo(np.int64).min, totals).view(dtype))

    def _sum_decimals(self, datatype: DecimalType, parts: Sequence[TaggedValues]) -> Column:
        totals = from_limbs(self._add(_converted(parts, to_limbs), np.int64)[0])
        if len(bad := np.flatnonzero(~datatype.holds(totals))):
            key = brief(self.keys[int(bad[0])])
            raise BadValue(f"the sum for key {key} has more digits than {datatype.name} holds; declare more")
        return totals

    def _add(self, parts: Sequence[TaggedValues], dtype: Any) -> tuple[NDArray[Any], bool]:
        totals = np.zeros((len(self), *array_of(parts[0].values).shape[1:]), dtype)
        wrapped = False
        for part in map(TaggedValues.multiplied, parts) if len(parts[0].values) else ():
            wrapped |= aggregate.add(_matrix(totals, totals), part.group_ids, _matrix(array_of(part.values), totals))
        return totals, wrapped

    def _require_range(self, parts: Sequence[TaggedValues], totals: NDArray[Any]) -> None:
        """A sum that wrapped on the way is still right if it wrapped back. Python's integers tell."""
        exact = np.zeros(totals.shape, object)
        for part in parts:
            np.add.at(exact, part.group_ids, array_of(part.values).astype(totals.dtype).astype(object))
        if len(bad := np.argwhere(exact != totals)):
            index = bad[0]
            raise BadValue(
                f"the sum for key {brief(self.keys[int(index[0])])} is {exact[tuple(index)]}, "
                f"which overflows {totals.dtype}; declare the values as float"
            )

    def _extreme(self, largest: bool) -> Batch[V]:
        datatype = self._datatype
        if isinstance(datatype, ScalarType | FixedArrayType) and datatype.dtype.kind in "biuf":
            best = self._best(self._parts, _WIDEST[datatype.dtype.kind], largest)
            return Batch(datatype, Primitive(best.astype(datatype.dtype, copy=False)))
        if isinstance(datatype, TemporalType):
            ticks = _converted(self._parts, lambda values: array_of(values).view(np.int64))
            return Batch(datatype, Primitive(self._best(ticks, np.int64, largest).view(datatype.dtype)))
        values = concat([part.values for part in self._parts])
        group_ids = np.concatenate([part.group_ids for part in self._parts])
        ranked = Primitive(dense_rank(datatype, values) * len(values) + np.arange(len(values)))
        return Batch(
            datatype, values[self._best([TaggedValues(group_ids, ranked)], np.int64, largest) % max(1, len(values))]
        )

    def _best(self, parts: Sequence[TaggedValues], dtype: Any, largest: bool) -> NDArray[Any]:
        limits = (-np.inf, np.inf) if dtype is np.float64 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        best = np.full((len(self), *array_of(parts[0].values).shape[1:]), limits[not largest], dtype)
        for part in parts if len(self) else ():
            aggregate.extreme(_matrix(best, best), part.group_ids, _matrix(array_of(part.values), best), largest)
        return best


def sum_of_rows(datatype: DataType, column: Column) -> tuple[DataType, Column]:
    """The type of a column's sum, and the sum as one row."""
    parts = [TaggedValues(np.zeros(len(column), np.int32), column)]
    total = Groups[str, Any](1, lambda: Batch.of(str, ["sum()"]), datatype, parts).sum()
    return total._datatype, total._column


def _row_quantiles(matrix: NDArray[Any], q: float) -> NDArray[Any]:
    """It reorders each row. Next to an infinity numpy interpolates to NaN, even for the median of 1, 2 and inf."""
    with np.errstate(invalid="ignore"):
        result: NDArray[Any] = np.quantile(matrix, q, axis=1, overwrite_input=True)
        if matrix.dtype.kind == "f" and (undefined := np.isnan(result)).any():
            lower, higher = (np.quantile(matrix[undefined], q, axis=1, method=way) for way in ("lower", "higher"))
            result[undefined] = np.where(lower == higher, lower, lower + higher)
    return result


def _converted(parts: Sequence[TaggedValues], convert: Callable[[Column], NDArray[Any]]) -> list[TaggedValues]:
    return [part._replace(values=Primitive(convert(part.values))) for part in parts]


def _matrix(array: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    """Rows in the dtype of `like`, with one further axis of real numbers, as the kernels take them."""
    require_shape(like.shape[1:], array.shape[1:])
    matrix = array.astype(like.dtype, copy=False).reshape(len(array), -1)
    return np.ascontiguousarray(matrix).view(np.float64) if like.dtype.kind == "c" else matrix
