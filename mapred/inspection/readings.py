"""The fingerprints of all that a closure reads, which are equal on two ranks only if it may run on either.

They are alike before, during and after a call, so they leave out caches and the modules that only a call loads.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from linecache import getlines
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from mapred.batch.batch import Batch
from mapred.inspection.values import free_variables
from mapred.inspection.values.fingerprints import ATOMS, Inspection
from mapred.inspection.values.free_variables import FreeVariable
from mapred.inspection.values.object_parts import identity_of, is_a
from mapred.inspection.values.reach import PendingValue, Reach, Reached
from mapred.udf.closure import Closure
from mapred.udf.side_inputs import Borrowed, unborrowed

# The seconds that it takes to fingerprint one of each, on the low side.
_BYTE_SECONDS = 1e-10
_ATOM_SECONDS = 4e-8
_SORTED_ATOM_SECONDS = 2e-7
_ROW_SECONDS = 3e-7
_OBJECT_SECONDS = 6e-6
_FREE_SECONDS = 2e-3  # So much is never refused, as code alone takes some of it.
_SERIALIZED_WHOLE = ("polars.dataframe.frame.DataFrame", "polars.series.series.Series")
_BORROWED = Borrowed(None)


class TooSlow(Exception):
    """The values are too large to be fingerprinted in the time that is allowed."""


class Budget:
    """The time that is left, which is estimated from sizes so that it does not depend on the machine's load."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds + _FREE_SECONDS

    def spend(self, seconds: float) -> None:
        self._left -= seconds
        if self._left < 0:
            raise TooSlow


class Readings(Reach):
    """The fingerprints of what one closure reads. Making them raises TooSlow if that is too much for the budget."""

    _is_for_any_thread = True
    """Whether the fingerprints must hold in every thread, which those of a thread's own values do not."""

    def __init__(self, closure: Closure, budget: Budget) -> None:
        super().__init__()
        self.fingerprints: dict[str, str] = {}
        self.obstacle = ""
        """Why the values cannot be compared between ranks, or empty if they can."""
        self.identities: set[object] = set(map(identity_of, closure.borrowed))
        """The keys of the variables that the closure reads, and the ids of the objects."""
        self._budget = budget
        self._bindings = {variable.key: value for variable, value in closure.bindings}
        self._borrowed = set(map(id, closure.borrowed))
        self._add_callable(closure.function)
        self._add_process([self._take(reached) for reached in self])

    def _add_process(self, inspections: Sequence[Inspection]) -> None:
        """Add what the functions may read of the process that they run in."""
        self._add_text("the working directory", os.getcwd())
        names_environment = not self.attributes.isdisjoint(("environ", "getenv"))
        holds_environment = id(os.environ) in self.identities or id(os.getenv) in self.identities
        if names_environment or holds_environment:
            named = {text for found in inspections for text in (*found.constants, *found.strings)}
            for name in sorted(named.intersection(os.environ)):
                self._add_text(f"the environment variable {name}", os.environ[name])

    def _add_callable(self, function: object) -> None:
        """Add a callable to the walk: its code, and the arguments or the object that it is bound to."""
        if type(function) is partial:
            self._add_callable(function.func)
            self._add_input("an argument of its partial", *function.args)
            for name, value in list(function.keywords.items()):
                bound = self._bindings.get((id(function.keywords), name), value)
                self._add_input(f"the side input {name}", bound)
        elif type(function) is MethodType:
            self._add_input("its code", function.__func__)
            self._add_input("its object", function.__self__)
        elif type(function) is FunctionType or "__wrapped__" in getattr(function, "__dict__", ()):
            self._add_input("its code", function)
        else:
            self._add_input("its code", type(function))
            self._add_input("its object", function)

    def _add_input(self, name: str, *values: object) -> None:
        for value in values:
            if id(value) in self._borrowed:  # Only here can a borrowed number be told from an equal one.
                value = _BORROWED
            self.add_value(name, value, "value", is_shared=True)

    def _take(self, reached: Reached) -> Inspection:
        """Record the fingerprint of a value that the walk has reached, and give its inspection."""
        name = reached.variable.short_name
        found = reached.inspection
        key = name
        while key in self.fingerprints:
            key = f"{name} ({len(self.fingerprints)})"
        self.fingerprints[key] = found.digest
        if found.opaque and not self.obstacle:
            self.obstacle = (
                f"reads {name}, which holds a {found.opaque} that cannot be compared between ranks; "
                "if any rank's will do, wrap it in borrow()"
            )
        return found

    def _add_text(self, name: str, text: str) -> None:
        self.fingerprints[name] = xxh3_128_hexdigest(os.fsencode(text))

    def _inspect(self, variable: FreeVariable) -> tuple[Inspection, str]:
        found = _BudgetedInspection(
            variable.value, self._borrowed, self._budget, self.identities, is_for_any_thread=self._is_for_any_thread
        )
        return found, ""

    def add_function(self, function: FunctionType) -> None:
        if function in self._functions:
            return
        super().add_function(function)
        # A record's class need not be named for its methods to be called.
        for method in free_variables.methods_named(function, free_variables.attributes_named_in(function.__code__)):
            self.add_function(method)

    def _add_variable(self, variable: FreeVariable) -> None:
        if variable.key and variable.key in self.identities:
            return
        self.identities.add(variable.key)
        if variable.key in self._bindings:
            variable = variable._replace(lookup=partial(self._bindings.get, variable.key))
        self._pending.append(PendingValue(variable, "variable", is_shared=True))

    def _imported_by(self, function: FunctionType) -> Iterable[ModuleType]:
        """Give the modules that a function imports and that a file imports at its top. Only those are on all ranks."""
        files = (function.__code__.co_filename, getattr(sys.modules["__main__"], "__file__", ""))
        modules = super()._imported_by(function)
        return [module for module in modules if any(_imports_at_top(file, module.__name__) for file in files)]

    def _add_states_of_modules(self) -> None:
        """Leave out the shared random generators, since a function that depends on one has an obstacle."""


@lru_cache(maxsize=256)
def _imports_at_top(file: str, module: str) -> bool:
    """Whether a file has an unindented import that names the last part of this module's name."""
    pattern = re.compile(rf"(from|import) .*\b{re.escape(module.rpartition('.')[2])}\b")
    return any(map(pattern.match, getlines(file)))


class _BudgetedInspection(Inspection):
    """An inspection that passes over what is borrowed, and pays for each large value before it looks at it."""

    def __init__(
        self, value: object, borrowed: set[int], budget: Budget, identities: set[object], *, is_for_any_thread: bool
    ) -> None:
        self._is_for_any_thread = is_for_any_thread
        self._borrowed = borrowed
        self._budget = budget
        self._identities = identities
        super().__init__(value)

    def _visit(self, value: Any) -> Sequence[object]:
        if type(value) not in ATOMS:
            self._identities.add(identity_of(unborrowed(value)))
            if id(value) in self._borrowed:
                value = _BORROWED
        if id(value) not in self._objects:
            self._budget.spend(_seconds_for(value))
        parts = super()._visit(value)
        self._budget.spend(len(parts) * _OBJECT_SECONDS)
        return parts

    def _object(self, value: Any) -> Sequence[object]:
        cls = type(value)
        if self._is_for_any_thread and is_a(cls, "_thread._local", "_contextvars.ContextVar"):
            self.opaque = self.opaque or f"{cls.__module__}.{cls.__name__}"
            return ()
        if is_a(cls, "numba.core.dispatcher.Dispatcher"):  # It holds machine code and a random id.
            return [value.py_func]
        return super()._object(value)

    def _items(self, items: Sequence[Any]) -> Sequence[object]:
        if items and type(items[0]) in (list, tuple):  # Rows are taken in at once, and not visited.
            self._budget.spend(len(items) * _ROW_SECONDS)
            if not self._borrowed.isdisjoint(map(id, items)):
                return items
            self._budget.spend(sum(len(row) for row in items if type(row) in (list, tuple)) * _ATOM_SECONDS)
            self._identities.update(map(id, items))
        return super()._items(items)


def _seconds_for(value: Any) -> float:
    """The least time that it takes to fingerprint a value, apart from the objects in it."""
    cls = type(value)
    if issubclass(cls, np.ndarray):
        objects = value.size if value.dtype.hasobject else 0
        return float(value.nbytes * _BYTE_SECONDS + objects * _ATOM_SECONDS)
    if cls in (str, bytes, bytearray) or is_a(cls, "array.array", "mmap.mmap", "pyarrow.lib.Buffer"):
        return len(value) * _BYTE_SECONDS
    if issubclass(cls, set | frozenset):
        return len(value) * _SORTED_ATOM_SECONDS
    if issubclass(cls, list | tuple | dict | deque | Batch) or is_a(cls, *_SERIALIZED_WHOLE):
        return len(value) * _ATOM_SECONDS
    return 0
