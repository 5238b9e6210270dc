"""The builtins and operators that compiled code can use: a module for each kind of value. See `overloads`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules


@cache
def register_all() -> None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
