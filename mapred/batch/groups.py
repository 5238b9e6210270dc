"""Many keys with all their values, and the folds over them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from mapred.batch.batch import Batch, read_only
from mapred.columns.column import Column, Fixed, Ints, Struct, array_of, concat, fields_of, offsets_of, require_shape
from mapred.columns.group_ids import Coded, arranged, count_codes
from mapred.errors import BadValue, brief
from mapred.kernels import aggregate as fold
from mapred.types.arrays import Vector
from mapred.types.datatype import Codec
from mapred.types.order import places
from mapred.types.records import Record
from mapred.types.scalars import FLOAT, INT, Scalar, cast

K = TypeVar("K")
V = TypeVar("V")
S = TypeVar("S", bound=np.generic)

_WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128, "m": np.int64}


class Groups(Generic[K, V]):
    """Whole keys and their values. Each fold gives one result for each key, in the order of `keys`."""

    def __init__(self, keys: Batch[K], codec: Codec, parts: Sequence[Coded]) -> None:
        self._keys, self._codec = keys, codec
        self._parts = [part for part in parts if len(part.values)] or [Coded(np.empty(0, np.int32), codec.empty())]

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def keys(self) -> Batch[K]:
        return self._keys

    @cached_property
    def values(self) -> Batch[V]:
        """All the values: those of key i are `values[offsets[i]:offsets[i + 1]]`."""
        return Batch(self._codec, arranged(self._parts, self.offsets))

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return read_only(offsets_of(self._sizes))

    @cached_property
    def _sizes(self) -> Ints:
        return count_codes(self._parts, len(self))

    def count(self) -> Batch[int]:
        return Batch(INT, Fixed(self._sizes))

    def sum(self) -> Batch[V]:
        """Sums numbers, arrays element by element, and records field by field. An overflow is an error."""
        return Batch(*self._sum(self._codec, self._parts))

    def min(self) -> Batch[V]:
        """The least value: element by element for arrays, in Python's order for all else."""
        return self._extreme(largest=False)

    def max(self) -> Batch[V]:
        """The greatest value: element by element for arrays, in Python's order for all else."""
        return self._extreme(largest=True)

    @overload
    def mean(self: Groups[K, NDArray[S]]) -> Batch[NDArray[np.float64]]: ...
    @overload
    def mean(self: Groups[K, int] | Groups[K, float] | Groups[K, bool] | Groups[K, S]) -> Batch[float]: ...
    def mean(self) -> Batch[Any]:
        codec = self._codec
        if not isinstance(codec, Scalar | Vector) or codec.dtype.kind not in "biuf":
            raise TypeError(f"Groups.mean needs numbers or arrays of them, not {codec.name}")
        totals, _ = self._add(self._parts, np.float64)
        result = Vector(totals.dtype, codec.dims) if isinstance(codec, Vector) else FLOAT
        return Batch(result, Fixed((totals.T / self._sizes).T))

    def _sum(self, codec: Codec, parts: Sequence[Coded]) -> tuple[Codec, Column]:
        if isinstance(codec, Record):
            sums = [
                self._sum(child, [part._replace(values=fields_of(part.values)[i]) for part in parts])
                for i, child in enumerate(codec.children)
            ]
            return Record([c for c, _ in sums], codec.cls, codec.names), Struct(*(column for _, column in sums))
        if not isinstance(codec, Scalar | Vector) or codec.dtype.kind not in _WIDEST:
            raise TypeError(f"Groups.sum needs numbers, or arrays or records of them, not {codec.name}")
        totals, wrapped = self._add(parts, _WIDEST[codec.dtype.kind])
        if codec.dtype.kind == "b":
            return Vector(totals.dtype, codec.dims) if isinstance(codec, Vector) else INT, Fixed(totals)
        if wrapped:
            self._require_range(parts, totals)
        if codec.dtype.kind == "m":
            return codec, Fixed(totals.view(codec.dtype))
        return codec, Fixed(cast(totals, codec.dtype, f"a sum of {codec.name}"))

    def _add(self, parts: Sequence[Coded], dtype: Any) -> tuple[NDArray[Any], bool]:
        totals = np.zeros((len(self), *array_of(parts[0].values).shape[1:]), dtype)
        wrapped = False
        for part in map(_multiplied, parts) if len(parts[0].values) else ():
            wrapped |= fold.add(_matrix(totals, totals), part.codes, _matrix(array_of(part.values), totals))
        return totals, wrapped

    def _require_range(self, parts: Sequence[Coded], totals: NDArray[Any]) -> None:
        """A sum that wrapped on the way is still right if it wrapped back. Python's integers tell."""
        exact = np.zeros(totals.shape, object)
        for part in parts:
            np.add.at(exact, part.codes, array_of(part.values).astype(totals.dtype).astype(object))
        for index in np.argwhere(exact != totals)[:1]:
            raise BadValue(
                f"the sum for key {brief(self._keys[int(index[0])])} is {exact[tuple(index)]}, "
                f"which overflows {totals.dtype}; declare the values as float"
            )

    def _extreme(self, largest: bool) -> Batch[V]:
        codec = self._codec
        if isinstance(codec, Scalar | Vector) and codec.dtype.kind in "biuf":
            best = self._best(self._parts, _WIDEST[codec.dtype.kind], largest)
            return Batch(codec, Fixed(best.astype(codec.dtype, copy=False)))
        values = concat([part.values for part in self._parts])
        codes = np.concatenate([part.codes for part in self._parts])
        ranked = Fixed(places(codec, values) * len(values) + np.arange(len(values)))
        return Batch(codec, values[self._best([Coded(codes, ranked)], np.int64, largest) % max(1, len(values))])

    def _best(self, parts: Sequence[Coded], dtype: Any, largest: bool) -> NDArray[Any]:
        limits = (-np.inf, np.inf) if dtype is np.float64 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        best = np.full((len(self), *array_of(parts[0].values).shape[1:]), limits[not largest], dtype)
        for part in parts if len(self) else ():
            fold.extreme(_matrix(best, best), part.codes, _matrix(array_of(part.values), best), largest)
        return best


def _multiplied(part: Coded) -> Coded:
    """A part with the same sums: a repeated integer becomes one product for each key, unless that might overflow."""
    array = array_of(part.values)
    if part.repeats is None or not part.values.constant or array.ndim > 1 or array.dtype.kind not in "biu":
        return part
    value = int(array[0])
    return Coded(part.tags, Fixed(part.repeats * value)) if abs(value) * len(array) < 2**63 else part


def _matrix(array: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    """Rows in the dtype of `like`, with one further axis of real numbers, as the kernels take them."""
    require_shape(like.shape[1:], array.shape[1:])
    matrix = array.astype(like.dtype, copy=False).reshape(len(array), -1)
    return np.ascontiguousarray(matrix).view(np.float64) if like.dtype.kind == "c" else matrix
