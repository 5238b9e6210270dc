"""Following values to all that they can reach: functions, the variables that those read, modules and datasets."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Literal, NamedTuple, TypeAlias

from mapred.inspection.described import Described
from mapred.inspection.values import free_variables
from mapred.inspection.values.fingerprints import Inspection
from mapred.inspection.values.free_variables import FreeVariable
from mapred.inspection.values.shared_generators import seeded_generators

Kind: TypeAlias = Literal["fact", "value", "variable", "output", "order"]
"""A fact is a text that must not change. A change of any other has the step redone.

A restart may lack a variable, and may lack or add an output. An order counts only on the same number of ranks.
"""


class PendingValue(NamedTuple):
    """A value that a walk has yet to inspect. The fields are the first ones of `Reached`."""

    variable: FreeVariable
    kind: Kind
    is_shared: bool


class Reached(NamedTuple):
    """A value that a walk has inspected."""

    variable: FreeVariable
    kind: Kind
    is_shared: bool
    """Whether the user's functions get this very value, and not a copy, so that the driver sees what they change."""
    inspection: Inspection
    caches: str
    """The digest of the caches in the value."""


class Reach:
    """One walk from some values. It meets each function, variable and dataset once."""

    def __init__(self) -> None:
        self.attributes: set[str] = set()
        """The attribute names in all the functions so far."""
        self._pending: deque[PendingValue] = deque()
        self._functions: set[FunctionType] = set()
        self._modules: dict[ModuleType, set[str]] = {}
        """The modules that have been met, each with the names of its variables that have."""
        self._variables: dict[tuple[str, int], object] = {}
        """The values by name and id. They are held, so that no id is used again."""
        self._datasets: dict[Described, int] = {}

    def add_value(self, name: str, value: object, kind: Kind, *, is_shared: bool) -> None:
        variable = FreeVariable(name, lambda: value)
        self._pending.append(PendingValue(variable, kind, is_shared))

    def add_function(self, function: FunctionType) -> None:
        if function in self._functions:
            return
        self._functions.add(function)
        self.attributes |= free_variables.attributes_named_in(function.__code__)
        for module in self._imported_by(function):
            self._modules.setdefault(module, set())
        for variable in free_variables.variables_of(function):
            self._add_variable(variable)

    def __iter__(self) -> Iterator[Reached]:
        while self._pending:
            yield from self._drain()
            self._add_variables_of_modules()
        if self._functions:
            self._add_states_of_modules()
            yield from self._drain()

    def _drain(self) -> Iterator[Reached]:
        """Inspect and yield each pending value, and add the functions, modules and datasets in it to the walk."""
        while self._pending:
            variable, kind, is_shared = self._pending.popleft()
            found, caches = self._inspect(variable)
            yield Reached(variable, kind, is_shared, found, caches)
            for function in found.functions:
                self.add_function(function)
            for module in found.modules:
                self._modules.setdefault(module, set())
            if found.described:
                self.add_value(variable.name, list(map(self._describe, found.described)), kind, is_shared=True)

    def _inspect(self, variable: FreeVariable) -> tuple[Inspection, str]:
        """The inspection of a variable's value, and the digest of its caches."""
        found = Inspection(variable.value)
        return found, found.digest_of_caches()

    def _imported_by(self, function: FunctionType) -> Iterable[ModuleType]:
        return free_variables.imported_by(function)

    def _describe(self, dataset: Described) -> object:
        """Give a dataset's description or, if it was met before, its number in the walk."""
        if dataset in self._datasets:
            return self._datasets[dataset]
        self._datasets[dataset] = len(self._datasets)
        return dataset._description()

    def _add_variable(self, variable: FreeVariable) -> None:
        value = variable.value
        if (variable.name, id(value)) not in self._variables:
            self._variables[variable.name, id(value)] = value
            self._pending.append(PendingValue(variable, "variable", is_shared=True))

    def _add_variables_of_modules(self) -> None:
        """Add the variables of the user's modules that the functions so far can reach."""
        for module in filter(free_variables.is_users_module, self._modules):
            for variable in free_variables.variables_in(module, self.attributes):
                if variable.name not in self._modules[module]:
                    self._modules[module].add(variable.name)
                    self._add_variable(variable)

    def _add_states_of_modules(self) -> None:
        """Add which variables are set in each of the user's modules, and the states of the seeded generators."""
        for module in filter(free_variables.is_users_module, self._modules):
            names = partial(free_variables.names_set_in, module, self.attributes)
            self._add_variable(FreeVariable(f"the module {module.__name__}", names))
        for name, state in seeded_generators(self._modules):
            self._add_variable(FreeVariable(f"the state of {name}", state))
