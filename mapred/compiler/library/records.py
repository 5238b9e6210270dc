"""Tuples of a fixed length, NamedTuples and dataclasses. Their fields are held in registers."""

import dataclasses
import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from mapred.compiler.classes import field_names, is_handwritten
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library import lists
from mapred.compiler.library.attributes import replace_fields
from mapred.compiler.library.list_memory import position_in
from mapred.compiler.library.numbers import COMPARISONS
from mapred.compiler.library.objects import same_item
from mapred.compiler.library.overloads import ANY, WHOLE, Overload, exact_errors, native, register
from mapred.compiler.types import BOOL, INT, RecordType, unify
from mapred.compiler.values import UNKNOWN, Value, record, widened

_TUPLES = (RecordType, tuple)


def constructed(e: Emitter, cls: Any, given: list[Value], named: dict[str, Value]) -> Value:
    e.watch.add_class(cls)
    names = list(field_names(cls))
    if not names or is_handwritten(cls.__init__) or hasattr(cls, "__post_init__"):
        raise Unsupported(f"{cls.__name__} has code of its own to construct it", "drop __init__ and __post_init__")
    if is_handwritten(type(cls).__call__) or inspect.isabstract(cls):
        raise Unsupported(f"calling {cls.__name__} is not compiled", "use a plain record, and functions")
    signature = inspect.signature(cls)
    if sorted(signature.parameters) != sorted(names):
        raise Unsupported(f"the arguments of {cls.__name__} are not its fields", "use a plain record, and functions")
    try:
        found = signature.bind(*given, **named).arguments
    except TypeError:
        e.raises()
    factories = {each.name: each.default_factory for each in getattr(cls, "__dataclass_fields__", {}).values()}
    for name in names:
        if name not in found:
            factory = factories.get(name, dataclasses.MISSING)
            default = signature.parameters[name].default
            found[name] = e.constant(default) if factory is dataclasses.MISSING else e.call(factory)
    return record([found[name] for name in names], cls)


def _items(e: Emitter, value: Value) -> list[Value]:
    if not issubclass(value.type.python, tuple):
        e.raises()
    return value.fields


def _as_sequence(e: Emitter, value: Value) -> Value:
    return lists.as_sequence(e, value) if isinstance(value.type, RecordType) else value


@native(len, RecordType)
def _length(e: Emitter, value: Value) -> Value:
    return e.value(INT, len(_items(e, value)))


@native(bool, RecordType)
def _truth(e: Emitter, value: Value) -> Value:
    return e.value(BOOL, bool(value.fields) or not issubclass(value.type.python, tuple))


@exact_errors
@native(operator.getitem, RecordType, WHOLE)
def _item(e: Emitter, value: Value, index: Value) -> Value:
    fields, known = _items(e, value), index.word.literal if index.known is UNKNOWN else index.known
    if not fields or (known is not None and not -len(fields) <= known < len(fields)):
        e.raises(IndexError)
    if known is not None:
        return fields[known]
    position, common = position_in(e, index.word, len(fields)), unify(*value.type.fields)
    words = widened(e.code, fields[0], common).words
    for i, field in enumerate(fields[1:], 1):
        words = tuple(map(position.eq(i).select, widened(e.code, field, common).words, words))
    return Value(common, words)


@native(lists.sliced, RecordType, ANY)
def _slice(e: Emitter, value: Value, *bounds: Value) -> Value:
    known = [bound.known for bound in bounds]
    if all(each is None or type(each) is int for each in known) and known[2] != 0:
        return record(_items(e, value)[slice(*known)])
    return e.call(lists.sliced, _as_sequence(e, value), *bounds)


@native(operator.add, _TUPLES, _TUPLES)
def _joined(e: Emitter, a: Value, b: Value) -> Value:
    if isinstance(a.type, RecordType) and isinstance(b.type, RecordType):
        return record([*_items(e, a), *_items(e, b)])
    return e.call(lists.joined, _as_sequence(e, a), _as_sequence(e, b))


@native(operator.mul, RecordType, WHOLE)
def _repeated(e: Emitter, value: Value, times: Value) -> Value:
    return e.call(operator.mul, _as_sequence(e, value), times)


@native(operator.contains, RecordType, ANY)
def _contains(e: Emitter, value: Value, wanted: Value) -> Value:
    def among(fields: list[Value]) -> Value:
        if not fields:
            return e.constant(False)
        return e.choose(e.call(same_item, fields[0], wanted).word, lambda: e.constant(True), lambda: among(fields[1:]))

    return among(_items(e, value))


def _comparison(compare: Any, e: Emitter, a: Value, b: Value) -> Value:
    if not (issubclass(a.type.python, tuple) and issubclass(b.type.python, tuple)):
        if a.type.python is not b.type.python:
            return e.constant(False) if compare is operator.eq else e.raises()
        require_compared_by_fields(a.type.python, "eq" if compare is operator.eq else "order")
    if not (isinstance(a.type, RecordType) and isinstance(b.type, RecordType)):
        first, second = _as_sequence(e, a), _as_sequence(e, b)
        return (
            e.call(lists.equal, first, second)
            if compare is operator.eq
            else e.call(lists.ordered, compare, first, second)
        )

    def from_field(i: int) -> Value:
        if i == min(len(a.fields), len(b.fields)):
            return e.constant(compare(len(a.fields), len(b.fields)))
        pair = a.fields[i], b.fields[i]
        differing: Callable[[], Value] = (
            partial(e.constant, False) if compare is operator.eq else partial(e.call, compare, *pair)
        )
        return e.choose(e.call(same_item, *pair).word, partial(from_field, i + 1), differing)

    return from_field(0)


def require_compared_by_fields(cls: Any, option: str) -> None:
    """For a dataclass: that it has this option, and that all its fields count."""
    counted = all(each.compare and each.hash is None for each in dataclasses.fields(cls))
    if not (counted and "__dataclass_params__" in vars(cls) and getattr(cls.__dataclass_params__, option)):
        raise Unsupported(f"{cls.__name__} is not compared by its fields", "compare tuples of them")


for _compare in COMPARISONS:
    native(_compare, _TUPLES, _TUPLES)(partial(_comparison, _compare))


def _replaced(e: Emitter, value: Value, /, **changes: Value) -> Value:
    """As `_replace` and `dataclasses.replace` give it."""
    return constructed(e, value.type.python, [], dict(zip(value.type.names, value.fields, strict=True)) | changes)


def _replaced_in_dataclass(e: Emitter, value: Value, /, **changes: Value) -> Value:
    return e.raises() if issubclass(value.type.python, tuple) else _replaced(e, value, **changes)


register(replace_fields, Overload(_replaced, True, (RecordType,), None))
register(dataclasses.replace, Overload(_replaced_in_dataclass, True, (RecordType,), None))
