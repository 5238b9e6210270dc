"""An object at a URL as a file that can seek. A request costs a round trip, so it fetches more than is asked for."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from mapred.errors import JobError
from mapred.io.reader import input_error
from mapred.io.remote import requests
from mapred.io.remote.requests import NoSuchObject, ObjectStatus
from mapred.io.remote.spool import Spool
from mapred.io.urls import is_web

_SMALL_OBJECT = 1 << 20  # It is fetched whole.
_FIRST_BYTES = 1 << 17  # A look at a header or at a split's end needs no more.
_READ_AHEAD = 8 << 20  # For a read that goes on where another has stopped.
_CACHED_BYTES = 20 << 20
_CACHED_RANGES = 1 << 10
_NEGLIGIBLE_GAP = 1 << 14  # Spans that are no further apart are fetched in one request.
_FETCHED_AT_ONCE = 32 << 20


class _Range(NamedTuple):
    """Bytes of an object that are at hand."""

    start: int
    data: bytes | Spool

    @property
    def stop(self) -> int:
        return self.start + len(self.data)


class RemoteObject(str):
    """A public name, with the status that rank 0 found. It passes through the readers as any path does."""

    _cached: ClassVar[deque[tuple["RemoteObject", _Range]]] = deque()
    """The latest ranges of all objects, from the oldest on."""
    status: ObjectStatus
    takes_ranges: bool
    """Whether the server sends ranges. If not, whoever reads any of the object downloads it all."""
    scratch: Path | None = None
    _ranges: list[_Range]
    """This object's ranges in the cache, from the oldest on."""

    def __new__(cls, url: str, status: Sequence[Any], takes_ranges: bool = True) -> Self:
        made = super().__new__(cls, url)
        made.status = ObjectStatus(*status)
        made.takes_ranges = takes_ranges
        made._ranges = []
        return made

    @classmethod
    def at(cls, url: str) -> Self:
        """Ask the server about the object at a URL."""
        status = requests.status(url)
        if status is None:
            raise IsADirectoryError(url)
        if not is_web(url):
            return cls(url, status)
        takes_ranges = status.size is not None and status.size > 1 and requests.takes_ranges(url, status.size)
        return cls(url, status, takes_ranges)

    def packed(self) -> object:
        """Give the arguments that rebuild this object on another rank."""
        return str(self), self.status, self.takes_ranges

    @property
    def size(self) -> int:
        return len(self._download) if self.status.size is None else self.status.size

    @cached_property
    def _download(self) -> Spool:
        """The whole object in the scratch file, for a server that sends no ranges."""
        copy = requests.download(self, partial(Spool, self.scratch))
        if self.status.size not in (None, len(copy)):
            raise self._changed()
        return copy

    def require_unchanged(self) -> None:
        """Ask the server again, and raise JobError if the object has changed or is gone."""
        try:
            if requests.status(self) != self.status:
                raise self._changed()
        except NoSuchObject:
            raise self._changed() from None

    def _changed(self) -> JobError:
        return input_error(
            str(self),
            "has changed since read() was called for it; run the job again, or read a copy that nothing writes to",
        )

    def open(self) -> "ObjectFile":
        return ObjectFile(self)

    def range_at(self, start: int, size: int) -> _Range:
        """Give a range that holds the byte at `start`. If that takes a request, it holds `size` bytes or more."""
        if not self.takes_ranges:
            return _Range(0, self._download)
        for known in self._ranges:
            if known.start <= start < known.stop:
                return known

        goes_on = any(known.stop == start for known in self._ranges)
        fewest_bytes = _READ_AHEAD if goes_on else _FIRST_BYTES
        stop = start + max(size, fewest_bytes)
        if self.size <= _SMALL_OBJECT:
            start = 0
            stop = self.size
        fetched = _Range(start, requests.get_range(self, start, min(stop, self.size)))
        self._remember(fetched)
        return fetched

    def holds(self, span: range) -> bool:
        """Tell whether these bytes need no request of their own: they are cached, or all is downloaded anyway."""
        if not self.takes_ranges:
            return True
        return any(each.start <= span.start and span.stop <= each.stop for each in self._ranges)

    def _remember(self, fetched: _Range) -> None:
        """Cache a range, and drop the oldest ranges of any object while the cache is past its limits."""
        cached = self._cached
        self._ranges.append(fetched)
        cached.append((self, fetched))
        nbytes = sum(len(known.data) for _, known in cached)
        while nbytes > _CACHED_BYTES or len(cached) > _CACHED_RANGES:
            owner, oldest = cached.popleft()
            del owner._ranges[0]
            nbytes -= len(oldest.data)


class ObjectFile(io.RawIOBase):
    """A remote object, open for reading as a binary file that can seek."""

    def __init__(self, remote: RemoteObject) -> None:
        self._object = remote
        self._position = 0
        self._prefetched: list[_Range] = []

    def __repr__(self) -> str:
        return ascii(str(self._object))  # h5py names a file by this.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._position
        elif whence != io.SEEK_SET:
            offset += self._object.size
        self._position = offset
        return offset

    def read(self, size: int | None = -1, /) -> bytes:
        stop = self._object.size
        if size is not None and size >= 0:
            stop = min(self._position + size, stop)

        pieces = []
        while self._position < stop:
            known = self._range_at(self._position, stop - self._position)
            pieces.append(known.data[self._position - known.start : stop - known.start])
            self._position += len(pieces[-1])
        return b"".join(pieces)

    def readinto(self, buffer: Any, /) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def _range_at(self, start: int, size: int) -> _Range:
        """Give a range that holds the byte at `start`: a prefetched one, or else one from the object."""
        for known in self._prefetched:
            if known.start <= start < known.stop:
                return known
        return self._object.range_at(start, size)

    def prefetch(self, spans: Iterable[range], room: int) -> None:
        """Fetch these bytes in place of those of the last call. What does not fit in `room` goes to scratch."""
        remote = self._object
        self._prefetched = []
        wanted = [span for span in _coalesced(spans, remote.size) if not remote.holds(span)]
        for batch in _batches(wanted):
            fetched = requests.concurrently(lambda span: requests.get_range(remote, span.start, span.stop), batch)
            for span, data in zip(batch, fetched, strict=True):
                room -= len(data)
                if room >= 0:
                    self._prefetched.append(_Range(span.start, data))
                else:
                    self._prefetched.append(_Range(span.start, _spooled(data, remote.scratch)))


def _spooled(data: bytes, scratch: Path | None) -> Spool:
    spool = Spool(scratch)
    spool.write(data)
    return spool


def _coalesced(spans: Iterable[range], size: int) -> list[range]:
    """Join the spans that lie close together, as far as they are inside an object of this size."""
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        start = max(0, span.start)
        stop = min(size, span.stop)
        if joined and start - joined[-1].stop <= _NEGLIGIBLE_GAP:
            joined[-1] = range(joined[-1].start, max(stop, joined[-1].stop))
        elif start < stop:
            joined.append(range(start, stop))
    return joined


def _batches(spans: Iterable[range]) -> Iterator[list[range]]:
    """Cut and group spans into requests that can be in memory at once."""
    batch: list[range] = []
    nbytes = 0
    for span in spans:
        for start in range(0, len(span), _FETCHED_AT_ONCE):
            piece = span[start : start + _FETCHED_AT_ONCE]
            if nbytes + len(piece) > _FETCHED_AT_ONCE:
                yield batch
                batch = []
                nbytes = 0
            batch.append(piece)
            nbytes += len(piece)
    yield batch
