"""What a rank counts while it works: the user's counters, the bad records of its inputs, and its rejects."""

from mapred.io.rejects import Rejects
from mapred.io.source import Source
from mapred.metrics.counters import Counters


class SideCounts:
    """These counts by name, so that they can go with a task's results: home, or into a checkpoint."""

    def __init__(self, counters: Counters, sources: dict[Source, str], rejects: Rejects) -> None:
        """`sources` has the inputs that are being read, in the same order on all ranks."""
        self._counters = counters
        self._sources = sources
        self._rejects = rejects

    def unshared(self) -> dict[str, int]:
        counts = {f"counter {name}": count for name, count in self._counters.unshared().items()}
        counts |= {f"input {position}": source.bad_records for position, source in enumerate(self._sources)}
        return counts | {f"reject {reject}": count for reject, count in self._rejects.unshared.items()}

    def since(self, before: dict[str, int]) -> dict[str, int]:
        """What has been added since `unshared` gave this."""
        now = self.unshared()
        if now == before:
            return {}
        return {key: count - before.get(key, 0) for key, count in now.items() if count != before.get(key, 0)}

    def add(self, counts: dict[str, int]) -> None:
        for key, count in counts.items():
            kind, _, name = key.partition(" ")
            if kind == "counter":
                self._counters[name].add(count)
            elif kind == "reject":
                self._rejects.add(name, count)
            else:
                list(self._sources)[int(name)].bad_records += count
