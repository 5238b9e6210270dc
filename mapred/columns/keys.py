"""The one encoding of keys, for grouping and for sorting: a word or a byte string for each row.

A lone number is a word, and a lone byte string is itself. All else is in the row format of `kernels/row_format.h`.
Encoded keys are equal exactly when the rows are, with one zero and one NaN.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Binary, Column, Dictionary, Primitive, Struct, array_of, binary_of
from mapred.columns.nested import List, Nullable
from mapred.kernels import row_format, strings
from mapred.kernels.row_format import BYTES, FLOAT, INTEGER, LIST, NULLABLE, STRUCT

Hashes: TypeAlias = NDArray[np.uint64]

_FEWEST_COMBINED = 4096  # `_encoded_combinations` takes only a column of so many rows or more,
_ROWS_PER_COMBINATION = 4  # and with at least so many rows for each combination.
_SIGN = np.uint64(1 << 63)
_MOST_BYTES = {INTEGER: 9, FLOAT: 8, BYTES: 1, NULLABLE: 1, LIST: 1, STRUCT: 0}
"""The most that the row format takes for a row of each kind, beside the bytes or items inside it."""


class _FormatNode(NamedTuple):
    """One column of a tree of columns, as the kernel of the row format takes it."""

    kind: int
    size: int
    """The number of nodes in its subtree."""
    rows: Any = None
    """The column's array of numbers, validity flags or spans."""
    data: Any = None
    """What the spans of byte strings point into."""


def encode_keys(column: Column) -> Column:
    """Encode keys for grouping. `decode_keys` is the inverse."""
    lone = _lone(column)
    if lone is None:
        return _encoded_combinations(column) or _encoded(_simplified(column))
    if isinstance(lone, Binary):
        return lone

    array = lone.array
    if array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):  # All NaNs become the same one, and adding 0 turns -0.0 into 0.0.
            array = np.where(np.isnan(array), np.nan, array.astype(np.float64, copy=False) + 0)
    if array.itemsize != 8:
        array = array.astype(np.int64)
    return Primitive(array.view(np.uint64))


def decode_keys(encoded: Column, like: Column) -> Column:
    """Decode the result of `encode_keys` into rows with the layout of `like`."""
    if not len(encoded):
        return like[:0]

    lone = _lone(like)
    if isinstance(lone, Binary):
        return like.with_leaves(iter([encoded]))
    if lone is not None:
        numbers = _numbers_of_words(array_of(encoded), lone.array.dtype)
        return like.with_leaves(iter([Primitive(numbers)]))

    simple = _simplified(like)
    binary = binary_of(encoded)
    layout = [(node.kind, node.size) for node in _nodes(simple)]
    data, arrays = row_format.decode(layout, binary.data, binary.spans)
    return _decoded(like, data, iter(arrays))


def _numbers_of_words(words: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Turn the words that `encode_keys` made of lone numbers back into numbers of this dtype."""
    if dtype.itemsize == 8:
        return words.view(dtype)
    wide = np.float64 if dtype.kind == "f" else np.int64
    return words.view(wide).astype(dtype, copy=False)


def ordered_keys(column: Column) -> Column:
    """Encode keys for sorting, as words or byte strings in their order. Null comes first, and NaN and NaT last."""
    lone = _lone(column)
    if lone is None:
        return _encoded(_simplified(column))
    if isinstance(lone, Binary):
        return lone

    array = _widened(lone.array)
    if array.dtype.kind == "f":
        return Primitive(row_format.ordered_floats(array))
    return Primitive(array.view(np.uint64) ^ _SIGN)


def encode_rows(column: Column) -> Column:
    """Do as `encode_keys`, but keep apart rows that differ in any bit, as 0.0 and -0.0 do."""
    return encode_keys(_as_bits(column))


def hashes_of(encoded: Column) -> Hashes:
    """Give a 64-bit hash of each encoded key."""
    if isinstance(encoded, Binary):
        return strings.hash_spans(encoded.data, encoded.spans)
    return strings.hash_words(array_of(encoded))


def _lone(column: Column) -> Primitive | Binary | None:
    """Give a column's only field, if it has just one and that is a real number or a byte string."""
    first, *others = column.leaves()
    if others:
        return None
    if isinstance(first, Primitive) and first.array.ndim == 1 and first.array.dtype.kind not in "cV":
        return first
    return first if isinstance(first, Binary) else None


def _encoded_combinations(column: Column) -> Dictionary | None:
    """Encode each combination of the fields' values just once, or give None if there are too many.

    This suits fields with few values, such as a category and a year.
    """
    if len(column) < _FEWEST_COMBINED:
        return None

    leaves = column.leaves()
    choices: list[Column] = []  # the values of each leaf
    most = len(column) // _ROWS_PER_COMBINATION
    for leaf in leaves:
        values = _few_values(leaf, most)
        if values is None:
            return None
        choices.append(values)
        most //= len(values)

    # A row's index is a number with one digit for each leaf.
    indices = np.zeros(len(column), np.int32)
    for leaf, values in zip(leaves, choices, strict=True):
        indices *= len(values)
        indices += _places_among(values, leaf)

    picks = np.indices(list(map(len, choices))).reshape(len(choices), -1)
    combinations = column.with_leaves(values[rows] for values, rows in zip(choices, picks, strict=True))
    return Dictionary(_encoded(_simplified(combinations)), indices)


def _few_values(leaf: Column, most: int) -> Column | None:
    """Give a dictionary's values or a range of integers or dates, and any null last, unless they are over `most`."""
    if isinstance(leaf, Nullable):
        present = _few_values(leaf.values, most - 1)
        if present is None:
            return None
        places = np.arange(len(present) + 1)
        return Nullable(places < len(present), present[places % len(present)])
    if isinstance(leaf, Dictionary):
        return leaf.values if len(leaf.values) <= most else None

    if not (isinstance(leaf, Primitive) and leaf.is_words and leaf.array.dtype.kind in "iM"):
        return None
    numbers = leaf.array.view(np.int64)
    if abs(int(numbers[0]) - int(numbers[-1])) >= most:  # Most columns fail here, at no cost.
        return None
    least = int(numbers.min())
    greatest = int(numbers.max())
    size = greatest - least + 1
    if size > most:
        return None
    return Primitive((least + np.arange(size)).view(leaf.array.dtype))


def _places_among(values: Column, leaf: Column) -> NDArray[np.int32]:
    """Find each row of a column among its `_few_values`."""
    if isinstance(values, Nullable) and isinstance(leaf, Nullable):
        null_place = np.int32(len(values) - 1)
        return np.where(leaf.valid, _places_among(values.values, leaf.values), null_place)
    if isinstance(leaf, Dictionary):
        return leaf.indices
    places: NDArray[np.int32] = _low_bits(leaf) - _low_bits(values)[0]
    return places


def _low_bits(numbers: Column) -> NDArray[np.int32]:
    """Give the low 32 bits of 8-byte integers or dates, which are enough for a small difference."""
    return array_of(numbers).view(np.int64).astype(np.int32)


def _as_bits(column: Column) -> Column:
    """Give the column with each float and complex number viewed as its bits."""
    if isinstance(column, Primitive) and column.array.dtype.kind in "fc":
        array = np.ascontiguousarray(column.array)
        bits = f"i{array.itemsize}" if array.itemsize <= 8 else "V16"
        return Primitive(array.view(bits))
    return column.with_children(list(map(_as_bits, column.children)))


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    """Turn numbers, dates or durations into int64 or float64 values that have the same order."""
    if array.dtype.kind in "mM":
        array = array.view(np.int64) - 1  # NaT is the least integer, and wraps around to the greatest.
    elif array.dtype == np.uint64:
        array = (array ^ _SIGN).view(np.int64)
    wide = np.float64 if array.dtype.kind == "f" else np.int64
    return array.astype(wide, copy=False)


def _narrowed(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Turn the result of `_widened` back into values of this dtype."""
    if dtype.kind in "mM":
        array = (array + 1).view(dtype)
    elif dtype == np.uint64:
        array = array.view(np.uint64) ^ _SIGN
    return array.astype(dtype, copy=False)


def _simplified(column: Column) -> Column:
    """Give the rows in the layouts that the row format has.

    An array becomes a list, and a complex number or a 128-bit integer becomes a pair.
    """
    if isinstance(column, List):
        column = column.dense()
    if not isinstance(column, Primitive):
        return column.with_children(list(map(_simplified, column.children)))

    array = column.array
    if array.ndim > 1:
        offsets = np.arange(len(array) + 1) * (column.width // array.itemsize)
        return List.from_offsets(offsets, _simplified(Primitive(array.reshape(-1))))
    if array.dtype.kind == "c":
        array = np.where(np.isnan(array), np.nan, array)
        return _simplified(Struct(Primitive(array.real), Primitive(array.imag)))
    if array.dtype.kind == "V":
        low, high = column.data.view(np.uint64).reshape(-1, 2).T
        return _simplified(Struct(Primitive(high.view(np.int64)), Primitive(low)))
    return Primitive(np.ascontiguousarray(_widened(array)))


def _nodes(column: Column) -> list[_FormatNode]:
    """Describe a simplified column for the kernel, as a node for each column of its tree, in pre-order."""
    if isinstance(column, Primitive):
        kind = FLOAT if column.array.dtype.kind == "f" else INTEGER
        return [_FormatNode(kind, size=1, rows=column.array)]
    if isinstance(column, Binary):
        return [_FormatNode(BYTES, size=1, rows=column.spans, data=column.data)]

    inner = [node for child in column.children for node in _nodes(child)]
    size = 1 + len(inner)
    if isinstance(column, Nullable):
        return [_FormatNode(NULLABLE, size, rows=np.ascontiguousarray(column.valid)), *inner]
    if isinstance(column, List):
        return [_FormatNode(LIST, size, rows=column.spans), *inner]
    return [_FormatNode(STRUCT, size), *inner]


def _encoded(simple: Column) -> Binary:
    """Encode the rows of a simplified column in the row format."""
    nodes = _nodes(simple)
    most_bytes = 0
    for node in nodes:
        if node.rows is not None:
            most_bytes += _MOST_BYTES[node.kind] * len(node.rows)
        if node.kind in (BYTES, LIST):
            most_bytes += 2 * strings.total_length(node.rows)  # Any byte may need an escape.
    data, spans = row_format.encode(list(nodes), len(simple), most_bytes)
    return Binary(data, spans, contiguous=True)


def _decoded(like: Column, data: NDArray[np.uint8], arrays: Iterator[NDArray[Any]]) -> Column:
    """Build a column with the layout of `like` from the arrays that the kernel has decoded, one for each node.

    This is the inverse of `_simplified` and `_nodes`.
    """
    array = next(arrays)
    if isinstance(like, Binary):
        return Binary(data, array)
    if not isinstance(like, Primitive):
        children = [_decoded(child, data, arrays) for child in like.children]
        if isinstance(like, Nullable):
            return Nullable.of_present(array, *children)
        if isinstance(like, List):
            return List(array, children[0], dense=True)
        return Struct(*children)

    dtype = like.array.dtype
    if like.array.ndim > 1:
        elements = array_of(_decoded(Primitive(np.empty(0, dtype)), data, arrays))
        unknown_size = -1 if len(array) else 0  # numpy works out an axis whose size `like` does not show.
        shape = [size or unknown_size for size in like.array.shape[1:]]
        return Primitive(elements.reshape(len(array), *shape))
    if dtype.kind == "c":
        real = next(arrays)
        imaginary = next(arrays)
        return Primitive(np.column_stack([real, imaginary]).view(np.complex128)[:, 0].astype(dtype))
    if dtype.kind == "V":
        high = next(arrays).view(np.uint64)
        low = next(arrays).view(np.uint64) ^ _SIGN
        return Primitive(np.column_stack([low, high]).view(dtype)[:, 0])
    return Primitive(_narrowed(array, dtype))
