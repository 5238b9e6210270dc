"""What dicts and sets share. Either is the address of a `Table` of kernels/runtime_table.h."""

import itertools
import operator
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.library.iteration import changes_of, unchanged
from mapred.compiler.library.list_memory import WORD_BYTES, loaded, require_local
from mapred.compiler.library.objects import family
from mapred.compiler.library.overloads import ANY, exact_errors, inline, intrinsic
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
_HASH_WORDS = 1  # An entry is a hash, the words of a key, and those of a value.


def _width(table: TableType) -> int:
    """Count the words of one entry."""
    return _HASH_WORDS + table.key.type.width + table.value.type.width


def new_table(cls: type, e: Emitter, *, factory: Any = None) -> Value:
    """Make an empty dict or set of this class. The passes find the types of its keys and values."""
    held_as = TableType(cls, key=e.cell(), value=e.cell(), factory=factory)
    layout = e.constant(held_as.key.type.layout.encode())
    return e.value(held_as, e.routine("table_new", layout.word, _width(held_as)))


def _require_comparable_words(key: Type) -> None:
    """Refuse a type of key unless equal keys have equal words, since the runtime compares them word by word."""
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
    """Call a routine on a table and a key, which is first converted to the type that the table holds."""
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
    """Give a key's entry, or 0 if the table lacks the key."""
    return _with_key("table_find", e, table, key)


@intrinsic(TableType, ANY)
def insert(e: Emitter, table: Value, key: Value) -> Value:
    """Give a key's entry, which is added if the table lacks the key."""
    require_local(table.type.key)
    return _with_key("table_insert", e, table, key)


@exact_errors
@intrinsic(TableType, int)
def remove(e: Emitter, table: Value, entry: Value) -> None:
    require_local(table.type.key)
    e.guard(entry.word, KeyError)
    entry.word[0] ^= -1  # A removed entry has the bits of its hash flipped, which makes that negative.
    table.word[SIZE] -= 1
    table.word[CHANGES] += 1


@intrinsic(TableType, int)
def key_of(e: Emitter, table: Value, entry: Value) -> Value:
    return loaded(e, table.type.key.type, entry.word + WORD_BYTES * _HASH_WORDS)


def value_address(table: Value, entry: Value) -> Word:
    """Give the address of the value in a dict's entry."""
    key_words: int = table.type.key.type.width
    return entry.word + WORD_BYTES * (_HASH_WORDS + key_words)


@exact_errors
@intrinsic(TableType, int)
def value_of(e: Emitter, table: Value, entry: Value) -> Value:
    e.guard(entry.word, KeyError)
    return loaded(e, table.type.value.type, value_address(table, entry))


@intrinsic(TableType, int)
def header(e: Emitter, table: Value, field: Value) -> Value:
    """Read a field of a table's header, such as SIZE."""
    return e.value(INT, table.word[field.known])


@intrinsic(TableType, int)
def entry_at(e: Emitter, table: Value, position: Value) -> Value:
    """Give the entry at a position in the order of insertion, or 0 if it has been removed."""
    e.guard(position.word.below(table.word[USED]))
    entry = table.word[ENTRIES] + position.word * (WORD_BYTES * _width(table.type))
    is_living = entry[0] >= 0
    return e.value(INT, is_living.select(entry, 0))


def entries(table: Any) -> Any:
    """Give a table's entries in the order of their insertion. If its keys change meanwhile, the record is given up."""
    return unchanged(table, header(table, CHANGES), _living(table))


def _living(table: Any) -> Any:
    """Yield the entries that have not been removed."""
    for position in range(header(table, USED)):
        entry = entry_at(table, position)
        if entry:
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
    """Note what is known of a set's order: ADDED, STORED or SCRAMBLED."""
    require_local(table.type.key)
    table.word[ORDER] = order.word
