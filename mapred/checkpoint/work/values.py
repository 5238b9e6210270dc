"""The values that the functions of a step read. Saved work holds only for as long as these are the same."""

import decimal
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.values.loose import Loose
from mapred.inspection.readings import Budget, Readings
from mapred.inspection.values.fingerprints import Inspection
from mapred.inspection.values.free_variables import FreeVariable
from mapred.inspection.values.reach import Reach, Reached
from mapred.udf.closure import Closure

_COUNTERS = "a counter"


class ValueDigests(NamedTuple):
    """The fingerprints of one value, as a log saves them."""

    digest: str
    caches: str = ""
    """The digest of the value's caches as the driver has filled them."""
    loose: str = ""


class _RestartReadings(Readings):
    """What a closure reads, as a restart compares it.

    Seeds and caches count too. The environment does not, as that is watched while it is read.
    """

    _is_for_any_thread = False

    def __init__(self, closure: Closure) -> None:
        self.reached: dict[str, Reached] = {}
        super().__init__(replace(closure, bindings=[*closure.bindings, *closure.copies]), Budget(math.inf))

    def _add_process(self, inspections: Sequence[Inspection]) -> None:
        pass

    def _add_states_of_modules(self) -> None:
        Reach._add_states_of_modules(self)

    def _inspect(self, variable: FreeVariable) -> tuple[Inspection, str]:
        found, _ = super()._inspect(variable)
        return found, found.digest_of_caches()

    def _take(self, reached: Reached) -> Inspection:
        found = super()._take(reached)
        self.reached[next(reversed(self.fingerprints))] = reached
        return found


class WorkValues:
    """One rank's fingerprints of the values that a step's functions read, at one moment."""

    def __init__(self, description: str, closures: Sequence[Closure], first_caches: dict[str, str]) -> None:
        """`first_caches` has, for each variable, the digest of its caches before any step of this run has used it."""
        context = decimal.getcontext()
        self.entries = {
            "the step": ValueDigests(xxh3_128_hexdigest(description.encode(errors="backslashreplace"))),
            "the context of decimal": ValueDigests(f"{context.prec} {context.rounding}"),
        }
        self.opaque = ""
        """What a message says of the first value that cannot be compared."""
        self.reads_rank = False
        """Whether a function names the attribute `rank` or `Get_rank`."""
        self.names: list[str] = []
        """The strings in the functions and their variables, which may name files."""
        self.given_names: list[str] = []
        """The strings in the side inputs, which may name folders too."""
        self._strict: dict[str, FreeVariable] = {}
        """The variables whose floats or dicts may come out otherwise on another number of ranks."""
        self._first_caches = first_caches
        self._counters: list[tuple[str, int | None]] = []
        """The name of each counter in the values, with its value if a function may read that."""
        for closure in closures:
            try:
                self._add_closure(closure)
            except Exception as error:  # A value's own methods may run, and the job does without saving.
                self.opaque = f"what {closure.name} reads cannot be compared ({type(error).__name__}: {error})"
        self.entries[_COUNTERS] = ValueDigests(ascii(self._counters))

    def _add_closure(self, closure: Closure) -> None:
        readings = _RestartReadings(closure)
        self.reads_rank |= not readings.attributes.isdisjoint(("rank", "Get_rank"))
        reads_values = "value" in readings.attributes
        for name, reached in readings.reached.items():
            full_name = closure.name if name == "its code" else f"{name} of {closure.name}"
            self._add(self._free_key(full_name), reached)
            for counter in reached.inspection.counters:
                value = counter.value if reads_values else None
                self._counters.append((counter._name, value))

    def _free_key(self, name: str) -> str:
        """Give a key for a new entry: its name, with a number if that name is taken."""
        return f"{name} ({len(self.entries)})" if name in self.entries else name

    def _add(self, key: str, reached: Reached) -> None:
        found = reached.inspection
        caches = ""
        if reached.variable.key:
            caches = self._first_caches.setdefault(reached.variable.name, reached.caches)
        self.entries[key] = ValueDigests(found.digest, caches)
        if found.is_strict:
            self._strict[key] = reached.variable
        if found.opaque and not self.opaque:
            self.opaque = f"{key} holds an object of the class {found.opaque}, which cannot be compared"

        self.names += found.constants
        if reached.kind == "value":
            self.given_names += [*found.paths, *found.strings]
        else:
            self.names += [*found.paths, *found.strings]

    def first_changed(self, later: "WorkValues") -> str | None:
        """The name of a value that is not the same in later fingerprints."""
        for key, entry in self.entries.items():
            if key == _COUNTERS:  # The end of a step shares the counters between the ranks.
                continue
            if later.entries.get(key, entry).digest != entry.digest:
                return key
        return None

    def to_json(self) -> dict[str, ValueDigests]:
        entries = dict(self.entries)
        for key, variable in self._strict.items():
            loose = Loose.of(variable.value)
            if loose:
                entries[key] = entries[key]._replace(loose=loose.saved())
        return entries

    def difference(self, saved: dict[str, Sequence[Any]], *, same_ranks: bool) -> str | None:
        """Say which value is the first that is not as it was saved, or give None if all are."""
        for key, entry in self.entries.items():
            old = ValueDigests(*saved.get(key, [""]))
            is_equal = old.digest == entry.digest or (not same_ranks and self._is_alike(key, old))
            if not is_equal or old.caches != entry.caches:
                return f"{key} has changed"
        return self.opaque or None

    def _is_alike(self, key: str, old: ValueDigests) -> bool:
        """Whether a value is as it was saved, but for the order of its dicts and the last bits of its floats."""
        if key not in self._strict:
            return False
        loose = Loose.of(self._strict[key].value)
        return loose is not None and loose.matches(old.loose)
