from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = NDArray[np.uint8]
_Ints: TypeAlias = NDArray[np.int64]

STATES: tuple[int, ...]
"""The states of the `Quoting` automaton. The first, 0, is the start of a record."""

IN_QUOTES: tuple[int, ...]
"""The states inside quotes."""

class Quoting:
    """The automaton that tells which line ends are inside quotes. Only a quote at a field's start opens them."""

    sep: int
    quote: int

    def __init__(self, sep: int, quote: int, escape: int, comment: bytes) -> None:
        """Inside quotes, `escape` makes the byte after it plain. It is -1 if there is none."""

    def after(self, data: _Data, states: Sequence[int]) -> Sequence[int]:
        """Give the state that `data` leads to from each of these states."""

    def records(self, data: _Data, lines: _Ints, state: int) -> tuple[_Ints, NDArray[np.bool_], bool]:
        """Join lines into records, starting in `state`.

        Give the records' spans, which of them have text after a closing quote, and whether the last ends inside quotes.
        """

def filled(data: _Data, spans: _Ints, blank: bytes, comment: bytes, indents: bool) -> _Ints:
    """Give the rows whose spans hold more than `blank` bytes, and do not start with a `comment` byte.

    If `indents`, a comment may also start after blank bytes.
    """

def first_words(lines: _Ints, words: _Ints) -> _Ints:
    """Give the index of each line's first word, and then the number of words."""

def split(
    data: _Data, records: _Ints, sep: int, quote: int, escape: int, padded: bool, width: int, slots: _Ints
) -> tuple[_Ints, NDArray[np.bool_], _Ints]:
    """Cut records into cells. Give each slot's spans, which of those are not null, and each record's number of cells.

    Column i goes to `slots[i]`, unless that is -1. Quotes are undone in `data`. Empty cells past `width` do not count.
    """
