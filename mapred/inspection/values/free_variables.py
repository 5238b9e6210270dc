"""The variables outside a function that it reads: its closure, its defaults, its globals and those of modules."""

import builtins
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import resolve_name
from operator import getitem
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

from mapred.inspection.source.roles import Role, role_of_variable
from mapred.inspection.values.object_parts import CachePart
from mapred.udf.code_names import names_in
from mapred.udf.user_modules import installed_folders, is_users

_UNSET = b"not set"
_BY_COMPUTED_NAME = {"getattr", "hasattr", "vars", "__dict__", "attrgetter"}


class FreeVariable(NamedTuple):
    """A variable outside a function, with what a message calls it and what looks its value up."""

    name: str
    lookup: Callable[[], object]
    role: Role = "data"
    key: tuple[int, str] | None = None
    """The id of the cell, namespace or function that has the variable, and its name there."""

    @property
    def short_name(self) -> str:
        """What a message calls the variable where the function is known."""
        return f"the variable {self.key[1]}" if self.key else self.name

    @property
    def value(self) -> object:
        """The variable's value now, as a restart compares it: a timer or a tally counts as not set."""
        value: object = _UNSET
        if self.role in ("data", "cache"):
            with suppress(KeyError, ValueError):
                value = self.lookup()
        return CachePart(value) if self.role == "cache" else value


def variables_of(function: FunctionType) -> Iterator[FreeVariable]:
    """Yield the default arguments, the variables of the closure and the globals that a function may use."""
    code = function.__code__
    owner = function.__qualname__.replace(".<locals>", "")
    role = partial(role_of_variable, code.co_filename, code)
    for name in defaults_of(function):
        lookup = partial(_default, function, name)
        yield FreeVariable(f"a default argument of {owner}", lookup, role(name), (id(function), name))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        lookup = partial(getattr, cell, "cell_contents")
        yield FreeVariable(f"the variable {name} of {owner}", lookup, role(name), (id(cell), name))

    namespace = function.__globals__
    module = namespace.get("__name__", function.__module__)
    loaded = names_in(code).loaded_globals | names_in(code).stored_globals
    if "hash" in loaded and "hash" not in namespace and code.co_name != "__hash__":
        yield FreeVariable(f"the seed of hash() in {owner}, which PYTHONHASHSEED sets,", partial(hash, "mapred"))
    if loaded & {"globals", "eval", "exec"}:
        loaded = loaded.union(_public(namespace))
    for name in sorted(loaded):
        if name in namespace or not hasattr(builtins, name):
            lookup = partial(getitem, namespace, name)
            yield FreeVariable(f"the variable {module}.{name}", lookup, role(name), (id(namespace), name))


def variables_in(module: ModuleType, names: set[str]) -> Iterator[FreeVariable]:
    """The variables of one of the user's modules that code with these names can reach."""
    namespace = vars(module)
    reached = _public(namespace)
    if names.isdisjoint(_BY_COMPUTED_NAME):
        reached = [name for name in reached if name in names]
    for name in sorted(reached):
        lookup = partial(getitem, namespace, name)
        yield FreeVariable(f"the variable {module.__name__}.{name}", lookup, key=(id(namespace), name))


def names_set_in(module: ModuleType, names: set[str]) -> list[bytes]:
    """Give the names of those `variables_in` a module that exist, but no submodules: a skipped step may import them."""
    variables = variables_in(module, names)
    return [variable.name.encode() for variable in variables if not isinstance(variable.value, ModuleType)]


def imported_by(function: FunctionType) -> list[ModuleType]:
    """The modules that a function imports when it runs, as far as they are loaded."""
    found = []
    for name in sorted(names_in(function.__code__).imports):
        with suppress(ImportError, KeyError):
            absolute = resolve_name(name, function.__globals__.get("__package__"))
            found += [sys.modules[absolute], sys.modules[absolute.partition(".")[0]]]
    return found


def methods_named(function: FunctionType, names: Collection[str]) -> list[FunctionType]:
    """The methods and properties with these names, in the user's classes that are globals of a function's module."""
    classes = [value for value in list(function.__globals__.values()) if issubclass(type(value), type)]
    methods = []
    for cls in classes:
        for name in sorted(vars(cls).keys() & names):
            if not is_users(cls.__module__):
                continue
            member = vars(cls)[name]
            method = member.fget if type(member) is property else member
            if type(method) is FunctionType:
                methods.append(method)
    return methods


def is_users_module(module: ModuleType) -> bool:
    """Whether a module holds the user's variables. One that is not in `sys.modules` was made or loaded by hand."""
    if sys.modules.get(module.__name__) is not module or is_users(module.__name__):
        return True
    folders = vars(module).get("__path__", ())  # A namespace package has no file to go by.
    return any(not folder.startswith(installed_folders()) for folder in map(_as_folder, folders))


def _as_folder(path: str) -> str:
    return os.path.join(path, "")


def attributes_named_in(code: CodeType) -> frozenset[str]:
    """The attributes that some code names, and the builtins by which it could reach any other."""
    names = names_in(code)
    return names.attributes | (names.loaded_globals & _BY_COMPUTED_NAME)


def _public(namespace: dict[str, object]) -> list[str]:
    return [name for name in list(namespace) if not name.startswith("__")]


def defaults_of(function: FunctionType) -> dict[str, object]:
    """The default arguments of a function, by name."""
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    return defaults | (function.__kwdefaults__ or {})


def _default(function: FunctionType, name: str) -> object:
    return defaults_of(function)[name]
