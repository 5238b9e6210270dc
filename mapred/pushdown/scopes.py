"""Finding the syntax tree of a function that a pass calls, and the values that its names stand for."""

import ast
import builtins
import inspect
from collections.abc import Mapping, Sequence
from enum import EnumType
from functools import lru_cache, partial
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

from mapred.compiler.interface import Unsupported, stood_for
from mapred.compiler.source import Definition, defaults_of, definition_of, signature_of
from mapred.types.records import StructType
from mapred.udf.closure import Closure
from mapred.udf.side_inputs import unborrowed
from mapred.udf.user_modules import is_users
from mapred.udf.variables import UNSET, Variable

_FIELD_GETTERS = (type(NamedTuple("Pair", [("first", int)]).first), MemberDescriptorType)  # type: ignore[attr-defined]
"""The classes of the descriptors that read a field of a NamedTuple, and a slot."""
_DEEPEST_CALL = 8


class NotUnderstood(Exception):
    """The user's code does something that the analysis cannot follow."""


class Known(NamedTuple):
    """A value that is known exactly, such as a constant or an object from outside a function."""

    value: Any


class FunctionScope:
    """The syntax tree and the names of one call. Making it raises NotUnderstood if the source is not at hand."""

    def __init__(self, closure: Closure, function: object = None, caller: "FunctionScope | None" = None) -> None:
        """Make the scope of the closure's own function, or of a `function` that `caller` calls."""
        self.closure = closure
        self._bindings = {variable.key: value for variable, value in (*closure.bindings, *closure.copies)}
        self._depth: int = caller._depth + 1 if caller else 0
        self._keywords: dict[str, Any] = {}

        function = stood_for(function or closure.function)
        if type(function) is partial and not function.args:
            self._keywords = function.keywords
            function = stood_for(function.func)
        if type(function) is not FunctionType or self._depth > _DEEPEST_CALL:
            raise NotUnderstood
        if caller and not is_users(function.__globals__.get("__name__", "__main__")):
            raise NotUnderstood
        self._function = function
        self.definition = _definition(function)

    def arguments(self, positional: Sequence[object], keywords: Mapping[str, object]) -> dict[str, Any]:
        """Give the parameters their values. Side inputs and defaults are `Known`."""
        side_inputs = {name: Known(self._value_of(Variable(name, self._keywords))) for name in self._keywords}
        signature = signature_of(self.definition)
        try:
            given = signature.bind_partial(*positional, **{**side_inputs, **keywords}).arguments
        except TypeError:
            raise NotUnderstood from None
        defaults = {name: Known(value) for name, value in defaults_of(self._function).items()}
        given = defaults | given
        if len(given) < len(signature.parameters):
            raise NotUnderstood
        return given

    def variable(self, name: str) -> Variable | None:
        """Find the variable outside the function that a name stands for. It is None for a local name."""
        function = self._function
        code = function.__code__
        if name in _own_names(code):
            return None
        if name in code.co_freevars:
            cells = function.__closure__ or ()
            return Variable(name, cells[code.co_freevars.index(name)])
        if name in function.__globals__:
            return Variable(name, function.__globals__)
        return Variable(name, vars(builtins))

    def outer(self, name: str) -> Known | None:
        """Give the value that a variable outside the function has now."""
        variable = self.variable(name)
        if variable is None:
            return None
        value = self._value_of(variable)
        return None if value is UNSET else Known(value)

    def _value_of(self, variable: Variable) -> object:
        """Give the value that the closure binds a variable to during the pass, or else its current one."""
        if variable.key in self._bindings:
            return unborrowed(self._bindings[variable.key])
        return unborrowed(variable.get())


def _definition(function: FunctionType) -> Definition:
    try:
        definition = definition_of(function)
    except Unsupported:
        raise NotUnderstood from None
    if definition.args.vararg or definition.args.kwarg:
        raise NotUnderstood
    return definition


def statements_of(definition: Definition) -> list[ast.stmt]:
    """Give a function's body. That of a lambda becomes one `return`."""
    if isinstance(definition, ast.Lambda):
        return [ast.Return(definition.body)]
    return definition.body


@lru_cache(maxsize=256)
def _own_names(code: CodeType) -> frozenset[str]:
    """List the variables of a function and of all that it defines."""
    inner = (_own_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(code.co_varnames).union(code.co_cellvars, *inner)


def member_of(record: StructType, name: str) -> int | FunctionType | property:
    """Find what an attribute of a record is: the position of a field, a method or a property."""
    cls: Any = record.cls
    if type(cls.__getattribute__) is FunctionType:
        raise NotUnderstood
    found = inspect.getattr_static(cls, name, None)
    is_stored = isinstance(found, _FIELD_GETTERS) or not hasattr(type(found), "__get__")
    if name in record.names and is_stored:
        return record.names.index(name)
    if type(found) in (FunctionType, property):
        return found  # type: ignore[no-any-return]
    raise NotUnderstood


def is_plain_tuple(record: StructType) -> bool:
    """Tell whether a record is indexed and unpacked as any tuple is."""
    cls: Any = record.cls
    return issubclass(cls, tuple) and cls.__getitem__ is tuple.__getitem__ and cls.__iter__ is tuple.__iter__


def attribute_of(target: object, name: str) -> Known:
    """Look an attribute up without running any of the user's code."""
    if isinstance(target, EnumType) and name in target.__members__:
        return Known(target.__members__[name])
    found = inspect.getattr_static(target, name, UNSET)
    if found is UNSET or type(type(target).__getattribute__) is FunctionType:
        raise NotUnderstood
    is_stored = isinstance(found, (*_FIELD_GETTERS, GetSetDescriptorType))
    if is_stored and hasattr(target, name):
        return Known(getattr(target, name))
    if hasattr(type(found), "__get__") and not inspect.ismodule(target):
        raise NotUnderstood
    return Known(found)
