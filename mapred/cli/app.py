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
    """The driver of the app with this module name or path."""
    return _driver_of(_load(name))


def _load(name: str) -> ModuleType:
    """The module with this name or at this path, with all its signatures checked."""
    with user_code(f"loading {name}"):
        module = _from_file(name) if name.endswith(".py") or os.sep in name else _by_name(name)
    for function in _found(module, Function):
        function.check()
    return module


def _from_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise UsageError(f"{path}: no such file; APP is a .py file or a module name, like apps.wordcount")
    name = Path(path).stem
    module = ModuleType(f"{name}_app" if name in sys.modules or name in sys.stdlib_module_names else name)
    module.__file__, sys.modules[module.__name__] = os.path.abspath(path), module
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
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise UsageError(f"there is no app {name!r}; APP is a .py file or a module name, like apps.wordcount")


def _driver_of(module: ModuleType) -> Driver:
    """A module's @job or, for a module with just a mapper and a reducer, the driver that goes without saying."""
    drivers, mappers, reducers = _found(module, Driver), _found(module, Mapper), _found(module, Reducer)
    drivers = [driver for driver in drivers if driver.__module__ == module.__name__] or drivers
    if len(drivers) == 1:
        return drivers[0]
    if drivers or len(mappers) != 1 or len(reducers) > 1:
        kinds: list[tuple[str, Sequence[Function[Any]]]]
        kinds = [("@job", drivers)] if drivers else [("@mapper", mappers), ("@reducer", reducers)]
        found = " and ".join(
            f"{len(some)} {kind} ({', '.join(f.signature.name for f in some)})" for kind, some in kinds
        )
        raise UsageError(
            f"{module.__name__} has {found.replace(' ()', '')}; an app needs one @job, or one @mapper and one @reducer"
        )
    (first,) = mappers
    for last in reducers:
        last.bound(Call(first.types.gives.datatype, f"{first.signature.name} yields", last))

    def main(ctx: Context, inputs: list[Path]) -> Any:
        mapped = ctx.read(inputs, first.types.annotation).map(first)
        return mapped.reduce(reducers[0]) if reducers else mapped

    main.__doc__ = f"{module.__doc__ or ''}\n\nArgs:\n    inputs: files, folders or globs"
    Signature.modules.add(module.__name__)
    return Driver(Signature(main, {}))


def _found(module: ModuleType, kind: type[F]) -> list[F]:
    return list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, kind)))
