from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = NDArray[np.uint8]
_Spans: TypeAlias = NDArray[np.int64]

class _Cells(Protocol):
    """A column of text, with a cell for each row."""

    @property
    def data(self) -> _Data: ...
    @property
    def spans(self) -> _Spans: ...

def cells(kind: str, values: _Data, scale: int = 0) -> tuple[_Data, _Spans]:
    """Give the text of values of 8 bytes each or, for a decimal or a uuid, of 16.

    The other kinds are integer; real, in the fewest digits that read back; json real, with NaN and Infinity in quotes;
    date, from days; and datetime and duration, from microseconds.
    """

def quoted(data: _Data, spans: _Spans, anywhere: bytes, at_ends: bytes) -> tuple[_Data, _Spans]:
    """Put CSV's quotes around each string that holds a byte of `anywhere`, or starts or ends with one of `at_ends`.

    Unless `at_ends` is empty, a string that is empty or starts with a byte order mark is quoted too.
    """

def json_strings(data: _Data, spans: _Spans) -> tuple[_Data, _Spans]:
    """Write each string as JSON does, with its quotes and escapes."""

def rows(parts: list[bytes | _Cells], count: int) -> _Data:
    """Give `count` rows end to end, each made of all the parts.

    A part is the same bytes in every row, or has a cell for each.
    """
