"""Compiling calls: of a builtin, by the library's overload for the arguments' types, and of all else in place."""

import ast
import dataclasses
import inspect
import operator
from collections.abc import Callable, Mapping
from enum import EnumType
from functools import cache, partial, reduce
from types import BuiltinMethodType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from mapred.udf.compiler import types
from mapred.udf.compiler.emitter import Emitter, Frame
from mapred.udf.compiler.expressions import Closure
from mapred.udf.compiler.interface import Unsupported
from mapred.udf.compiler.library import enums, iteration, lists, records
from mapred.udf.compiler.library.overloads import overloads_of
from mapred.udf.compiler.source import Definition, definition_of, in_library, is_generator, local_names
from mapred.udf.compiler.statements import Statements
from mapred.udf.compiler.types import NONE, ArrayType, ListType, Method, Opaque, RecordType, Static, Transient, Union
from mapred.udf.compiler.values import NO_VALUE, Stream, Value, record
from mapred.udf.functions import Function

Keywords = dict[str, Value]
_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor neg pos invert index lt le gt ge"
_OF_NUMBERS = {abs, divmod, int, float, range, *(getattr(operator, name) for name in _ARITHMETIC.split())}
_OF_CONTAINERS = {len, iter, reversed, iteration.elements, lists.sliced, operator.getitem, operator.contains}


class Translator(Emitter):
    def call(self, callee: object, /, *arguments: object, **keywords: object) -> Value:
        given = [self._as_value(argument) for argument in arguments]
        named = {name: self._as_value(argument) for name, argument in keywords.items()}
        if isinstance(callee, Value):
            return self.split(callee, lambda each: self._call_value(each, given, named))
        return self._call_object(callee, given, named)

    def each(self, iterable: Value, body: Callable[[Value], object]) -> None:
        def consume(items: Value) -> None:
            if isinstance(items.type, Transient) and isinstance(items.type.target, Stream):
                items.type.target.run(body)
            else:
                self.each(self.call(iteration.elements, items), body)

        self.split(iterable, consume)

    def _watch_classes(self, values: list[Value]) -> None:
        for value in values:
            if isinstance(value.type, RecordType | types.EnumType) and value.type.python is not tuple:
                self.watch.add_class(value.type.python)

    def _as_value(self, argument: object) -> Value:
        return argument if isinstance(argument, Value) else self.constant(argument)

    def _call_value(self, callee: Value, given: list[Value], named: Keywords) -> Value:
        if isinstance(callee.type, Method):
            return self._call_object(callee.type.python, [callee.inner, *given], named)
        if isinstance(callee.type, Static):
            return self._call_object(callee.type.target, given, named)
        if callee.type is NONE:
            self.raises()
        raise Unsupported(f"calling a {callee.type} is not compiled")

    def _call_object(self, callee: Any, given: list[Value], named: Keywords) -> Value:
        outside = partial(self.constant, literal=False)
        if overloads_of(callee):
            return self._call_builtin(callee, given, named)
        if isinstance(callee, Closure):
            return self._inline(callee.definition, callee.frame.function, callee.frame, callee.defaults, given, named)
        if isinstance(callee, FunctionType):
            return self._call_function(callee, given, named)
        if isinstance(callee, Function):
            return self._call_object(callee.signature.function, given, named)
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
        raise Unsupported(f"{_name_of(callee)} is not compiled")

    def _picked(self, value: Value, getter: type, keys: tuple[Any, ...]) -> Value:
        def pick(key: Any) -> Value:
            if getter is operator.itemgetter:
                return self.call(operator.getitem, value, key)
            return reduce(partial(self.call, getattr), key.split("."), value)

        return pick(keys[0]) if len(keys) == 1 else record(list(map(pick, keys)))

    def _call_builtin(self, callee: Any, given: list[Value], named: Keywords) -> Value:
        self._watch_classes(given)
        if given and not _is_method_of(callee, given[0]):
            self.raises()
        for overload in overloads_of(callee):
            if overload.accepts(given, named):
                if overload.native:
                    return overload.function(self, *given, **named) or NO_VALUE
                return self._call_function(overload.function, given, named)
        for i, argument in enumerate(given):
            if isinstance(argument.type, Union):
                before, after = given[:i], given[i + 1 :]
                return self.split(argument, lambda one: self._call_builtin(callee, [*before, one, *after], named))  # noqa: B023
        for name, argument in named.items():
            if isinstance(argument.type, Union):
                return self.split(argument, lambda one: self._call_builtin(callee, given, named | {name: one}))  # noqa: B023
        if any(argument.type is NONE for argument in [*given, *named.values()]):
            # The function may well test for None before it comes here, so this is no reason to refuse it.
            if _raises_for_none(callee, given):
                self.raises()
            self.gives_up()
        shown = [*(str(each.type) for each in given), *(f"{name}={each.type}" for name, each in named.items())]
        raise Unsupported(f"{_name_of(callee)}({', '.join(shown)}) is not compiled")

    def _call_function(self, function: FunctionType, given: list[Value], named: Keywords) -> Value:
        if not in_library(function):
            self.watch.add_function(function)
        code = function.__code__
        last_first = zip(
            reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
        )
        defaults = dict(last_first) | (function.__kwdefaults__ or {})
        return self._inline(_definition(function), function, None, defaults, given, named)

    def _inline(
        self,
        definition: Definition,
        function: FunctionType,
        enclosing: Frame | None,
        defaults: Mapping[str, object],
        given: list[Value],
        named: Keywords,
    ) -> Value:
        callers, library = self.frame.callers if self.frame else (), in_library(function)
        if definition in callers and not library:
            raise Unsupported("recursion is not compiled")
        arguments = self._bound(definition, defaults, given, named, literal=library)

        def run(consumer: Callable[[Value], object] | None = None) -> Value:
            depth = len(self.frames)
            frame = Frame(self.site(), local_names(definition), function, enclosing, (*callers, definition), library)
            self.frames.append(frame.site)
            self.variables |= {(frame.site, name): value for name, value in arguments.items()}
            result = Statements(self, frame, consumer).result_of(definition)
            if not isinstance(result.type, Transient):  # That may still need the variables.
                ended = set(self.frames[depth:])
                self.variables = {name: value for name, value in self.variables.items() if name[0] not in ended}
                del self.frames[depth:]
            return result

        return iteration.stream(self, run) if is_generator(definition) else run()

    def _bound(
        self, definition: Definition, defaults: Mapping[str, object], given: list[Value], named: Keywords, literal: bool
    ) -> Keywords:
        signature = _signature(definition.args)
        try:
            found = signature.bind_partial(*given, **named).arguments
        except TypeError as error:
            raise Unsupported(f"the arguments do not fit: {error}") from None
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                found[name] = record(found.get(name, ()))
            elif name not in found:
                if name not in defaults:
                    raise Unsupported(f"the argument {name} is missing")
                default = defaults[name]
                found[name] = default if isinstance(default, Value) else self.constant(default, literal=literal)
        return found


def _is_method_of(callee: object, first: Value) -> bool:
    """False if a method of a builtin class is called on a value of another class, as in `set.copy([])`."""
    if not isinstance(callee, MethodDescriptorType) or isinstance(first.type, Union | Static | Opaque):
        return True
    return issubclass(first.type.python, callee.__objclass__)


def _raises_for_none(callee: Any, given: list[Value]) -> bool:
    """Whether Python is sure to raise an exception for these arguments, among which is None."""
    if callee in _OF_CONTAINERS:
        return given[0].type is NONE or (callee is not operator.contains and isinstance(given[0].type, ListType))
    may_define_it = any(isinstance(each.type, Static | Opaque | ArrayType) for each in given)
    return not may_define_it and (callee in _OF_NUMBERS or getattr(callee, "__module__", None) == "math")


_library_definition = cache(definition_of)


def _definition(function: FunctionType) -> Definition:
    return _library_definition(function) if in_library(function) else definition_of(function)


@cache
def _signature(arguments: ast.arguments) -> inspect.Signature:
    if arguments.kwarg:
        raise Unsupported("a function that takes ** is not compiled")
    kinds = {
        inspect.Parameter.POSITIONAL_ONLY: arguments.posonlyargs,
        inspect.Parameter.POSITIONAL_OR_KEYWORD: arguments.args,
        inspect.Parameter.VAR_POSITIONAL: [arguments.vararg] if arguments.vararg else [],
        inspect.Parameter.KEYWORD_ONLY: arguments.kwonlyargs,
    }
    return inspect.Signature([inspect.Parameter(each.arg, kind) for kind, names in kinds.items() for each in names])


def _name_of(callee: object) -> str:
    return str(getattr(callee, "__qualname__", None) or f"calling a {type(callee).__name__}")
