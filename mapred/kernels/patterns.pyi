import re
from collections.abc import Callable, Iterable
from typing import Any

class Program:
    """A pattern that PCRE2 has compiled: the addresses of `pcre2_jit_match`, of its arguments and of its offsets."""

    def __init__(self, entry: int, code: int, match_data: int, offsets: int) -> None: ...

class Matcher:
    """A pattern that compiled code searches with, by giving its address to `pattern_match` or `pattern_find_all`.

    A match is the address of some words: the number of groups, the last that was closed or -1, and then the first and
    the last byte of the whole and of each group, which are -1 for one that took no part.
    """

    def __init__(
        self, pattern: re.Pattern[Any], program_for: Callable[[int, bool], Program | None], closing_order: Iterable[int]
    ) -> None:
        """`program_for` is asked once for each mode, and for ASCII and other text. If it gives None, `re` searches."""

    @property
    def pattern(self) -> re.Pattern[Any]: ...

def addresses() -> dict[str, int]:
    """Give the address of each routine that compiled code may call, by its name."""
