"""The values that a step is made from: the driver's inputs, side inputs, and the variables that its functions read.

A restart collects the same again, and uses a saved point only if nothing differs.
"""

from collections import Counter
from collections.abc import Sequence
from types import FunctionType
from typing import Any, TypeAlias

from mapred.checkpoint.manifest import Difference, changed
from mapred.checkpoint.version1.free_variables import variables_of
from mapred.checkpoint.version1.value_fingerprints import Fingerprint, Format1Inspection
from mapred.inspection.values.reach import Kind

Entries: TypeAlias = dict[str, Sequence[Any]]
"""For each name, its kind and then its fingerprint's fields."""


class Format1Dependencies:
    """The values that the driver has given mapred on one rank since the last saved point, as version 1 has them."""

    def __init__(self) -> None:
        self.entries: Entries = {}
        self.ignored: set[str] = set()
        """The variables that steps change, such as caches. After a skipped step they differ, which means nothing."""
        self._uses: Counter[str] = Counter()

    def add_text(self, name: str, text: str, kind: Kind = "fact") -> None:
        self._add(name, kind, Fingerprint(text))

    def add_values(self, values: dict[str, object]) -> None:
        """Add values, and the variables that any functions in them read."""
        pending: list[FunctionType] = []
        for name, value in values.items():
            pending += self._inspect(name, "value", value).functions
        followed: set[FunctionType] = set()
        known: dict[tuple[str, int], object] = {}  # It holds the values, so that their ids are not used again.
        while pending:
            function = pending.pop()
            if function in followed:
                continue
            followed.add(function)
            for variable in variables_of(function):
                value = variable.value
                if variable.name not in self.ignored and (variable.name, id(value)) not in known:
                    known[variable.name, id(value)] = value
                    found = self._inspect(variable.name, "variable", value)
                    pending += found.functions

    def _inspect(self, name: str, kind: Kind, value: object) -> Format1Inspection:
        found = Format1Inspection(value)
        self._add(name, kind, found.fingerprint)
        return found

    def _add(self, name: str, kind: Kind, fingerprint: Fingerprint) -> None:
        self._uses[name] += 1
        key = name if self._uses[name] == 1 else f"{name} (use {self._uses[name]})"
        self.entries[key] = kind, *fingerprint

    def clear(self) -> None:
        self.entries = {}
        self._uses = Counter()


def of_all_ranks(ranks: Sequence[Entries]) -> Entries:
    """Combine the entries of each rank into those that version 1 saves."""
    each: dict[str, list[Sequence[Any]]] = {}
    for entries in ranks:
        for name, entry in entries.items():
            each.setdefault(name, []).append(entry)

    combined: Entries = {}
    for name, by_rank in each.items():
        kind = by_rank[0][0]
        fingerprints = [Fingerprint(*entry[1:]) for entry in by_rank]
        combined[name] = [kind, *Fingerprint.of_ranks(fingerprints)]
    return combined


def difference(earlier: Entries, now: Entries, *, same_ranks: bool) -> Difference | None:
    """The first thing that the driver has given otherwise than before."""
    for name, (kind, *fields) in now.items():
        if name not in earlier:
            if kind != "variable":
                return Difference(f"{name} is new")
            continue
        old = Fingerprint(*earlier[name][1:])
        new = Fingerprint(*fields)
        if old.matches(new) or (not same_ranks and (old.ranks or new.ranks)):
            continue  # What is each rank's own cannot be compared on another number of ranks.
        if kind == "fact":
            return Difference(changed(name, old.digest, new.digest), refused=True)
        return Difference(f"{name} has changed")

    gone = [name for name, (kind, *_) in earlier.items() if name not in now and kind != "variable"]
    return Difference(f"{gone[0]} is gone") if gone else None
