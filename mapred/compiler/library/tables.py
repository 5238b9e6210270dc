"""What dicts and sets share. Either is the address of a `Table` of kernels/runtime_table.h."""

import itertools
import operator
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.iteration import changes_of, unchanged
from mapred.compiler.library.list_memory import loaded, require_local
from mapred.compiler.library.objects import family
from mapred.compiler.library.overloads import (
    ANY,
    exact_errors,
    inline,
    intrinsic,
)
from mapred.compiler.library.python_calls import unboxed
from mapred.compiler.library.records import require_compared_by_fields
from mapred.compiler.types import (
    BOXED,
    INT,
    NONE,
    STR,
    ListPointer,
    MemberType,
    NumpyScalar,
    RecordType,
    Scalar,
    TableType,
    Type,
    Union,
    WideInt,
    unify,
)
from mapred.compiler.values import Value, record

SIZE, USED, ENTRIES, CHANGES, ORDER = range(5)
"""The first fields of a `Table`."""
ADDED, STORED, SCRAMBLED = range(3)
"""The order of a set: as adding its entries one by one leaves it, that of its entries until it changes, or unknown."""


def _width(table: TableType) -> int:
    return 1 + table.key.type.width + table.value.type.width


def new_table(cls: type, e: Emitter, *, factory: Any = None) -> Value:
    held_as = TableType(cls, e.cell(), e.cell(), factory)
    return e.value(held_as, e.routine("table_new", e.constant(held_as.key.type.layout.encode()).word, _width(held_as)))


def _require_comparable_words(key: Type) -> None:
    """The runtime compares keys word by word, so equal keys must have equal words."""
    if isinstance(key, Union):
        for a, b in itertools.combinations(key.alternatives, 2):
            if family(a) is family(b):
                raise Unsupported(f"keys that may be either {a} or {b} are not compiled", "convert them to one type")
    elif isinstance(key, RecordType) and not issubclass(key.python, tuple):
        require_compared_by_fields(key.python, "eq")
        require_compared_by_fields(key.python, "frozen")
    elif not isinstance(key, Scalar | WideInt | NumpyScalar | MemberType | RecordType):
        raise Unsupported(f"a key that is a {key} is not compiled", "use numbers, text, dates or tuples of those")
    for part in getattr(key, "alternatives", None) or getattr(key, "fields", ()):
        _require_comparable_words(part)


def _with_key(routine: str, e: Emitter, table: Value, key: Value) -> Value:
    if isinstance(key.type, NumpyScalar) and table.type.key.outside and table.type.key.type == key.type.plain:
        key = Value(key.type.plain, key.words)
    key = e.stored(_without_boxes(e, key), table.type.key)
    _require_comparable_words(key.type)
    return e.value(INT, e.routine(routine, table.word, e.code.on_stack(key.words)))


def _without_boxes(e: Emitter, key: Value) -> Value:
    """Give a key with each JSON value in it as a str, an int or None."""
    if isinstance(key.type, ListPointer | TableType) or BOXED not in key.type.walk():
        return key
    if isinstance(key.type, RecordType):
        return record([_without_boxes(e, field) for field in key.fields], key.type.python)
    if isinstance(key.type, Union):
        return e.split(key, partial(_without_boxes, e))
    return unboxed(e, key, unify(STR, INT, NONE))


# An entry is known by its address.


@intrinsic(TableType, ANY)
def find(e: Emitter, table: Value, key: Value) -> Value:
    """A key's entry, or 0."""
    return _with_key("table_find", e, table, key)


@intrinsic(TableType, ANY)
def insert(e: Emitter, table: Value, key: Value) -> Value:
    require_local(table.type.key)
    return _with_key("table_insert", e, table, key)


@exact_errors
@intrinsic(TableType, int)
def remove(e: Emitter, table: Value, entry: Value) -> None:
    require_local(table.type.key)
    e.guard(entry.word, KeyError)
    entry.word[0] ^= -1
    table.word[SIZE] -= 1
    table.word[CHANGES] += 1


@intrinsic(TableType, int)
def key_of(e: Emitter, table: Value, entry: Value) -> Value:
    return loaded(e, table.type.key.type, entry.word + 8)


@exact_errors
@intrinsic(TableType, int)
def value_of(e: Emitter, table: Value, entry: Value) -> Value:
    e.guard(entry.word, KeyError)
    return loaded(e, table.type.value.type, entry.word + 8 * (1 + table.type.key.type.width))


@intrinsic(TableType, int)
def header(e: Emitter, table: Value, field: Value) -> Value:
    return e.value(INT, table.word[field.known])


@intrinsic(TableType, int)
def entry_at(e: Emitter, table: Value, position: Value) -> Value:
    """0 for one that was removed."""
    e.guard(position.word.below(table.word[USED]))
    entry = table.word[ENTRIES] + position.word * (8 * _width(table.type))
    return e.value(INT, (entry[0] >= 0).select(entry, 0))


def entries(table: Any) -> Any:
    """In the order of their insertion."""
    return unchanged(table, header(table, CHANGES), _living(table))


def _living(table: Any) -> Any:
    for position in range(header(table, USED)):
        if entry := entry_at(table, position):
            yield entry


inline(changes_of, TableType)(lambda table: header(table, CHANGES))


@inline(len, TableType)
def _length(table: Any) -> Any:
    return header(table, SIZE)


@inline(bool, (TableType, range))
def _truth(container: Any) -> Any:
    return len(container) > 0


@inline(operator.contains, TableType, ANY)
def _contains(table: Any, key: Any) -> Any:
    return find(table, key) != 0


@inline((dict.clear, set.clear), TableType)
def _clear(table: Any) -> None:
    for entry in list(entries(table)):
        remove(table, entry)
    mark_order(table, SCRAMBLED)


@intrinsic(TableType, int)
def mark_order(e: Emitter, table: Value, order: Value) -> None:
    require_local(table.type.key)
    table.word[ORDER] = order.word
