"""What the names in a function of the user's may stand for."""

import ast
import builtins
import sys
from contextlib import suppress
from importlib.util import resolve_name
from types import FunctionType

from mapred.inspection.effects.heap import AbstractHeap
from mapred.inspection.effects.things import (
    CACHE,
    NOTHING,
    Bound,
    Library,
    ReachedBy,
    Things,
    class_of,
    only,
)
from mapred.inspection.source.roles import role_of_variable
from mapred.inspection.values.free_variables import defaults_of, methods_named
from mapred.udf.code_names import names_in
from mapred.udf.variables import UNSET, Variable


class Scope:
    """The variables of one call of a function, or of a function or a comprehension inside it."""

    def __init__(self, heap: AbstractHeap, function: FunctionType, outer: "Scope | None" = None) -> None:
        self._heap = heap
        self._function = function
        self._outer = outer
        self._locals: dict[str, Things] = {}
        self._declared: dict[str, ast.Global | ast.Nonlocal] = {}

    def defaults(self) -> dict[str, Things]:
        """The default arguments of the real function, by name."""
        found = {}
        for name, value in defaults_of(self._function).items():
            if self._is_cache(name):
                value = CACHE
            found[name] = self._heap.root(value, f"the default of {name}")
        return found

    def load(self, name: str) -> Things:
        """What a name stands for here."""
        scope = self._scope_of(name)
        if scope:
            return scope._locals[name]
        variable = self.outside_variable(name)
        if variable is None:
            return NOTHING
        if variable.get() is UNSET and name in vars(builtins):
            return self._heap.root(vars(builtins)[name], name)
        if self._is_cache(name):
            return self._heap.outside(CACHE, ReachedBy(f"the variable {name}", id(variable.get())))
        return self._heap.variable(variable, f"the variable {name}")

    def _scope_of(self, name: str) -> "Scope | None":
        """The innermost scope that has this name as a local variable, if any has."""
        scope: Scope | None = self
        while scope and name not in scope._locals:
            if isinstance(scope._declared.get(name), ast.Global):
                return None
            scope = scope._outer
        return scope

    def outside_variable(self, name: str) -> Variable | None:
        """The global or the variable of the closure that has this name."""
        code = self._function.__code__
        if name in code.co_freevars and self._function.__closure__:
            return Variable(name, self._function.__closure__[code.co_freevars.index(name)])
        names = names_in(code)
        if name in names.loaded_globals or name in names.stored_globals:
            return Variable(name, self._function.__globals__)
        return None

    def globals(self) -> Things:
        """What `globals()` gives here."""
        return self._heap.root(self._function.__globals__, "a global variable")

    def _is_cache(self, name: str) -> bool:
        code = self._function.__code__
        return role_of_variable(code.co_filename, code, name) == "cache"

    def _set(self, name: str, things: Things) -> None:
        """Assign to a name, which is a local variable unless it was declared `global` or `nonlocal`."""
        if name not in self._declared:
            self._locals[name] = things
            return
        scope = self._scope_of(name)
        variable = self.outside_variable(name)
        if scope:
            scope._locals[name] |= things
        elif variable and not self._is_cache(name):
            self._heap.rebind(variable)

    def module(self, name: str) -> Things:
        """The module that the function imports by this name, if it is loaded."""
        with suppress(ImportError, KeyError):
            absolute = resolve_name(name, self._function.__globals__.get("__package__"))
            return self._heap.root(sys.modules[absolute], f"the module {absolute}")
        return NOTHING

    def attribute(self, owners: Things, name: str) -> Things:
        """Give an attribute of some objects.

        A record's attribute may be a method of any class in the function's module.
        """
        heap = self._heap
        found = heap.attribute(owners, name)
        if all(class_of(each) is object for each in owners):
            for method in methods_named(self._function, {name}):
                found |= only(Bound(heap.root(method, method.__qualname__), positional=(owners,)))
        return found or only(Library(name))
