"""The requests that mapred makes of an object store or a web server. Each raises a JobError if it fails."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import IO, Any, NamedTuple, TypeVar

from mapred.errors import JobError, UsageError
from mapred.io.urls import is_web, private_url

T = TypeVar("T")
U = TypeVar("U")

_REQUESTS_AT_ONCE = 8
_WEB_PAUSES = (0.2, 1, 4)  # Seconds before each further try. The clients of object stores try again by themselves.
_CONNECT_SECONDS = 30
_SILENT_SECONDS = 120
_UPLOAD_BYTES = 8 << 20
_MOST_UPLOAD_BLOCKS = 9000  # S3 takes 10,000.
_VERSIONS = ("ETag", "etag", "generation", "blob_id", "Last-Modified", "last_modified", "mtime", "modify")
"""What fsspec's file systems call a thing that changes with an object's content."""
_ANY_URL = re.compile(r"[A-Za-z][\w+.-]*://[^\s'\"]*")  # A redirection may lead to one that has a token of its own.


class NoSuchObject(JobError):
    """There is nothing at a URL."""


class ObjectStatus(NamedTuple):
    """What a server says of an object, by which a change to it is noticed."""

    size: int | None
    """The size in bytes, or None if a web server does not tell it."""
    version: str
    """An ETag, a time or the like. It is empty if the server tells of none."""

    @staticmethod
    def of(info: Mapping[str, Any]) -> "ObjectStatus":
        """Take the status from the details that fsspec gives of an object."""
        versions = (str(info[key]) for key in _VERSIONS if info.get(key))
        return ObjectStatus(info.get("size"), next(versions, ""))


def status(url: str) -> ObjectStatus | None:
    """Give the status of an object, or None for a folder."""
    info = _request(url, lambda fs, path: fs.info(path))
    return None if info["type"] == "directory" else ObjectStatus.of(info)


def find(folder: str) -> dict[str, ObjectStatus]:
    """List all objects below a folder, by their paths from there."""

    def listed(fs: Any, path: str) -> dict[str, ObjectStatus]:
        start = f"{path.rstrip('/')}/"
        objects = {}
        for name, info in fs.find(path, detail=True).items():
            if name.startswith(start) and info["type"] != "directory" and not name.endswith("/"):
                objects[name.removeprefix(start)] = ObjectStatus.of(info)
        return objects

    return _request(folder, listed)


def entries(folder: str) -> tuple[dict[str, ObjectStatus], list[str]]:
    """List the objects and the folders just inside a folder, by name. None are listed if that is not allowed."""

    def listed(fs: Any, path: str) -> list[Any]:
        try:
            return list(fs.ls(path, detail=True))
        except (PermissionError, FileNotFoundError):
            return []

    found = {info["name"].rstrip("/").rpartition("/")[2]: info for info in _request(folder, listed)}
    folders = [name for name, info in found.items() if info["type"] == "directory"]
    objects = {name: ObjectStatus.of(info) for name, info in found.items() if info["type"] != "directory"}
    return objects, folders


def linked_from_index(folder: str, pattern: str) -> list[str]:
    """List what a glob matches among the links on a web server's index pages, by the paths from a folder."""

    def matches(fs: Any, path: str) -> list[str]:
        return [match.removeprefix(path) for match in fs.glob(path + pattern) if not match.endswith("/")]

    return _request(folder, matches)


def takes_ranges(url: str, size: int) -> bool:
    """Ask a web server for an object's second byte, and tell whether it sends just that."""

    def second_byte(fs: Any, path: str) -> bool:
        with fs.open(path, size=size, cache_type="none") as file:
            file.seek(1)
            try:
                return len(file.read(1)) == 1
            except ValueError:
                return False

    return _request(url, second_byte)


def get_range(url: str, start: int, stop: int) -> bytes:
    def whole_range(fs: Any, path: str) -> bytes:
        data: bytes = fs.cat_file(path, start=start, end=stop)
        if len(data) != stop - start:
            raise ConnectionError(f"the server sent {len(data):,} bytes for a range of {stop - start:,}")
        return data

    return _request(url, whole_range)


def download(url: str, new_file: Callable[[], T]) -> T:
    """Write all of an object on the web into a file. Each try starts a new one."""

    def copied(fs: Any, path: str) -> T:
        file = new_file()
        fs.get_file(path, file)
        return file

    return _request(url, copied)


def get(url: str) -> bytes:
    data: bytes = _request(url, lambda fs, path: fs.cat_file(path))
    return data


def put(url: str, data: bytes = b"") -> None:
    _request(url, lambda fs, path: _with_parent(fs, path).pipe_file(path, data), verb="written")


def upload(url: str, file: IO[bytes]) -> None:
    """Put a file's content at a URL, where it appears whole or not at all."""
    block_size = max(_UPLOAD_BYTES, file.seek(0, os.SEEK_END) // _MOST_UPLOAD_BLOCKS)
    file.seek(0)

    def copied(fs: Any, path: str) -> None:
        with _with_parent(fs, path).open(path, "wb", block_size=block_size, autocommit=False) as target:
            shutil.copyfileobj(file, target)
        target.commit()

    _request(url, copied, verb="written")


def copy(source: str, target: str) -> None:
    """Have the store copy an object."""
    _, source_path = _file_system(source)
    _request(target, lambda fs, path: _with_parent(fs, path).cp_file(source_path, path), verb="written")


def remove(url: str) -> None:
    """Remove an object, if it is there."""
    try:
        _request(url, lambda fs, path: fs.rm_file(path), verb="removed")
    except NoSuchObject:
        return


def concurrently(request: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Make a request for each item, several at once, as each is mostly a wait."""
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(request, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _with_parent(fs: Any, path: str) -> Any:
    """Make a path's folder, where a file system has real ones. On an object store, that could make a bucket."""
    if not fs.async_impl:
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
    return fs


def _file_system(url: str) -> tuple[Any, str]:
    """Give fsspec's file system for a public name, and the path there. It keeps no listings, which would go stale."""
    private = private_url(url)
    scheme = url.partition("://")[0]
    try:
        import fsspec  # type: ignore[import-untyped, import-not-found, unused-ignore]

        if scheme.lower() not in fsspec.available_protocols():
            raise UsageError(f"{url}: there is no kind of URL that starts with {scheme}://; check its spelling")
        options = _web_options(private) if is_web(url) else {}
        found: tuple[Any, str] = fsspec.url_to_fs(private, use_listings_cache=False, **options)
    except ImportError as error:
        remedy = "install those for s3, gs, hf and https with: pip install 'mapred[remote]'"
        raise UsageError(f"{url}: a package for {scheme}:// is missing ({error}); {remedy}") from None
    return found


def _web_options(url: str) -> dict[str, Any]:
    """Give the options of fsspec's HTTP file system for a URL."""
    from aiohttp import ClientTimeout  # type: ignore[import-not-found, unused-ignore]

    return {
        "encoded": "?" in url,  # A signature holds only for the query as it is spelled.
        "headers": {"Accept-Encoding": "identity"},  # Ranges count the bytes of what is sent.
        "client_kwargs": {
            "timeout": ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS),
            "trust_env": True,
        },
    }


def _request(url: str, call: Callable[[Any, str], T], verb: str = "read") -> T:
    """Run `call` with a URL's file system and its path there. On the web, a transient failure is tried again.

    `verb` is for the error, which says that the URL cannot be "read", "written" or "removed".
    """
    pauses = iter(_WEB_PAUSES if is_web(url) else ())
    while True:
        try:
            return call(*_file_system(url))
        except JobError:
            raise
        except Exception as error:  # Each client has errors of its own.
            pause = next(pauses, None) if _is_transient(error) else None
            if pause is None:
                raise _explained(url, verb, error) from None
        time.sleep(pause)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Give an error and then its chain of causes."""
    while error is not None:
        yield error
        error = error.__cause__


def _http_status(error: BaseException) -> int | None:
    codes = (getattr(cause, "status", None) for cause in _causes(error))
    return next((code for code in codes if isinstance(code, int)), None)


def _is_transient(error: Exception) -> bool:
    """Tell whether a web request might succeed on another try."""
    code = _http_status(error)
    if code is not None:
        return (
            code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
            or code >= HTTPStatus.INTERNAL_SERVER_ERROR
        )
    return not (isinstance(error, FileNotFoundError) and error.__cause__ is None)


def _explained(url: str, verb: str, error: Exception) -> JobError:
    """Turn a client's error into a JobError that says what to do."""
    code = _http_status(error)
    cause: BaseException = error
    if is_web(url):  # fsspec calls any failure on the web a missing file, so the first cause of all counts.
        *_, cause = _causes(error)
    detail = f"HTTP status {code}"
    if not code:
        detail = _ANY_URL.sub("the URL", str(cause)) or type(cause).__name__

    if code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE) or (code is None and isinstance(cause, FileNotFoundError)):
        what = "no such object or folder" if verb == "read" else f"cannot be {verb}: no such bucket or folder"
        return NoSuchObject(f"{url}: {what}; check its name", where=url)

    is_refused = code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) or isinstance(cause, PermissionError)
    if is_refused or "Credentials" in type(cause).__name__:
        remedy = "check the key or the token that every rank has, and what it allows"
        if url.startswith("s3"):
            remedy += "; for a public bucket, set FSSPEC_S3_ANON=true"
        return JobError(f"{url}: access is refused ({detail}); {remedy}", where=url)
    return JobError(f"{url}: cannot be {verb} ({detail}); check the URL and the network, and run again", where=url)
