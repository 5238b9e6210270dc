"""The variables outside a function that it uses, itself or through the user's code that it calls."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from mapred.udf.code_names import names_in
from mapred.udf.side_inputs import Borrowed, unborrowed
from mapred.udf.user_modules import is_users

UNSET: Any = object()
"""The value of a variable that has none."""


class Variable:
    """A name in a closure's cell, or in a namespace such as a module's."""

    def __init__(self, name: str, home: CellType | dict[str, Any]) -> None:
        self.name = name
        self._home = home
        self.key = id(home), name
        """The key is equal for two Variables that stand for the same variable, as long as they are alive."""

    def get(self) -> Any:
        """Give the variable's value, or UNSET if it has none."""
        if isinstance(self._home, dict):
            return self._home.get(self.name, UNSET)
        try:
            return self._home.cell_contents
        except ValueError:
            return UNSET

    def set(self, value: object) -> None:
        """Give the variable a value, or delete it for UNSET."""
        if isinstance(self._home, dict) and value is UNSET:
            del self._home[self.name]
        elif isinstance(self._home, dict):
            self._home[self.name] = value
        elif value is UNSET:
            del self._home.cell_contents
        else:
            self._home.cell_contents = value


@dataclass
class OutsideUses:
    """What some functions use from outside."""

    read: list[Variable] = field(default_factory=list)
    assigned: list[Variable] = field(default_factory=list)
    """The variables that they rebind, by way of `global` or `nonlocal`."""
    calls_hash: bool = False
    codes: list[CodeType] = field(default_factory=list)
    """The code of the user's functions among them, and of all the user's functions that those call."""
    packages: set[str] = field(default_factory=set)
    """The libraries whose modules, functions or objects they use."""


def outside_uses_of(functions: Iterable[object]) -> OutsideUses:
    """Find what these callables use. Calls are followed into the user's own functions, modules and classes."""
    return _Walk(functions).outside


def _module_of(function: object) -> str:
    """Give the name of the module that defines a callable, or "" if there is none."""
    while isinstance(function, partial):
        function = function.func
    if not callable(function):
        return ""
    return str(getattr(function, "__module__", ""))


class _Walk:
    """Follows functions to the values that they name, and those on to further functions."""

    def __init__(self, functions: Iterable[object]) -> None:
        self.outside = OutsideUses()
        self._pending = list(functions)
        self._homes = {_module_of(function) for function in self._pending}
        """The modules of the functions that the walk starts from."""
        self._seen: dict[int, object] = {}
        self._owners: list[object] = []
        """The user's modules, classes and objects that were met. Only attributes that some code names are followed."""
        self._attributes = {"__call__", "__init__", "__post_init__", "__wrapped__"}
        self._followed: set[tuple[int, str]] = set()
        """The attributes that have been followed, each as its owner's id and its name."""

        while self._pending:
            while self._pending:
                self._visit(self._pending.pop())
            self._follow_attributes()

    def _is_users(self, module: object) -> bool:
        """Tell whether to look into a module's code. The module of a function that was handed over may be installed."""
        if not isinstance(module, str):
            return module is None  # The code was run by `exec`.
        package = module.partition(".")[0]
        if package == "mapred":
            return False
        return (module in self._homes and package not in sys.stdlib_module_names) or is_users(module)

    def _visit(self, value: Any) -> None:
        """Note what a value is, and queue the functions and objects that it leads to."""
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        kind = type(value)  # isinstance would run a proxy's code.
        self._note_package(value, kind)

        if value is hash:
            self.outside.calls_hash = True
        elif kind is FunctionType:
            self._visit_function(value)
        elif kind is partial:
            self._pending += [value.func, *value.args, *value.keywords.values()]
        elif kind is MethodType:
            self._pending += [value.__func__, value.__self__]
        elif kind in (staticmethod, classmethod):
            self._pending.append(value.__func__)
        elif kind is property:
            self._pending.append(value.fget)
        elif kind is ModuleType:
            if self._is_users(value.__name__):
                self._owners.append(value)
        elif issubclass(kind, type):
            self._owners += [each for each in value.__mro__ if self._is_users(each.__module__)]
        elif callable(value) or self._is_users(kind.__module__):
            self._pending.append(kind)
            self._owners.append(value)

    def _note_package(self, value: Any, kind: type) -> None:
        """Note the library that a value comes from, unless it is the user's."""
        if kind is ModuleType:
            module = value.__name__
        elif kind in (FunctionType, BuiltinFunctionType) or issubclass(kind, type):
            module = value.__module__
        elif kind is Borrowed:
            module = type(unborrowed(value)).__module__
        else:
            module = kind.__module__
        if not self._is_users(module):
            self.outside.packages.add(str(module).partition(".")[0])

    def _visit_function(self, function: FunctionType) -> None:
        """Note the variables that a function reads and assigns, and queue their values and its defaults."""
        code = function.__code__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        closure = [Variable(name, cell) for name, cell in cells]
        if not self._is_users(function.__globals__.get("__name__")):
            self._pending += map(Variable.get, closure)  # A library's decorator may hold the user's function.
            return

        self.outside.codes.append(code)
        names = names_in(code)
        namespace = function.__globals__
        self._read([*closure, *(Variable(name, namespace) for name in sorted(names.loaded_globals))])
        self.outside.assigned += (variable for variable in closure if variable.name in names.stored_cells)
        self.outside.assigned += (Variable(name, namespace) for name in names.stored_globals)
        if ("hash" in names.loaded_globals and "hash" not in namespace) or "__hash__" in names.attributes:
            self.outside.calls_hash = True
        self._attributes |= names.attributes
        self._pending += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]

    def _read(self, variables: Iterable[Variable]) -> None:
        """Note that these variables are read, if they are set, and queue their values."""
        for variable in variables:
            value = variable.get()
            if value is not UNSET:
                self.outside.read.append(variable)
                self._pending.append(value)

    def _follow_attributes(self) -> None:
        """Queue those attributes of the user's modules, classes and objects that some code names."""
        for owner in self._owners:
            try:
                namespace = object.__getattribute__(owner, "__dict__")
            except AttributeError:
                continue
            for name in sorted(filter(namespace.__contains__, self._attributes)):
                if (id(owner), name) in self._followed:
                    continue
                self._followed.add((id(owner), name))
                if type(owner) is ModuleType:
                    self._read([Variable(name, namespace)])
                else:
                    self._pending.append(namespace[name])
