"""The Matcher of each pattern, which compiled code calls to search with it."""

import re
from functools import lru_cache, partial
from typing import Any

from mapred.compiler.patterns import pcre, translation
from mapred.kernels.patterns import Matcher, Program

SEARCH, MATCH, FULLMATCH = range(3)
"""The modes of kernels/patterns.pyx."""
_ANCHORED = {SEARCH: "{}", MATCH: r"\G(?:{})", FULLMATCH: r"\G(?:{})\z"}


@lru_cache(maxsize=512)
def matcher_of(pattern: re.Pattern[Any]) -> Matcher:
    """Give the Matcher of a pattern that is known while compiling."""
    closing_order = translation.closing_order(translation.parsed(pattern))
    return Matcher(pattern, partial(program_for, pattern), closing_order)


@lru_cache(maxsize=512)
def matcher_of_text(pattern: Any, flags: int) -> Matcher:
    """Give the Matcher of a pattern that a record has made. It may be used just once, so it only calls `re`."""
    return Matcher(re.compile(pattern, flags), lambda mode, is_ascii: None, ())


def program_for(pattern: re.Pattern[Any], mode: int, is_ascii: bool) -> Program | None:
    """Compile a pattern for one mode, and for texts that are ASCII or not. It gives None to leave those to `re`."""
    library = pcre.library()
    if library is None:
        return None
    if isinstance(pattern.pattern, bytes):
        alphabet = translation.BYTES
    elif is_ascii:
        alphabet = translation.ASCII
    else:
        alphabet = translation.UNICODE
    try:
        text = translation.translated(pattern, alphabet)
    except translation.Untranslatable:
        return None
    return pcre.compiled(library, _ANCHORED[mode].format(text), is_utf=alphabet == translation.UNICODE)
