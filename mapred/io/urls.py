"""Telling a URL from a path, and keeping what it holds of passwords and tokens out of sight.

All of mapred but `remote/requests.py` knows a URL by its public name, which has stars in the place of those.
"""

import os
import re
from pathlib import Path, PosixPath
from typing import NamedTuple
from urllib.parse import unquote

from mapred.errors import UsageError, keep_secret

_SCHEME = r"[A-Za-z][A-Za-z\d+.-]+"
_START = re.compile(rf"(?:{_SCHEME}::)*{_SCHEME}://")
_COLLAPSED = re.compile(rf"({_SCHEME}:)/(?!/)")
# A password may hold a slash, as those of AWS do. A port does not start one.
_USER = re.compile(r"[^/:@]+:(?!\d*/)[^@]*@(?:[^/]*@)?|[^/?#]*@")
_PARAMETERS = re.compile(r"\?[\w.%-]+=")  # Any other question mark is a glob's, except on the web.
_MARKED = re.compile(rf"({_SCHEME}://)\*\*\*(\d*)@")


class _Secrets(NamedTuple):
    """The parts of a URL that may hold a password or a token."""

    user: str
    """The user and the password, with the @ after them. It is empty if there are none."""
    query: str
    """The query, with the ? before it. It is empty if there is none."""


_secrets: list[_Secrets] = []
"""The secrets of all URLs so far. A public name has *** for the first of these, ***2 for the second, and so on."""


class UrlPath(PosixPath):
    """A URL for an app's parameter of the type Path. A plain one would drop its doubled and its last slashes."""

    text: str

    def __str__(self) -> str:
        return getattr(self, "text", None) or _restored(super().__str__())


def as_path(text: str) -> Path:
    """Make a Path of a path or a URL, whose `str` gives a URL back as it was."""
    if not is_url(text):
        return Path(text)
    path = UrlPath(text)
    path.text = text
    return path


def is_url(path: str) -> bool:
    return "://" in path and bool(_START.match(path))


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def public_name(name: str) -> str:
    """Give what mapred calls a path or a URL from the user. All ranks must pass their URLs in the same order."""
    name = _restored(name)
    if name.startswith(("file:///", "file://localhost/")):
        return unquote(name.removeprefix("file://").removeprefix("localhost"))
    if not is_url(name) or _MARKED.match(name):
        return name

    start, secrets, rest = _parts(name)
    if "::" in start or re.search(rf"::{_SCHEME}://", rest):
        raise UsageError(f"{start}...: mapred cannot use a chain of URLs; name the object itself, and unpack archives")
    if not any(secrets):
        return start + rest

    if secrets not in _secrets:
        _secrets.append(secrets)
    number = _secrets.index(secrets) + 1
    mark = "***" if number == 1 else f"***{number}"
    return f"{start}{mark}@{rest}"


def hide_secrets_in(word: str) -> None:
    """Keep the secrets of any URL in a word of the command line out of all messages."""
    found = _START.search(word)
    if found:
        _parts(word[found.start() :])  # It notes the secrets.


def _parts(url: str) -> tuple[str, _Secrets, str]:
    """Take a URL apart into its scheme, its secrets and the rest. No message shows the secrets from now on."""
    scheme, _, rest = url.partition("://")
    found_user = _USER.match(rest)
    user = found_user[0] if found_user else ""
    rest = rest[len(user) :]

    query_start = r"\?" if is_web(url) else _PARAMETERS
    found_query = re.search(query_start, rest)
    end = found_query.start() if found_query else len(rest)

    secrets = _Secrets(user, query=rest[end:])
    if secrets.user:
        keep_secret(f"//{secrets.user}", "//***@")
    if len(secrets.query) > 1:
        keep_secret(secrets.query, "?***")
    return f"{scheme}://", secrets, rest[:end]


def private_url(name: str) -> str:
    """Give the URL that a public name stands for, or one below it."""
    marked = _MARKED.match(name)
    if not marked:
        return _MARKED.sub(r"\1", name)
    number = int(marked[2] or 1)
    if number > len(_secrets):  # A checkpoint may have a name from an earlier run.
        return _MARKED.sub(r"\1", name)
    user, query = _secrets[number - 1]
    return f"{marked[1]}{user}{name[marked.end() :]}{query}"


def is_pattern(name: str) -> bool:
    """Tell whether a public name is a glob."""
    _, _, host_and_path = name.partition("://")
    _, _, path = host_and_path.partition("/")
    return bool(re.search(r"[*?[]", path))


def require_local(path: str, purpose: str) -> None:
    """Refuse a URL where only a path will do. `purpose` says in the error what the path is for."""
    if is_url(_restored(path)):
        raise UsageError(f"{public_name(path)}: {purpose} must be on a file system, and cannot be at a URL")


def _restored(name: str) -> str:
    """Undo what `Path` does to a URL, which is to leave one slash of the two."""
    found = _COLLAPSED.match(name)
    if not found or os.path.lexists(found[1]):
        return name
    return f"{found[0]}/{name[found.end() :]}"
