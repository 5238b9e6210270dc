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

# Patterns
ANY = object()
WHOLE = (int, bool)
INTEGER = (int, bool, WideInt)
PLAIN = (Scalar, WideInt)
REAL = (int, bool, float)

MISSING: Any = object()
"""The default of a parameter for which None is a value like any other."""
ANY_KEYWORDS = None
"""As the `keywords` of a definition, this lets it take any argument by name, of any type."""
_BREADTH_OF_ALL_TYPES = 100


@dataclass(frozen=True)
class Overload:
    """One definition of a builtin, with the patterns that the types of its arguments must match."""

    function: Any
    native: bool
    """Whether `function` takes the emitter and writes instructions. Otherwise it is compiled."""
    patterns: tuple[Any, ...]
    keywords: Sequence[str] | None
    """The parameters that may be given by name, or ANY_KEYWORDS."""

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def has_exact_errors(self) -> bool:
        """Whether the function, or the one that it is a `partial` of, is marked with `exact_errors`."""
        return self.function in _WITH_EXACT_ERRORS or getattr(self.function, "func", None) in _WITH_EXACT_ERRORS

    def accepts(self, given: Sequence[Value], named: Mapping[str, Value]) -> bool:
        """Whether this definition takes these arguments, by position and by name."""
        if not given and not named and self.patterns != (ANY,):
            return False
        if not all(self._takes(position, each) for position, each in enumerate(given)):
            return False

        emitter = [None] if self.native else []
        try:
            self._signature.bind(*emitter, *given, **named)
        except TypeError:
            return False

        if self.keywords is None:
            return True
        return all(name in self.keywords and self._takes_by_name(name, each) for name, each in named.items())

    def _takes(self, position: int, argument: Value) -> bool:
        last = len(self.patterns) - 1
        return _matches(self.patterns[min(position, last)], argument.type)

    def _takes_by_name(self, name: str, argument: Value) -> bool:
        """Whether a named argument matches the pattern for its parameter's position. A keyword-only one has none."""
        parameters = self._signature.parameters
        if parameters[name].kind is inspect.Parameter.KEYWORD_ONLY:
            return True
        position = list(parameters).index(name)
        if self.native:
            position -= 1  # The emitter has no pattern.
        return self._takes(position, argument)

    @cached_property
    def generality(self) -> tuple[bool, int]:
        """The sort key of a builtin's overloads, of which the less general is tried first."""
        takes_any_keyword = self.keywords is None
        first_two_patterns = (self.patterns * 2)[:2]  # A lone pattern stands for the second argument too.
        return takes_any_keyword, sum(map(_breadth, first_two_patterns))


def _breadth(pattern: Any) -> int:
    """Estimate how many types a pattern matches."""
    if isinstance(pattern, tuple):
        return sum(map(_breadth, pattern))
    if pattern is ANY or pattern is Type:
        return _BREADTH_OF_ALL_TYPES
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
    """Give the definitions of a callable in the order in which to try them. Any other object has none."""
    try:
        return _TABLE.get(callee, [])
    except TypeError:  # It cannot be hashed.
        return []


def register(callees: Any, overload: Overload) -> None:
    """Add a definition to the table, for one callable or for each of a tuple."""
    if not isinstance(callees, tuple):
        callees = (callees,)
    for callee in callees:
        _TABLE[callee] = sorted([*overloads_of(callee), overload], key=lambda each: each.generality)


def _decorator(
    callees: Any, patterns: tuple[Any, ...], keywords: Sequence[str] | None, *, is_native: bool
) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        register(callees, Overload(function, native=is_native, patterns=patterns or (ANY,), keywords=keywords))
        return function

    return decorate


def inline(callees: Any, *patterns: Any, keywords: Sequence[str] = ()) -> Callable[[F], F]:
    """Register plain Python as a definition of `callees`. It is compiled into each call whose arguments match."""
    return _decorator(callees, patterns, keywords, is_native=False)


def native(callees: Any, *patterns: Any, keywords: Sequence[str] | None = ()) -> Callable[[F], F]:
    """Register a function of the emitter and Values as a definition of `callees`. It writes a call's instructions."""
    return _decorator(callees, patterns, keywords, is_native=True)


def intrinsic(*patterns: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a native function that is no builtin of Python's. Inline definitions call it, without the emitter."""
    return lambda function: native(function, *patterns)(function)


def exact_errors(definition: F) -> F:
    """Mark a definition whose exceptions may go to the user's `except` without the interpreter.

    Whatever is raised inside it must be what Python raises there, with all containers and counters as Python has them.
    """
    _WITH_EXACT_ERRORS.add(definition)
    return definition


def operation(name: str) -> Any:
    """Make a key to register overloads under, for something that Python has syntax for but no function."""
    return type(name, (), {})


@exact_errors
@intrinsic(ANY)
def require(e: Emitter, condition: Value, error: Value = NO_VALUE) -> None:
    """Leave the record to the interpreter unless this is true. If Python is then sure to raise, that is `error`."""
    e.guard(e.truth(condition), error.known)


@exact_errors
@intrinsic(ANY)
def present(e: Emitter, value: Value, absent: Value = NO_VALUE, error: Value = NO_VALUE) -> Value:
    """Narrow a value's type so that it is not `absent`, which is None or MISSING.

    If the value is that after all, the record is given up. If Python is then sure to raise, that is `error`.
    """
    return e.without(value, absent.type, error.known)


@intrinsic(Static, Type)
def wrap(e: Emitter, cls: Value, inner: Value) -> Value:
    """Give a value as an object of a class that is held as that value, as a range is held as three ints."""
    return Value(Wrapper(cls.type.target, inner.type), inner.words)


@intrinsic(Wrapper)
def unwrap(e: Emitter, wrapper: Value) -> Value:
    """Give the value that `wrap` was given."""
    return wrapper.inner
