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


class Fold(NamedTuple):
    """A reducer that does one operation to each field of its values."""

    value: DataType
    operations: Sequence[Operation]
    """One for each field, or none for a count."""
    gives: Literal["value", "partial sums", "sums for a mean", "count", "fields"] = "value"
    spelling: Literal["columns", "builtins", "loop"] = "columns"
    """How the reducer is written. From Python 3.12, the builtin `sum` rounds otherwise than a loop does."""
    members: Sequence["Fold"] = ()
    """If it gives "fields", the fold of each. It then has no operations of its own."""

    @property
    def fields(self) -> list[DataType]:
        return [field.datatype for field in flatten(self.value)] if self.operations else []

    @property
    def adds_floats(self) -> bool:
        return ("sum", FLOAT) in zip(self.operations, self.fields, strict=True)

    @property
    def is_native(self) -> bool:
        """Whether a FoldTable can do it."""
        return all(map(_is_number, map(required, self.fields))) and all(each.is_native for each in self.members)


def _is_number(datatype: DataType) -> bool:
    return isinstance(datatype, DecimalType) or (isinstance(datatype, ScalarType) and datatype.dtype != np.uint64)


class _Slot(NamedTuple):
    """The state of one column of numbers."""

    operation: Operation
    kind: Literal["int", "wide", "float", "compensated"]
    limit: float

    @property
    def dtype(self) -> np.dtype[Any]:
        return {"int": np.dtype(np.int64), "wide": INT128}.get(self.kind, np.dtype(np.float64))

    @property
    def has_second_word(self) -> bool:
        """Whether it is a sum of floats, which has an error or a part that was set aside."""
        return self.operation == "sum" and self.kind in ("float", "compensated")

    @property
    def start(self) -> Any:
        """The value that changes no result."""
        sign = {"sum": 0, "min": 1, "max": -1}[self.operation]
        if self.kind == "wide":
            return np.void((sign * (2**127 - 1)).to_bytes(16, "little", signed=True))
        if self.kind == "int":
            return {0: 0, 1: INT.most, -1: INT.least}[sign]
        return sign and sign * np.inf


def _slots_of(fold: Fold) -> Iterator[_Slot]:
    """An optional field also has one for the number of its values that are not None."""
    for member in fold.members:
        yield from _slots_of(member)
    for operation, field in zip(fold.operations, fold.fields, strict=True):
        inner: Any = required(field)
        must_fit = fold.gives == "value"
        if isinstance(inner, DecimalType):
            yield _Slot(operation, "wide", 0.99 * 10.0 ** (inner.precision if must_fit else MOST_DIGITS))
        elif inner.dtype.kind != "f":
            yield _Slot(operation, "int", 0.99 * (getattr(inner, "most", 1) if must_fit else INT.most))
        elif operation != "sum":
            yield _Slot(operation, "float", np.inf)
        else:
            limit = float(np.finfo(inner.dtype).max) / 2**64 if must_fit else _LARGEST_TERM
            is_compensated = fold.spelling == "builtins" and sys.version_info >= (3, 12)
            yield _Slot(operation, "compensated" if is_compensated else "float", min(limit, _LARGEST_TERM))
        if inner is not field:
            yield _Slot("sum", "int", INT.most)


def _folded_leaves(fold: Fold, values: Column) -> Iterator[Column]:
    """Give the leaves that have slots. A count needs none."""
    if fold.members:
        for member, field in zip(fold.members, fields_of(values), strict=True):
            yield from _folded_leaves(member, field)
    elif fold.operations:
        yield from values.leaves()


class FoldTable:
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
        """Until the sums of floats are next set aside."""

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    @property
    def counts(self) -> Ints:
        """The number of each key's values."""
        return np.ascontiguousarray(self._rows["count"][: self._keys])

    def update(self, group_ids: GroupIds, values: Column, keys: int) -> int:
        """Fold in some values of so many keys. It gives how many are done: all, unless the result is in doubt."""
        self._grow(keys)
        columns = list(self._columns(values))
        done = 0
        while done < len(group_ids):
            stop = min(len(group_ids), done + self._pairs_to_go)
            some = [column[done:stop] for column in columns] if stop - done < len(group_ids) else columns
            count = self._kernel.update(self._rows, group_ids[done:stop], some)
            done += count
            self._pairs_to_go -= count
            self._pairs_since_bounds += count
            if done < stop and not self._tighten_bounds():
                break
            if not self._pairs_to_go:
                self._set_aside()
        return done

    def _grow(self, keys: int) -> None:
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
            array = array.view(np.int64) if array.dtype.kind in "mM" else array.astype(slot.dtype, copy=False)
            if not isinstance(leaf, Nullable):
                yield array
                continue
            yield array if slot.operation == "sum" else np.where(leaf.valid, array, slot.start)  # A null's slot is 0.
            yield leaf.valid.astype(next(slots).dtype)

    def _tighten_bounds(self) -> bool:
        """Tell the kernel how large the sums really are, unless that would be needed too often to pay."""
        if _PAIRS_PER_KEY * self._pairs_since_bounds < self._keys:
            return False
        self._pairs_since_bounds = 0
        for position, slot in enumerate(self._slots):
            if slot.operation == "sum" and not slot.has_second_word:
                totals = self._totals(position)
                if slot.kind == "wide":
                    low, high = halves(Primitive(totals))
                    totals = high * 2.0**64 + low + 2.0**12  # With room for the rounding of `low`.
                self._kernel.set_bound(position, float(np.abs(totals).max()) + 2.0**12)
        return True

    def _set_aside(self) -> None:
        self._pairs_to_go = max(_RUNNING_PAIRS, _PAIRS_PER_KEY * self._keys)
        for position in self._with_rest if self._sets_aside else ():
            self._rows[f"rest {position}"] += self._rows[str(position)]
            self._rows[str(position)] = 0

    def _totals(self, position: int) -> NDArray[Any]:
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
            leaves.append(Nullable(counts > 0, leaf) if isinstance(field, OptionalType) else leaf)
        column = nested(fold.value, iter(leaves))
        if fold.gives == "value":
            return column
        parts = [TaggedValues(np.arange(self._keys, dtype=np.int32), column)]
        if fold.gives == "partial sums":
            return sums.partials(fold.value, parts, self._keys).column
        return Struct(sums.partials_for_mean(fold.value, parts, self._keys).column, Primitive(counts))


def _in_dtype(totals: NDArray[Any], datatype: DataType, fold: Fold) -> NDArray[Any]:
    """Partial sums are made from the totals as wide as they are."""
    if not isinstance(datatype, ScalarType):
        return totals
    if datatype.dtype.kind in "mM":
        return totals.astype(datatype.dtype)
    return totals.astype(datatype.dtype, copy=False) if fold.gives == "value" else totals
