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
    """Of what the entry was made from on all ranks."""
    number: int
    """That of the `look_up` after which it was made."""


class Cache:
    """Drops what was used longest ago to stay within its budget."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._entries: dict[Hashable, tuple[Any, int]] = {}
        self._look_ups = 0

    def get(self, name: Hashable) -> Any:
        if name not in self._entries:
            return None
        self._entries[name] = self._entries.pop(name)
        return self._entries[name][0]

    def look_up(self, comm: Communicator, kind: Hashable, mine: bytes) -> tuple[SharedName, Any]:
        """Collective: the name to `put` an entry under, and the entry if all ranks still have it.

        `mine` is what it is made from on this rank. While the ranks hold the same entries, this is one agreement.
        """
        held = [name for name in self._entries if isinstance(name, SharedName) and name.kind == kind]
        alike = comm.isame(np.array(sorted(name.number for name in held), np.int64))
        joint = comm.allreduce(np.frombuffer(xxh3_128(mine, seed=comm.rank).digest(), np.uint64)).tobytes()
        self._look_ups += 1
        found = next((name for name in held if name.digest == joint), None)
        if (alike() or comm.isame(np.array([found.number if found else 0]))()) and found:
            return found, self.get(found)
        self._entries.pop(found, None)
        return SharedName(kind, joint, self._look_ups), None

    def put(self, name: Hashable, entry: object, nbytes: int) -> None:
        self._entries.pop(name, None)
        if nbytes <= self.budget:
            self._entries[name] = entry, nbytes
        while len(self._entries) > _MOST_ENTRIES or sum(size for _, size in self._entries.values()) > self.budget:
            del self._entries[next(iter(self._entries))]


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


@dataclass
class _GroupingRecording:
    batches: list[tuple[bytes, GroupIds, int]] = field(default_factory=list)
    """Each batch's digest and group ids, and the number of distinct keys after it."""
    nbytes: int = 0
    distinct: DistinctKeys | None = None


class CachedKeyTable:
    """Gives keys their group ids, batch by batch. With a cache, batches that repeat an earlier run cost only a digest.

    Ids go by first appearance, so a recording is right for as long as all batches so far have matched it.
    """

    def __init__(self, like: Column, cache: Cache | None) -> None:
        self._table, self._cache = KeyTable(like), cache
        self._earlier: _GroupingRecording | None = None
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
        if self._cache is None:
            group_ids = self._table.intern(keys)
            self._count = len(self._table)
            return group_ids
        name, position = digest(keys), len(self._now.batches)
        earlier = self._earlier = self._earlier if position else self._cache.get(name)
        if earlier and position < len(earlier.batches) and earlier.batches[position][0] == name:
            _, group_ids, self._count = earlier.batches[position]
        else:
            self._stop_following()
            group_ids = self._table.intern(keys)
            self._count = len(self._table)
        self._now.batches.append((name, group_ids, self._count))
        self._now.nbytes += group_ids.nbytes
        if self._now.nbytes > self._cache.budget:
            self._stop_following()
            self._cache, self._now = None, _GroupingRecording()
        return group_ids

    def _stop_following(self) -> None:
        """Stop following the recording, and go on with a table of the keys so far."""
        if self._earlier:
            self._table.intern(self.keys)
            self._earlier = None

    @property
    def keys(self) -> Column:
        """The distinct keys so far."""
        earlier = self._earlier and self._earlier.distinct
        return earlier.keys[: self._count] if earlier else self._table.keys

    def finish(self) -> DistinctKeys:
        earlier = self._earlier and self._earlier.distinct
        if earlier and len(earlier.keys) == self._count:
            return earlier
        distinct = self._now.distinct = DistinctKeys(self.keys)
        if self._cache and self._now.batches:
            nbytes = self._now.nbytes + distinct.keys.nbytes + 8 * self._count
            self._cache.put(self._now.batches[0][0], self._now, nbytes)
        return distinct
