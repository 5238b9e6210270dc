"""Sums, minima and maxima of many keys' values, kept as a row of state for each key."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.batch import sums
from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, fields_of
from mapred.columns.group_ids import GroupIds, TaggedValues
from mapred.columns.nested import Nullable
from mapred.kernels.folds import Folds
from mapred.types.datatype import DataType
from mapred.types.decimals import INT128, MOST_DIGITS, DecimalType, halves
from mapred.types.fields import flatten, nested
from mapred.types.nested import OptionalType, required
from mapred.types.scalars import FLOAT, INT, ScalarType

Operation: TypeAlias = Literal["sum", "min", "max"]

_LARGEST_TERM = 1e280  # No number of such floats adds up to infinity.
_RUNNING_PAIRS = 1 << 20  # A sum of floats is set aside after so many pairs, which keeps its rounding error small.
_PAIRS_PER_KEY = 16
"""A pass over all keys' states is worth its time once so many pairs for each key have been folded."""
_SAFE_SHARE = 0.99  # The limit of an exact sum is this share of what its type holds.
_ROUNDING_ROOM = 2.0**12  # More than a 64-bit integer loses when it becomes a float.


class Fold(NamedTuple):
    """A reducer that does one operation to each field of its values."""

    value: DataType
    operations: Sequence[Operation]
    """The operation on each field. A count has none."""
    gives: Literal["value", "partial sums", "sums for a mean", "count", "fields"] = "value"
    spelling: Literal["columns", "builtins", "loop"] = "columns"
    """How the reducer is written. From Python 3.12, the builtin `sum` rounds otherwise than a loop does."""
    members: Sequence["Fold"] = ()
    """If it gives "fields", the fold of each. It then has no operations of its own."""

    @property
    def fields(self) -> list[DataType]:
        """The type of each field that has an operation."""
        return [field.datatype for field in flatten(self.value)] if self.operations else []

    @property
    def adds_floats(self) -> bool:
        return ("sum", FLOAT) in zip(self.operations, self.fields, strict=True)

    @property
    def is_native(self) -> bool:
        """Whether a FoldTable can do this fold, which needs all its fields to be numbers."""
        return all(map(_is_number, map(required, self.fields))) and all(each.is_native for each in self.members)


def _is_number(datatype: DataType) -> bool:
    """Tell whether the kernel can fold values of this type."""
    return isinstance(datatype, DecimalType) or (isinstance(datatype, ScalarType) and datatype.dtype != np.uint64)


class _Slot(NamedTuple):
    """How one column of numbers is folded, and kept in each key's row of state."""

    operation: Operation
    kind: Literal["int", "wide", "float", "compensated"]
    """A wide slot is a 128-bit integer, for decimals. A compensated one is a sum of floats that keeps its error."""
    limit: float
    """The kernel stops before a sum of integers, or a float that it adds, reaches this magnitude."""

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.kind == "int":
            return np.dtype(np.int64)
        if self.kind == "wide":
            return INT128
        return np.dtype(np.float64)

    @property
    def has_second_word(self) -> bool:
        """Whether this is a sum of floats, which may also keep its rounding error or a part that was set aside."""
        return self.operation == "sum" and self.kind in ("float", "compensated")

    @property
    def start(self) -> Any:
        """The value that the slot starts with, which changes no result."""
        sign = {"sum": 0, "min": 1, "max": -1}[self.operation]
        if self.kind == "wide":
            return np.void((sign * (2**127 - 1)).to_bytes(16, "little", signed=True))
        if self.kind == "int":
            return {0: 0, 1: INT.most, -1: INT.least}[sign]
        return sign * np.inf if sign else 0


def _slots_of(fold: Fold) -> Iterator[_Slot]:
    """Give a slot for each field. An optional field has a second one, which counts its values that are not None."""
    for member in fold.members:
        yield from _slots_of(member)
    for operation, field in zip(fold.operations, fold.fields, strict=True):
        inner = required(field)
        yield _slot_for(fold, operation, inner)
        if inner is not field:
            yield _Slot("sum", "int", INT.most)


def _slot_for(fold: Fold, operation: Operation, datatype: Any) -> _Slot:
    """Choose the slot for one field of numbers."""
    must_fit = fold.gives == "value"  # Partial sums may pass the range of the field's type.
    if isinstance(datatype, DecimalType):
        digits = datatype.precision if must_fit else MOST_DIGITS
        return _Slot(operation, "wide", _SAFE_SHARE * 10.0**digits)
    if datatype.dtype.kind != "f":
        most = getattr(datatype, "most", 1) if must_fit else INT.most
        return _Slot(operation, "int", _SAFE_SHARE * most)
    if operation != "sum":
        return _Slot(operation, "float", np.inf)

    limit = _LARGEST_TERM
    if must_fit:
        limit = min(float(np.finfo(datatype.dtype).max) / 2**64, _LARGEST_TERM)
    if fold.spelling == "builtins" and sys.version_info >= (3, 12):
        return _Slot(operation, "compensated", limit)
    return _Slot(operation, "float", limit)


def _folded_leaves(fold: Fold, values: Column) -> Iterator[Column]:
    """Give the leaves that have slots. A count needs none."""
    if fold.members:
        for member, field in zip(fold.members, fields_of(values), strict=True):
            yield from _folded_leaves(member, field)
    elif fold.operations:
        yield from values.leaves()


class FoldTable:
    """The state of a fold for each key, which a kernel updates as pairs arrive.

    The state is one structured array with a row for each group id. Its members are "count", one for each slot that is
    named by its position, such as "0", and for some sums of floats a second word, such as "rest 0".
    """

    def __init__(self, fold: Fold) -> None:
        self._fold = fold
        self._slots = list(_slots_of(fold))
        self._sets_aside = fold.gives != "value"

        layout: list[tuple[str, Any]] = [("count", np.int64)]
        for position, slot in enumerate(self._slots):
            layout.append((str(position), slot.dtype))
            if slot.has_second_word and (self._sets_aside or slot.kind == "compensated"):
                layout.append((f"rest {position}", np.float64))
        self._rows = np.zeros(0, layout)

        fields: Any = self._rows.dtype.fields
        offsets = [fields[str(position)][1] for position in range(len(self._slots))]
        slots = zip(self._slots, offsets, strict=True)
        self._kernel = Folds([(f"{slot.operation} {slot.kind}", offset, slot.limit) for slot, offset in slots])
        self._with_rest = [position for position in range(len(self._slots)) if f"rest {position}" in fields]

        self._keys = 0
        self._pairs_since_bounds = 0
        self._pairs_to_go = _RUNNING_PAIRS
        """How many more pairs are folded before the sums of floats are next set aside."""

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    @property
    def counts(self) -> Ints:
        """The number of each key's values."""
        return np.ascontiguousarray(self._rows["count"][: self._keys])

    def update(self, group_ids: GroupIds, values: Column, keys: int) -> int:
        """Fold in some values, and give how many were done. That is all of them, unless the result is in doubt.

        `keys` is the number of keys so far, including those of these values.
        """
        self._grow(keys)
        columns = list(self._columns(values))
        done = 0
        while done < len(group_ids):
            stop = min(len(group_ids), done + self._pairs_to_go)
            next_columns = columns
            if stop - done < len(group_ids):
                next_columns = [column[done:stop] for column in columns]
            count = self._kernel.update(self._rows, group_ids[done:stop], next_columns)
            done += count
            self._pairs_to_go -= count
            self._pairs_since_bounds += count

            if done < stop and not self._tighten_bounds():
                break
            if not self._pairs_to_go:
                self._set_aside()
        return done

    def _grow(self, keys: int) -> None:
        """Make sure that there is a row for each of so many keys, with every new slot at its start."""
        held = len(self._rows)
        self._keys = keys
        if keys > held:
            rows = np.zeros(2 * keys, self._rows.dtype)
            rows[:held].view(np.int64)[:] = self._rows.view(np.int64)
            for position, slot in enumerate(self._slots):
                if slot.operation != "sum":
                    rows[str(position)][held:] = slot.start
            self._rows = rows

    def _columns(self, values: Column) -> Iterator[NDArray[Any]]:
        """Give the array for each slot."""
        slots = iter(self._slots)
        for leaf in _folded_leaves(self._fold, values):
            slot = next(slots)
            array = array_of(leaf.values if isinstance(leaf, Nullable) else leaf)
            is_time = array.dtype.kind in "mM"
            array = array.view(np.int64) if is_time else array.astype(slot.dtype, copy=False)
            if not isinstance(leaf, Nullable):
                yield array
                continue

            if slot.operation == "sum":  # A null is stored as 0, which adds nothing.
                yield array
            else:
                yield np.where(leaf.valid, array, slot.start)
            count_slot = next(slots)
            yield leaf.valid.astype(count_slot.dtype)

    def _tighten_bounds(self) -> bool:
        """Tell the kernel how large the sums really are. Give False instead if that is needed too often to pay."""
        if _PAIRS_PER_KEY * self._pairs_since_bounds < self._keys:
            return False
        self._pairs_since_bounds = 0
        for position, slot in enumerate(self._slots):
            if slot.operation == "sum" and not slot.has_second_word:
                totals = self._totals(position)
                if slot.kind == "wide":
                    low, high = halves(Primitive(totals))
                    totals = high * 2.0**64 + low + _ROUNDING_ROOM
                self._kernel.set_bound(position, float(np.abs(totals).max()) + _ROUNDING_ROOM)
        return True

    def _set_aside(self) -> None:
        """Move each sum of floats into its second word and start it again from 0, if this fold does that."""
        self._pairs_to_go = max(_RUNNING_PAIRS, _PAIRS_PER_KEY * self._keys)
        if not self._sets_aside:
            return
        for position in self._with_rest:
            self._rows[f"rest {position}"] += self._rows[str(position)]
            self._rows[str(position)] = 0

    def _totals(self, position: int) -> NDArray[Any]:
        """Copy one slot's result for each key, with any second word added."""
        rows = self._rows[: self._keys]
        totals: NDArray[Any] = rows[str(position)].copy()
        if position in self._with_rest:
            totals += rows[f"rest {position}"]
        return totals

    def results(self) -> Column:
        """Give what the reducer gives for each key."""
        return self._results_of(self._fold, iter(range(len(self._slots))))

    def _results_of(self, fold: Fold, positions: Iterator[int]) -> Column:
        """Give the results of a fold, whose slots are at the next positions."""
        if fold.gives == "fields":
            return Struct(*(self._results_of(member, positions) for member in fold.members))
        if fold.gives == "count":
            return Primitive(self.counts)

        counts = self.counts
        leaves: list[Column] = []
        for field in fold.fields:
            totals = self._totals(next(positions))
            if isinstance(field, OptionalType):
                counts = self._totals(next(positions))
                totals[counts == 0] = np.zeros((), totals.dtype)
            leaf = Primitive(_in_dtype(totals, required(field), fold))
            if isinstance(field, OptionalType):
                leaves.append(Nullable(counts > 0, leaf))
            else:
                leaves.append(leaf)

        column = nested(fold.value, iter(leaves))
        if fold.gives == "value":
            return column
        parts = [TaggedValues(np.arange(self._keys, dtype=np.int32), column)]
        if fold.gives == "partial sums":
            return sums.partials(fold.value, parts, self._keys).column
        return Struct(sums.partials_for_mean(fold.value, parts, self._keys).column, Primitive(counts))


def _in_dtype(totals: NDArray[Any], datatype: DataType, fold: Fold) -> NDArray[Any]:
    """Cast a slot's totals to the dtype of their field. Numbers for partial sums stay as wide as they are."""
    if not isinstance(datatype, ScalarType):
        return totals
    if datatype.dtype.kind in "mM":
        return totals.astype(datatype.dtype)
    return totals.astype(datatype.dtype, copy=False) if fold.gives == "value" else totals
