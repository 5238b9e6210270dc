"""The plain values in a round's state, which have no annotation to go by, as msgpack that names their types.

Each value is `[tag, content]`. Reading one runs none of the user's code and imports nothing.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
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
    """Encode a state as msgpack. `stand_in` gives what to save in place of a value, or None to save the value."""

    def plain(value: Any, depth: int) -> list[Any]:
        if depth > DEEPEST:
            raise BadValue(f"it nests deeper than {DEEPEST} levels")
        kind = "Path" if isinstance(value, PurePath) else type(value).__name__
        if value is None:
            return ["None", None]
        known = stand_in(value)
        if known is not None:
            return ["stand-in", known]

        if isinstance(value, np.ndarray | np.generic):
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return [tag, _ARRAY.plain(np.asarray(value))]
        if isinstance(value, Enum):
            return ["enum", [_class_name(type(value)), enum_type(type(value)).plain(value)]]
        if type(value) is int:
            return ["int", hex(value)]
        if type(value) is Decimal:
            return ["Decimal", str(value)]
        if type(value) is datetime and value.tzinfo is not None:
            return ["zoned", _plain_zoned(value)]

        fields = _record_fields(value)
        if fields is not None:
            plain_fields = {name: plain(field, depth + 1) for name, field in fields.items()}
            return ["record", [_class_name(type(value)), plain_fields]]
        if type(value) is dict:
            return ["dict", [plain(item, depth) for item in value.items()]]
        if type(value) is _CONTAINERS.get(kind):
            items = [plain(item, depth + 1) for item in value]
            if isinstance(value, set | frozenset):
                items.sort(key=msgpack.packb)
            return [kind, items]
        if kind in _SCALARS:
            return [kind, datatype_for(_SCALARS[kind]).plain(value)]
        raise BadValue(f"it holds {brief(value)} of type {kind}, which mapred cannot encode")

    return bytes(msgpack.packb(plain(state, 0)))


def unpack(data: bytes, like: object, stood_for: Callable[[Any], object]) -> Any:
    """Decode what `pack` gave. `stood_for` gives the value for a stand-in.

    Classes are found among those in `like`, or in the modules that are loaded.
    """
    classes = {_class_name(type(value)): type(value) for value in walk(like)}

    def restored(plain: list[Any]) -> Any:
        tag, content = plain
        if tag in ("enum", "record"):
            name, members = content
            return _restore_instance(classes.get(name) or _find_loaded_class(name), members, restored)
        if tag == "array":
            return _ARRAY.restore(content)[...]
        if tag == "scalar":
            return _ARRAY.restore(content)[()]
        if tag == "dict":
            return dict(map(restored, content))
        if tag in _CONTAINERS:
            return _CONTAINERS[tag](map(restored, content))
        if tag in _SCALARS:
            return datatype_for(_SCALARS[tag]).restore(content)
        if tag == "Decimal":
            return Decimal(content)
        if tag == "zoned":
            return _restored_zoned(*content)
        if tag == "stand-in":
            return stood_for(content)
        if tag == "int":
            return int(content, 16)
        return None

    return restored(msgpack.unpackb(data))


def walk(value: object) -> Iterator[object]:
    """Yield a value, and all those inside its records, dicts, tuples and lists."""
    yield value
    inside = _record_fields(value) or value
    if isinstance(inside, dict):
        for item in inside.values():
            yield from walk(item)
    elif isinstance(inside, tuple | list):
        for item in inside:
            yield from walk(item)


def _plain_zoned(value: datetime) -> list[Any]:
    """Give a zoned datetime as its wall clock, its `fold` within a repeated hour, and its zone's name or offset."""
    zone = value.tzinfo
    clock = [DATETIME.plain(value.replace(tzinfo=None)), value.fold]
    if isinstance(zone, ZoneInfo) and zone.key:
        return [*clock, zone.key]
    if isinstance(zone, timezone):
        return [*clock, DURATION.plain(value.utcoffset())]
    raise BadValue(f"it holds a datetime in the zone {brief(zone)}; use .astimezone(ZoneInfo(name)), or UTC")


def _restored_zoned(clock: int, fold: int, zone: str | int) -> datetime:
    tzinfo = ZoneInfo(zone) if isinstance(zone, str) else timezone(DURATION.restore(zone))
    return DATETIME.restore(clock).replace(tzinfo=tzinfo, fold=fold)


def _record_fields(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass or a named tuple by name, or None for any other value."""
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        fields: dict[str, Any] = value._asdict()
        return fields
    return None


def _class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _find_loaded_class(name: str) -> Any:
    """Find the class with this "module:qualified.name" without importing anything, or give None."""
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, part, None)
    return found


def _restore_instance(cls: Any, content: Any, restored: Callable[[Any], Any]) -> Any:
    """Make a member of an enum, a named tuple or a dataclass from its saved content, without calling `__init__`."""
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
