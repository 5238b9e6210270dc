"""The types that compiled code knows.

A type is never a guess. What may be an int or a float, or None, is a union, whose first word says which it is now.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import cached_property, reduce
from types import NoneType
from typing import Any

import numpy as np

from mapred.compiler.bounds import Bounds
from mapred.compiler.classes import field_names, require_no_operators, require_plain_record
from mapred.compiler.interface import Unsupported

_MOST_ALTERNATIVES = 8
_WIDEST = 1024  # words


@dataclass(frozen=True)
class Type:
    """The base of the types of compiled code. A type says which words hold a value."""

    python: Any
    """The Python class of the type's values."""

    @property
    def layout(self) -> str:
        """A letter for each word of a value: mostly "i". kernels/runtime_table.h has the others."""
        return "i"

    @property
    def width(self) -> int:
        """How many words a value takes."""
        return len(self.layout)

    @property
    def shape(self) -> Hashable:
        """The key by which types are unified: types of one shape merge into one, and others make a union."""
        return self

    def merged(self, other: Any) -> Type:
        """Give the type that holds the values of this type and of another of the same shape."""
        return self

    @property
    def is_fixed_tuple(self) -> bool:
        """Whether the values are tuples or named tuples, with a type for each field."""
        return isinstance(self, RecordType) and issubclass(self.python, tuple)

    @property
    def parts(self) -> Sequence[Type]:
        """The types that lie directly inside this one."""
        return ()

    def walk(self) -> list[Type]:
        """List this type and all those inside it."""
        found = [self]
        for each in found:
            found += [part for part in each.parts if part not in found]
        return found

    def __str__(self) -> str:
        return "None" if self.python is NoneType else str(self.python.__name__)


_SCALAR_LAYOUTS = {"f": "f", "s": "s-", "y": "s-", "D": "D---", "n": ""}
"""The layouts of a float, a str, a bytes, a Decimal and None, by their letters. Any other scalar is one integer."""


@dataclass(frozen=True)
class Scalar(Type):
    """One of Python's simple types, such as int, str or date. Each has one instance, below."""

    letter: str
    """The letter by which the runtime knows this type."""

    @property
    def layout(self) -> str:
        return _SCALAR_LAYOUTS.get(self.letter, "i")

    def merged(self, other: Type) -> Type:
        """Merge INT with a WideInt. No other scalar shares its shape with another type."""
        return other.merged(self) if isinstance(other, WideInt) else self


NONE = Scalar(NoneType, "n")
BOOL = Scalar(bool, "b")
INT = Scalar(int, "i")
FLOAT = Scalar(float, "f")
STR = Scalar(str, "s")
BYTES = Scalar(bytes, "y")
DATE = Scalar(date, "d")  # days since 1970
DATETIME = Scalar(datetime, "t")  # microseconds since 1970
TIMEDELTA = Scalar(timedelta, "e")  # microseconds
DECIMAL = Scalar(Decimal, "D")
"""A finite Decimal of up to 38 digits, as in kernels/runtime_decimal.h."""
LARGEST_EXPONENT = 9999
"""The exponent of a DECIMAL lies between this and its negative."""
SCALARS = {each.python: each for each in (NONE, BOOL, INT, FLOAT, STR, BYTES, DATE, DATETIME, TIMEDELTA, DECIMAL)}


@dataclass(frozen=True)
class WideInt(Type):
    """An int that may need more than 64 bits, held as several words from the highest to the lowest.

    Only the builtins that name this type take it.
    """

    bounds: Bounds

    @property
    def layout(self) -> str:
        return "i" + "u" * (self.bounds.words - 1)

    @property
    def shape(self) -> Hashable:
        return INT

    def merged(self, other: Type) -> Type:
        theirs = other.bounds if isinstance(other, WideInt) else Bounds.of_words(1)
        both = self.bounds.hull(theirs)
        if isinstance(other, WideInt) and theirs.bits > self.bounds.bits:  # A loop must not add a bit in each pass.
            both = Bounds.of_bits(64 * both.words - 1, signed=both.is_signed)
        return int_type(both)


def int_type(bounds: Bounds) -> Type:
    """Give the type of the ints within these bounds: INT if one word holds them, and otherwise a WideInt."""
    return INT if bounds.words == 1 else WideInt(int, bounds.rounded())


UINT64 = int_type(Bounds.of_bits(64))


@dataclass(frozen=True)
class NumpyScalar(Type):
    """One of numpy's scalar types. A value is held as the Python number that equals it."""

    @property
    def plain(self) -> Type:
        """The type of the Python number that a value is held as."""
        if np.dtype(self.python) == np.uint64:
            return UINT64
        return {"b": BOOL, "f": FLOAT}.get(np.dtype(self.python).kind, INT)

    @property
    def layout(self) -> str:
        return self.plain.layout

    @staticmethod
    def of(dtype: np.dtype[Any]) -> NumpyScalar:
        if dtype.char not in "?bhilqBHILQfd" or not dtype.isnative:
            raise Unsupported(f"numbers of dtype {dtype} are not compiled", "convert them to int64 or float64")
        return NumpyScalar(dtype.type)


@dataclass(frozen=True)
class ArrayType(Type):
    """A numpy array, held as its address and then the size and the stride of each axis."""

    item: NumpyScalar
    axes: int

    @property
    def layout(self) -> str:
        return "i" * (1 + 2 * self.axes)


@dataclass(frozen=True)
class MemberType(Type):
    """An Enum. A value is held as its position in `members`."""

    @cached_property
    def members(self) -> tuple[Enum, ...]:
        return tuple(self.python)

    @staticmethod
    def of(cls: type[Enum]) -> MemberType:
        if issubclass(cls, Flag):
            raise Unsupported("a Flag is not compiled", "use its value")
        require_no_operators(cls)
        return MemberType(cls)


@dataclass(frozen=True)
class RecordType(Type):
    """A tuple of a fixed length, a NamedTuple or a dataclass, held as the words of its fields, end to end."""

    fields: tuple[Type, ...]

    @cached_property
    def layout(self) -> str:
        layout = "".join(each.layout for each in self.fields)
        if len(layout) > _WIDEST:
            raise Unsupported("a tuple is too large, or nests without end", "use a list")
        return layout

    @property
    def shape(self) -> Hashable:
        return self.python, len(self.fields)

    @property
    def parts(self) -> Sequence[Type]:
        return self.fields

    @property
    def names(self) -> Sequence[str]:
        return field_names(self.python)

    def merged(self, other: RecordType) -> Type:
        return RecordType(self.python, tuple(map(unify, self.fields, other.fields)))

    @staticmethod
    def of(cls: type, fields: Iterable[Type]) -> RecordType:
        require_plain_record(cls)
        return RecordType(cls, tuple(map(storable, fields)))


class Cell:
    """The type of what a container holds. It widens as passes see more, and is shared by containers that meet."""

    def __init__(self, note_change: Callable[[], None]) -> None:
        self._note_change = note_change
        self._parent = self
        self._type = NOTHING
        self._outside = False

    @property
    def _root(self) -> Cell:
        """The cell that holds the type for all the cells that were merged with this one, as in union-find."""
        return self if self._parent is self else self._parent._root

    @property
    def type(self) -> Type:
        return self._root._type

    @property
    def outside(self) -> bool:
        """Whether the container may belong to the program around the function, and so must not be changed."""
        return self._root._outside

    def mark_outside(self) -> None:
        self._root._outside = True

    def widen(self, other: Type) -> Type:
        """Make the cell hold values of another type too, and give its new type."""
        wider = unify(self.type, storable(other))
        if wider != self.type:
            self._root._type = wider
            self._note_change()
        return wider

    def assume(self, exactly: Type) -> None:
        """Set the type without asking for another pass. The container must only be read, and meet no other."""
        self._type = exactly

    def merge(self, other: Cell) -> None:
        """Make two cells share one type from now on."""
        mine = self._root
        theirs = other._root
        if mine is not theirs:
            theirs._parent = mine
            self._note_change()
            mine._outside |= theirs._outside
            self.widen(theirs._type)


@dataclass(frozen=True)
class ListPointer(Type):
    """A list, or a tuple whose length is not fixed, held as its address."""

    item: Cell

    @property
    def shape(self) -> Hashable:
        return "list", self.python

    @property
    def parts(self) -> Sequence[Type]:
        return [self.item.type]

    def merged(self, other: ListPointer) -> Type:
        self.item.merge(other.item)
        return self


@dataclass(frozen=True)
class TableType(Type):
    """A dict or a set, held as its address. A defaultdict has a `factory`."""

    key: Cell
    value: Cell
    factory: Any = None

    @property
    def shape(self) -> Hashable:
        return self.python, self.factory

    @property
    def parts(self) -> Sequence[Type]:
        return self.key.type, self.value.type

    def merged(self, other: TableType) -> Type:
        self.key.merge(other.key)
        self.value.merge(other.value)
        return self


@dataclass(frozen=True)
class Wrapper(Type):
    """An object that is held as another value, as a range is held as three ints."""

    inner: Type

    @property
    def layout(self) -> str:
        return self.inner.layout

    @property
    def shape(self) -> Hashable:
        return type(self).__name__, self.python

    def merged(self, other: Wrapper) -> Type:
        return type(self)(self.python, unify(self.inner, other.inner))


class Method(Wrapper):
    """A bound method: `python` is the function, and `inner` is the type of its first argument."""


@dataclass(frozen=True)
class PatternType(Type):
    """A regular expression that is one of `patterns`, held as the address of its Matcher.

    If `patterns` is empty, the expression is made as the code runs.
    """

    text: Scalar
    """The type of the text that the pattern searches: STR or BYTES."""
    patterns: frozenset[re.Pattern[Any]]

    @property
    def shape(self) -> Hashable:
        return "pattern", self.text, bool(self.patterns)

    def merged(self, other: PatternType) -> Type:
        return PatternType(self.python, self.text, self.patterns | other.patterns)


class Boxed(Type):
    """A Python object that a library has made for this record, such as parsed JSON, held as its address."""

    def __str__(self) -> str:
        return "JSON value"


BOXED = Boxed(object)


@dataclass(frozen=True)
class Opaque(Type):
    """A value that can only be passed on, held as its row in the input's column at the path `source`."""

    source: tuple[int, ...]
    datatype: Any = field(compare=False)

    def __str__(self) -> str:
        return str(self.datatype.name)


class Packed(Opaque):
    """A dict or a set that is only passed on, held as its msgpack.

    If the function looks into it, the next pass unpacks it.
    """

    @property
    def layout(self) -> str:
        return BYTES.layout


@dataclass(frozen=True, eq=False)
class Static(Type):
    """One object that is known while compiling, such as a function, a class or a module."""

    target: Any

    @property
    def layout(self) -> str:
        return ""

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Static) and self.target is other.target

    def __hash__(self) -> int:
        return id(self.target)

    def __str__(self) -> str:
        return str(self.target) if self is REFUSED else type(self.target).__name__


class Transient(Static):
    """A generator or an inner function. It refers to the code that made it, so it cannot be stored."""


@dataclass(frozen=True)
class Union(Type):
    """A value of one of several types.

    It is held as a tag, which is the position of its current alternative, and then the words of every alternative.
    The words of the other alternatives are zero.
    """

    alternatives: tuple[Type, ...]

    @cached_property
    def layout(self) -> str:
        return "i" + "".join(each.layout for each in self.alternatives)

    @property
    def parts(self) -> Sequence[Type]:
        return self.alternatives

    def __str__(self) -> str:
        return " | ".join(map(str, self.alternatives))


NOTHING: Type = Static(object, "what an empty container holds")
UNBOUND: Type = Static(object, "a variable that has no value yet")
CAUGHT: Type = Static(object, "the exception of an `except` clause")
CONFLICT: Type = Transient(object, "one of several generators or inner functions")
REFUSED: Type = Static(object, "<the result of what was refused>")


def storable(candidate: Type) -> Type:
    """Give a type back if a container or a record may hold its values, and raise Unsupported if not."""
    if isinstance(candidate, Transient):
        raise Unsupported(
            "a generator or an inner function is kept in a container", "keep a list, or an outer function"
        )
    return candidate


def alternatives_of(whole: Type) -> tuple[Type, ...]:
    return whole.alternatives if isinstance(whole, Union) else (whole,)


def unify(first: Type, *others: Type) -> Type:
    """Give the narrowest type that holds the values of all these types. That is `first` if it holds them."""
    return reduce(_unify_two, others, first)


def _unify_two(first: Type, second: Type) -> Type:
    if first == second or second is NOTHING:
        return first
    if first is NOTHING:
        return second
    if first is REFUSED or second is REFUSED:
        return REFUSED
    if isinstance(first, Transient) or isinstance(second, Transient):
        return CONFLICT

    by_shape = {each.shape: each for each in alternatives_of(first)}
    for each in alternatives_of(second):
        if each.shape in by_shape:
            by_shape[each.shape] = by_shape[each.shape].merged(each)
        else:
            by_shape[each.shape] = each
    if len(by_shape) > _MOST_ALTERNATIVES:
        raise Unsupported(
            f"a value may have any of more than {_MOST_ALTERNATIVES} types", "keep each variable to one type"
        )
    merged = tuple(by_shape.values())
    return Union(object, merged) if len(merged) > 1 else merged[0]
