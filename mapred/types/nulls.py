"""Types that differ only in where they allow None, as the keys of a join's two sides may."""

from collections.abc import Callable

import numpy as np

from mapred.columns.column import Bools, Column, offsets_of
from mapred.columns.nested import list_of, nullable_of
from mapred.types.datatype import DataType
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType


def widest(first: DataType, second: DataType) -> DataType:
    """Give `first`, allowing None wherever either type does. The two must be compatible once they are `never_null`."""
    return _merged(first, second, lambda one, other: one or other)


def narrowest(first: DataType, second: DataType) -> DataType:
    """Give `first`, allowing None only where both types do. The two must be compatible once they are `never_null`."""
    return _merged(first, second, lambda one, other: one and other)


def never_null(datatype: DataType) -> DataType:
    """Give the same type with no `| None` at any depth."""
    return _merged(datatype, datatype, lambda one, other: False)


def _merged(first: DataType, second: DataType, allows_none: Callable[[bool, bool], bool]) -> DataType:
    """Rebuild `first`. At each place, `allows_none` is told whether each type is optional, and decides for the new."""
    merged = required(first)
    if isinstance(merged, StructType | ListType):
        both = zip(merged.children, required(second).children, strict=True)
        children = [_merged(one, other, allows_none) for one, other in both]
        if isinstance(merged, ListType):
            merged = ListType(merged.cls, *children)
        else:
            merged = StructType(children, merged.cls, merged.names, merged.labels)

    if allows_none(isinstance(first, OptionalType), isinstance(second, OptionalType)):
        return OptionalType(merged)
    return merged


def narrowed(column: Column, given: DataType, wanted: DataType) -> tuple[Bools, Column]:
    """Convert a column to a `wanted` type that allows None in fewer places than the `given` one.

    It gives a mask of the rows that fit, and all rows in the new layout. A row that does not fit may hold anything.
    """
    if isinstance(given, OptionalType):
        nullable = nullable_of(column)
        fits, values = narrowed(nullable.values, given.inner, required(wanted))
        if isinstance(wanted, OptionalType):
            return fits | ~nullable.valid, nullable.with_children([values])
        return fits & nullable.valid, values

    if isinstance(given, ListType):
        lists = list_of(column).dense()
        fits, items = narrowed(lists.items, given.item, wanted.children[0])
        misfits_before = offsets_of(~fits).take(lists.spans)  # how many come before each list's start, and its stop
        return misfits_before[:, 0] == misfits_before[:, 1], lists.with_children([items])

    if isinstance(given, StructType):
        masks, fields = zip(*map(narrowed, column.children, given.children, wanted.children), strict=True)
        return np.logical_and.reduce(masks), column.with_children(fields)
    return np.ones(len(column), np.bool_), column
