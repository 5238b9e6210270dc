"""What the rows of a column chunk will take once decoded. A few bytes in the file can stand for gigabytes.

The footer settles it for a column of one width, and for a chunk that is small at worst. Otherwise the pages' headers
are read, and a page is looked into if its header does not tell enough.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray

from mapred.columns.column import SPAN_BYTES, Ints, offsets_of
from mapred.errors import BadValue
from mapred.io import arrays
from mapred.io.parquet import pages
from mapred.io.parquet.decoding import damaged
from mapred.io.parquet.pages import LARGE_PAGE, Numbers, Page
from mapred.storage.memory import Memory

USUAL_PAGE = 5 << 18
"""Writers end a page, and give up on a dictionary, soon after 1 MB."""

_LEVEL_BYTES = 4  # Each entry's definition and repetition level.
_INDEX_BYTES = 4  # A decoded index into a dictionary.
_WIDTHS = {"BOOLEAN": 1, "FLOAT": 4, "INT96": 16, "BYTE_ARRAY": SPAN_BYTES}  # Others take 8, once they are widened.
_LEAST_PAGE_LIMIT = 256 << 20
_SHORT_TEXT = 64
_LONG_TEXT = 256  # Going through such strings in Python takes about as long as decompressing them.
_ENTRIES_AT_ONCE = 1 << 16
_STRETCH_BITS = 16  # Rows count as equally large within about 64 KB.


class ChunkSizes(NamedTuple):
    """Stretches of rows, within each of which the rows count as equally large."""

    starts: Ints
    """The first row of each stretch."""
    row_bytes: NDArray[np.float64]
    """The size of a row in each stretch."""
    largest_row: int = 0
    largest_page: int = 0
    """`largest_row` and `largest_page` are in bytes, and are 0 if they were not looked for."""

    @staticmethod
    @lru_cache(maxsize=64)
    def even(row_bytes: float, largest_page: int = 0) -> "ChunkSizes":
        """Give the sizes of a chunk whose rows all count as equally large."""
        return ChunkSizes(np.zeros(1, np.int64), np.array([row_bytes], np.float64), largest_page=largest_page)


def has_dictionary(chunk: Any) -> bool:
    return not {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}.isdisjoint(chunk.encodings)


def too_large_row(what: str, nbytes: int, memory: Memory) -> BadValue:
    """Make the error for a row, or a value in one, that is past the limit of size."""
    remedy = "write its lists or strings in pieces, over several rows"
    return arrays.too_large(what, nbytes, arrays.size_limit(memory), remedy)


class ChunkScan:
    """Finds the sizes of one chunk's rows. `column` is its leaf of the schema, and `rows` are its rows in the file."""

    def __init__(self, source: pa.NativeFile, chunk: Any, column: Any, rows: range, memory: Memory) -> None:
        self._source = source
        self._chunk = chunk
        self._column = column
        self._rows = rows
        self._memory = memory
        self._is_text = chunk.physical_type == "BYTE_ARRAY"
        self._is_list = column.max_repetition_level > 0
        self._entry_bytes = _LEVEL_BYTES + _WIDTHS.get(chunk.physical_type, 8)
        """What each entry takes once decoded, without the bytes of its string."""
        if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
            self._entry_bytes = _LEVEL_BYTES + max(16, int(column.length))
        self._dictionary = np.zeros(0, np.int64)
        """The length of each entry of the chunk's dictionary."""
        self._longest_entry = 0

    def sizes(self, allowance: int, *, as_dictionary: bool) -> ChunkSizes:
        """Find the sizes. The rows count as even if they take under `allowance` bytes in all.

        With `as_dictionary`, byte strings will be read as indices. Raises BadValue for a row or a page past its limit.
        """
        chunk = self._chunk
        if as_dictionary and not self._is_list:
            return ChunkSizes.even(_LEVEL_BYTES + _INDEX_BYTES)
        if not self._is_text and not self._is_list:
            return ChunkSizes.even(self._entry_bytes, self._largest_first_page())

        self._require_mean("a value", chunk.num_values * self._entry_bytes // len(self._rows))
        if self._is_text and has_dictionary(chunk):
            self._read_dictionary()
        most = self._most_bytes()
        if most <= allowance and "DELTA_BYTE_ARRAY" not in chunk.encodings:
            return ChunkSizes.even(most / len(self._rows))
        return self._of_pages(allowance)

    def _largest_first_page(self) -> int:
        """Give the size of the larger of the first two pages, or 0 if the chunk is too small to have a large page."""
        if self._chunk.total_uncompressed_size <= LARGE_PAGE:
            return 0
        first_pages = islice(pages.pages_of(self._source, self._chunk), 2)
        return max((page.nbytes for page in first_pages), default=0)

    def _most_bytes(self) -> int:
        """Give the most that the chunk takes once decoded, unless its strings share their prefixes."""
        most: int = self._chunk.num_values * (self._entry_bytes + self._longest_entry)
        if self._is_text:
            most += self._chunk.total_uncompressed_size
        return most

    def _read_dictionary(self) -> None:
        """Note the lengths of the dictionary's entries. If its page cannot be opened, their mean is the longest."""
        page = next(pages.pages_of(self._source, self._chunk), None)
        if page is None or not page.is_dictionary:
            return
        self._require_room(page)
        if pages.can_open(page, self._chunk, self._column):
            self._dictionary = pages.dictionary_lengths(self._sections(page).values, page.entries)
            self._longest_entry = int(self._dictionary.max(initial=0))
        else:
            self._longest_entry = page.nbytes // max(1, page.entries)

    def _of_pages(self, allowance: int) -> ChunkSizes:
        """Find the sizes page by page, and refuse a row that is past the limit."""
        tally = _RowBytes()
        largest_page = 0
        limit = arrays.size_limit(self._memory)
        for page in pages.pages_of(self._source, self._chunk):
            self._require_room(page)
            largest_page = max(largest_page, page.nbytes)
            if page.is_dictionary or not page.entries:
                continue
            if not pages.can_open(page, self._chunk, self._column):
                return ChunkSizes.even(self._most_bytes() / len(self._rows), largest_page)

            rows = self._even_rows(page, allowance)
            if rows:
                tally.add_even_rows(rows, page.entries * self._usual_bytes(page))
                continue
            for starts, nbytes in self._entries(page):
                tally.add(starts, nbytes)
                if tally.largest_row > limit:
                    what = f"in column {self._column.path!r}, the start of row {self._rows.start + tally.largest_at}"
                    raise too_large_row(what, tally.largest_row, self._memory)

        if tally.rows != len(self._rows):
            raise damaged(f"column {self._column.path!r} has {tally.rows:,} rows in a row group of {len(self._rows):,}")
        return tally.sizes(largest_page)

    def _require_room(self, page: Page) -> None:
        """Refuse a page that is past the limit, or shows that a row is, before it is decompressed."""
        if self._is_text:
            self._require_mean("a value", page.nbytes // max(1, page.entries))
        limit = max(_LEAST_PAGE_LIMIT, self._memory.budget)
        if page.nbytes > limit:
            raise BadValue(
                f"{self._place('a page')} takes {page.nbytes:,} bytes, which is past the limit of "
                f"{limit >> 20:,} MiB; write smaller pages (in pyarrow, with write_batch_size=1), "
                f"or raise --memory to {(page.nbytes >> 20) + 1}M"
            )

    def _require_mean(self, what: str, nbytes: int) -> None:
        """Refuse the chunk if `nbytes`, the mean size of its rows or values, is past the limit for one row."""
        if nbytes > arrays.size_limit(self._memory):
            raise too_large_row(self._place(what), nbytes, self._memory)

    def _place(self, what: str) -> str:
        """Say in which column and rows something lies, for an error message."""
        first = self._rows.start
        rows = f"in row {first}" if len(self._rows) == 1 else f"among rows {first} to {self._rows[-1]}"
        return f"in column {self._column.path!r}, {what} {rows}"

    def _even_rows(self, page: Page, allowance: int) -> int:
        """Count the rows that start in a page, if they may count as equally large. Otherwise give 0."""
        if self._is_uneven(page):
            return 0
        if not self._is_list:
            return page.entries
        if page.entries * self._usual_bytes(page) > min(allowance, LARGE_PAGE):
            return 0
        data = self._sections(page).repetition_levels
        levels = Numbers.of_levels(data, page.entries, self._column.max_repetition_level).read(page.entries)
        return page.entries - int(np.count_nonzero(levels))  # A row starts at each repetition level of 0.

    def _is_uneven(self, page: Page) -> bool:
        """Tell whether some of a page's byte strings may take far more than `_usual_bytes` leaves room for."""
        if not self._is_text:
            return False
        if page.encoding in pages.INDICES:
            return self._longest_entry > _SHORT_TEXT
        if page.encoding == pages.PLAIN:
            return page.nbytes > max(LARGE_PAGE, _LONG_TEXT * page.entries)
        if page.encoding == pages.DELTA_LENGTH_BYTE_ARRAY:
            return page.nbytes > LARGE_PAGE
        return page.encoding == pages.DELTA_BYTE_ARRAY

    def _usual_bytes(self, page: Page) -> int:
        """Give the decoded size that each entry of a page counts as, unless the page is uneven."""
        if not self._is_text:
            return self._entry_bytes
        if page.encoding in pages.INDICES:
            return self._entry_bytes + self._longest_entry
        return self._entry_bytes + page.nbytes // page.entries

    def _sections(self, page: Page) -> pages.Sections:
        return pages.sections(self._source, page, self._chunk, self._column)

    def _entries(self, page: Page) -> Iterator[tuple[Ints, int]]:
        """Go through a page in runs of entries. For each run, give the byte offsets where rows start, and its size."""
        sections = self._sections(page)
        column = self._column
        repetitions = None
        if self._is_list:
            repetitions = Numbers.of_levels(sections.repetition_levels, page.entries, column.max_repetition_level)
        lengths = self._lengths(page, sections) if self._is_uneven(page) else None

        for first in range(0, page.entries, _ENTRIES_AT_ONCE):
            count = min(_ENTRIES_AT_ONCE, page.entries - first)
            starts = _row_starts(repetitions, count)
            if lengths is None:
                yield starts * self._usual_bytes(page), count * self._usual_bytes(page)
            else:
                offsets = offsets_of(lengths(count) + self._entry_bytes)
                yield offsets[starts], int(offsets[-1])

    def _lengths(self, page: Page, sections: pages.Sections) -> Callable[[int], Ints]:
        """Make a function that gives the lengths of a page's next entries, with 0 for those that are not values."""
        of_values = self._value_lengths(page, sections.values)
        most = self._column.max_definition_level
        definitions = Numbers.of_levels(sections.definition_levels, page.entries, most) if most else None

        def of_entries(count: int) -> Ints:
            is_value = np.ones(count, np.bool_) if definitions is None else definitions.read(count) == most
            lengths = np.zeros(count, np.int64)
            lengths[is_value] = of_values(int(is_value.sum()))
            if lengths.min() < 0:
                raise damaged("a string has a negative length")
            return lengths

        return of_entries

    def _value_lengths(self, page: Page, values: pa.Buffer) -> Callable[[int], NDArray[Any]]:
        """Make a function that gives the lengths of a page's next values, however those are encoded."""
        if page.encoding in pages.INDICES:
            return Numbers(pages.RLE_DICTIONARY, values.to_pybytes(), page.entries, self._dictionary).read
        if page.encoding == pages.PLAIN:
            return Numbers.of_array(pages.plain_lengths(values, page.entries)).read

        # The other two encodings start with the lengths of the values, or of what each shares with the one before.
        most_length_bytes = 9 * page.entries + 4096
        lengths = Numbers(pages.DELTA_BINARY_PACKED, values[:most_length_bytes].to_pybytes(), page.entries)
        unshared = page.nbytes // page.entries if page.encoding == pages.DELTA_BYTE_ARRAY else 0
        return lambda count: lengths.read(count).astype(np.int64) + unshared


def _row_starts(repetitions: Numbers | None, count: int) -> Ints:
    """Find which of the next `count` entries start a row. With no repetition levels, all do."""
    if repetitions is None:
        return np.arange(count)
    return np.flatnonzero(repetitions.read(count) == 0)


class _RowBytes:
    """Adds up the bytes of a chunk's rows in order. It notes where some of them start, and all large ones."""

    def __init__(self) -> None:
        self.rows = 0
        self.largest_row = 0
        self.largest_at = 0
        self._nbytes = 0
        self._last_start = 0
        self._noted_rows: list[Ints] = []
        self._noted_starts: list[Ints] = []

    def add_even_rows(self, count: int, nbytes: int) -> None:
        """Add `count` rows that take `nbytes` together, and count as equally large."""
        self._noted_rows.append(np.array([self.rows]))
        self._noted_starts.append(np.array([self._nbytes]))
        self.rows += count
        self._nbytes += nbytes
        self._last_start = self._nbytes

    def add(self, starts: Ints, nbytes: int) -> None:
        """Add `nbytes`, in which rows start at these offsets. Bytes before the first belong to the previous row."""
        bounds = np.concatenate([[self._last_start], self._nbytes + starts, [self._nbytes + nbytes]])
        row_bytes = np.diff(bounds)
        largest = int(row_bytes.argmax())
        if row_bytes[largest] > self.largest_row:
            self.largest_row = int(row_bytes[largest])
            self.largest_at = self.rows + largest - 1

        if len(starts):
            # A row is noted if it or the one before it crosses into another stretch, and so are the first and last.
            crosses = np.diff(bounds >> _STRETCH_BITS) != 0
            is_noted = crosses[:-1] | crosses[1:]
            is_noted[[0, -1]] = True
            noted = np.flatnonzero(is_noted)
            self._noted_rows.append(self.rows + noted)
            self._noted_starts.append(bounds[noted + 1])
            self._last_start = int(bounds[-2])
        self.rows += len(starts)
        self._nbytes += nbytes

    def sizes(self, largest_page: int) -> ChunkSizes:
        rows = np.concatenate([*self._noted_rows, [self.rows]])
        starts = np.concatenate([*self._noted_starts, [self._nbytes]])
        return ChunkSizes(rows[:-1], np.diff(starts) / np.diff(rows), self.largest_row, largest_page)
