"""Types that differ only in where they allow None, as the keys of a join's two sides may."""

from collections.abc import Callable

import numpy as np

from mapred.columns.column import Bools, Column, offsets_of
from mapred.columns.nested import list_of, nullable_of
from mapred.types.datatype import DataType
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType


def widest(first: DataType, second: DataType) -> DataType:
    """`first`, allowing None wherever either does. The two must be compatible once they are `never_null`."""
    return _merged(first, second, lambda one, other: one or other)


def narrowest(first: DataType, second: DataType) -> DataType:
    """`first`, allowing None only where both do. The two must be compatible once they are `never_null`."""
    return _merged(first, second, lambda one, other: one and other)


def never_null(datatype: DataType) -> DataType:
    """The type with no `| None` at any depth."""
    return _merged(datatype, datatype, lambda one, other: False)


def _merged(first: DataType, second: DataType, allows_none: Callable[[bool, bool], bool]) -> DataType:
    merged = required(first)
    if isinstance(merged, StructType | ListType):
        both = zip(merged.children, required(second).children, strict=True)
        children = [_merged(one, other, allows_none) for one, other in both]
        if isinstance(merged, ListType):
            merged = ListType(merged.cls, *children)
        else:
            merged = StructType(children, merged.cls, merged.names, merged.labels)
    return OptionalType(merged) if allows_none(first is not required(first), second is not required(second)) else merged


def narrowed(column: Column, given: DataType, wanted: DataType) -> tuple[Bools, Column]:
    """Which rows fit a type that allows None in fewer places, and all rows in its layout. Misfits hold anything."""
    if isinstance(given, OptionalType):
        nullable = nullable_of(column)
        fits, values = narrowed(nullable.values, given.inner, required(wanted))
        if isinstance(wanted, OptionalType):
            return fits | ~nullable.valid, nullable.with_children([values])
        return fits & nullable.valid, values
    if isinstance(given, ListType):
        lists = list_of(column).dense()
        fits, items = narrowed(lists.items, given.item, wanted.children[0])
        misfits = offsets_of(~fits).take(lists.spans)
        return misfits[:, 0] == misfits[:, 1], lists.with_children([items])
    if isinstance(given, StructType):
        masks, fields = zip(*map(narrowed, column.children, given.children, wanted.children), strict=True)
        return np.logical_and.reduce(masks), column.with_children(fields)
    return np.ones(len(column), np.bool_), column
