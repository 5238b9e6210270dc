"""The builtins and operators that compiled code can use: a module for each kind of value. See `overloads`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules


def register_all() -> None:
    _import_all()
    import_module(f"{__name__}.delegated").register_loaded_modules()


@cache
def _import_all() -> None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
