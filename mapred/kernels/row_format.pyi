from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = NDArray[np.uint8]
_Spans: TypeAlias = NDArray[np.int64]

INTEGER: int
FLOAT: int
BYTES: int
NULLABLE: int
LIST: int
STRUCT: int

def encode(columns: list[tuple[int, int, Any, Any]], count: int, most_bytes: int) -> tuple[_Data, _Spans]:
    """Encode `count` rows as byte strings that take up to `most_bytes` in all, and give their data and spans.

    The columns are a tree in pre-order. Each is its kind, the size of its subtree, its contiguous array of int64,
    float64, bools or spans, and for BYTES the data.
    """

def decode(layout: list[tuple[int, int]], data: _Data, spans: _Spans) -> tuple[_Data, list[NDArray[Any]]]:
    """Decode rows. Give the data of all BYTES columns, and each column's array.

    `layout` has each column's kind and the size of its subtree. The column below a NULLABLE has only the valid rows.
    """

def ordered_floats(values: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Give words in the order of the floats, with one zero, and one NaN that comes last."""
