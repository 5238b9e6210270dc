"""The table of builtins: for each Python callable, its definitions by the types of its arguments.

A definition is `inline`, plain Python that is compiled as the user's is, or `native`, which takes the emitter and
Values and writes instructions. Either must give what Python gives, or give the record up.

A pattern is a class, a kind of `Type`, a tuple of those, or ANY. Only ANY matches a union; otherwise a call is
compiled once for each of its alternatives. `int` matches only one of 64 bits, to which a wider one is narrowed if no
definition takes it. The last pattern also stands for any further arguments.
"""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from mapred.compiler.emitter import Emitter
from mapred.compiler.types import SCALARS, Scalar, Static, Type, Union, WideInt, Wrapper
from mapred.compiler.values import NO_VALUE, Value

F = TypeVar("F", bound=Callable[..., Any])
ANY = object()
WHOLE = (int, bool)
INTEGER = (int, bool, WideInt)
PLAIN = (Scalar, WideInt)
REAL = (int, bool, float)
MISSING: Any = object()
"""The default of a parameter for which None is a value like any other."""


@dataclass(frozen=True)
class Overload:
    function: Any
    native: bool
    patterns: tuple[Any, ...]
    keywords: Sequence[str] | None
    """The parameters that may be given by name, or None for all."""

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def has_exact_errors(self) -> bool:
        return self.function in _WITH_EXACT_ERRORS or getattr(self.function, "func", None) in _WITH_EXACT_ERRORS

    def accepts(self, given: Sequence[Value], named: Mapping[str, Value]) -> bool:
        if not given and not named and self.patterns != (ANY,):
            return False
        if not all(self._takes(position, each) for position, each in enumerate(given)):
            return False
        try:
            self._signature.bind(*[None] * self.native, *given, **named)
        except TypeError:
            return False
        if self.keywords is None:
            return True
        return all(name in self.keywords and self._takes_by_name(name, each) for name, each in named.items())

    def _takes(self, position: int, argument: Value) -> bool:
        return _matches(self.patterns[min(position, len(self.patterns) - 1)], argument.type)

    def _takes_by_name(self, name: str, argument: Value) -> bool:
        """A parameter that has a position has that pattern, however its argument is given."""
        parameters = self._signature.parameters
        if parameters[name].kind is inspect.Parameter.KEYWORD_ONLY:
            return True
        return self._takes(list(parameters).index(name) - self.native, argument)

    @cached_property
    def generality(self) -> tuple[bool, int]:
        """The less general overload is tried first."""
        return self.keywords is None, sum(map(_breadth, (self.patterns * 2)[:2]))


def _breadth(pattern: Any) -> int:
    """About how many types a pattern matches."""
    if isinstance(pattern, tuple):
        return sum(map(_breadth, pattern))
    if pattern is ANY or pattern is Type:
        return 100
    if pattern is WideInt:  # It adds only to `int`, which it stands beside.
        return 0
    return len(SCALARS) if issubclass(pattern, Type) else 1


def _matches(pattern: Any, given: Type) -> bool:
    if pattern is ANY or isinstance(given, Union):
        return pattern is ANY
    if isinstance(pattern, tuple):
        return any(_matches(each, given) for each in pattern)
    if issubclass(pattern, Type):
        return isinstance(given, pattern)
    return given.python is pattern and not isinstance(given, WideInt)


_TABLE: dict[Hashable, list[Overload]] = {}
_WITH_EXACT_ERRORS: set[Any] = set()


def overloads_of(callee: object) -> list[Overload]:
    try:
        return _TABLE.get(callee, [])
    except TypeError:
        return []


def register(callees: Any, overload: Overload) -> None:
    for callee in callees if isinstance(callees, tuple) else [callees]:
        _TABLE[callee] = sorted([*overloads_of(callee), overload], key=lambda each: each.generality)


def _decorator(is_native: bool, callees: Any, patterns: tuple[Any, ...], keywords: Sequence[str]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        register(callees, Overload(function, is_native, patterns or (ANY,), keywords))
        return function

    return decorate


def inline(callees: Any, *patterns: Any, keywords: Sequence[str] = ()) -> Callable[[F], F]:
    return _decorator(False, callees, patterns, keywords)


def native(callees: Any, *patterns: Any, keywords: Sequence[str] = ()) -> Callable[[F], F]:
    return _decorator(True, callees, patterns, keywords)


def intrinsic(*patterns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A native function that is no builtin of Python's. Inline ones call it, without the emitter."""
    return lambda function: native(function, *patterns)(function)


def exact_errors(definition: F) -> F:
    """Mark a definition whose exceptions may go to the user's `except` without the interpreter.

    Whatever is raised inside it must be what Python raises there, with all containers and counters as Python has them.
    """
    _WITH_EXACT_ERRORS.add(definition)
    return definition


def operation(name: str) -> Any:
    """What to register overloads under, for something that Python has syntax for but no function."""
    return type(name, (), {})


@exact_errors
@intrinsic(ANY)
def require(e: Emitter, condition: Value, error: Value = NO_VALUE) -> None:
    """Leave the record to the interpreter unless this is true. If Python is then sure to raise, that is `error`."""
    e.guard(e.truth(condition), error.known)


@exact_errors
@intrinsic(ANY)
def present(e: Emitter, value: Value, absent: Value = NO_VALUE, error: Value = NO_VALUE) -> Value:
    """A value that is not None, or else not MISSING, with a type that says so."""
    return e.without(value, absent.type, error.known)


@intrinsic(Static, Type)
def wrap(e: Emitter, cls: Value, inner: Value) -> Value:
    return Value(Wrapper(cls.type.target, inner.type), inner.words)


@intrinsic(Wrapper)
def unwrap(e: Emitter, wrapper: Value) -> Value:
    return wrapper.inner
