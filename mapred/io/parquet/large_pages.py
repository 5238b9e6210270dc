"""Reading a flat column of byte strings whose pages are large, with one page in memory at a time.

pyarrow ends a page only after every 1,024th value, so long documents make pages of many megabytes. Arrow's reader
would hold such a page up to three times over.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow import buffers
from mapred.columns.column import Binary, Ints, binary_of
from mapred.columns.nested import Nullable
from mapred.io.parquet import pages
from mapred.io.parquet.decoding import POOL, damaged
from mapred.io.parquet.pages import Numbers, Page

_TYPES = {"UTF8": pa.string(), "JSON": pa.string(), "NONE": pa.binary()}
_LENGTH_BYTES = 4


def can_read(source: pa.NativeFile, chunk: Any, column: Any) -> bool:
    """Tell whether a chunk holds plain byte strings or a dictionary of them, in no list and in no struct."""
    is_flat = column.path == column.name and not column.max_repetition_level
    if not is_flat or chunk.physical_type != "BYTE_ARRAY" or column.converted_type not in _TYPES:
        return False
    return all(
        (page.encoding == pages.PLAIN or page.encoding in pages.INDICES) and pages.can_open(page, chunk, column)
        for page in pages.pages_of(source, chunk)
    )


class LargePages:
    """Reads the values of one column chunk, a page at a time. `column` is its leaf of the schema."""

    def __init__(self, source: pa.NativeFile, chunk: Any, column: Any) -> None:
        self._source = source
        self._chunk = chunk
        self._column = column
        self._pages = pages.pages_of(source, chunk)
        self._dictionary_page: Page | None = None
        self._strings: Binary | None = None
        """The strings of the current page, or of the dictionary if that page has indices."""
        self._holds_dictionary = False
        self._definitions: Numbers | None = None
        self._positions: Numbers | None = None
        """Where the page's values are among the strings."""
        self._left = 0
        """How many entries of the current page are still to be read."""

    def batches(self, lengths: Iterable[int]) -> Iterator[pa.RecordBatch]:
        """Give a batch of this one column for each of these numbers of rows."""
        for wanted in lengths:
            arrays = []
            while wanted:
                while not self._left:
                    self._turn_page()
                arrays.append(self._read(min(wanted, self._left)))
                wanted -= len(arrays[-1])
            array = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays, POOL)
            yield pa.RecordBatch.from_arrays([array], [self._column.name])

    def _read(self, count: int) -> pa.Array:
        """Read the next `count` entries, which must all be in the current page."""
        assert self._strings is not None and self._positions is not None
        self._left -= count
        definitions = self._definitions
        valid = np.ones(count, np.bool_) if definitions is None else definitions.read(count) == 1
        present = self._strings[self._positions.read(int(valid.sum()))].compact()
        values = binary_of(Nullable.of_present(valid, present).values)
        return buffers.variable_width(_TYPES[self._column.converted_type], values, valid)

    def _turn_page(self) -> None:
        """Go on to the next page. A dictionary page is only noted, and is read once indices refer to it."""
        page = next(self._pages, None)
        if page is None:
            raise damaged(f"column {self._column.path!r} ends early")
        if page.is_dictionary:
            self._dictionary_page = page
            return

        has_indices = page.encoding in pages.INDICES
        if not (has_indices and self._holds_dictionary):
            self._strings = None  # The next ones would be read beside them.
        sections = self._sections(page)
        if has_indices:
            if self._strings is None:
                self._strings = self._dictionary()
            entries = np.arange(len(self._strings))
            self._positions = Numbers(pages.RLE_DICTIONARY, sections.values.to_pybytes(), page.entries, entries)
        else:
            self._strings = _in_place(sections.values, pages.plain_lengths(sections.values, page.entries))
            self._positions = Numbers.of_array(np.arange(len(self._strings)))

        if self._column.max_definition_level:
            self._definitions = Numbers.of_levels(sections.definition_levels, page.entries, most=1)
        self._holds_dictionary = has_indices
        self._left = page.entries

    def _dictionary(self) -> Binary:
        """Read the strings of the chunk's dictionary."""
        if self._dictionary_page is None:
            raise damaged(f"column {self._column.path!r} lacks its dictionary")
        data = self._sections(self._dictionary_page).values
        return _in_place(data, pages.dictionary_lengths(data, self._dictionary_page.entries))

    def _sections(self, page: Page) -> pages.Sections:
        return pages.sections(self._source, page, self._chunk, self._column)


def _in_place(data: pa.Buffer, lengths: Ints) -> Binary:
    """Give plain byte strings of these lengths where they lie, each after its length."""
    stops = np.cumsum(lengths + _LENGTH_BYTES, dtype=np.int64)
    return Binary(np.frombuffer(data, np.uint8), np.column_stack([stops - lengths, stops]))
