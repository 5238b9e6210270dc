"""Python's order for every type, made total: None first, NaN last, and enums as they were defined."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Column, Ints, Primitive, Struct, array_of, offsets_of
from mapred.columns.keys import ordered_keys
from mapred.columns.nested import List
from mapred.errors import UsageError
from mapred.kernels import sort
from mapred.types.containers import MapType, MsgpackType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.documents import is_free_form
from mapred.types.nested import ListType
from mapred.types.records import StructType, pair_of
from mapred.types.scalars import FLOAT, INT
from mapred.types.strings import BINARY, PathType

_ANY_ELEMENT = StructType([FLOAT, INT, FLOAT, BINARY])  # what `_elements` gives for each element of an array


@dataclass(frozen=True)
class Order:
    """An order of rows, by their encoded keys. Equal rows keep their places, also in reverse."""

    keys: Callable[[Column], Column]
    """Gives the keys that stand for a column's rows in `argsort` and `search`."""
    reverse: bool = False
    kept: Callable[[Column], Column] = field(default=lambda column: column)
    """Gives the part of the rows that is still wanted once they are in order."""

    @staticmethod
    def of(datatype: DataType, reverse: bool = False) -> "Order":
        """Give the order of a type's own values."""
        return Order(partial(sort_keys, datatype), reverse)

    def argsort(self, keys: Column) -> Ints:
        """Give the row numbers of some keys, in sorted order."""
        rows, _ = sort.argsort(_arrays(keys), self.reverse)
        return rows

    def search(self, bounds: Column, keys: Column) -> NDArray[np.int32]:
        """For each key, give twice the number of sorted bounds before it, plus 1 if the next bound is equal to it."""
        return sort.search(_arrays(bounds), _arrays(keys), self.reverse)

    def sorted_rows(self, column: Column) -> Ints:
        """Give the row numbers of a column, in sorted order."""
        return self.argsort(self.keys(column))


def sort_keys(datatype: DataType, column: Column) -> Column:
    """Encode each row as a word or a byte string. These compare as the rows do, also between columns."""
    return ordered_keys(_comparable(datatype, column))


def sorted_rows(datatype: DataType, column: Column) -> Ints:
    """Give the row numbers of a column, in a stable sorted order."""
    return Order.of(datatype).sorted_rows(column)


def dense_rank(datatype: DataType, column: Column) -> Ints:
    """Give each row's place in the order, from 0 and with no gaps. Equal rows share one."""
    rows, rises = sort.argsort(_arrays(sort_keys(datatype, column)), reverse=False)
    places = np.empty(len(rows), np.int64)
    places[rows] = rises.cumsum()
    return places


def compare(datatype: DataType, column: Column, others: Column) -> NDArray[np.int8]:
    """Give -1, 0 or 1 as each row is before, equal to or after the same row of `others`, or its only row."""
    return sort.compare(_arrays(sort_keys(datatype, column)), _arrays(sort_keys(datatype, others)))


def path_parts(path: PurePath) -> list[bytes]:
    """Give the parts by which a path is compared. From Python 3.12 the root is an empty part, and not a slash."""
    parts = path.parts if sys.version_info < (3, 12) else str(path).split("/")
    return [part.encode(errors="surrogatepass") for part in parts]


def _arrays(keys: Column) -> tuple[NDArray[Any], ...]:
    """Give encoded keys as the sort kernels take them: the spans and data of byte strings, or one array of words."""
    arrays = (keys.spans, keys.data) if isinstance(keys, Binary) else (array_of(keys),)
    return tuple(map(np.ascontiguousarray, arrays))


def _comparable(datatype: DataType, column: Column) -> Column:
    """Give the column with a list in place of each value whose bytes do not sort as the value does."""
    return datatype.replaced(column, (MsgpackType, PathType), _as_lists)


def _as_lists(datatype: DataType, column: Column) -> Column:
    """Turn sets, dicts, paths or arrays with no Shape into lists that sort as they do. Free-form JSON is refused."""
    if is_free_form(datatype) and len(column):
        raise UsageError(f"{datatype.name} holds any JSON, which has no order; go by a field, as with sort(key=...)")
    if is_free_form(datatype):
        return column

    values = datatype.decode(column)
    if isinstance(datatype, SetType):
        return _sorted_lists(datatype.item, list(map(list, values)))
    if isinstance(datatype, MapType):
        return _sorted_lists(pair_of(datatype.key, datatype.value), [list(value.items()) for value in values])
    if not isinstance(datatype, NdArrayType):  # They are paths.
        return ListType(list, BINARY).encode(map(path_parts, values))

    if datatype.dtype is None:
        return ListType(list, _ANY_ELEMENT).encode(map(_elements, values))
    elements = np.concatenate([np.empty(0, datatype.dtype), *(array.reshape(-1) for array in values)])
    return List.from_offsets(offsets_of([array.size for array in values]), Primitive(elements))


def _sorted_lists(item: DataType, lists: list[list[Any]]) -> Column:
    """Make a column of these lists, with the items of each one in sorted order."""
    items = item.encode(value for each in lists for value in each)
    items = _comparable(item, items)
    lengths = list(map(len, lists))
    # Sort by the number of each item's list, and then by the item.
    list_numbers = np.arange(len(lists))
    order = Order(ordered_keys).sorted_rows(Struct(Primitive(np.repeat(list_numbers, lengths)), items))
    return List.from_offsets(offsets_of(lengths), items[order])


def _elements(array: NDArray[Any]) -> list[tuple[float, int, float, bytes]]:
    """Give a tuple for each element of an array, so that arrays of different dtypes can be compared.

    It holds the element's real part as a float, what that rounding lost, its imaginary part, and its text.
    """
    kind = array.dtype.kind
    flat = array.reshape(-1)
    if kind == "S":
        return [(0.0, 0, 0.0, data) for data in flat.tolist()]
    if kind == "U":
        return [(0.0, 0, 0.0, text.encode(errors="surrogatepass")) for text in flat.tolist()]
    if kind in "fc":
        return [(float(number.real), 0, float(number.imag), b"") for number in flat]
    if kind in "mM":
        flat = flat.astype(np.int64)
    return [(float(integer), integer - int(float(integer)), 0.0, b"") for integer in flat.tolist()]
