"""What a function reads from outside: globals, closures and side inputs. Compiled code works on a copy of them."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np

from mapred.compiler.bounds import MOST_WORDS, Bounds
from mapred.compiler.boxing import boxing_of
from mapred.compiler.classes import field_names, require_plain_record
from mapred.compiler.facts import Facts
from mapred.compiler.interface import TooManyItems, Unsupported
from mapred.compiler.types import (
    LARGEST_EXPONENT,
    SCALARS,
    ArrayType,
    Cell,
    ListPointer,
    MemberType,
    NumpyScalar,
    PatternType,
    RecordType,
    Static,
    TableType,
    Type,
    int_type,
)
from mapred.compiler.watch import Watch
from mapred.kernels.boxing import Boxing, Heap
from mapred.types.decimals import MOST_DIGITS

_LONGEST_RECORD = 16  # A longer tuple is held as a list is.


class Snapshot:
    """Finds the types of the objects that a function reads from outside, copies them, and watches the originals."""

    def __init__(self, facts: Facts, most_items: float) -> None:
        self._facts = facts
        self._most_items = most_items
        self._types: dict[int, tuple[object, Type]] = {}
        """The type of each object, by its id. The object is kept too, so that its id is not reused."""
        self._packed: dict[tuple[int, Type], list[int]] = {}
        self._heap = Heap()
        self._boxings: list[Boxing] = []
        """The converters that made the copies. They are kept because words point into them, as into the heap."""
        self._record_classes: set[type] = set()
        self.watch = Watch()
        self.items = 0
        """How many items the containers and records that were seen hold in all."""

    def type_of(self, target: object, site: Hashable) -> Type:
        """Give the type of an object. A container gets the cells of `site`, which must be the same in every pass."""
        if id(target) not in self._types:
            self._types[id(target)] = target, self._inferred(target, site)
        return self._types[id(target)][1]

    def _inferred(self, target: Any, site: Hashable) -> Type:
        """Find the type of an object, and watch what may change in it. Any unknown kind of object is Static."""
        cls = type(target)
        if cls is int:
            return _type_of_ints([target])
        if is_scalar(target):
            return SCALARS[cls]
        if cls is re.Pattern:
            return PatternType(cls, SCALARS[type(target.pattern)], frozenset([target]))
        if cls is re.RegexFlag:
            return Static(cls, target)
        if isinstance(target, Enum):
            return MemberType.of(cls)
        if isinstance(target, np.number | np.bool_):
            return NumpyScalar.of(target.dtype)
        if cls is np.ndarray and target.ndim:
            self.watch.add_array(target)
            return ArrayType(cls, NumpyScalar.of(target.dtype), target.ndim)
        if _is_record(target):
            return self._record(target, site)
        if cls in (list, tuple):
            self._note(target)
            return ListPointer(cls, self._cell((site, "item"), target))
        if cls in (set, frozenset):
            self._note(target)
            keys = self._cell((site, "key"), target)
            values = self._cell((site, "value"), [None])
            return TableType(cls, keys, values)
        if cls in (dict, defaultdict, Counter):
            return self._dict(target, site)
        return Static(object, target)

    def _record(self, target: Any, site: Hashable) -> Type:
        cls = type(target)
        if cls not in self._record_classes:
            require_plain_record(cls)
            self._record_classes.add(cls)
        fields = _fields(target)
        is_tuple = isinstance(target, tuple)
        items = len(fields) if is_tuple else 1
        self._count(items)
        if not is_tuple or hasattr(target, "__dict__"):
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
        """Add to the number of items, and raise TooManyItems past the limit."""
        self.items += items
        if self.items > self._most_items:
            raise TooManyItems

    def _cell(self, site: Hashable, items: Collection[Any]) -> Cell:
        """Give the cell of a site, marked as from outside and widened to hold these items."""
        cell = self._facts.cell(site)
        cell.mark_outside()
        classes = set(map(type, items))
        if classes == {int}:
            found: Iterable[Type] = [_type_of_ints(items)]
        elif classes <= {bool, float, str}:
            found = [SCALARS[cls] for cls in sorted(classes, key=str)]
        else:
            found = dict.fromkeys(self._inferred(item, site) for item in items)
        for each in found:
            cell.widen(each)
        return cell

    def words(self, target: object, held_as: Type) -> list[int]:
        """Give the words that hold an object as a type. What they point to lives as long as the snapshot."""
        key = id(target), held_as
        if key not in self._packed:
            self._packed[key] = self._unboxed(target, held_as)
        return self._packed[key]

    def _unboxed(self, target: object, held_as: Type) -> list[int]:
        boxing = boxing_of(held_as)
        self._boxings.append(boxing)
        try:
            return boxing.words(target, self._heap)
        except UnicodeEncodeError:
            raise Unsupported("a str holds a lone surrogate", "use bytes") from None
        except OverflowError:
            raise Unsupported("a timedelta is longer than 292,000 years", "use a shorter one") from None


def is_scalar(target: Any) -> bool:
    """Tell whether an object is a value of the Scalar for its class."""
    if type(target) is datetime:
        return not (target.tzinfo or target.fold)
    if type(target) is Decimal:
        _, digits, exponent = target.as_tuple()
        return isinstance(exponent, int) and len(digits) <= MOST_DIGITS and abs(exponent) <= LARGEST_EXPONENT
    return type(target) in SCALARS


def _type_of_ints(numbers: Collection[int]) -> Type:
    bounds = Bounds(min(numbers), max(numbers))
    if bounds.words > MOST_WORDS:
        raise Unsupported(f"an int has more than {64 * MOST_WORDS - 1} bits", "mask it first")
    return int_type(bounds)


def _is_record(target: Any) -> bool:
    """Tell whether an object is just its fields. One that has further attributes is read as any other object is."""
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
    """List what is watched of a record: its class, the names of its own attributes, and its fields."""
    return [type(record), *getattr(record, "__dict__", ()), *_fields(record)]


def _factory(table: defaultdict[Any, Any]) -> list[object]:
    """List what is watched of a defaultdict beside its items."""
    return [table.default_factory]
