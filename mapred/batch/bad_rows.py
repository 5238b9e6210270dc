"""Errors that tell which rows they are about, so that a reader can skip many bad rows at the price of one error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Bools, Column, Ints, offsets_of
from mapred.errors import BadValue
from mapred.types.arrays import FixedArrayType
from mapred.types.datatype import DataType
from mapred.types.nested import OptionalType, required
from mapred.types.records import StructType
from mapred.types.scalars import ScalarType
from mapred.types.temporal import TemporalType

T = TypeVar("T")


class BadRows(BadValue):
    """Some of the rows that a function was given do not fit, and the message is about one of them.

    Each row in the mask `rows` would be refused on its own too. Others may also be bad. A caller that passed on other
    rows than it was given, such as the items of lists, must do so inside `rows_mapped`.
    """

    def __init__(self, complaint: object, rows: Bools) -> None:
        super().__init__(str(complaint))
        self.rows = rows


def prefixed(place: str, error: BadValue) -> BadValue:
    """Make the same error, about the same rows, with a place such as a column in front of its message."""
    message = f"in {place}, {error}"
    return BadRows(message, error.rows) if isinstance(error, BadRows) else BadValue(message)


@contextmanager
def rows_mapped(outer_rows: Callable[[Bools], Bools]) -> Iterator[None]:
    """Turn the mask of any BadRows that is raised inside into a mask of the caller's own rows."""
    try:
        yield
    except BadRows as error:
        raise BadRows(error, outer_rows(error.rows)) from None


def among(picked: Bools | None) -> AbstractContextManager[None]:
    """Turn the mask of a BadRows about only the `picked` rows into a mask of all rows. None picks all."""

    def spread(bad: Bools) -> Bools:
        if picked is None:
            return bad
        rows = np.zeros(len(picked), np.bool_)
        rows[picked] = bad
        return rows

    return rows_mapped(spread)


def lists_with(items: Bools, offsets: Ints) -> Bools:
    """Find the lists that hold any of the marked items."""
    return np.diff(offsets_of(items)[offsets]) > 0


def each_field(convert: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """Convert the fields of some rows, as `map` would. The first error is raised with the bad rows of all fields."""
    columns = []
    first_error: BadRows | None = None
    for field_arguments in zip(*arguments, strict=True):
        try:
            columns.append(convert(*field_arguments))
        except BadRows as error:
            first_error = error if first_error is None else BadRows(first_error, first_error.rows | error.rows)
    if first_error is not None:
        raise first_error
    return columns


def encoded(datatype: DataType, values: Sequence[T], load: Callable[[T], Any] = lambda value: value) -> Column:
    """Encode a row for each value, once it has been through `load`."""
    try:
        return datatype.encode(map(load, values))
    except BadValue as error:
        raise BadRows(error, _refused(datatype, values, load)) from None


def _refused(datatype: DataType, values: Sequence[T], load: Callable[[T], Any]) -> Bools:
    """Find the values that cannot be loaded or do not fit a type, by trying each on its own."""
    rows = np.zeros(len(values), np.bool_)
    for row, value in enumerate(values):
        try:
            datatype.plain(load(value))
        except BadValue:
            rows[row] = True
    return rows


def from_array(datatype: DataType, array: NDArray[Any]) -> Column:
    """Convert an array as `datatype.from_array` does, but raise a BadRows that tells which rows do not fit."""
    has_object_rows = array.dtype.kind == "O" and array.ndim == 1
    if has_object_rows and not isinstance(required(datatype), FixedArrayType | StructType):
        return encoded(datatype, array.tolist())
    try:
        return datatype.from_array(array)
    except BadValue as error:
        raise BadRows(error, _unfit(datatype, array)) from None


def _unfit(datatype: DataType, array: NDArray[Any]) -> Bools:
    """Find rows of numbers or times that a type surely cannot hold."""
    inner = required(datatype)
    if not isinstance(inner, ScalarType | FixedArrayType):
        return np.zeros(len(array), np.bool_)

    kinds = array.dtype.kind + inner.dtype.kind  # For example, "if" is from signed integers to floats.
    with np.errstate(all="ignore"):
        if kinds in ("ii", "iu", "ui", "uu"):
            limits = np.iinfo(inner.dtype)
            unfit = (array < limits.min) | (array > limits.max)
        elif kinds == "ff":
            unfit = np.isinf(array.astype(inner.dtype)) & ~np.isinf(array)
        elif kinds in ("if", "uf"):
            unfit = array.astype(inner.dtype).astype(array.dtype) != array
        elif kinds in ("MM", "mm"):
            unfit = _unfit_times(datatype, inner.dtype, array)
        else:
            is_wrong_kind = kinds in ("fi", "fu") or (kinds[0] in "iuf" and kinds[1] in "bMm")
            return np.full(len(array), is_wrong_kind)
    return np.asarray(unfit.any(axis=tuple(range(1, array.ndim))))


def _unfit_times(datatype: DataType, dtype: np.dtype[Any], array: NDArray[Any]) -> Bools:
    """Find the times or durations that change when they are cast to `dtype`, or are out of the type's range."""
    try:
        converted = array.astype(dtype)
        unfit: Bools = converted.astype(array.dtype) != array
    except OverflowError:  # numpy does not say for which.
        return np.zeros(array.shape, np.bool_)
    inner = required(datatype)
    if isinstance(inner, TemporalType):
        ticks = converted.view(np.int64)
        unfit |= (ticks < inner.least) | (ticks > inner.most)
    if isinstance(datatype, OptionalType | FixedArrayType):
        unfit &= ~np.isnat(array)
    return unfit
