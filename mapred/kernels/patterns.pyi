import re
from collections.abc import Callable, Iterable
from typing import Any

class Program:
    """A pattern that PCRE2 has compiled: the addresses of `pcre2_jit_match`, of its arguments and of its offsets."""

    def __init__(self, entry: int, code: int, match_data: int, offsets: int) -> None: ...

class Matcher:
    """What the routines `pattern_match` and `pattern_find_all` are given the address of.

    A match is the address of some words: the number of groups, the last that was closed or -1, and then the first and
    the last byte of the whole and of each group, which are -1 for one that took no part.
    """

    def __init__(
        self, pattern: re.Pattern[Any], program_for: Callable[[int, bool], Program | None], closing_order: Iterable[int]
    ) -> None:
        """`program_for` is asked once for each mode, and for ASCII and other text. For None, `pattern` is called."""

    @property
    def pattern(self) -> re.Pattern[Any]: ...

def addresses() -> dict[str, int]:
    """Where each routine is."""
