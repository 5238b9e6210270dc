from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = NDArray[np.uint8]
_Ints: TypeAlias = NDArray[np.int64]
_Bools: TypeAlias = NDArray[np.bool_]

ABSENT: int
"""The start of the span of a member that an object lacks. The span of a null starts at -1."""

def cells(kind: str, data: _Data, spans: _Ints, padding: int, point: int, scale: int) -> tuple[_Data, _Bools]:
    """Give the bytes of each cell's value, as a column holds it, and which cells are plain enough to have one.

    `kind` is integer, real, decimal, date, datetime, instant, time, duration or uuid. The byte `padding` is ignored at
    both ends of a cell, `point` is the decimal mark, and `scale` is a decimal's.
    """

def unescaped(data: _Data, spans: _Ints) -> bool:
    """Undo the escapes of the strings that a scan found, in place. Give False if one holds a lone surrogate."""

class JsonSchema:
    """A tree of the places in a JSON text whose values are wanted, and a parser that finds those values."""

    def __init__(self, nodes: list[tuple[str, bool, bool, int, int]], member_of: Callable[[int, bytes], int | None]):
        """A node is its kind, whether it may be null, whether it must be there, its first member and their number.

        The kinds are record, list, string, and token for any value as it is written. The root comes first.
        `member_of(node, key)` is asked about a record's keys: a member's position, -1 to ignore it, or None if odd.
        """

    def scan(self, data: _Data, offsets: _Ints) -> tuple[list[_Ints], _Bools]:
        """Give the spans of each node's values, and which texts fit the schema.

        Each text must have a line end after it.
        """
