"""The probe keys of a partitioned hash join, cut into requests whose values are each fetched at once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from mapred.columns.column import Column, concat, offsets_of
from mapred.columns.group_ids import GroupIds, KeyTable
from mapred.columns.repeats import repeats_in_sample
from mapred.metrics.steps import Step

_SAMPLE = 1 << 10  # With no repeat among so many keys, finding the distinct ones would save little.


class Request(NamedTuple):
    """The encoded keys that consecutive probe columns need."""

    keys: Column
    rows: Sequence[GroupIds | slice]
    """Where the keys of each of those columns are among `keys`."""

    def by_column(self, answers: GroupIds) -> list[GroupIds]:
        """Turn a number for each of `keys` into a number for each row of each probe column."""
        return [answers[rows] if isinstance(rows, slice) else answers.take(rows) for rows in self.rows]


class Requests(NamedTuple):
    """Cuts probe keys into requests of about `most_keys` keys and `most_bytes` bytes at most."""

    step: Step
    most_keys: int
    most_bytes: int
    may_ask_twice: bool
    """Whether a request may hold a key twice, if that is rare."""

    def of(self, columns: Iterable[Column]) -> Iterator[Request]:
        """Give the requests for these columns of encoded keys, in order."""
        for hardly_repeat, alike in groupby(columns, self._hardly_repeats):
            if hardly_repeat:
                yield from self._all(alike)
            else:
                yield from self._distinct(alike)

    def _hardly_repeats(self, keys: Column) -> bool:
        return self.may_ask_twice and len(keys) > _SAMPLE and not repeats_in_sample(keys, _SAMPLE)

    def _all(self, columns: Iterable[Column]) -> Iterator[Request]:
        """Give requests that have all the keys as they come, with any repeats."""
        waiting: list[Column] = []
        rows = 0
        nbytes = 0
        for keys in columns:
            waiting.append(keys)
            rows += len(keys)
            nbytes += keys.nbytes
            # Another column like this one must still fit, and the keys are held twice while they are joined.
            if rows + len(keys) > self.most_keys or 2 * nbytes > self.most_bytes:
                yield _end_to_end(waiting)
                waiting = []
                rows = 0
                nbytes = 0
        if waiting:
            yield _end_to_end(waiting)

    def _distinct(self, columns: Iterable[Column]) -> Iterator[Request]:
        """Give requests that have each of their keys once."""
        table = None
        group_ids: list[GroupIds] = []
        rows = 0
        keys_in_last_table = 0
        for keys in columns:
            if table is None:
                table = KeyTable(keys)
                table.reserve(keys_in_last_table)
            with self.step.phase("group"):
                group_ids.append(table.intern(keys))
            rows += len(keys)
            if len(table) + len(keys) > self.most_keys or table.nbytes + 4 * rows > self.most_bytes:
                yield Request(table.keys, group_ids)
                keys_in_last_table = len(table)
                table = None
                group_ids = []
                rows = 0
        if table is not None:
            yield Request(table.keys, group_ids)


def _end_to_end(columns: Sequence[Column]) -> Request:
    """Give the request that has all the keys of these columns, end to end."""
    offsets = offsets_of(list(map(len, columns))).tolist()
    return Request(concat(columns), [slice(start, stop) for start, stop in pairwise(offsets)])
