"""Tuples of a fixed length, NamedTuples and dataclasses. Their fields are held in registers."""

import dataclasses
import inspect
import operator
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
from mapred.compiler.library.overloads import ANY, ANY_KEYWORDS, WHOLE, exact_errors, native
from mapred.compiler.types import BOOL, INT, RecordType, unify
from mapred.compiler.values import UNKNOWN, Value, record, widened

_TUPLES = (RecordType, tuple)


def constructed(e: Emitter, cls: Any, given: list[Value], named: dict[str, Value]) -> Value:
    """Call a NamedTuple or a dataclass. One is refused if that would do more than set its fields."""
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

    dataclass_fields = getattr(cls, "__dataclass_fields__", {})
    factories = {each.name: each.default_factory for each in dataclass_fields.values()}
    for name in names:
        if name not in found:
            factory = factories.get(name, dataclasses.MISSING)
            if factory is dataclasses.MISSING:
                found[name] = e.constant(signature.parameters[name].default)
            else:
                found[name] = e.call(factory)
    return record([found[name] for name in names], cls)


def _items(e: Emitter, value: Value) -> list[Value]:
    """Give the fields of a tuple. A dataclass has no items, so Python raises an exception for one."""
    if not issubclass(value.type.python, tuple):
        e.raises()
    return value.fields


def _as_sequence(e: Emitter, value: Value) -> Value:
    """Give any tuple as one whose length is not fixed."""
    return lists.as_sequence(e, value) if isinstance(value.type, RecordType) else value


@native(len, RecordType)
def _length(e: Emitter, value: Value) -> Value:
    return e.value(INT, len(_items(e, value)))


@native(bool, RecordType)
def _truth(e: Emitter, value: Value) -> Value:
    is_empty_tuple = issubclass(value.type.python, tuple) and not value.fields
    return e.value(BOOL, not is_empty_tuple)


@exact_errors
@native(operator.getitem, RecordType, WHOLE)
def _item(e: Emitter, value: Value, index: Value) -> Value:
    fields = _items(e, value)
    known = index.word.literal if index.known is UNKNOWN else index.known
    if not fields or (known is not None and not -len(fields) <= known < len(fields)):
        e.raises(IndexError)
    if known is not None:
        return fields[known]

    # Fields lie in registers, so each is widened to one type, and the right one is selected word by word.
    position = position_in(e, index.word, len(fields))
    common = unify(*value.type.fields)
    words = widened(e.code, fields[0], common).words
    for number, field in enumerate(fields[1:], 1):
        is_wanted = position.eq(number)
        field_words = widened(e.code, field, common).words
        words = tuple(map(is_wanted.select, field_words, words))
    return Value(common, words)


@native(lists.sliced, RecordType, ANY)
def _slice(e: Emitter, value: Value, *bounds: Value) -> Value:
    known = [bound.known for bound in bounds]
    start, stop, step = known
    if all(each is None or type(each) is int for each in known) and step != 0:
        return record(_items(e, value)[start:stop:step])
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
        is_first = e.call(same_item, fields[0], wanted).word
        return e.choose(is_first, lambda: e.constant(True), lambda: among(fields[1:]))

    return among(_items(e, value))


def _comparison(compare: Any, e: Emitter, a: Value, b: Value) -> Value:
    """Define `==` or an ordering for tuples of either sort, and for dataclasses."""
    is_equality = compare is operator.eq
    are_tuples = issubclass(a.type.python, tuple) and issubclass(b.type.python, tuple)
    if not are_tuples:
        if a.type.python is not b.type.python:
            if not is_equality:
                e.raises()
            return e.constant(False)
        require_compared_by_fields(a.type.python, "eq" if is_equality else "order")

    if isinstance(a.type, RecordType) and isinstance(b.type, RecordType):
        return _compared_fields(compare, e, a.fields, b.fields)
    first = _as_sequence(e, a)
    second = _as_sequence(e, b)
    if is_equality:
        return e.call(lists.equal, first, second)
    return e.call(lists.ordered, compare, first, second)


def _compared_fields(compare: Any, e: Emitter, first: list[Value], second: list[Value]) -> Value:
    """Compare two records by their first fields that differ, or else by their lengths."""

    def by_field(i: int) -> Value:
        if compare is operator.eq:
            return e.constant(False)
        return e.call(compare, first[i], second[i])

    def from_field(i: int) -> Value:
        if i == min(len(first), len(second)):
            return e.constant(compare(len(first), len(second)))
        are_same = e.call(same_item, first[i], second[i]).word
        return e.choose(are_same, partial(from_field, i + 1), partial(by_field, i))

    return from_field(0)


def require_compared_by_fields(cls: Any, option: str) -> None:
    """Refuse a dataclass unless it has this option, such as "order", and compares and hashes by all its fields."""
    counted = all(each.compare and each.hash is None for each in dataclasses.fields(cls))
    if not (counted and "__dataclass_params__" in vars(cls) and getattr(cls.__dataclass_params__, option)):
        raise Unsupported(f"{cls.__name__} is not compared by its fields", "compare tuples of them")


for _compare in COMPARISONS:
    native(_compare, _TUPLES, _TUPLES)(partial(_comparison, _compare))


def _replaced(e: Emitter, value: Value, /, **changes: Value) -> Value:
    """Copy a record with some fields changed, as `_replace` and `dataclasses.replace` do."""
    fields = dict(zip(value.type.names, value.fields, strict=True))
    return constructed(e, value.type.python, given=[], named=fields | changes)


def _replaced_in_dataclass(e: Emitter, value: Value, /, **changes: Value) -> Value:
    if issubclass(value.type.python, tuple):
        e.raises()
    return _replaced(e, value, **changes)


native(replace_fields, RecordType, keywords=ANY_KEYWORDS)(_replaced)
native(dataclasses.replace, RecordType, keywords=ANY_KEYWORDS)(_replaced_in_dataclass)
