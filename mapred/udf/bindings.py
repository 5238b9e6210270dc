"""Which values a lazy function's variables have when it runs.

Python looks a variable up when a function runs, so filters that a loop has made would all see its last value. If one
function is handed to lazy methods again with a variable rebound, each use therefore keeps the value from its call.
"""

import inspect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from mapred.udf.variables import Variable, outside_uses_of

T = TypeVar("T")


class Binding(NamedTuple):
    """A value for a variable."""

    variable: Variable
    value: object


class _VariableHistory:
    """What the uses of one function that are still alive have seen of one of its variables."""

    def __init__(self, first: Binding, code: object) -> None:
        self.first = first
        self.code = code  # Its id is in the key of this history, so it must stay alive.
        self.was_rebound = False


class Use:
    """One call of a lazy method with a function."""

    def __init__(self, seen: list[tuple[Binding, _VariableHistory]], assigned: list[Variable]) -> None:
        self._seen = seen
        self._assigned = assigned  # The registry knows these only while they are alive.

    def kept(self) -> list[Binding]:
        """List the values that this use keeps from its call, for the variables that now hold other values."""
        rebound = (binding for binding, history in self._seen if history.was_rebound)
        return [binding for binding in rebound if binding.variable.get() is not binding.value]


class Uses:
    """The uses of functions in one job's lazy datasets."""

    def __init__(self) -> None:
        self._histories: WeakValueDictionary[object, _VariableHistory] = WeakValueDictionary()
        self._assigned: WeakValueDictionary[object, Variable] = WeakValueDictionary()

    def add(self, function: object) -> Use:
        """Note that this function is handed to a lazy method now, with the values that its variables have."""
        outside = outside_uses_of([function])
        assigned = [self._assigned.setdefault(variable.key, variable) for variable in outside.assigned]
        code = _code_of(function)

        seen = []
        for variable in outside.read:
            if variable.key in self._assigned:
                continue  # The job's own functions keep state in it, and must see each other's values.
            binding = Binding(variable, variable.get())
            history_key = id(code), variable.key
            history = self._histories.setdefault(history_key, _VariableHistory(binding, code))
            history.was_rebound |= history.first.value is not binding.value
            seen.append((binding, history))
        return Use(seen, assigned)


def _code_of(function: object) -> object:
    """Give what all functions from one `def` or `lambda` have in common: their code, or another callable's class."""
    while isinstance(function, partial):
        function = function.func
    if inspect.isfunction(function) or "__wrapped__" in getattr(function, "__dict__", ()):
        function = inspect.unwrap(function)  # type: ignore[arg-type]
    return getattr(function, "__code__", type(function))


def with_bindings(bindings: Sequence[Binding], items: Iterator[T]) -> Iterator[T]:
    """Yield the items of an iterator that runs with these values in their variables. The consumer sees the usual."""
    while True:
        outer = [Binding(variable, variable.get()) for variable, _ in bindings]
        _bind(bindings)
        try:
            item = next(items)
        except StopIteration:
            return
        finally:
            _bind(outer)
        yield item


def _bind(bindings: Sequence[Binding]) -> None:
    for variable, value in bindings:
        variable.set(value)
