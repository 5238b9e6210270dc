"""What the readers of HDF5 and .npy share: limits on the size of rows, and checks for transposed arrays."""

from collections.abc import Iterable, Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from mapred.columns.column import BATCH_BYTES, SPAN_BYTES
from mapred.errors import BadValue
from mapred.storage.memory import Memory
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import NdArrayType
from mapred.types.datatype import LONGEST_VALUE, DataType
from mapred.types.fields import Field, is_vector
from mapred.types.nested import required
from mapred.types.scalars import ScalarType

ArrayShape = tuple[int, ...]

USUAL_SPARE = 2
"""How many columns a record type often leaves unread, such as an edge's weight and time."""
OTHERS_ASKED = 8
"""How many other files of the input are asked whether an array that looks transposed is merely short."""

_BASE_LIMIT = 16 << 20
_BATCH_BYTES_PER_FIELD = 4 << 10  # Each field of a batch takes a few calls, which a few rows would not repay.
_LARGEST_BATCH = 4 << 20
_MOST_SPARE = 64  # An array of very few rows looks transposed only if it has more unread columns than this.


def size_limit(memory: Memory) -> int:
    """Give the most bytes in a row or a chunk, which must be read whole. HDF5 holds a chunk up to three times."""
    return min(_BASE_LIMIT + memory.budget // 4, LONGEST_VALUE)


def too_large(what: str, nbytes: int, limit: int, remedy: str) -> BadValue:
    """The error for a row or a chunk that is past `size_limit`."""
    if nbytes <= LONGEST_VALUE:
        megabytes = ceil(4 * (nbytes - _BASE_LIMIT) / 2**20)
        remedy += f", or raise --memory to {megabytes}M"
    return BadValue(f"{what} takes {nbytes:,} bytes, which is past the limit of {limit >> 20:,} MiB; {remedy}")


def dtype_of(datatype: DataType) -> np.dtype[Any] | None:
    """The dtype of a number, a time or an array, if its type declares one."""
    return datatype.dtype if isinstance(datatype, ScalarType | FixedArrayType | NdArrayType) else None


def element_bytes(datatype: DataType) -> int:
    """The most that one stored element takes in a column of this type, beside any text that it holds."""
    if datatype.children:
        return max(map(element_bytes, datatype.children))
    dtype = dtype_of(datatype)
    return SPAN_BYTES if dtype is None else dtype.itemsize


def default_bytes(fields: Iterable[Field]) -> int:
    """Give the bytes that these fields, which have no column in the file, add to each row."""
    return sum(field.without_column(1).nbytes for field in fields)


def batch_rows(row_bytes: int, fields: int) -> int:
    """How many rows to convert at once."""
    wanted_bytes = max(BATCH_BYTES, fields * _BATCH_BYTES_PER_FIELD)
    nbytes = min(wanted_bytes, _LARGEST_BATCH)
    return max(1, nbytes // max(1, row_bytes))


def numbers_in(field: Field) -> int | None:
    """How many numbers a field takes from each row, if its type decides that."""
    datatype = required(field.datatype)
    if is_vector(datatype) or isinstance(datatype, ScalarType):
        return field._replace(datatype=datatype).width
    return None


def fits_only_transposed(shape: ArrayShape, needed: int) -> bool:
    """Whether an array has the `needed` numbers of a record in each column, and not in each row."""
    if len(shape) <= 1:
        return False
    numbers_in_column = prod(shape[:-1])
    numbers_in_row = prod(shape[1:])
    return numbers_in_column == needed and numbers_in_row not in (0, needed)


def looks_transposed(shape: ArrayShape, needed: int) -> bool:
    """Whether taking the first `needed` columns of this array would likely leave out records, and not spare fields."""
    if len(shape) != 2:
        return False
    rows, width = shape
    if rows == needed:
        return width > needed
    if rows < needed:  # Its transpose would not make records either.
        return rows > 0 and width > needed + _MOST_SPARE
    return width >= rows and width > needed + USUAL_SPARE


def is_short_part(shape: ArrayShape, needed: int, others: Iterable[Sequence[int]]) -> bool:
    """Tell whether an array that looks transposed is merely short.

    It is if another part of the input, whose shape is in `others`, has as many columns and does not look transposed.
    """
    for other in map(tuple, others):
        if other[1:] == shape[1:] and other[0] > needed and not looks_transposed(other, needed):
            return True
    return False


def transposed(what: str, shape: ArrayShape, needed: int) -> BadValue:
    """The error for an array whose records seem to be its columns."""
    return BadValue(
        f"{what} has the shape {shape}, but a record takes {needed} of a row's {prod(shape[1:]):,} numbers, so it "
        "looks transposed (as Fortran, MATLAB and Julia store arrays) or like a dense matrix; save its transpose or, "
        "if its rows are the records, declare all of their columns, such as by a last array with Shape(None)"
    )
