"""What a rank counts while it works: the user's counters, its rejects, and what it has left out of its inputs."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from mapred.io.rejects import Rejects
from mapred.io.source import Source
from mapred.metrics.counters import Counters

ACCESS = "access"


class Mark(NamedTuple):
    """How far the counts had come at one moment. It is taken for every chunk, so it holds no names."""

    counters: list[int]
    bad_records: list[int]
    rejects: int
    accesses: int
    skipped: dict[str, int]


_NOTHING = Mark([], [], 0, 0, {})


class SideCounts:
    """Reads and adds to all of a rank's counts by name, so that they can go with a task's results.

    Those go home to their owner, or into a checkpoint. A name is the kind of count, a space, and what is counted.
    """

    def __init__(self, counters: Counters, sources: dict[Source, str], rejects: Rejects, skipped: Counter[str]) -> None:
        """`sources` has the inputs that are being read, in the same order on all ranks."""
        self._counters = counters
        self._names = counters.names
        self._sources = sources
        self._rejects = rejects
        self._skipped = skipped
        self.accesses: list[str] = []
        """The files and variables that borrowed tasks have used. Their owner may save results that rest on these."""
        self.on_access: Callable[[str], None] = lambda access: None

    def mark(self) -> Mark:
        if not (self._names or self._sources or self._rejects.unshared or self.accesses or self._skipped):
            return _NOTHING
        bad_records = [source.bad_records for source in self._sources]
        rejects = len(self._rejects.unshared)
        return Mark(self._counters.unshared(), bad_records, rejects, len(self.accesses), dict(self._skipped))

    def since(self, before: Mark) -> dict[str, int]:
        """Give the counts that have been added since a mark, by name."""
        now = self.mark()
        if now is before or now == before:
            return {}

        added = {f"counter {name}": count for name, count in zip(self._names, now.counters, strict=True)}
        for name, count in zip(self._names, before.counters, strict=False):
            added[f"counter {name}"] -= count
        for position, count in enumerate(now.bad_records):
            earlier = before.bad_records[position] if position < len(before.bad_records) else 0
            added[f"input {position}"] = count - earlier
        for reject, times in self._rejects.unshared[before.rejects :]:
            added[f"reject {reject}"] = added.get(f"reject {reject}", 0) + times
        added |= {f"skipped {name}": count - before.skipped.get(name, 0) for name, count in now.skipped.items()}
        added |= {f"{ACCESS} {access}": 1 for access in self.accesses[before.accesses :]}
        return {key: count for key, count in added.items() if count}

    def add(self, counts: dict[str, int]) -> None:
        """Add counts by the names that `since` gives them."""
        for key, count in counts.items():
            kind, _, name = key.partition(" ")
            if kind == "counter":
                self._counters[name].add(count)
            elif kind == "reject":
                self._rejects.add(name, count)
            elif kind == "skipped":
                self._skipped[name] += count
            elif kind == ACCESS:
                if count > 0:
                    self.on_access(name)
            else:  # The kind is "input", and the name is its position.
                list(self._sources)[int(name)].bad_records += count
