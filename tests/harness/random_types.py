"""Random types with random values, and what Python says of their equality and order.

A new type is one entry in LEAVES or CONTAINERS. If Python's own order is not its order, it also needs a line in
`sort_key`.
"""

import dataclasses
import math
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag, IntEnum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, Optional, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from mapred import Alias, Digits, Shape, Zone

T = TypeVar("T")


class Kind(NamedTuple):
    annotation: Any
    draw: Callable
    """From a random.Random to a value."""
    is_key: bool = True
    """Whether it can be grouped and sorted."""


class Suit(Enum):
    SPADES = 3
    HEARTS = "h"
    CLUBS = 1


class Level(IntEnum):
    HIGH = 9
    LOW = -1


class Mode(Flag):
    READ = 1
    LAST = 1 << 63


class Tagged(NamedTuple, Generic[T]):
    item: T
    tag: Annotated[bool, Alias("@tag")]


def _decimal(chance):
    return Decimal(f"{chance.choice([10**38 - 1, 1 - 10**38, _int(chance), _int(chance) * 10**10])}e-2")


def _instant(chance):
    moment = datetime(chance.choice([2, 1969, 2024, 9999]), 7, 3, 4, 5, 6, chance.randrange(9), UTC)
    return moment.astimezone(ZoneInfo("Europe/Oslo"))


def _int(chance):
    return chance.choice([-(2**63), 2**63 - 1, 0, chance.randrange(-9, 9), chance.randrange(-(2**62), 2**62)])


def _float(chance):
    return chance.choice([math.nan, -math.nan, 0.0, -0.0, math.inf, -math.inf, 5e-324, chance.uniform(-9, 9)])


def _text(chance):
    return "shared prefix" * chance.choice([0, 0, 1, 9]) + "".join(chance.choices("ab\0é😀", k=chance.randrange(5)))


def _several(kind, chance):
    return [kind.draw(chance) for _ in range(chance.choice([0, 1, 1, 2, 4]))]


def _json(chance, depth=2):
    if depth and chance.random() < 0.5:
        items = [_json(chance, depth - 1) for _ in range(chance.randrange(3))]
        return chance.choice([items, {_text(chance): item for item in items}])
    return chance.choice([None, True, _int(chance) * chance.choice([1, 2, 10**30]), _float(chance), _text(chance), "1"])


class Document(TypedDict):
    day: date
    size: NotRequired[int | None]


def _document(chance):
    others = {f"key {i}": _json(chance) for i in range(chance.randrange(3))}
    return others | {"day": date(2024, 2, chance.randrange(1, 29))} | chance.choice([{}, {"size": None}, {"size": 7}])


INT, TEXT = Kind(int, _int), Kind(str, _text)
SCALARS = [
    INT,
    TEXT,
    Kind(float, _float),
    Kind(bool, lambda c: c.random() < 0.5),
    Kind(bytes, lambda c: bytes(c.choices(b"\0\1\xff", k=c.choice([0, 1, 2, 8, 9])))),
    Kind(np.int8, lambda c: np.int8(c.randrange(-128, 128))),
    Kind(np.uint64, lambda c: np.uint64(_int(c) % 2**64)),
    Kind(np.float32, lambda c: np.float32(_float(c))),
    Kind(date, lambda c: date(c.choice([1, 1969, 2024, 9999]), 2, c.randrange(1, 29))),
    Kind(datetime, lambda c: datetime(c.choice([1, 1969, 2024, 9999]), 2, 3, 4, 5, 6, c.randrange(10**6))),
    Kind(Path, lambda c: Path(c.choice(["a/b", "a-b", "a", "/", "\udce9"]))),
    Kind(Suit, lambda c: c.choice(list(Suit))),
    Kind(Level, lambda c: c.choice(list(Level))),
    Kind(Mode, lambda c: c.choice([Mode(0), Mode.READ, Mode.READ | Mode.LAST])),
    Kind(Literal["b", "a", ""], lambda c: c.choice(["a", "b", ""])),
    Kind(Annotated[Decimal, Digits(38, 2)], _decimal),
    Kind(Annotated[Decimal, Digits(5, 3)], lambda c: Decimal(c.randrange(-99_999, 100_000)).scaleb(-3)),
    Kind(Annotated[datetime, Zone("Europe/Oslo")], _instant),
    Kind(timedelta, lambda c: timedelta(microseconds=_int(c) // 2)),
    Kind(time, lambda c: time(c.choice([0, 23]), 59, 59, c.choice([0, 999_999]))),
    Kind(UUID, lambda c: UUID(int=_int(c) % 2**128)),
]
LEAVES = [
    *SCALARS,
    Kind(Annotated[NDArray[np.float64], Shape(None)], lambda c: np.array([_float(c), _float(c)])),
    Kind(Annotated[NDArray[np.int16], Shape(2, 2)], lambda c: np.int16(c.choices([-1, 0, 256], k=4)).reshape(2, 2)),
    Kind(NDArray[np.float64], lambda c: np.array([_float(c) for _ in range(c.randrange(3))])),
    Kind(set[int], lambda c: set(_several(INT, c)), is_key=False),
]
FREE_FORM = [
    Kind(dict[str, Any], lambda c: {_text(c): _json(c) for _ in range(c.randrange(3))}, is_key=False),
    Kind(Any, _json, is_key=False),
    Kind(Document, _document, is_key=False),
]


def optional(a):
    return Kind(Optional[a.annotation], lambda c: None if c.random() < 0.3 else a.draw(c), a.is_key)  # noqa: UP045


def list_of(a):
    return Kind(list[a.annotation], lambda c: _several(a, c), a.is_key)


def pair(a, b):
    return Kind(tuple[a.annotation, b.annotation], lambda c: (a.draw(c), b.draw(c)), a.is_key and b.is_key)


def _record(make_class, a, b):
    cls = make_class("Record", [("a", a.annotation), ("b", b.annotation)])
    return Kind(cls, lambda c: cls(a.draw(c), b.draw(c)), a.is_key and b.is_key)


CONTAINERS = [
    pair,
    lambda a, _: optional(a),
    lambda a, _: list_of(a),
    lambda a, _: Kind(tuple[a.annotation, ...], lambda c: tuple(_several(a, c)), a.is_key),
    lambda a, _: Kind(dict[str, a.annotation], lambda c: {_text(c): v for v in _several(a, c)}, is_key=False),
    lambda a, _: Kind(Tagged[a.annotation], lambda c: Tagged(a.draw(c), c.random() < 0.5), a.is_key),
    lambda a, b: _record(NamedTuple, a, b),
    lambda a, b: _record(dataclasses.make_dataclass, a, b),
]


def random_kind(chance, *, key=False, depth=3, leaves=LEAVES):
    while True:
        if depth and chance.random() < 0.5:
            kind = chance.choice(CONTAINERS)(*(random_kind(chance, depth=depth - 1, leaves=leaves) for _ in range(2)))
        else:
            kind = chance.choice(leaves)
        if kind.is_key or not key:
            return kind


def sort_key(value):
    """Python's order made total, as docs/types.md has it. Two values are one key if this is equal for them."""
    if value is None:
        return (0,)
    if isinstance(value, float | np.floating) and math.isnan(value):
        return (2,)
    if isinstance(value, Flag | IntEnum):
        return 1, value.value
    if isinstance(value, Enum):
        return 1, list(type(value)).index(value)
    if isinstance(value, np.ndarray):
        return sort_key(value.tolist())
    if dataclasses.is_dataclass(value):
        return sort_key(list(vars(value).values()))
    if isinstance(value, tuple | list):
        return 1, tuple(map(sort_key, value))
    return 1, value


def spelled(value):
    """Text that differs if the values or their types do: 0.0 is not -0.0, and 1 is not True. All NaNs are alike."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{value.tolist()}"
    if isinstance(value, set):
        return f"set{sorted(map(spelled, value))}"
    if isinstance(value, dict):
        return f"dict{spelled(list(value.items()))}"
    if dataclasses.is_dataclass(value):
        return f"{type(value).__name__}{spelled(vars(value))}"
    if isinstance(value, tuple | list):
        return f"{type(value).__name__}({', '.join(map(spelled, value))})"
    return repr(value)
