from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Data: TypeAlias = NDArray[np.uint8]
_Ints: TypeAlias = NDArray[np.int64]

STATES: tuple[int, ...]
"""Those of the automaton. The first, 0, is the start of a record."""

IN_QUOTES: tuple[int, ...]
"""The states inside quotes."""

class Quoting:
    """The automaton that tells which line ends are inside quotes. Only a quote at a field's start opens them."""

    sep: int
    quote: int

    def __init__(self, sep: int, quote: int, escape: int, comment: bytes) -> None:
        """Inside quotes, `escape` makes the byte after it plain. It is -1 if there is none."""

    def after(self, data: _Data, states: Sequence[int]) -> Sequence[int]:
        """The state that `data` leads to from each of these."""

    def records(self, data: _Data, lines: _Ints, state: int) -> tuple[_Ints, NDArray[np.bool_], bool]:
        """Lines joined into records; which have text after a closing quote; whether the last ends inside quotes."""

def filled(data: _Data, spans: _Ints, blank: bytes, comment: bytes, indents: bool) -> _Ints:
    """Which spans hold more than `blank` bytes and do not start (if `indents`, past those) with a `comment` byte."""

def first_words(lines: _Ints, words: _Ints) -> _Ints:
    """The index of each line's first word, and then the number of words."""

def split(
    data: _Data, records: _Ints, sep: int, quote: int, escape: int, padded: bool, width: int, slots: _Ints
) -> tuple[_Ints, NDArray[np.bool_], _Ints]:
    """For each slot the spans of its cells and which are not null, and then the number of cells in each record.

    Column i goes to `slots[i]`, unless that is -1. Quotes are undone in `data`. Empty cells past `width` do not count.
    """
