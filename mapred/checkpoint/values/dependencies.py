"""The values that a step is made from: the driver's inputs, side inputs, and the variables that its functions read.

A restart collects the same again, and uses a saved point only if nothing differs.
"""

import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.manifest import Difference, changed
from mapred.checkpoint.values.loose import Loose
from mapred.checkpoint.values.quick_digest import quick_digest
from mapred.inspection.values.fingerprints import Inspection
from mapred.inspection.values.reach import Kind, Reach, Reached

Entries: TypeAlias = dict[str, Sequence[Any]]
"""For each name, the fields of a `SavedValue` or of a `SavedEntry`."""

_SMALL_VALUE = 1000  # parts


class SavedValue(NamedTuple):
    """One rank's fingerprint of a value."""

    kind: Kind
    digest: str
    caches: str = ""
    """The digest of the caches in the value, which `digest` leaves out."""
    unfilled_caches: str = ""
    """What `caches` was before steps filled them, and so is in a restart that has skipped those steps."""


class SavedEntry(NamedTuple):
    """All ranks' fingerprints of a value. Each list has rank 0's digest and then, if they differ, one of them all."""

    kind: Kind
    digests: list[str]
    caches: list[str]
    unfilled_caches: list[str]
    loose: str
    """Rank 0's loose fingerprint, if that says more than its digest."""


class ValueDependencies:
    """The values that the driver has given mapred on one rank, since the last saved point."""

    def __init__(self, on_value: Callable[[Inspection, Kind], None], *, is_first_rank: bool) -> None:
        """`on_value` is shown each value, for the files that it may name."""
        self._on_value = on_value
        self._is_first_rank = is_first_rank
        self.entries: dict[str, SavedValue] = {}
        self.opaque: str | None = None
        """What a message says of the first value that cannot be compared."""
        self.reads_counters = False
        """Whether a function may read the value of a counter."""
        self._loose: dict[str, Loose] = {}
        self._uses: Counter[str] = Counter()
        """How many entries have each name."""
        self._shared: list[Reached] = []
        """The values that the functions of the call in progress can change."""
        self._quick_digests: dict[int, str | None] = {}
        """The quick digests of the large shared values at the end of the last round, by their position in `_shared`."""
        self._unfilled: dict[str, str] = {}
        """The digests of caches before steps filled them, by their digests as those steps have left them."""
        self._in_side_inputs: WeakKeyDictionary[FunctionType, None] = WeakKeyDictionary()
        """The functions that were found in side inputs."""

    def add_text(self, name: str, text: str, kind: Kind = "fact") -> None:
        self._add(name, SavedValue(kind, text))

    def add_values(self, values: Mapping[str, object], *, same_call: bool = False) -> None:
        """Add the arguments of a call of the driver's, and all that they can reach."""
        if not same_call:
            self._shared = []
        reach = Reach()
        for name, value in values.items():
            is_copied = name.startswith(("the side input", "the first state"))
            reach.add_value(name, value, "value", is_shared=not is_copied)
        self._add_reached(reach)

    def add_functions_in_side_inputs(self) -> None:
        """Add the variables of functions that were side inputs of lazy methods. Those are read when a step runs."""
        reach = Reach()
        for function in reversed(list(self._in_side_inputs)):
            reach.add_function(function)
        self._add_reached(reach)

    def _add_reached(self, reach: Reach) -> None:
        """Add an entry for each value that a walk reaches."""
        for reached in reach:
            name = reached.variable.name
            found = reached.inspection
            unfilled = self._unfilled.get(reached.caches, reached.caches)
            key = self._add(name, SavedValue(reached.kind, found.digest, reached.caches, unfilled))
            if self._is_first_rank and found.is_strict:
                loose = Loose.of(reached.variable.value)
                if loose:
                    self._loose[key] = loose
            if found.opaque and not self.opaque:
                self.opaque = f"{name} holds an object of the class {found.opaque}, which cannot be compared"

            self._on_value(found, reached.kind)
            found.release()
            if reached.is_shared:
                self._shared.append(reached)
            elif name.startswith("the side input"):
                self._in_side_inputs.update(dict.fromkeys(found.functions))
        self.reads_counters |= "value" in reach.attributes

    def _add(self, name: str, entry: SavedValue) -> str:
        """Add an entry, and give its key: the name, with the number of its use from the second on."""
        self._uses[name] += 1
        key = name if self._uses[name] == 1 else f"{name} (use {self._uses[name]})"
        self.entries[key] = entry
        return key

    def first_changed(self, *, is_loop: bool) -> str | None:
        """The name of a value that the functions of the call in progress have changed, other than in its caches."""
        for position, reached in enumerate(self._shared):
            value = reached.variable.value
            before = reached.inspection
            quick = None
            if is_loop and before.size > _SMALL_VALUE:
                quick = quick_digest(value)
            if quick and quick == self._quick_digests.get(position):
                continue
            now = Inspection(value)
            if now.digest != before.digest or not all(map(operator.is_, now.described, before.described)):
                return reached.variable.name
            self._quick_digests[position] = quick
        return None

    def may_be_filled(self, name: str) -> bool:
        """Whether the call in progress reads a variable of this name that is or holds a cache, a timer or a tally."""
        named = (reached for reached in self._shared if reached.variable.name == name)
        return any(reached.caches or reached.variable.role != "data" for reached in named)

    def end_call(self, *, is_saved: bool) -> None:
        """Let go of the values of the call in progress. If it `is_saved`, a restart lacks what it put in caches."""
        if is_saved:
            for reached in self._shared:
                if reached.inspection.may_hold_caches:
                    filled = Inspection(reached.variable.value).digest_of_caches()
                    self._unfilled[filled] = self._unfilled.get(reached.caches, reached.caches)
        self._shared = []
        self._quick_digests = {}

    def clear(self) -> None:
        self.entries = {}
        self.reads_counters = False
        self._loose = {}
        self._uses = Counter()

    def of_all_ranks(self, ranks: Sequence[Entries]) -> Entries:
        """Combine the entries of each rank into those to save. Only rank 0 adds loose fingerprints."""
        saved: Entries = {}
        for name in dict.fromkeys(name for entries in ranks for name in entries):
            kind = next(SavedValue(*entries[name]).kind for entries in ranks if name in entries)
            absent = SavedValue(kind, digest="")
            by_rank = [SavedValue(*entries.get(name, absent)) for entries in ranks]
            loose = self._loose[name].saved() if name in self._loose else ""
            saved[name] = SavedEntry(
                kind=kind,
                digests=_digests_to_save([value.digest for value in by_rank]),
                caches=_digests_to_save([value.caches for value in by_rank]),
                unfilled_caches=_digests_to_save([value.unfilled_caches for value in by_rank]),
                loose=loose,
            )
        return saved

    def difference(self, earlier: Entries, now: Entries, *, same_ranks: bool) -> Difference | None:
        """On rank 0: find the first thing that the driver has given otherwise than before."""
        for key, fields in now.items():
            new = SavedEntry(*fields)
            if key not in earlier:
                if new.kind == "output":
                    continue
                return Difference(f"{_name_of_key(key)} is new")
            old = SavedEntry(*earlier[key])
            is_same = _is_equal(old, new) if same_ranks else self._is_alike(key, old, new)
            if is_same:
                continue
            if new.kind == "fact":
                return Difference(changed(key, old.digests[0], new.digests[0]), refused=True)
            return Difference(f"{_name_of_key(key)} has changed")

        # Skipped steps import no modules and fill no caches, so a restart may reach fewer variables.
        gone = [key for key, (kind, *_) in earlier.items() if key not in now and kind in ("fact", "value")]
        if gone:
            return Difference(f"{_name_of_key(gone[0])} is gone")
        return Difference(self.opaque) if self.opaque else None

    def _is_alike(self, key: str, old: SavedEntry, new: SavedEntry) -> bool:
        """Whether a value is the same on another number of ranks. Rank 0 is in both runs, so it stands for all."""
        if new.kind == "order":
            return True
        is_filled_by_rank = len(old.caches) > 1 or len(new.caches) > 1
        if not is_filled_by_rank and not _has_equal_caches(old, new):
            return False
        if old.digests[0] == new.digests[0]:
            return True
        return key in self._loose and self._loose[key].matches(old.loose)


def _is_equal(old: SavedEntry, new: SavedEntry) -> bool:
    return old.digests == new.digests and _has_equal_caches(old, new)


def _has_equal_caches(old: SavedEntry, new: SavedEntry) -> bool:
    return old.caches == new.caches or old.unfilled_caches == new.unfilled_caches


def _digests_to_save(digests: list[str]) -> list[str]:
    """Give rank 0's digest and then, if the ranks' digests differ, a digest of them all."""
    if len(set(digests)) == 1:
        return digests[:1]
    return [digests[0], xxh3_128_hexdigest(ascii(digests).encode())]


def _name_of_key(key: str) -> str:
    """An entry's key without the number of its use."""
    return re.sub(r" \(use \d+\)$", "", key)
