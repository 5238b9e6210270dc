"""What readers need of a file, whether it has a path or a URL. fsspec is loaded only for the latter."""

import os
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from mapred.io.urls import is_url

if TYPE_CHECKING:
    from mapred.io.remote.objects import RemoteObject


def remote_object(url: str) -> "RemoteObject":
    """Give the object at a URL. Those that `find_files` gave know their size and their version already."""
    from mapred.io.remote.objects import RemoteObject

    return url if isinstance(url, RemoteObject) else RemoteObject.at(url)


def open_file(path: str) -> BinaryIO:
    """Open a file with no buffer. It can seek."""
    if is_url(path):
        return cast("BinaryIO", remote_object(path).open())
    return open(path, "rb", buffering=0)


def arrow_file(path: str) -> Any:
    """Open a path or a URL as a file for Arrow's readers."""
    import pyarrow as pa  # type: ignore[import-untyped]

    if is_url(path):
        return pa.PythonFile(open_file(path), "r")
    return pa.OSFile(os.fsencode(path))


def read_at(path: str, start: int, size: int) -> bytes:
    with open_file(path) as file:
        file.seek(start)
        return file.read(size)


def size_of(path: str) -> int:
    return remote_object(path).size if is_url(path) else os.path.getsize(path)


def real_path(path: str) -> str:
    """Give the canonical name of a file or a folder: a path with its links resolved, or a URL with no last slash."""
    return path.rstrip("/") if is_url(path) else os.path.realpath(path)


def packed_file(path: str) -> object:
    """Give what another rank needs to know of a file, in the types of msgpack."""
    return remote_object(path).packed() if is_url(path) else os.fsencode(path)


def unpacked_file(packed: Any) -> str:
    """Rebuild the path or the remote object that `packed_file` has packed."""
    if isinstance(packed, bytes):
        return os.fsdecode(packed)
    from mapred.io.remote.objects import RemoteObject

    return RemoteObject(*packed)
