"""The files and folders that a value's strings name. C code may open those without Python's knowing."""

import os
from collections.abc import Sequence
from contextlib import suppress

_MOST_WORDS = 1000
"""Among more strings than this, one with neither a dot nor a slash is a word, even if a file has that name."""
_MOST_LOOKUPS = 32  # Listing a folder costs less than looking for more names than this.


def possible_names(strings: Sequence[str]) -> list[str]:
    """The strings that start with the name of a file or a folder."""
    if len(strings) > _MOST_WORDS:
        strings = [string for string in strings if "." in string or "/" in string]
    starts = {string: _start(string) for string in strings if string.strip("./") and "\0" not in string}
    existing = _existing(set(starts.values()))
    return [string for string, start in starts.items() if start in existing]


def _start(path: str) -> str:
    if path.startswith("/"):
        return "/" + path.lstrip("/").partition("/")[0]
    return path.partition("/")[0]


def _existing(names: set[str]) -> set[str]:
    """Those that exist of some names in the working folder and in the root."""
    if len(names) > _MOST_LOOKUPS:
        with suppress(OSError):
            return {".", "..", *os.listdir("."), *(f"/{name}" for name in os.listdir("/"))}
    return set(filter(os.path.lexists, names))
