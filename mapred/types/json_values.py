"""Values as JSON holds them, and back."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum, Flag
from functools import lru_cache
from math import isinf
from pathlib import Path
from typing import Any

import numpy as np

from mapred.errors import BadValue, brief
from mapred.types.annotations import datatype_for
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import MapType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.enums import EnumType, FlagType
from mapred.types.fields import NO_DEFAULT, Header, defaults_of
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BooleanType, FloatType, IntegerType
from mapred.types.strings import BinaryType, PathType, StringType
from mapred.types.temporal import DateType, TemporalType

Loader = Callable[[Any], Any]

to_json = json.JSONEncoder(ensure_ascii=False).encode
_ESCAPE = re.compile(rb"\\(\\|x[0-9a-f]{2})")
_NANOSECONDS = re.compile(r"[.,]\d{6}0*[1-9]")
_SURE_DATES = ("%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
EXACT_FLOATS = 2**53


def dump(value: Any) -> Any:
    """A value of any declared type in the types that JSON has."""
    if isinstance(value, Enum):
        return value.value if isinstance(value, Flag) else value.name
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "cMmS" and value.ndim:
            return [dump(item) for item in np.asarray(value)]
        return str(value) if value.dtype.kind in "cM" else dump(value.item()) if not value.ndim else value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | Path):
        return os.fsencode(value).replace(b"\\", b"\\\\").decode(errors="backslashreplace")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, dict):
        if None in value and "null" in value:
            raise BadValue("JSON cannot tell the keys None and 'null' of one dict apart")
        return {to_text(key): dump(item) for key, item in value.items()}
    if names := getattr(value, "_fields", None) or (hasattr(value, "__dataclass_fields__") and _names(type(value))):
        return {name: dump(getattr(value, name)) for name in names}
    items = list(map(dump, value))
    return sorted(items, key=_set_order) if isinstance(value, set | frozenset) else items


def _names(cls: type) -> tuple[str, ...]:
    record = datatype_for(cls)
    assert isinstance(record, StructType)
    return record.names


def _set_order(item: Any) -> tuple[int, Any]:
    return (0, item) if isinstance(item, int | float) else (1, item if isinstance(item, str) else to_json(item))


def to_text(value: Any) -> str:
    """A value as a cell or a JSON key holds it: JSON, but with no quotes around a string."""
    document = dump(value)
    return document if isinstance(document, str) else to_json(document)


def is_bare(datatype: DataType) -> bool:
    """Whether `dump` makes strings of its values, so that `to_text` does not give JSON."""
    scalar = isinstance(datatype, FixedArrayType) and not datatype.dims and datatype.dtype.kind != "m"
    return scalar or isinstance(datatype, StringType | BinaryType | TemporalType | EnumType | FlagType)


def _finite(text: str) -> float:
    if isinf(number := float(text)):
        raise BadValue(f"{brief(text)} is past the range of a float")
    return number


_decode = json.JSONDecoder(parse_float=_finite).decode


def from_json(text: str) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        raise BadValue(f"{brief(text)} is not JSON ({error.msg.removesuffix(' at')} at column {error.colno})") from None
    except RecursionError:
        raise BadValue("the JSON nests too deeply; the limit is several hundred levels") from None
    except BadValue:
        raise
    except ValueError:
        raise BadValue(f"{brief(text)} holds an integer of thousands of digits") from None


def loader(datatype: DataType, dates: str | None) -> Loader:
    """The inverse of `dump` for one type. It also takes the values that Arrow gives, and raises BadValue."""
    if isinstance(datatype, OptionalType):
        inner = loader(datatype.inner, dates)
        return lambda found: None if found is None else inner(found)
    if isinstance(datatype, StructType):
        return _record_loader(datatype, dates)
    if isinstance(datatype, ListType | SetType):
        item = loader(datatype.item, dates)
        return lambda found: datatype.cls(map(item, _expect(datatype, found, list)))
    if isinstance(datatype, MapType):
        return _dictionary_loader(datatype, dates)
    if isinstance(datatype, FixedArrayType | NdArrayType):
        return _array_loader(datatype)
    if isinstance(datatype, TemporalType):
        return lambda found: _moment(datatype, found, dates)
    if isinstance(datatype, EnumType | FlagType):
        return lambda found: _member(datatype, found)
    if isinstance(datatype, BinaryType):
        return lambda found: _binary(datatype, found)
    if isinstance(datatype, IntegerType | FloatType):
        return lambda found: _number(datatype, found)
    assert isinstance(datatype, StringType | BooleanType)
    return lambda found: datatype.plain(_expect(datatype, found, object))


def _expect(datatype: DataType, found: Any, kind: Any) -> Any:
    if found is None:
        raise BadValue(f"expected {datatype.name}, got null; declare it as {datatype.name} | None")
    if not isinstance(found, kind):
        raise datatype.type_error(found)
    return found


def _number(datatype: IntegerType | FloatType, found: Any) -> Any:
    if type(found) is not int and type(_expect(datatype, found, float | Decimal)) in (float, Decimal):
        if isinstance(datatype, FloatType):
            found = float(found)
        elif (isinstance(found, Decimal) or abs(found) < EXACT_FLOATS) and found == int(found):
            found = int(found)  # Once a column has a gap, pandas saves its integers as 1.0.
    return datatype.plain(found)


def _binary(datatype: BinaryType, found: Any) -> bytes | Path:
    if isinstance(_expect(datatype, found, str | bytes), str):
        found = _ESCAPE.sub(lambda match: bytes.fromhex(match[1][1:].decode()) or b"\\", StringType().to_bytes(found))
    return datatype.restore(found) if isinstance(datatype, PathType) else bytes(found)


def _member(datatype: EnumType | FlagType, found: Any) -> Enum:
    members = datatype.cls.__members__
    if isinstance(_expect(datatype, found, object), str) and found in members:
        return members[found]
    for member in members.values():
        if str(member.value) == str(found):
            return member
    try:
        return datatype.cls(int(found) if issubclass(datatype.cls, Flag) and isinstance(found, str) else found)
    except (ValueError, TypeError):
        raise datatype.type_error(found, f", which is none of {brief(list(members))}") from None


def _moment(datatype: TemporalType, found: Any, dates: str | None) -> date:
    moment = _parsed(datatype, found, dates) if isinstance(_expect(datatype, found, str | date), str) else found
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if isinstance(datatype, DateType):
        if moment.time() != time():
            raise datatype.type_error(found, ", whose time of day would be lost; declare it as datetime")
        return date(moment.year, moment.month, moment.day)
    try:
        return datetime.combine((utc := moment.astimezone(UTC) if moment.tzinfo else moment).date(), utc.time())
    except OverflowError:
        raise datatype.type_error(found, ", which is not in the years 1 to 9999") from None


def _parsed(datatype: TemporalType, text: str, dates: str | None) -> datetime:
    if _NANOSECONDS.search(text):
        raise datatype.type_error(text, ", whose nanoseconds would be lost; declare it as np.datetime64")
    if dates:
        with suppress(ValueError):
            return datetime.strptime(text, dates)
    with suppress(ValueError):  # One file may hold both the pattern's dates and standard times.
        return datetime.fromisoformat(text)
    for pattern in _SURE_DATES:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    if dates:
        raise datatype.type_error(text, f", which does not match --dates {dates}")
    if text.isdigit():
        raise datatype.type_error(text, ", which may be a spreadsheet's count of days; save the column as dates")
    raise datatype.type_error(text, "; if it is a date, give the order of day and month, as in --dates %d/%m/%Y")


def _record_loader(datatype: StructType, dates: str | None) -> Loader:
    loaders = [loader(child, dates) for child in datatype.children]
    names = datatype.names or (("key", "value") if datatype.is_pair else ())
    defaults = [
        None if default is NO_DEFAULT and isinstance(child, OptionalType) else default
        for child, default in zip(datatype.children, defaults_of(datatype), strict=True)
    ]

    @lru_cache(maxsize=256)
    def keys_for(keys: tuple[str, ...]) -> list[str | None]:
        positions = list(map(Header(keys).position, names))
        for name, position, default in zip(names, positions, defaults, strict=True):
            if position is None and default is NO_DEFAULT:
                raise BadValue(f"{datatype.name} needs {name!r}, but the object has only {brief(list(keys))}")
        return [None if position is None else keys[position] for position in positions]

    def load(found: Any) -> Any:
        keys: Any = range(len(loaders))
        if isinstance(found, dict) and not datatype.names and list(found) == [str(key) for key in keys]:
            keys = list(found)  # A tuple in Parquet.
        elif isinstance(found, dict) and names:
            keys = keys_for(tuple(found))
        elif len(_expect(datatype, found, list | tuple)) != len(loaders):
            raise datatype.type_error(found, f" of length {len(found)}")
        values = []
        for key, field, default in zip(keys, loaders, defaults, strict=True):
            try:
                values.append(default if key is None else field(found[key]))
            except BadValue as error:
                raise BadValue(f"in {key!r}, {error}") from None
        return datatype.build([tuple(values)])[0]

    return load


def _dictionary_loader(datatype: MapType, dates: str | None) -> Loader:
    key, value = loader(datatype.key, dates), loader(datatype.value, dates)
    inner = datatype.key.inner if isinstance(datatype.key, OptionalType) else datatype.key

    def unquoted(text: str) -> Any:
        return text if is_bare(inner) and (inner is datatype.key or text != "null") else from_json(text)

    def load(found: Any) -> Any:
        if isinstance(found, list) and all(type(item) is tuple for item in found):  # An Arrow map.
            return {key(name): value(item) for name, item in found}
        return {key(unquoted(name)): value(item) for name, item in _expect(datatype, found, dict).items()}

    return load


def _array_loader(datatype: FixedArrayType | NdArrayType) -> Loader:
    dtype = datatype.dtype
    element = (
        loader(datatype_for(dtype.type), None) if dtype is not None and dtype.kind in "biuf" else lambda found: found
    )

    def elements(found: Any) -> Any:
        return list(map(elements, found)) if isinstance(found, list) else element(found)

    def load(found: Any) -> Any:
        try:
            array = np.array(elements(_expect(datatype, found, object)), dtype)
        except BadValue:
            raise
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise datatype.type_error(found) from None
        return datatype.restore(datatype.plain(array))

    return load
