"""Values whose type only the record knows, as those of `json.loads`. They stay Python's objects.

Python does each operation on one, until a method or a builtin shows which type it must have. It is then unboxed. These
objects are of builtin classes, and were made for this record, so nothing that they do has a side effect.
"""

import operator
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.iteration import elements
from mapred.compiler.library.lists import sliced
from mapred.compiler.library.overloads import ANY, ANY_KEYWORDS, PLAIN, exact_errors, inline, intrinsic, native
from mapred.compiler.library.python_calls import is_immutable, python_call, require_plain_data
from mapred.compiler.types import BOOL, BOXED, FLOAT, NONE, STR, Boxed, Method, Static, Type
from mapred.compiler.values import NO_VALUE, UNKNOWN, Value, record

_END = object()
"""What Python returns in place of an item that is not there."""
_OTHER_CLASSES = (dict, list, int, float)
"""The classes beside str whose attributes a boxed value may have."""
_OF_CONTAINERS = "append clear copy count extend index insert items keys pop remove setdefault sort update values"
_ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift"
_IN_PLACE = "iadd isub imul itruediv ifloordiv imod ipow iand ior ixor ilshift irshift"


@exact_errors
def _operation(result: Any, function: Any, e: Emitter, /, *operands: Value, **named: Value) -> Value:
    """Have Python call a function that may keep or change its operands. `result` is the type that it gives.

    So no operand may be a copy of what the compiled code could still change.
    """
    for operand in *operands, *named.values():
        if not is_immutable(operand.type):
            remedy = "convert that with str(), int(), list() or the like first"
            raise Unsupported(f"an operation on a JSON value and a {operand.type} is not compiled", remedy)
    return _inspection(result, function, e, *operands, **named)


@exact_errors
def _inspection(result: Any, function: Any, e: Emitter, /, *operands: Value, **named: Value) -> Value:
    """Have Python call a function that only looks at its operands. `result` is the type that it gives."""
    require_plain_data(e, function, *operands)
    for operand in operands:
        if operand.type is FLOAT:  # A container finds a NaN by its identity, which a copy lacks.
            e.guard(e.code.float_compare("ord", operand.word, operand.word))
    return python_call(e, result, function, *operands, **named)


def _functions(names: str) -> list[Any]:
    """Give the functions of `operator` that have these names."""
    return [getattr(operator, name) for name in names.split()]


def _sliced(container: Any, start: Any, stop: Any, step: Any) -> Any:
    return container[start:stop:step]


_function: Any
for _function in _functions(_ARITHMETIC):
    native(_function, Boxed, Type)(partial(_operation, BOXED, _function))
    native(_function, PLAIN, Boxed)(partial(_operation, BOXED, _function))
for _function in _functions(f"{_IN_PLACE} getitem setitem delitem"):
    native(_function, Boxed, Type)(partial(_operation, BOXED, _function))
for _function in _functions("eq ne lt le gt ge"):
    native(_function, Boxed, Type)(partial(_inspection, bool, _function))
    native(_function, (*PLAIN, list, tuple, dict), Boxed)(partial(_inspection, bool, _function))
native(operator.contains, Boxed, Type)(partial(_inspection, bool, operator.contains))
native(sliced, Boxed, ANY)(partial(_operation, BOXED, _sliced))
for _function in operator.neg, operator.pos, abs, round:
    native(_function, Boxed, PLAIN)(partial(_operation, BOXED, _function))
for _function in bool, int, float, str:
    native(_function, Boxed)(partial(_inspection, _function, _function))
for _function, _result in (len, int), (repr, str), (format, str):
    native(_function, Boxed, PLAIN)(partial(_inspection, _result, _function))


@native(sorted, Boxed, keywords=["reverse"])
def _sorted(e: Emitter, items: Value, *, reverse: Value | None = None) -> Value:
    return _operation(BOXED, sorted, e, items, reverse=reverse or e.constant(False))


@native(operator.is_, Boxed, (Static, *PLAIN))
def _identical(e: Emitter, value: Value, other: Value) -> Value:
    if isinstance(other.type, Static):
        return e.constant(False)
    if other.type not in (NONE, BOOL):
        raise Unsupported("`is` is compiled only for None, True and False here", "use ==")
    if other.type is NONE:
        return e.value(BOOL, value.word.eq(e.address(None)))
    address = other.word.select(e.address(True), e.address(False))
    return e.value(BOOL, value.word.eq(address))


@inline(operator.is_, (Static, *PLAIN), Boxed)
def _identical_from_the_left(other: Any, value: Any) -> Any:
    return value is other


# Iterating


@exact_errors
@intrinsic(Boxed)
def _iterator(e: Emitter, items: Value) -> Value:
    return python_call(e, BOXED, iter, items)


@intrinsic(Boxed)
def _next_or_none(e: Emitter, iterator: Value) -> Value:
    """Give the next item in a tuple, or None at the end."""
    item = python_call(e, BOXED, _next_or_end, iterator)
    return e.choose(item.word.ne(e.address(_END)), lambda: record([item]))


def _next_or_end(iterator: Any) -> object:
    return next(iterator, _END)


@exact_errors
@inline(elements, Boxed)
def _items(items: Any) -> Any:
    return _rest(_iterator(items))


def _rest(iterator: Any) -> Any:
    """Yield the items that a boxed iterator has left."""
    while (found := _next_or_none(iterator)) is not None:
        yield found[0]


# Methods


def _call_method(name: str, owner: object, /, *arguments: object, **named: object) -> object:
    return getattr(owner, name)(*arguments, **named)


@intrinsic(Boxed, ANY)
def _get(e: Emitter, table: Value, key: Value, default: Value = NO_VALUE) -> Value:
    """Define `dict.get`. The default is often a list or a dict, so it stays in compiled code."""
    found = _operation(BOXED, _value_or_end, e, table, key)
    return e.choose(found.word.ne(e.address(_END)), lambda: found, lambda: default)


def _value_or_end(table: Any, key: object) -> object:
    return table.get(key, _END)


def _method(function: Any, e: Emitter, /, *operands: Value, **named: Value) -> Value:
    """Call a method in Python. Its errors are not exact: Python looks a method up before it works out the arguments."""
    return _operation(BOXED, function, e, *operands, **named)


_METHODS: dict[str, Any] = {"get": _get}
for _name in _OF_CONTAINERS.split():
    _function = partial(_call_method, _name)
    _METHODS[_name] = _function
    native(_function, Boxed, ANY, keywords=ANY_KEYWORDS)(partial(_method, _function))


@exact_errors
@native(getattr, Boxed, str)
def _attribute(e: Emitter, owner: Value, attribute: Value) -> Value:
    """Give a method of a boxed value. One that only a str has shows the value to be a str, and so unboxes it."""
    name = attribute.known
    if name in _METHODS:
        return Value(Method(_METHODS[name], BOXED), owner.words)
    if name is UNKNOWN or not hasattr(str, name) or any(hasattr(cls, name) for cls in _OTHER_CLASSES):
        raise Unsupported("this attribute of a JSON value is not compiled", "convert it with str(), int() or the like")
    text = python_call(e, STR, partial(_with_attribute, name), owner)
    return e.call(getattr, text, attribute)


def _with_attribute(name: str, owner: object) -> object:
    """Give the owner back, or raise AttributeError if it lacks the attribute."""
    getattr(owner, name)
    return owner
