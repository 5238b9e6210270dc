"""Finding an app's module, and the driver in it."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from mapred.api.context import Context
from mapred.errors import UsageError, user_code
from mapred.udf.functions import Driver, Function, Mapper, Reducer
from mapred.udf.signatures import Call, Signature

F = TypeVar("F", bound=Function[Any])


def load_driver(name: str) -> Driver:
    """Load the app with this module name or path, and give its driver."""
    return _driver_of(_load(name))


def _load(name: str) -> ModuleType:
    """Load the module with this name or at this path, and check all its signatures."""
    is_path = name.endswith(".py") or os.sep in name
    with user_code(f"loading {name}"):
        module = _from_file(name) if is_path else _by_name(name)
    for function in _found(module, Function):
        function.check()
    return module


def _from_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise UsageError(f"{path}: no such file; APP is a .py file or a module name, like apps.wordcount")
    name = Path(path).stem
    if name in sys.modules or name in sys.stdlib_module_names:
        name += "_app"
    module = ModuleType(name)
    module.__file__ = os.path.abspath(path)
    sys.modules[name] = module
    sys.path.insert(0, os.path.dirname(module.__file__))  # As for a script, its neighbours can be imported.
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _by_name(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        if all(name.split(".")):
            return import_module(name)
    except ModuleNotFoundError as error:
        is_app_missing = f"{name}.".startswith(f"{error.name}.")
        if not is_app_missing:  # It is one of the app's own imports that has failed.
            raise
    raise UsageError(f"there is no app {name!r}; APP is a .py file or a module name, like apps.wordcount")


def _driver_of(module: ModuleType) -> Driver:
    """Find a module's @job or, for a module with just a mapper and at most one reducer, make a driver."""
    drivers = _found(module, Driver)
    own_drivers = [driver for driver in drivers if driver.__module__ == module.__name__]
    drivers = own_drivers or drivers
    if len(drivers) == 1:
        return drivers[0]
    if drivers:
        raise _ambiguous(module, _listed("@job", drivers))

    mappers = _found(module, Mapper)
    reducers = _found(module, Reducer)
    if len(mappers) != 1 or len(reducers) > 1:
        raise _ambiguous(module, f"{_listed('@mapper', mappers)} and {_listed('@reducer', reducers)}")
    return _implied_driver(module, mappers[0], reducers[0] if reducers else None)


def _ambiguous(module: ModuleType, found: str) -> UsageError:
    return UsageError(f"{module.__name__} has {found}; an app needs one @job, or one @mapper and one @reducer")


def _listed(kind: str, functions: Sequence[Function[Any]]) -> str:
    """Count and name the functions of one kind, as in "2 @mapper (words, lines)"."""
    if not functions:
        return f"0 {kind}"
    names = ", ".join(function.signature.name for function in functions)
    return f"{len(functions)} {kind} ({names})"


def _implied_driver(module: ModuleType, first: Mapper[Any], last: Reducer[Any, Any] | None) -> Driver:
    """Make the driver that reads its inputs, maps them with `first` and reduces them with `last`."""
    if last is not None:  # Refuse a reducer that does not fit the mapper before any input is read.
        last.bound(Call(first.types.gives.datatype, f"{first.signature.name} yields", last))

    def main(ctx: Context, inputs: list[Path]) -> Any:
        mapped = ctx.read(inputs, first.types.annotation).map(first)
        return mapped if last is None else mapped.reduce(last)

    main.__doc__ = f"{module.__doc__ or ''}\n\nArgs:\n    inputs: files, folders or globs"
    Signature.modules.add(module.__name__)
    return Driver(Signature(main, {}))


def _found(module: ModuleType, kind: type[F]) -> list[F]:
    """List a module's functions of one kind, each once even if it has several names."""
    return list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, kind)))
