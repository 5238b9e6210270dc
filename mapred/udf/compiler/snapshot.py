"""What a function reads from outside: globals, closures and side inputs. Compiled code works on a copy of them."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Any

import numpy as np

from mapred.kernels import runtime
from mapred.udf.compiler.classes import field_names, require_plain_record
from mapred.udf.compiler.interface import TooManyItems, Unsupported
from mapred.udf.compiler.ir import LARGEST, SMALLEST, bits_of
from mapred.udf.compiler.types import (
    SCALARS,
    ArrayType,
    Cell,
    EnumType,
    Facts,
    ListType,
    NumpyScalar,
    RecordType,
    Static,
    TableType,
    Type,
    Union,
)
from mapred.udf.compiler.watch import Watch

SIZE, USED, ENTRIES, CHANGES, ORDER = range(5)
"""The first fields of `Table` in kernels/runtime_table.h."""
ADDED, STORED, SCRAMBLED = range(3)
"""The order of a set: as adding its entries one by one leaves it, that of its entries, or not known."""
_LONGEST_RECORD = 16  # A longer tuple is held as a list is.
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_WORD: dict[type, Callable[[Any], int]] = {
    bool: int,
    int: int,
    float: bits_of,
    date: lambda day: (day - _EPOCH.date()).days,
    datetime: lambda moment: (moment - _EPOCH) // _MICROSECOND,
    timedelta: lambda length: length // _MICROSECOND,
}


class Snapshot:
    def __init__(self, facts: Facts, most_items: float) -> None:
        self._facts = facts
        self._most_items = most_items
        self._types: dict[int, tuple[object, Type]] = {}
        self._packed: dict[tuple[int, Type], list[int]] = {}
        self._memory: list[object] = []
        self._record_classes: set[type] = set()
        self.watch = Watch()
        self.items = 0

    def type_of(self, target: object, site: Hashable) -> Type:
        """A container's cells are those of `site`, which must be the same in every pass."""
        if id(target) not in self._types:
            self._types[id(target)] = target, self._inferred(target, site)
        return self._types[id(target)][1]

    def _inferred(self, target: Any, site: Hashable) -> Type:
        cls = type(target)
        if cls in SCALARS and not (cls is datetime and (target.tzinfo or target.fold)):
            return SCALARS[cls]
        if isinstance(target, Enum):
            return EnumType.of(cls)
        if isinstance(target, np.number | np.bool_):
            return NumpyScalar.of(target.dtype)
        if cls is np.ndarray and target.ndim:
            self.watch.add_array(target)
            return ArrayType(cls, NumpyScalar.of(target.dtype), target.ndim)
        if _is_record(target):
            return self._record(target, site)
        if cls in (list, tuple):
            self._note(target)
            return ListType(cls, self._cell((site, "item"), target))
        if cls in (set, frozenset):
            self._note(target)
            return TableType(cls, self._cell((site, "key"), target), self._cell((site, "value"), [None]))
        if cls in (dict, defaultdict, Counter):
            return self._dict(target, site)
        return Static(object, target)

    def _record(self, target: Any, site: Hashable) -> Type:
        cls = type(target)
        if cls not in self._record_classes:
            require_plain_record(cls)
            self._record_classes.add(cls)
        fields = _fields(target)
        self._count(len(fields) if isinstance(target, tuple) else 1)
        if not isinstance(target, tuple) or hasattr(target, "__dict__"):
            self.watch.add_object(target, _record_parts)
        return RecordType(cls, tuple(self._inferred(field, (site, i)) for i, field in enumerate(fields)))

    def _dict(self, target: Any, site: Hashable) -> Type:
        self._note(target)
        keys = self._cell((site, "key"), target)
        values = self._cell((site, "value"), target.values())
        if type(target) is defaultdict:
            self.watch.add_object(target, _factory)
        return TableType(type(target), keys, values, getattr(target, "default_factory", None))

    def _note(self, container: Any) -> None:
        """Count the items of a container, and watch them if they can be replaced."""
        self._count(len(container))
        if not isinstance(container, tuple | frozenset):
            self.watch.add_container(container)

    def _count(self, items: int) -> None:
        self.items += items
        if self.items > self._most_items:
            raise TooManyItems

    def _cell(self, site: Hashable, items: Iterable[object]) -> Cell:
        cell = self._facts.cell(site)
        cell.mark_outside()
        if (classes := set(map(type, items))) <= {bool, int, float, str}:
            found: Iterable[Type] = [SCALARS[cls] for cls in sorted(classes, key=str)]
        else:
            found = dict.fromkeys(self._inferred(item, site) for item in items)
        for each in found:
            cell.widen(each)
        return cell

    def words(self, target: object, held_as: Type) -> list[int]:
        """A value as compiled code holds it. What the words point to lives as long as the snapshot."""
        if (key := (id(target), held_as)) not in self._packed:
            self._memory.append(target)
            self._packed[key] = self._words(target, held_as)
        return self._packed[key]

    def _words(self, target: Any, held_as: Type) -> list[int]:
        if not held_as.width:
            return []
        if held_as.python in (str, bytes):
            return self._text(target)
        if held_as.python in _WORD:
            return [word_of(target)]
        match held_as:
            case NumpyScalar():
                return [word_of(target.item())]
            case EnumType():
                return [held_as.members.index(target)]
            case ArrayType():
                axes = zip(target.shape, target.strides, strict=True)
                return [runtime.address_of(target), *(number for axis in axes for number in axis)]
            case RecordType():
                fields = zip(_fields(target), held_as.fields, strict=True)
                return [word for field in fields for word in self._words(*field)]
            case ListType():
                item = held_as.item.type
                items = self._stored([word for each in target for word in self._words(each, item)])
                return [self._stored([len(target), len(target), items])]
            case TableType():
                return [self._table(target, held_as)]
        assert isinstance(held_as, Union)
        chosen = [_holds(each, target) for each in held_as.alternatives].index(True)
        words = [chosen]
        for position, each in enumerate(held_as.alternatives):
            words += self._words(target, each) if position == chosen else [0] * each.width
        return words

    def _text(self, text: str | bytes) -> list[int]:
        try:
            data = text.encode() if isinstance(text, str) else text
        except UnicodeEncodeError:
            raise Unsupported("a str holds a lone surrogate") from None
        self._memory.append(data)
        return [runtime.address_of(data), len(data)]

    def _table(self, target: Any, held_as: TableType) -> int:
        """The layout is that of `Table` in kernels/runtime_table.h."""
        key, value, words = held_as.key.type, held_as.value.type, []
        for each in target:
            words += [0, *self._words(each, key), *(self._words(target[each], value) if value.width else ())]
        room = 1 << len(target).bit_length()
        index, layout = self._stored([0] * 2 * room), self._text(key.layout)[0]
        header = [len(target), len(target), self._stored(words), 0, STORED, room, index, layout]
        runtime.index_table(table := self._stored([*header, 1 + key.width + value.width]))
        return table

    def _stored(self, words: list[int]) -> int:
        self._memory.append(array := np.array(words, np.int64))
        return runtime.address_of(array)


def word_of(scalar: object) -> int:
    word = _WORD[type(scalar)](scalar)
    if not SMALLEST <= word <= LARGEST:
        raise Unsupported("a constant does not fit in 64 bits")
    return word


def _is_record(target: Any) -> bool:
    """Whether an object is just its fields. One that has further attributes is read as any other object is."""
    cls = type(target)
    if cls is tuple:
        return len(target) <= _LONGEST_RECORD
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if is_named_tuple:
        return not getattr(target, "__dict__", None)
    return dataclasses.is_dataclass(cls) and set(getattr(target, "__dict__", ())) <= set(field_names(cls))


def _fields(record: Any) -> list[object]:
    if isinstance(record, tuple):
        return list(record)
    return [getattr(record, name) for name in field_names(type(record))]


def _record_parts(record: Any) -> list[object]:
    """Its class, the names of its own attributes, and its fields."""
    return [type(record), *getattr(record, "__dict__", ()), *_fields(record)]


def _factory(table: defaultdict[Any, Any]) -> list[object]:
    return [table.default_factory]


def _holds(candidate: Type, target: Any) -> bool:
    """Whether this is the alternative of a union that was inferred from an object."""
    if isinstance(candidate, Static):
        return candidate.target is target
    if candidate.python is not type(target):
        return False
    match candidate:
        case RecordType():
            return _is_record(target) and len(_fields(target)) == len(candidate.fields)
        case ArrayType():
            return bool((candidate.item.python, candidate.axes) == (target.dtype.type, target.ndim))
        case TableType():
            return candidate.factory is getattr(target, "default_factory", None)
    return not _is_record(target) and not getattr(target, "tzinfo", None) and not getattr(target, "fold", 0)
