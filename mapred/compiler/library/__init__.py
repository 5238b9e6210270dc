"""The builtins and operators that compiled code can use, in a module for each kind of value.

Start with `overloads.py`, which says how a definition is registered and chosen, and then `numbers.py` for examples.
`delegated.py` lists the functions that compiled code asks Python for, through `python_calls.py`.

There are two sorts of function here. One that takes the emitter `e` runs while compiling, and writes instructions.
One that is marked `@inline`, or is called by such a one, is itself compiled into the user's function. It must keep to
the subset in docs/compiler.md, and its parameters are annotated as `Any`.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules


def register_all() -> None:
    """Fill the table of builtins. It may be called again, to add the functions of modules that were imported since."""
    _import_all()
    import_module(f"{__name__}.delegated").register_loaded_modules()


@cache
def _import_all() -> None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
