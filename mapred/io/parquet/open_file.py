"""A Parquet file while a pass reads its row groups."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from mapred.io.filesystem import arrow_file, remote_object
from mapred.io.parquet.decoding import open_reader
from mapred.io.urls import is_url

_MOST_READERS = 8
_PAST_THE_END = 1 << 12  # The length of a page's header is not known before it is read.


class OpenFile:
    """An open Parquet file. It keeps Arrow's readers, as opening one takes time for every column."""

    def __init__(self, path: str, footer: Any) -> None:
        self._remote = remote_object(path).open() if is_url(path) else None
        self.source = pa.PythonFile(self._remote, "r") if self._remote else arrow_file(path)
        self._footer = footer
        self._readers: dict[tuple[int, frozenset[int], str], Any] = {}

    def prefetch(self, chunks: Iterable[Any], room: int) -> None:
        """Say that these column chunks are read next. At a URL, each then costs one request, not one for each page."""
        if self._remote:
            self._remote.prefetch(map(_bytes_of, chunks), room)

    def reader(self, buffer_size: int, dictionaries: frozenset[int] = frozenset(), unit: str = "us") -> Any:
        """Give a reader that keeps these columns as dictionaries. `unit` is that of INT96 timestamps."""
        options = buffer_size, dictionaries, unit
        if options not in self._readers:
            if len(self._readers) == _MOST_READERS:
                self._readers.clear()
            self._readers[options] = open_reader(
                self.source, self._footer, unit, buffer_size=buffer_size, read_dictionary=dictionaries
            )
        return self._readers[options]


def _bytes_of(chunk: Any) -> range:
    """Give the range of the file that a column chunk lies in, and a little more."""
    offsets = filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset])  # Some writers give 0 for no page.
    start = min(offsets, default=0)
    return range(start, start + chunk.total_compressed_size + _PAST_THE_END)
