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
    user: str
    """With its @."""
    query: str
    """With its ?."""


_secrets: list[_Secrets] = []


class UrlPath(PosixPath):
    """A URL for an app's parameter of the type Path. A plain one would drop its doubled and its last slashes."""

    text: str

    def __str__(self) -> str:
        return getattr(self, "text", None) or _restored(super().__str__())


def as_path(text: str) -> Path:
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
    number = _secrets.index(secrets)
    return f"{start}***{number + 1 if number else ''}@{rest}"


def hide_secrets_in(word: str) -> None:
    """Keep the secrets of any URL in a word of the command line out of all messages."""
    found = _START.search(word)
    if found:
        _parts(word[found.start() :])


def _parts(url: str) -> tuple[str, _Secrets, str]:
    """Take a URL apart into its scheme, its secrets and the rest. No message shows the secrets from now on."""
    scheme, _, rest = url.partition("://")
    user = _USER.match(rest)
    rest = rest[user.end() if user else 0 :]
    query = re.search(r"\?" if is_web(url) else _PARAMETERS, rest)
    end = query.start() if query else len(rest)
    secrets = _Secrets(user[0] if user else "", rest[end:])
    if secrets.user:
        keep_secret(f"//{secrets.user}", "//***@")
    if len(secrets.query) > 1:
        keep_secret(secrets.query, "?***")
    return f"{scheme}://", secrets, rest[:end]


def private_url(name: str) -> str:
    """Give the URL that a public name stands for, or one below it."""
    marked = _MARKED.match(name)
    number = int(marked[2] or 1) if marked else 0
    if not marked or number > len(_secrets):  # A checkpoint may have a name from an earlier run.
        return _MARKED.sub(r"\1", name)
    user, query = _secrets[number - 1]
    return f"{marked[1]}{user}{name[marked.end() :]}{query}"


def is_pattern(name: str) -> bool:
    """Tell whether a public name is a glob."""
    return bool(re.search(r"[*?[]", name.partition("://")[2].partition("/")[2]))


def require_local(path: str, purpose: str) -> None:
    if is_url(_restored(path)):
        raise UsageError(f"{public_name(path)}: {purpose} must be on a file system, and cannot be at a URL")


def _restored(name: str) -> str:
    """Undo what `Path` does to a URL, which is to leave one slash of the two."""
    found = _COLLAPSED.match(name)
    return f"{found[0]}/{name[found.end() :]}" if found and not os.path.lexists(found[1]) else name
