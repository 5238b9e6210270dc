"""What the driver has given mapred since the last saved point: inputs, side inputs, and what its functions read.

A restart collects the same again, and uses a saved point only if nothing differs.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, Literal, NamedTuple, TypeAlias

from mapred.checkpoint.free_variables import Variable, variables_of
from mapred.checkpoint.manifest import changed
from mapred.checkpoint.value_fingerprints import Fingerprint, Inspection
from mapred.comm.communicator import Communicator

Kind: TypeAlias = Literal["fact", "value", "variable"]
"""A fact is a text that must not change. A change of a value or of a variable has the step redone."""
Record: TypeAlias = dict[str, Any]
"""For each name, its kind and then its fingerprint's fields."""


class Difference(NamedTuple):
    reason: str
    refused: bool = False


class Given:
    def __init__(self, comm: Communicator, on_value: Callable[[Inspection, Kind], None]) -> None:
        """`on_value` is shown each value, for the files that it may name."""
        self._comm, self._on_value = comm, on_value
        self._entries: Record = {}
        self._repeats: Counter[str] = Counter()
        self._read: dict[str, tuple[Variable, bool, Fingerprint]] = {}
        self._scratch: set[str] = set()
        """The variables that steps change, such as caches. After a skipped step they differ, which means nothing."""

    def add_text(self, name: str, text: str, kind: Kind = "fact") -> None:
        self._add(name, kind, Fingerprint(text))

    def add_values(self, values: dict[str, object], *, with_code: bool = True) -> None:
        """Add values, and the variables that any functions in them read."""
        pending: list[FunctionType] = []
        for name, value in values.items():
            pending += self._inspect(name, "value", value, with_code).functions
        followed: set[FunctionType] = set()
        known: dict[tuple[str, int], object] = {}  # It holds the values, so that their ids are not used again.
        while pending:
            if (function := pending.pop()) in followed:
                continue
            followed.add(function)
            for variable in variables_of(function):
                value = variable.value
                if variable.name not in self._scratch and (variable.name, id(value)) not in known:
                    known[variable.name, id(value)] = value
                    found = self._inspect(variable.name, "variable", value, with_code)
                    self._read[variable.name] = variable, with_code, found.fingerprint
                    pending += found.functions

    def _inspect(self, name: str, kind: Kind, value: object, with_code: bool) -> Inspection:
        found = Inspection(value, with_code=with_code)
        self._add(name, kind, found.fingerprint)
        self._on_value(found, kind)
        return found

    def _add(self, name: str, kind: Kind, fingerprint: Fingerprint) -> None:
        self._repeats[name] += 1
        self._entries[name if self._repeats[name] == 1 else f"{name} (use {self._repeats[name]})"] = kind, *fingerprint

    def record(self) -> Record:
        """Collective: what all ranks have been given."""
        ranks = self._comm.allgather([[name.encode(errors="replace"), *entry] for name, entry in self._entries.items()])
        each: dict[str, list[Sequence[Any]]] = {}
        for entries in ranks:
            for name, *entry in entries:
                each.setdefault(name.decode(), []).append(entry)
        return {
            name: [entries[0][0], *Fingerprint.of_ranks([Fingerprint(*entry[1:]) for entry in entries])]
            for name, entries in each.items()
        }

    def find_scratch(self) -> None:
        """Collective, once a step has run: see which variables it changed."""
        mine = [
            name
            for name, (variable, with_code, before) in self._read.items()
            if Inspection(variable.value, with_code=with_code).fingerprint != before
        ]
        self._scratch.update(name for names in self._comm.allgather(mine) for name in names)

    def clear(self) -> None:
        self._entries, self._repeats, self._read = {}, Counter(), {}


def difference(earlier: Record, now: Record, *, same_ranks: bool) -> Difference | None:
    """The first thing that the driver has given otherwise than before."""
    for name, (kind, *fields) in now.items():
        if name not in earlier:
            if kind != "variable":
                return Difference(f"{name} is new")
            continue
        old, new = Fingerprint(*earlier[name][1:]), Fingerprint(*fields)
        if old.matches(new) or (not same_ranks and (old.ranks or new.ranks)):
            continue  # What is each rank's own cannot be compared on another number of ranks.
        if kind == "fact":
            return Difference(changed(name, old.digest, new.digest), refused=True)
        return Difference(f"{name} has changed")
    gone = [name for name, (kind, *_) in earlier.items() if name not in now and kind != "variable"]
    return Difference(f"{gone[0]} is gone") if gone else None
