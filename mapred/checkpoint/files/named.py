"""The files and folders that a value's strings name. C code may open those without Python's knowing."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

_MOST_WORDS = 1000
"""Among more strings than this, one with neither a dot nor a slash is a word, even if a file has that name."""
_MOST_LOOKUPS = 32  # Listing a folder costs less than looking for more names than this.


def possible_names(strings: Sequence[str]) -> list[str]:
    """Give the strings that start with the name of a file or a folder that exists."""
    if len(strings) > _MOST_WORDS:
        strings = [string for string in strings if "." in string or "/" in string]
    starts = {string: _first_part(string) for string in strings if string.strip("./") and "\0" not in string}
    existing = _existing(set(starts.values()))
    return [string for string, start in starts.items() if start in existing]


def strings_at_top(value: object) -> list[str]:
    """Give a value that is a string or a path, or those that a container holds directly, as strings."""
    items: Any = [value]
    if isinstance(value, list | tuple | set | frozenset):
        items = value
    elif isinstance(value, dict):
        items = value.values()
    if not any(issubclass(kind, str | PurePath) for kind in set(map(type, items))):
        return []
    return [str(item) for item in items if isinstance(item, str | PurePath)]


def _first_part(path: str) -> str:
    """The first part of a path, with its leading slash if it has one."""
    if path.startswith("/"):
        return "/" + path.lstrip("/").partition("/")[0]
    return path.partition("/")[0]


def _existing(names: set[str]) -> set[str]:
    """Give a set that has each of these names which exists in the working folder or in the root. It may have more."""
    if len(names) > _MOST_LOOKUPS:
        with suppress(OSError):
            return {".", "..", *os.listdir("."), *(f"/{name}" for name in os.listdir("/"))}
    return set(filter(os.path.lexists, names))
