"""What a function reads from outside: globals, closures and side inputs. Compiled code works on a copy of them."""

import dataclasses
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Any

import numpy as np

from mapred.kernels import runtime
from mapred.udf.compiler import types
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

ADDED, STORED, SCRAMBLED = range(3)
"""The order of a set: as adding its entries one by one leaves it, that of its entries, or not known."""
_LONGEST_RECORD = 16  # A longer tuple is held as a list is.
_FEW_ITEMS = 4096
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
        self._facts, self._most_items = facts, most_items
        self._types: dict[int, tuple[object, Type]] = {}
        self._bindings: dict[Hashable, tuple[Callable[[], object], object]] = {}
        self._containers: list[tuple[Any, list[object]]] = []
        self._packed: dict[tuple[int, Type], list[int]] = {}
        self._memory: list[object] = []
        self.items = 0

    def read(self, name: Hashable, lookup: Callable[[], object]) -> object:
        """What a name stands for, which `is_current` will look up again."""
        if name not in self._bindings:
            self._bindings[name] = lookup, lookup()
        return self._bindings[name][1]

    def is_current(self, thorough: bool) -> bool:
        """Whether the program has changed none of it. Unless `thorough`, large containers go by their lengths."""
        try:
            found = [(lookup(), expected) for lookup, expected in self._bindings.values()]
        except (LookupError, AttributeError, ValueError):
            return False
        if not all(now is then or (callable(now) and now == then) for now, then in found):
            return False
        if not thorough and self.items > _FEW_ITEMS:
            large = self._containers[:_FEW_ITEMS]
            return all(len(now) * (1 + isinstance(now, dict)) == len(then) for now, then in large if _is_sized(now))
        return all(_same_objects(_contents(now), then) for now, then in self._containers)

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
            return ArrayType(cls, NumpyScalar.of(target.dtype), target.ndim)
        if _is_record(target):
            fields = enumerate(self._watched(target))
            return RecordType.of(cls, [self._inferred(field, (site, i)) for i, field in fields])
        if cls in (list, tuple):
            return ListType(cls, self._cell((site, "item"), self._watched(target)))
        if cls in (set, frozenset):
            return TableType(cls, self._cell((site, "key"), self._watched(target)), self._cell((site, "value"), [None]))
        if cls in (dict, defaultdict, Counter):
            self._watched(target)
            cells = self._cell((site, "key"), target), self._cell((site, "value"), target.values())
            return TableType(cls, *cells, getattr(target, "default_factory", None))
        return Static(object, target)

    def _watched(self, container: Any) -> list[object]:
        self.items += len(container) if _is_sized(container) else 1
        if self.items > self._most_items:
            raise TooManyItems
        contents = _contents(container)
        if not isinstance(container, tuple | frozenset):
            self._containers.append((container, contents))
        return contents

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
                fields = zip(_contents(target), held_as.fields, strict=True)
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


def _is_sized(container: object) -> bool:
    return isinstance(container, list | tuple | set | frozenset | dict)


def _is_record(target: Any) -> bool:
    if type(target) is tuple:
        return len(target) <= _LONGEST_RECORD
    if isinstance(target, tuple):
        return hasattr(target, "_fields")
    return dataclasses.is_dataclass(type(target))


def _contents(container: Any) -> list[object]:
    if isinstance(container, dict):
        return [*container, *container.values()]
    if _is_sized(container):
        return list(container)
    return [getattr(container, name) for name in types.field_names(type(container))]


def _same_objects(first: list[object], second: list[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _holds(candidate: Type, target: Any) -> bool:
    """Whether this is the alternative of a union that was inferred from an object."""
    if isinstance(candidate, Static):
        return candidate.target is target
    if candidate.python is not type(target):
        return False
    match candidate:
        case RecordType():
            return _is_record(target) and len(_contents(target)) == len(candidate.fields)
        case ArrayType():
            return bool((candidate.item.python, candidate.axes) == (target.dtype.type, target.ndim))
        case TableType():
            return candidate.factory is getattr(target, "default_factory", None)
    return not _is_record(target) and not getattr(target, "tzinfo", None) and not getattr(target, "fold", 0)
