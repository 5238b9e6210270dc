"""Saving the path of a file that does not exist. Code may try any string as a path, and that may be a password.

Such a path is saved as its deepest folder that exists, and a digest of each further part, with a NUL before each.
"""

import os
from contextlib import suppress

from xxhash import xxh3_64_hexdigest


def hide(path: str) -> str:
    """Give the form in which a missing path is saved."""
    digests: list[str] = []
    while path.strip("/") and not os.path.lexists(path):
        path, name = os.path.split(path)
        digests.insert(0, _digest(name))
    return "\0".join([path, *digests])


def is_hidden(saved: str) -> bool:
    return "\0" in saved


def reveal(saved: str, listings: dict[str, dict[str, str]]) -> str | None:
    """Give the path that `hide` was given, or None if it still does not exist. `listings` caches folders' names."""
    path, *digests = saved.split("\0")
    for digest in digests:
        if path not in listings:
            listings[path] = {}
            with suppress(OSError):
                listings[path] = {_digest(name): name for name in os.listdir(path or ".")}
        if digest not in listings[path]:
            return None
        path = os.path.join(path, listings[path][digest])
    return path


def _digest(name: str) -> str:
    return xxh3_64_hexdigest(os.fsencode(name))
