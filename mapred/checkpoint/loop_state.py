"""The plain values in a round's state, which have no annotation to go by, as msgpack that names their types.

Each value is `[tag, content]`. Reading one runs none of the user's code and imports nothing.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import reduce
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.errors import BadValue, brief
from mapred.types.annotations import DEEPEST, datatype_for
from mapred.types.containers import NdArrayType
from mapred.types.enums import enum_type
from mapred.types.temporal import DATETIME, DURATION

_CONTAINERS = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_SCALARS = {kind.__name__: kind for kind in (bool, float, str, bytes, date, datetime, time, timedelta, Path, UUID)}
_ARRAY = NdArrayType(None)


def pack(state: object, stand_in: Callable[[object], Any]) -> bytes:
    """`stand_in` gives what to save in place of a value, or None for one that it does not know."""

    def plain(value: Any, depth: int) -> list[Any]:
        if depth > DEEPEST:
            raise BadValue(f"it nests deeper than {DEEPEST} levels")
        kind = type(value).__name__ if not isinstance(value, PurePath) else "Path"
        if value is None:
            return ["None", None]
        if (known := stand_in(value)) is not None:
            return ["stand-in", known]
        if isinstance(value, np.ndarray | np.generic):
            return ["array" if isinstance(value, np.ndarray) else "scalar", _ARRAY.plain(np.asarray(value))]
        if isinstance(value, Enum):
            return ["enum", [_name(type(value)), enum_type(type(value)).plain(value)]]
        if type(value) is int:
            return ["int", hex(value)]
        if type(value) is Decimal:
            return ["Decimal", str(value)]
        if type(value) is datetime and value.tzinfo is not None:
            return ["zoned", _plain_zoned(value)]
        if (fields := _fields(value)) is not None:
            return ["record", [_name(type(value)), {name: plain(field, depth + 1) for name, field in fields.items()}]]
        if type(value) is dict:
            return ["dict", [plain(item, depth) for item in value.items()]]
        if type(value) is _CONTAINERS.get(kind):
            items = [plain(item, depth + 1) for item in value]
            return [kind, sorted(items, key=msgpack.packb) if isinstance(value, set | frozenset) else items]
        if kind in _SCALARS:
            return [kind, datatype_for(_SCALARS[kind]).plain(value)]
        raise BadValue(f"it holds {brief(value)} of type {kind}, which mapred cannot encode")

    return bytes(msgpack.packb(plain(state, 0)))


def unpack(data: bytes, like: object, stood_for: Callable[[Any], object]) -> Any:
    """Classes are found among those in `like` or in the modules that are loaded."""
    classes = {_name(type(value)): type(value) for value in walk(like)}

    def restored(plain: list[Any]) -> Any:
        tag, content = plain
        if tag in ("enum", "record"):
            return _instance(classes.get(content[0]) or _loaded(content[0]), content[1], restored)
        if tag in ("array", "scalar"):
            return _ARRAY.restore(content)[... if tag == "array" else ()]
        if tag == "dict" or tag in _CONTAINERS:
            return _CONTAINERS.get(tag, dict)(map(restored, content))
        if tag in _SCALARS:
            return datatype_for(_SCALARS[tag]).restore(content)
        if tag == "Decimal":
            return Decimal(content)
        if tag == "zoned":
            return _restored_zoned(*content)
        return stood_for(content) if tag == "stand-in" else int(content, 16) if tag == "int" else None

    return restored(msgpack.unpackb(data))


def walk(value: object) -> Iterator[object]:
    """A value and all those inside it."""
    yield value
    inside = _fields(value) or value
    for item in inside.values() if isinstance(inside, dict) else inside if isinstance(inside, tuple | list) else ():
        yield from walk(item)


def _plain_zoned(value: datetime) -> list[Any]:
    """The wall clock, which of a repeated hour it is, and the zone's name or offset."""
    zone, clock = value.tzinfo, [DATETIME.plain(value.replace(tzinfo=None)), value.fold]
    if isinstance(zone, ZoneInfo) and zone.key:
        return [*clock, zone.key]
    if isinstance(zone, timezone):
        return [*clock, DURATION.plain(value.utcoffset())]
    raise BadValue(f"it holds a datetime in the zone {brief(zone)}; use .astimezone(ZoneInfo(name)), or UTC")


def _restored_zoned(clock: int, fold: int, zone: str | int) -> datetime:
    tzinfo = ZoneInfo(zone) if isinstance(zone, str) else timezone(DURATION.restore(zone))
    return DATETIME.restore(clock).replace(tzinfo=tzinfo, fold=fold)


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else None


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _loaded(name: str) -> Any:
    module, _, path = name.partition(":")
    return reduce(lambda holder, part: getattr(holder, part, None), path.split("."), sys.modules.get(module))


def _instance(cls: Any, content: Any, restored: Callable[[Any], Any]) -> Any:
    if isinstance(cls, type) and issubclass(cls, Enum):
        return enum_type(cls).restore(content)
    if isinstance(cls, type) and issubclass(cls, tuple):
        return tuple.__new__(cls, map(restored, content.values()))
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        raise BadValue("it holds an instance of a class that cannot be found; define the class at a module's top level")
    value: object = object.__new__(cls)
    for name, field in content.items():
        object.__setattr__(value, name, restored(field))
    return value
