"""Python's order for every type, made total: None first, NaN last, and enums as they were defined."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Column, Ints, Primitive, array_of, binary_of, offsets_of
from mapred.columns.keys import ordered_keys
from mapred.columns.nested import List
from mapred.kernels import strings
from mapred.types.containers import MapType, MsgpackType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.nested import ListType
from mapred.types.records import StructType, pair_of
from mapred.types.scalars import FLOAT, INT
from mapred.types.strings import BINARY, PathType

_ANY_ELEMENT = StructType([FLOAT, INT, FLOAT, BINARY])


def sort_keys(datatype: DataType, column: Column) -> Column:
    """A word or a byte string for each row, which compare as the rows do, also between columns."""
    return ordered_keys(_comparable(datatype, column))


def dense_rank(datatype: DataType, column: Column) -> Ints:
    """Each row's place in the order, from 0 and with no gaps. Equal rows share one."""
    keys = sort_keys(datatype, column)
    if isinstance(keys, Binary):
        return strings.dense_rank(keys.data, keys.spans)  # UTF-8 sorts as its code points do.
    return np.unique(array_of(keys), return_inverse=True)[1]


def compare(datatype: DataType, column: Column, others: Column) -> NDArray[np.int8]:
    """-1, 0 or 1 as each row is before, equal to or after the same row of `others`, or its only one."""
    keys, other_keys = sort_keys(datatype, column), sort_keys(datatype, others)
    if isinstance(keys, Binary):
        return strings.compare(keys.data, keys.spans, binary_of(other_keys).data, binary_of(other_keys).spans)
    words, other_words = array_of(keys), array_of(other_keys)
    signs: NDArray[np.int8] = (words > other_words).view(np.int8) - (words < other_words).view(np.int8)
    return signs


def sorted_rows(datatype: DataType, column: Column) -> Ints:
    """The stable order that sorts a column."""
    return argsorted(dense_rank(datatype, column))


def argsorted(numbers: Ints) -> Ints:
    """A stable argsort. Each row rides in its number's low bits, as a plain sort is several times faster."""
    if not len(numbers):
        return np.arange(0)
    packed, row_bits = (numbers - numbers.min()).view(np.uint64), len(numbers).bit_length()
    lost = max(0, int(packed.max()).bit_length() + row_bits - 64)
    packed >>= lost
    packed <<= row_bits
    packed |= np.arange(len(numbers), dtype=np.uint64)
    packed.sort()
    packed &= (1 << row_bits) - 1
    rows: Ints = packed.view(np.int64)
    if lost and ((nearly := numbers[rows])[1:] < nearly[:-1]).any():
        rows = rows[np.argsort(nearly, kind="stable")]
    return rows


def _comparable(datatype: DataType, column: Column) -> Column:
    """The column with a list in place of each value whose bytes are not in its order."""
    return datatype.replaced(column, (MsgpackType, PathType), _as_lists)


def _as_lists(datatype: DataType, column: Column) -> Column:
    values = datatype.decode(column)
    if isinstance(datatype, SetType):
        return _sorted_lists(datatype.item, list(map(list, values)))
    if isinstance(datatype, MapType):
        return _sorted_lists(pair_of(datatype.key, datatype.value), [list(value.items()) for value in values])
    if not isinstance(datatype, NdArrayType):
        # Paths compare by their parts. From Python 3.12 the root is an empty part, and no longer a slash.
        parts = (path.parts if sys.version_info < (3, 12) else str(path).split("/") for path in values)
        return ListType(list, BINARY).encode([part.encode(errors="surrogatepass") for part in each] for each in parts)
    if datatype.dtype is None:
        return ListType(list, _ANY_ELEMENT).encode(map(_elements, values))
    elements = np.concatenate([np.empty(0, datatype.dtype), *(array.reshape(-1) for array in values)])
    return List.from_offsets(offsets_of([array.size for array in values]), Primitive(elements))


def _sorted_lists(item: DataType, lists: list[list[Any]]) -> Column:
    items, lengths = item.encode(value for each in lists for value in each), list(map(len, lists))
    order = np.lexsort([dense_rank(item, items), np.repeat(np.arange(len(lists)), lengths)])
    return List.from_offsets(offsets_of(lengths), _comparable(item, items[order]))


def _elements(array: NDArray[Any]) -> list[tuple[float, int, float, bytes]]:
    """For an array of any dtype: each element's real part, what rounding that lost, its imaginary part, or its text."""
    kind, flat = array.dtype.kind, array.reshape(-1)
    if kind in "SU":
        return [(0.0, 0, 0.0, text if kind == "S" else text.encode(errors="surrogatepass")) for text in flat.tolist()]
    if kind in "fc":
        return [(float(number.real), 0, float(number.imag), b"") for number in flat]
    return [(float(n), n - int(float(n)), 0.0, b"") for n in (flat.astype(np.int64) if kind in "mM" else flat).tolist()]
