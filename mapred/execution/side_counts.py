"""What a rank counts while it works: the user's counters, and the bad records of its inputs."""

from mapred.io.source import Source
from mapred.metrics.counters import Counters


class SideCounts:
    """These counts by name, so that those of a task that has moved can go home with its results."""

    def __init__(self, counters: Counters, sources: dict[Source, str]) -> None:
        """`sources` has the inputs that are being read, in the same order on all ranks."""
        self._counters = counters
        self._sources = sources

    def unshared(self) -> dict[str, int]:
        counts = {f"counter {name}": count for name, count in self._counters.unshared().items()}
        return counts | {f"input {position}": source.bad_records for position, source in enumerate(self._sources)}

    def add(self, counts: dict[str, int]) -> None:
        for key, count in counts.items():
            kind, _, name = key.partition(" ")
            if kind == "counter":
                self._counters[name].add(count)
            else:
                list(self._sources)[int(name)].bad_records += count
