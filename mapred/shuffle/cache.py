"""Remembering work that depends on keys alone, for when the same keys come again.

Everything here is found by a 128-bit digest of all that it was made from, so it cannot be stale.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

from mapred.columns.column import Column, Primitive
from mapred.columns.group_ids import GroupIds, KeyTable
from mapred.columns.keys import Hashes, hashes_of
from mapred.columns.serialize import buffers_of
from mapred.comm.communicator import Communicator

_MOST_ENTRIES = 32


def digest(*columns: Column) -> bytes:
    """Give a 128-bit digest of these columns' buffers and of their sizes."""
    state = xxh3_128()
    for column in columns:
        buffers = buffers_of(column)
        state.update(f"{type(column) is Primitive} {list(map(len, buffers))}".encode())
        for buffer in buffers:
            state.update(buffer.data)
    return state.digest()


class SharedName(NamedTuple):
    """The name of an entry that is of use only if all ranks have theirs."""

    kind: Hashable
    digest: bytes
    """A digest of what the entry was made from on all ranks."""
    number: int
    """The number of the `look_up` after which the entry was made."""


class _CacheEntry(NamedTuple):
    """Something in the cache, and what it counts for against the budget."""

    value: Any
    nbytes: int


class Cache:
    """A rank's entries by name. It drops the least recently used to stay within its budget."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._entries: dict[Hashable, _CacheEntry] = {}
        """The entries, in order of last use."""
        self._look_ups = 0

    def get(self, name: Hashable) -> Any:
        """Give the entry of this name, or None."""
        if name not in self._entries:
            return None
        self._entries[name] = self._entries.pop(name)
        return self._entries[name].value

    def look_up(self, comm: Communicator, kind: Hashable, mine: bytes) -> tuple[SharedName, Any]:
        """Collective: give the name to `put` an entry under, and the entry if all ranks still have it, or else None.

        `mine` is what it is made from on this rank. While the ranks hold the same entries, this is one agreement.
        """
        held = [name for name in self._entries if isinstance(name, SharedName) and name.kind == kind]
        hold_the_same = comm.isame(np.array(sorted(name.number for name in held), np.int64))
        own_digest = np.frombuffer(xxh3_128(mine, seed=comm.rank).digest(), np.uint64)
        joint_digest = comm.allreduce(own_digest).tobytes()
        self._look_ups += 1

        found = next((name for name in held if name.digest == joint_digest), None)
        found_number = found.number if found else 0
        found_the_same = hold_the_same() or comm.isame(np.array([found_number]))()
        if found and found_the_same:
            return found, self.get(found)
        self._entries.pop(found, None)
        return SharedName(kind, joint_digest, self._look_ups), None

    def put(self, name: Hashable, entry: object, nbytes: int) -> None:
        """Keep an entry, unless it is larger than the budget. Any earlier one of that name is dropped."""
        self._entries.pop(name, None)
        if nbytes <= self.budget:
            self._entries[name] = _CacheEntry(entry, nbytes)
        while len(self._entries) > _MOST_ENTRIES or self._nbytes() > self.budget:
            least_recent = next(iter(self._entries))
            del self._entries[least_recent]

    def _nbytes(self) -> int:
        return sum(entry.nbytes for entry in self._entries.values())


@dataclass
class DistinctKeys:
    """Distinct encoded keys, and what is derived from them alone."""

    keys: Column

    @cached_property
    def hashes(self) -> Hashes:
        return hashes_of(self.keys)

    @cached_property
    def digest(self) -> bytes:
        return digest(self.keys)


class _RecordedBatch(NamedTuple):
    """One batch of keys that a table has interned."""

    digest: bytes
    group_ids: GroupIds
    distinct_keys: int
    """The number of keys in the table after this batch."""


@dataclass
class _GroupingRecording:
    """The batches that one table has interned. The cache has it under the digest of the first."""

    batches: list[_RecordedBatch] = field(default_factory=list)
    nbytes: int = 0
    distinct: DistinctKeys | None = None


class CachedKeyTable:
    """Gives keys their group ids, batch by batch. With a cache, batches that repeat an earlier run cost only a digest.

    Ids go by first appearance, so a recording is right for as long as all batches so far have matched it.
    """

    def __init__(self, like: Column, cache: Cache | None) -> None:
        self._table = KeyTable(like)
        self._cache = cache
        self._earlier: _GroupingRecording | None = None
        """The recording that all batches so far have matched. While there is one, the table stays empty."""
        self._now = _GroupingRecording()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        return self._table.nbytes

    def reserve(self, keys: int, nbytes: int) -> None:
        self._table.reserve(keys, nbytes)

    def intern(self, keys: Column) -> GroupIds:
        """Give the group id of each key in the next batch."""
        if self._cache is None:
            group_ids = self._table.intern(keys)
            self._count = len(self._table)
            return group_ids

        name = digest(keys)
        position = len(self._now.batches)
        if position == 0:
            self._earlier = self._cache.get(name)
        recorded = self._earlier.batches if self._earlier else []
        if position < len(recorded) and recorded[position].digest == name:
            group_ids = recorded[position].group_ids
            self._count = recorded[position].distinct_keys
        else:
            self._stop_following()
            group_ids = self._table.intern(keys)
            self._count = len(self._table)

        self._now.batches.append(_RecordedBatch(name, group_ids, self._count))
        self._now.nbytes += group_ids.nbytes
        if self._now.nbytes > self._cache.budget:  # The cache would not keep this recording.
            self._stop_following()
            self._cache = None
            self._now = _GroupingRecording()
        return group_ids

    def _stop_following(self) -> None:
        """Stop following the recording, and go on with a table of the keys so far."""
        if self._earlier:
            self._table.intern(self.keys)
            self._earlier = None

    @property
    def keys(self) -> Column:
        """The distinct keys so far."""
        if self._earlier and self._earlier.distinct:
            return self._earlier.distinct.keys[: self._count]
        return self._table.keys

    def finish(self) -> DistinctKeys:
        """Give the distinct keys, and put the recording in the cache unless an earlier one has just those keys."""
        earlier = self._earlier.distinct if self._earlier else None
        if earlier and len(earlier.keys) == self._count:
            return earlier

        distinct = DistinctKeys(self.keys)
        self._now.distinct = distinct
        if self._cache and self._now.batches:
            hash_bytes = 8 * self._count
            nbytes = self._now.nbytes + distinct.keys.nbytes + hash_bytes
            self._cache.put(self._now.batches[0].digest, self._now, nbytes)
        return distinct
