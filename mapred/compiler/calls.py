"""Compiling calls: of a builtin, by the library's overload for the arguments' types, and of all else in place."""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from enum import EnumType
from functools import cache, partial, reduce
from types import BuiltinMethodType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from mapred.compiler import types
from mapred.compiler.closures import InnerFunction
from mapred.compiler.emitter import UNCAUGHT, CallFrame, Emitter
from mapred.compiler.facts import LocalVariable
from mapred.compiler.interface import Unsupported, stood_for
from mapred.compiler.library import enums, iteration, lists, records
from mapred.compiler.library.integers import narrowed
from mapred.compiler.library.overloads import Overload, overloads_of
from mapred.compiler.library.python_calls import unboxed
from mapred.compiler.library.spreading import StarArguments
from mapred.compiler.source import (
    Definition,
    defaults_of,
    definition_of,
    in_library,
    is_generator,
    local_names,
    signature_of,
)
from mapred.compiler.statements import Statements
from mapred.compiler.types import (
    BOXED,
    BYTES,
    FLOAT,
    INT,
    NONE,
    REFUSED,
    STR,
    ArrayType,
    ListPointer,
    Method,
    Opaque,
    RecordType,
    Static,
    Transient,
    Type,
    Union,
    WideInt,
    unify,
)
from mapred.compiler.values import NO_VALUE, REFUSED_VALUE, InlinedGenerator, Value, record

_JSON_SCALARS = STR, INT, FLOAT
Keywords = dict[str, Value]
_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor neg pos invert index lt le gt ge"
_OF_NUMBERS = {abs, divmod, int, float, range, *(getattr(operator, name) for name in _ARITHMETIC.split())}
"""The builtins that take numbers."""
_OF_CONTAINERS = {len, iter, reversed, iteration.elements, lists.sliced, operator.getitem, operator.contains}
"""The builtins whose first argument is a container."""


class Translator(Emitter):
    """The Emitter that can write calls, and loops over iterables.

    In its methods, `given` are the positional arguments of a call, and `named` are its keyword arguments.
    """

    def call(self, callee: object, /, *arguments: object, **keywords: object) -> Value:
        given = [self._as_value(argument) for argument in arguments]
        named = {name: self._as_value(argument) for name, argument in keywords.items()}
        if isinstance(callee, Value):
            return self.split(callee, lambda each: self._call_value(each, given, named))
        return self._call_object(callee, given, named)

    def each(self, iterable: Value, body: Callable[[Value], object]) -> None:
        clauses = self.clauses

        def turn(item: Value) -> None:
            with self.catching(clauses):  # What the loop's body raises does not pass through a generator.
                body(item)

        def consume(items: Value) -> None:
            if items.type is REFUSED:
                self.check_only(partial(body, items))
            elif isinstance(items.type, Transient) and isinstance(items.type.target, InlinedGenerator):
                items.type.target.run(turn)
            else:
                self.each(self.call(iteration.elements, items), body)

        self.split(iterable, consume)

    def _watch_classes(self, values: list[Value]) -> None:
        """Watch the classes of the records and the members of enums among these values."""
        for value in values:
            if isinstance(value.type, RecordType | types.MemberType) and value.type.python is not tuple:
                self.watch.add_class(value.type.python)

    def _as_value(self, argument: object) -> Value:
        return argument if isinstance(argument, Value) else self.constant(argument)

    def _call_value(self, callee: Value, given: list[Value], named: Keywords) -> Value:
        """Call a value of one type, which must be a method or an object that is known while compiling."""
        if callee.type is REFUSED:
            return callee
        if isinstance(callee.type, Method):
            return self._call_object(callee.type.python, [callee.inner, *given], named)
        if isinstance(callee.type, Static):
            return self._call_object(callee.type.target, given, named)
        if callee.type is NONE:
            self.raises()
        raise Unsupported(f"calling a {callee.type} is not compiled")

    def _call_object(self, callee: Any, given: list[Value], named: Keywords) -> Value:
        """Call a Python object, by the rule for its kind of callable."""
        outside = partial(self.constant, literal=False)
        if overloads_of(callee):
            return self._call_builtin(callee, given, named)
        if isinstance(callee, InnerFunction):
            return self._inline(
                callee.definition, callee.frame.function, given, named, defaults=callee.defaults, enclosing=callee.frame
            )
        if isinstance(callee, FunctionType):
            return self._call_function(callee, given, named)
        if stood_for(callee) is not callee:
            return self._call_object(stood_for(callee), given, named)
        if type(callee) is partial:
            self.watch.add_container(callee.keywords)
            bound = {name: outside(argument) for name, argument in callee.keywords.items()}
            return self._call_object(callee.func, [*map(outside, callee.args), *given], bound | named)
        if type(callee) in (operator.itemgetter, operator.attrgetter) and len(given) == 1 and not named:
            return self._picked(given[0], *callee.__reduce__())
        if isinstance(callee, MethodType):
            return self._call_object(callee.__func__, [outside(callee.__self__), *given], named)
        if isinstance(callee, BuiltinMethodType) and not isinstance(callee.__self__, ModuleType | type | None):
            unbound = getattr(type(callee.__self__), callee.__name__, None)
            return self._call_object(unbound, [outside(callee.__self__), *given], named)
        if isinstance(callee, EnumType) and len(given) == 1 and not named:
            return enums.member_with_value(self, callee, given[0])
        if isinstance(callee, type) and (dataclasses.is_dataclass(callee) or issubclass(callee, tuple)):
            return records.constructed(self, callee, given, named)
        if str(getattr(callee, "__module__", None)).startswith("numpy"):
            raise Unsupported(f"{_name_of(callee)} is not compiled", "write a loop, or take a Batch")
        raise Unsupported(f"{_name_of(callee)} is not compiled")

    def _picked(self, value: Value, getter: type, keys: tuple[Any, ...]) -> Value:
        """Call an `itemgetter` or an `attrgetter` of these keys on a value."""

        def pick(key: Any) -> Value:
            if getter is operator.itemgetter:
                return self.call(operator.getitem, value, key)
            return reduce(partial(self.call, getattr), key.split("."), value)

        if len(keys) == 1:
            return pick(keys[0])
        return record(list(map(pick, keys)))

    def _call_builtin(self, callee: Any, given: list[Value], named: Keywords) -> Value:
        """Call a builtin by the first of its overloads that accepts the arguments."""
        if any(each.type is REFUSED for each in [*given, *named.values()]):
            return REFUSED_VALUE
        self._watch_classes(given)
        if given and not _is_method_of(callee, given[0]):
            self.raises()
        for overload in overloads_of(callee):
            if overload.accepts(given, named):
                clauses = self.clauses if overload.has_exact_errors else (UNCAUGHT,)
                with self.catching(clauses):
                    return self._call_overload(overload, given, named)
        return self._call_with_other_types(callee, given, named)

    def _call_overload(self, overload: Overload, given: list[Value], named: Keywords) -> Value:
        if overload.native:
            return overload.function(self, *given, **named) or NO_VALUE
        return self._call_function(overload.function, given, named)

    def _call_with_other_types(self, callee: Any, given: list[Value], named: Keywords) -> Value:
        """Call a builtin that has no overload for its arguments' types, by narrowing one argument and trying again.

        A union is split, a wide int is cut to one word, and a JSON value is unboxed.
        """
        arguments = [*given, *named.values()]

        def call_with(position: int, replacement: Value) -> Value:
            changed = list(arguments)
            changed[position] = replacement
            keywords = dict(zip(named, changed[len(given) :], strict=True))
            return self._call_builtin(callee, changed[: len(given)], keywords)

        for position, argument in enumerate(arguments):
            if isinstance(argument.type, Union):
                return self.split(argument, partial(call_with, position))

        if any(argument.type is NONE for argument in arguments):
            # The function may well test for None before it comes here, so this is no reason to refuse it.
            if _raises_for_none(callee, given):
                self.raises(TypeError)
            self.gives_up()

        for position, argument in enumerate(arguments):
            self.unpack_next_time(argument)
            if isinstance(argument.type, WideInt):
                return call_with(position, narrowed(self, argument))
            if argument.type is BOXED:
                scalars = _scalars_taken(callee, arguments, position, named)
                if scalars:
                    scalar = unboxed(self, argument, unify(*scalars))
                    return self.split(scalar, partial(call_with, position))

        shown = [str(each.type) for each in given]
        shown += [f"{name}={each.type}" for name, each in named.items()]
        raise Unsupported(f"{_name_of(callee)}({', '.join(shown)}) is not compiled", "convert the arguments")

    def _call_function(self, function: FunctionType, given: list[Value], named: Keywords) -> Value:
        """Call a Python function from outside, or one of the library's, by inlining it."""
        if not in_library(function):
            self.watch.add_function(function)
        defaults = defaults_of(function)
        return self._inline(_definition(function), function, given, named, defaults=defaults, enclosing=None)

    def _inline(
        self,
        definition: Definition,
        function: FunctionType,
        given: list[Value],
        named: Keywords,
        *,
        defaults: Mapping[str, object],
        enclosing: CallFrame | None,
    ) -> Value:
        """Write a function's body in the place of its call. A generator's body is written where it is consumed."""
        callers = self.frame.callers if self.frame else ()
        is_builtin = in_library(function)
        if definition in callers and not is_builtin:
            raise Unsupported("recursion is not compiled", "write a loop")
        arguments = self._bound(definition, defaults, given, named, literal=is_builtin)

        def run(consumer: Callable[[Value], object] | None = None) -> Value:
            depth = len(self.frames)
            frame = CallFrame(
                site=self.site(),
                names=local_names(definition),
                function=function,
                enclosing=enclosing,
                callers=(*callers, definition),
                in_library=is_builtin,
            )
            self.frames.append(frame.site)
            self.variables |= {LocalVariable(frame.site, name): value for name, value in arguments.items()}
            result = Statements(self, frame, consumer).result_of(definition)
            if not isinstance(result.type, Transient):  # A generator or an inner function may still need the variables.
                self._end_frames(depth)
            return result

        return iteration.stream(self, run) if is_generator(definition) else run()

    def _end_frames(self, depth: int) -> None:
        """Drop all frames but the first `depth`, with their variables."""
        ended = set(self.frames[depth:])
        self.variables = {variable: value for variable, value in self.variables.items() if variable.frame not in ended}
        del self.frames[depth:]

    def _bound(
        self,
        definition: Definition,
        defaults: Mapping[str, object],
        given: list[Value],
        named: Keywords,
        *,
        literal: bool,
    ) -> Keywords:
        """Give each parameter of a function its value. `literal` is passed to `constant` for the defaults."""
        signature = signature_of(definition)
        try:
            found = signature.bind_partial(*given, **named).arguments
        except TypeError as error:
            raise Unsupported(f"the arguments do not fit: {error}", "correct the call") from None
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                rest = found.get(name, ())
                if rest and rest[0].type.python is StarArguments:
                    found[name] = rest[0].inner
                else:
                    found[name] = record(rest)
            elif name not in found:
                if name not in defaults:
                    raise Unsupported(f"the argument {name} is missing", "correct the call")
                default = defaults[name]
                if not isinstance(default, Value):
                    default = self.constant(default, literal=literal)
                found[name] = default
        return found


def _is_method_of(callee: object, first: Value) -> bool:
    """Tell whether a callee fits its first argument. A builtin class's method may not, as in `set.copy([])`."""
    if not isinstance(callee, MethodDescriptorType) or isinstance(first.type, Union | Static | Opaque):
        return True
    return issubclass(first.type.python, callee.__objclass__)


def _scalars_taken(callee: object, arguments: list[Value], position: int, named: Keywords) -> list[Type]:
    """List the types of JSON's scalars that a builtin takes at a position, with any such type for later JSON values."""
    positional = len(arguments) - len(named)

    def is_taken(scalar: Type, later: Type) -> bool:
        tried = [Value(later) if each.type is BOXED else each for each in arguments]
        tried[position] = Value(scalar)
        keywords = dict(zip(named, tried[positional:], strict=True))
        return any(overload.accepts(tried[:positional], keywords) for overload in overloads_of(callee))

    return [scalar for scalar in _JSON_SCALARS if any(is_taken(scalar, later) for later in _JSON_SCALARS)]


def _raises_for_none(callee: Any, given: list[Value]) -> bool:
    """Tell whether Python is sure to raise an exception for these arguments, one of which is None."""
    if callee in _OF_CONTAINERS:
        container = given[0].type
        return container is NONE or (callee is not operator.contains and isinstance(container, ListPointer))
    may_accept_none = any(isinstance(each.type, Static | Opaque | ArrayType) or each.type is BYTES for each in given)
    if may_accept_none:
        return False
    return callee in _OF_NUMBERS or getattr(callee, "__module__", None) == "math"


_library_definition = cache(definition_of)


def _definition(function: FunctionType) -> Definition:
    return _library_definition(function) if in_library(function) else definition_of(function)


def _name_of(callee: object) -> str:
    """Name a callee for a message that goes on with "is not compiled"."""
    return str(getattr(callee, "__qualname__", None) or f"calling a {type(callee).__name__}")
