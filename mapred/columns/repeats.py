"""Telling whether keys repeat enough to repay a table of them."""

import numpy as np

from mapred.columns.column import Column, Ints
from mapred.columns.group_ids import GroupIds, KeyTable
from mapred.columns.keys import hashes_of
from mapred.kernels import aggregate

CACHED_KEYS = 1 << 17
"""A table of so many keys stays in the processor's cache."""
_RARELY = 32  # Keys hardly repeat if fewer than one in so many has come twice.
_SKIPPED_TABLES = 15  # After a table in which no key was frequent, so many tables' worth of rows skip it.
_FREQUENT = 8  # A key that has come so often in one table is frequent.
_SAMPLE = 512  # keys of each chunk that skips, among which a heavy one would come twice
_RUN = 16  # consecutive rows in each part of a sample


class RepeatProbe:
    """A check on how often keys repeat, which looks at a key table whenever that has doubled.

    While keys hardly repeat, most rows may then skip the table.
    """

    def __init__(self) -> None:
        self.keys_hardly_repeat = False
        """Whether keys have hardly repeated in any table so far."""
        self.next_look = CACHED_KEYS
        """The number of keys at which `finds_few_repeats` is due."""
        self._rows = 0
        self._rows_to_skip = 0
        self._last_id: int | None = 0
        """The latest group id, unless a key has come again after another."""

    def note_ids(self, group_ids: GroupIds) -> None:
        """Note whether a chunk's repeats all lie side by side, as in sorted rows. Such repeats need no large table."""
        if self._last_id is not None and len(group_ids):
            are_in_runs = group_ids[0] >= self._last_id and (group_ids[1:] >= group_ids[:-1]).all()
            self._last_id = int(group_ids[-1]) if are_in_runs else None

    def skips(self, encoded: Column) -> bool:
        """Tell whether a chunk of keys skips the table. One with a frequent key does not, as that would be a skew."""
        self._rows += len(encoded)
        if self._rows_to_skip > 0 and not repeats_in_sample(encoded, _SAMPLE):
            self._rows_to_skip -= len(encoded)
            return True
        self._rows_to_skip = 0
        return False

    def finds_few_repeats(self, sizes: Ints) -> bool:
        """Tell whether few keys have repeated, given how often each in the table has come.

        If so, the caller starts a new table.
        """
        self.next_look *= 2
        has_scattered_repeats = self._last_id is None
        if has_scattered_repeats and _RARELY * np.count_nonzero(sizes > 1) >= len(sizes):
            return False

        self.keys_hardly_repeat = True
        if sizes.max() < _FREQUENT:
            self._rows_to_skip = _SKIPPED_TABLES * len(sizes)
        return True

    def note_new_table(self) -> None:
        """Set when the first look at a new table is due.

        That is later as more rows go by, since keys may repeat at long distances.
        """
        self._last_id = 0
        self.next_look = max(CACHED_KEYS, self._rows // _RARELY)


class FirstRows:
    """A filter for the rows in which keys come for the first time, as far as a bounded table can tell."""

    def __init__(self, no_keys: Column, most_bytes: int) -> None:
        self._no_keys = no_keys
        self._most_bytes = most_bytes
        self._probe = RepeatProbe()
        self._start_table()

    def _start_table(self) -> None:
        self._table = KeyTable(self._no_keys)
        self._sizes = np.zeros(0, np.int64)
        self._probe.note_new_table()

    def of(self, encoded: Column) -> Ints | None:
        """Give the rows that may have a new key, or None for all."""
        if self._probe.skips(encoded):
            return None

        known = len(self._table)
        group_ids = self._table.intern(encoded)
        self._probe.note_ids(group_ids)
        keys = len(self._table)
        if len(self._sizes) < keys:
            self._sizes = np.append(self._sizes, np.zeros(keys, np.int64))
        aggregate.count(self._sizes, group_ids)

        is_due = keys > self._probe.next_look
        if self._table.nbytes > self._most_bytes or (is_due and self._probe.finds_few_repeats(self._sizes[:keys])):
            self._start_table()

        # Ids rise by first appearance, so a key is new where their maximum rises.
        highest_ids = np.maximum.accumulate(np.append(known - 1, group_ids))
        return np.flatnonzero(np.diff(highest_ids))


def repeats_in_sample(encoded: Column, size: int) -> bool:
    """Tell whether a key comes twice in a sample of up to `size` rows.

    The sample is made of short runs of rows, since equal keys often lie together.
    """
    step = max(_RUN, len(encoded) * _RUN // size + 1)
    starts = np.arange(0, len(encoded) - _RUN + 1, step)
    sample = encoded
    if len(starts) > 1:
        sample = encoded[(starts[:, None] + np.arange(_RUN)).ravel()]
    hashes = np.sort(hashes_of(sample))
    return bool((hashes[1:] == hashes[:-1]).any())
