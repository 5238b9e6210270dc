"""The variables outside a function that it reads: its closure, its default arguments and its globals."""

import dis
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from operator import getitem
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

from mapred.udf.user_modules import is_users

_CLOCKS = {clock: clock() for clock in (time.time, time.monotonic, time.perf_counter)}
_START_UP = 60.0  # How many seconds the program may have run before this module was loaded.


class Format1Variable(NamedTuple):
    """A variable outside a function, with what looks its value up."""

    name: str
    lookup: Callable[[], object]

    @property
    def value(self) -> object:
        """The variable's value now. A reading of the clock, as jobs keep to time themselves, counts as None."""
        with suppress(KeyError, ValueError):  # It is not set.
            value = self.lookup()
            return None if _is_clock_reading(value) else value
        return None


def variables_of(function: FunctionType) -> Iterator[Format1Variable]:
    code = function.__code__
    owner = function.__qualname__.replace(".<locals>", "")
    if function.__defaults__ or function.__kwdefaults__:
        yield Format1Variable(
            f"a default argument of {owner}", lambda: (function.__defaults__, function.__kwdefaults__)
        )
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield Format1Variable(f"the variable {name} of {owner}", partial(getattr, cell, "cell_contents"))

    loaded, attributes = _names(code)
    for name in filter(function.__globals__.__contains__, loaded):
        yield Format1Variable(
            f"the variable {function.__module__}.{name}", partial(getitem, function.__globals__, name)
        )
        module = function.__globals__[name]
        if isinstance(module, ModuleType) and module.__name__ in sys.modules and is_users(module.__name__):
            for attribute in filter(vars(module).__contains__, attributes):
                yield Format1Variable(
                    f"the variable {module.__name__}.{attribute}", partial(getitem, vars(module), attribute)
                )


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that some code loads, and all the names in it, with those of the functions that it defines."""
    loaded = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names = set(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            inner_loaded, inner_names = _names(inner)
            loaded.update(inner_loaded)
            names.update(inner_names)
    return sorted(loaded), sorted(names)


def _is_clock_reading(value: object) -> bool:
    """Whether a value looks like a reading of one of the clocks that was taken during this run."""
    if type(value) is datetime and value.microsecond and 1970 < value.year < 9999:
        value = value.timestamp()
    if type(value) is not float or value == round(value, 3):
        return False
    return any(max(start - _START_UP, start / 2) <= value <= clock() for clock, start in _CLOCKS.items())
