"""Reading values: `from_json` parses text, and a `loader` turns the result into a value of a declared type."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from enum import Enum, Flag
from functools import lru_cache, partial
from math import isfinite, isinf
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mapred.errors import BadValue, brief
from mapred.parsing.json_dumping import is_bare, to_text, unchanged
from mapred.parsing.times import parse_nanoseconds, parse_temporal
from mapred.types.annotations import datatype_for
from mapred.types.arrays import FixedArrayType
from mapred.types.casts import EXACT_FLOATS
from mapred.types.containers import MapType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.documents import DEEPEST_JSON, JSON, TypedDictType, too_deep
from mapred.types.enums import EnumType, FlagType, LiteralType
from mapred.types.fields import NO_DEFAULT, Header, column_names, defaults_of, inner_names
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType
from mapred.types.scalars import FLOAT, BooleanType, FloatType, IntegerType
from mapred.types.spelling import nearest
from mapred.types.strings import TEXT, BinaryType, PathType, StringType, UuidType
from mapred.types.temporal import TemporalType

Loader = Callable[[Any], Any]
"""Turns what was found in JSON or in Arrow into a value of one type, or raises BadValue."""

LONE_SURROGATE = "which holds a lone surrogate, and so is not Unicode; correct it"
_ESCAPE = re.compile(rb"\\(\\|x[0-9a-f]{2})")  # how `dump` spells a backslash, and a byte that is not UTF-8
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_UUID = re.compile(r"(urn:uuid:|\{)?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?", re.IGNORECASE | re.ASCII)
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")  # JSON has no such numbers, so they are strings, as in Spark.


class _Real(float):
    """A number that remembers how it was written, as it may be meant for a Decimal."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        real = super().__new__(cls, text)
        real.text = text
        return real


_Real.__name__ = "float"  # Messages name a value's type.
_decode = json.JSONDecoder(parse_float=_Real).decode


def from_json(text: str) -> Any:
    """Parse JSON, or raise BadValue. Its floats are `_Real`s, which keep their digits."""
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        raise BadValue(f"{brief(text)} is not JSON ({problem} at column {error.colno})") from None
    except RecursionError:
        raise BadValue("the JSON nests too deeply; the limit is several hundred levels") from None
    except ValueError:
        raise BadValue(f"{brief(text)} holds an integer of thousands of digits") from None


class FromPath(NamedTuple):
    """The fields of a record that a file's path gives, by their dotted names."""

    values: dict[str, Callable[[], Any]] = {}  # noqa: RUF012
    prefix: str = ""
    """What those names start with, in a record inside another."""

    def inside(self, name: str) -> "FromPath":
        """Keep only the fields that lie inside the nested record with this name."""
        prefix = f"{self.prefix}{name}."
        values = {dotted: value for dotted, value in self.values.items() if dotted.startswith(prefix)}
        return FromPath(values, prefix)


class Member(NamedTuple):
    """A record's field, as a JSON object holds it."""

    datatype: DataType
    name: str
    """The field's key in the object. It is empty if the record must be an array."""
    default: Callable[[], Any] | None
    """Gives its value where an object lacks it."""
    from_path: FromPath
    """If the field is itself a record, the fields inside it that the file's path gives."""


def members(record: StructType, from_path: FromPath) -> list[Member]:
    """Describe how each field of a record is read from a JSON object, and what it is where the object lacks it."""
    is_inner = from_path.prefix and from_path.values
    names = inner_names(record) if is_inner else column_names(record)
    may_be_object = record.names or record.is_pair or from_path.values

    found = []
    for name, child, declared_default in zip(names, record.children, defaults_of(record), strict=True):
        inside = from_path.inside(name) if isinstance(child, StructType) else FromPath()
        default = from_path.values.get(from_path.prefix + name)
        if inside.values and isinstance(child, StructType) and all(each.default for each in members(child, inside)):
            # The path and the defaults give all of this inner record, so it can be loaded from an empty object.
            default = partial(_record_loader(child, dates=None, from_path=inside), {})
        elif not default and declared_default is not NO_DEFAULT:
            default = partial(unchanged, declared_default)
        elif not default and isinstance(child, OptionalType):
            default = partial(unchanged, None)

        if may_be_object:
            found.append(Member(child, name, default, inside))
        else:
            found.append(Member(child, name="", default=None, from_path=inside))
    return found


def loader(datatype: DataType, dates: str | None, from_path: FromPath | None = None) -> Loader:
    """Give the inverse of `dump` for one type. It also takes the values that Arrow gives, and raises BadValue.

    `dates` is a strptime pattern for dates, and `from_path` has the fields of a record that the file's path gives.
    """
    if isinstance(datatype, OptionalType):
        inner = loader(datatype.inner, dates)
        return lambda found: None if found is None else inner(found)
    if isinstance(datatype, StructType):
        return _record_loader(datatype, dates, from_path or FromPath())
    if isinstance(datatype, ListType | SetType):
        item = loader(datatype.item, dates)
        return lambda found: datatype.cls(map(item, _expect(datatype, found, list)))
    if datatype == JSON:
        return _any_value
    if isinstance(datatype, TypedDictType):
        return _typed_dict_loader(datatype, dates)
    if isinstance(datatype, MapType):
        return _dictionary_loader(datatype, dates)
    if isinstance(datatype, FixedArrayType | NdArrayType):
        return _array_loader(datatype, dates)

    if isinstance(datatype, TemporalType):
        return lambda found: parse_temporal(datatype, _expect(datatype, found, object), dates)
    if isinstance(datatype, DecimalType):
        return lambda found: _decimal(datatype, found)
    if isinstance(datatype, UuidType):
        return lambda found: _uuid(datatype, found)
    if isinstance(datatype, LiteralType):
        return _literal_loader(datatype)
    if isinstance(datatype, EnumType | FlagType):
        return lambda found: _member(datatype, found)
    if isinstance(datatype, BinaryType):
        return lambda found: _binary(datatype, found)
    if isinstance(datatype, IntegerType | FloatType):
        return lambda found: _number(datatype, found)
    if isinstance(datatype, StringType):
        return lambda found: _text(datatype, found)
    assert isinstance(datatype, BooleanType)
    return lambda found: datatype.plain(_expect(datatype, found, object))


def _expect(datatype: DataType, found: Any, kind: Any) -> Any:
    """Give back what was found, if it is of the class `kind`. It refuses None, and with `object` nothing else."""
    if found is None:
        raise datatype.null_error()
    if not isinstance(found, kind):
        raise datatype.type_error(found)
    return found


def _number(datatype: IntegerType | FloatType, found: Any) -> Any:
    """Load an integer or a float. A whole number that was written with a point counts as an integer."""
    if isinstance(found, _Real) and isinf(found):
        raise BadValue(f"{brief(found.text)} is past the range of a float")
    if isinstance(datatype, FloatType) and isinstance(found, str) and found in _NOT_FINITE:
        found = float(found)

    if type(found) is not int:
        _expect(datatype, found, float | Decimal)
        if isinstance(found, Decimal) and found == int(found):
            found = int(found)
        elif isinstance(datatype, FloatType):
            found = float(found)
        elif abs(found) < EXACT_FLOATS and found == int(found):
            found = int(found)  # Once a column has a gap, pandas saves its integers as 1.0.
    return datatype.plain(found)


def _decimal(datatype: DecimalType, found: Any) -> Any:
    """Load a Decimal from a number or a string. A number in JSON is read from its digits, and so is not rounded."""
    text = found.text if isinstance(found, _Real) else _expect(datatype, found, object)
    if isinstance(found, bool) or (type(found) is float and not isfinite(found)):
        raise datatype.type_error(found, ", which is not a finite number")
    if isinstance(text, str) and _DECIMAL.fullmatch(text):
        with suppress(InvalidOperation):
            found = Decimal(text)
    datatype.plain(found)  # It refuses a value that does not fit.
    return found


def _uuid(datatype: UuidType, found: Any) -> Any:
    if not isinstance(found, str):
        return _expect(datatype, found, datatype.cls)
    if not _UUID.fullmatch(found):
        raise datatype.type_error(found, ", which is not 32 hexadecimal digits; declare it as str")
    return datatype.cls(found.lower())


def _literal_loader(datatype: LiteralType) -> Loader:
    known: dict[tuple[type, Any], Any] = {}  # each member, by the class and the value of what may be found for it
    if is_bare(datatype):
        known |= {(str, to_text(member)): member for member in datatype.members}
    known |= {(_Real, member): member for member in datatype.members if type(member) is int}
    known |= {(type(member), member): member for member in datatype.members}

    def load(found: Any) -> Any:
        _expect(datatype, found, object)
        with suppress(KeyError, TypeError):
            return known[type(found), found]
        raise datatype.type_error(found, ", which is none of those")

    return load


def _text(datatype: StringType, found: Any) -> str:
    _expect(datatype, found, object)
    if isinstance(found, str) and not found.isascii():
        _utf8(datatype, found)  # It refuses a lone surrogate.
    return datatype.plain(found)


def _utf8(datatype: DataType, text: str) -> bytes:
    """Encode text, or raise BadValue. JSON can spell half of a character, as when a program cuts inside an emoji."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise datatype.type_error(text, f", {LONE_SURROGATE}") from None


def _binary(datatype: BinaryType, found: Any) -> bytes | Path:
    """Load bytes or a path. In a string, it undoes the escapes that `dump` has made."""
    _expect(datatype, found, str | bytes)
    if isinstance(found, str):
        found = _ESCAPE.sub(_unescaped, _utf8(datatype, found))
    if isinstance(datatype, PathType):
        return datatype.restore(found)
    return bytes(found)


def _unescaped(match: re.Match[bytes]) -> bytes:
    """Give the byte that a match of `_ESCAPE` stands for."""
    hex_digits = match[1][1:]
    return bytes.fromhex(hex_digits.decode()) if hex_digits else b"\\"


def _member(datatype: EnumType | FlagType, found: Any) -> Enum:
    """Load a member of an Enum or a Flag, by its name or else by its value."""
    _expect(datatype, found, object)
    by_name = datatype.cls.__members__
    if isinstance(found, str) and found in by_name:
        return by_name[found]
    for member in by_name.values():
        if str(member.value) == str(found):
            return member

    try:
        if issubclass(datatype.cls, Flag) and isinstance(found, str):
            return datatype.cls(int(found))
        return datatype.cls(found)
    except (ValueError, TypeError):
        raise datatype.type_error(found, f", which is none of {brief(list(by_name))}") from None


def _record_loader(datatype: StructType, dates: str | None, from_path: FromPath) -> Loader:
    """Give a loader that reads a record from an object by name, or from an array by position."""
    children, names, defaults, inside = zip(*members(datatype, from_path), strict=True)
    loaders = [loader(child, dates, given) for child, given in zip(children, inside, strict=True)]

    @lru_cache(maxsize=256)
    def keys_for(keys: tuple[str, ...]) -> list[str | None]:
        """Find each field's key among those of an object. It is None for a field that gets its default."""
        positions = list(map(Header(keys).position, names))
        for name, position, default in zip(names, positions, defaults, strict=True):
            if position is None and not default:
                unused = (key for index, key in enumerate(keys) if index not in positions)
                hint = nearest([name], unused)
                raise BadValue(f"{datatype.name} needs {name!r}, but the object has only {brief(list(keys))}{hint}")
        return [None if position is None else keys[position] for position in positions]

    def load(found: Any) -> Any:
        keys: Any = range(len(loaders))
        if isinstance(found, dict) and not datatype.names and list(found) == [str(key) for key in keys]:
            keys = list(found)  # A tuple in Parquet.
        elif isinstance(found, dict) and all(names):
            keys = keys_for(tuple(found))
        elif len(_expect(datatype, found, list | tuple)) != len(loaders):
            raise datatype.type_error(found, f" of length {len(found)}")

        values = []
        for key, load_field, default in zip(keys, loaders, defaults, strict=True):
            try:
                value = default() if key is None else load_field(found[key])
            except BadValue as error:
                raise BadValue(f"in {key!r}, {error}") from None
            values.append(value)
        return datatype.build([[value] for value in values])[0]

    return load


def _dictionary_loader(datatype: MapType, dates: str | None) -> Loader:
    load_key = loader(datatype.key, dates)
    load_value = loader(datatype.value, dates)
    key_may_be_none = isinstance(datatype.key, OptionalType)
    key_is_bare = is_bare(required(datatype.key))

    def parsed_key(text: str) -> Any:
        """Undo `to_text`, which has spelled the key as JSON unless it was a string."""
        is_none = key_may_be_none and text == "null"
        if key_is_bare and not is_none:
            return text
        return from_json(text)

    def load(found: Any) -> Any:
        if isinstance(found, list) and all(type(item) is tuple for item in found):  # An Arrow map.
            return {load_key(key): load_value(item) for key, item in found}
        _expect(datatype, found, dict)
        return {load_key(parsed_key(text)): load_value(item) for text, item in found.items()}

    return load


def _any_value(found: Any, depth: int = 1) -> Any:
    """Load a value that is declared as Any. `depth` is the level that it has if it is a list or a dict."""
    if isinstance(found, str):
        return found if found.isascii() else _text(TEXT, found)
    if isinstance(found, _Real):
        return _number(FLOAT, found)
    if not isinstance(found, dict | list):
        return found
    if depth > DEEPEST_JSON:
        raise too_deep()
    if isinstance(found, list):
        return [_any_value(item, depth + 1) for item in found]
    return {_any_value(key): _any_value(item, depth + 1) for key, item in found.items()}


def _typed_dict_loader(datatype: TypedDictType, dates: str | None) -> Loader:
    loaders = {key: loader(child, dates) for key, child in datatype.declared.items()}

    def load(found: Any) -> Any:
        datatype.require_keys(_expect(datatype, found, dict))
        loaded = {}
        for key, item in found.items():
            try:
                loaded[_any_value(key)] = loaders.get(key, _any_value)(item)
            except BadValue as error:
                raise BadValue(f"in {key!r}, {error}") from None
        return loaded

    return load


def _array_loader(datatype: FixedArrayType | NdArrayType, dates: str | None) -> Loader:
    """Give a loader that reads a numpy array from nested lists."""
    dtype = datatype.dtype
    element: Loader = _any_element
    if dtype is not None and dtype.kind in "biuf":
        element = loader(datatype_for(dtype.type), dates=None)
    elif dtype is not None and dtype.kind == "M":
        element = partial(_nanoseconds, datatype, dates)

    def elements(found: Any) -> Any:
        if isinstance(found, list):
            return list(map(elements, found))
        return element(found)

    def load(found: Any) -> Any:
        try:
            array = np.array(elements(_expect(datatype, found, object)), dtype)
            # A NaN or an infinity is a string in JSON, and has then made text of all the floats beside it.
            if dtype is None and array.dtype.kind == "U" and all(map(_is_real, np.array(found, object).flat)):
                array = array.astype(np.float64)
        except BadValue:
            raise
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise datatype.type_error(found) from None
        return datatype.restore(datatype.plain(array))

    return load


def _any_element(found: Any) -> Any:
    """Load an element that numpy is left to convert. A `_Real` becomes a plain float."""
    return float(found) if isinstance(found, _Real) else found


def _is_real(found: Any) -> bool:
    """Tell whether an element is a float, or a string that stands for a NaN or an infinity."""
    return isinstance(found, float) or found in _NOT_FINITE


def _nanoseconds(datatype: DataType, dates: str | None, found: Any) -> Any:
    """Load an element of an array of datetime64."""
    return parse_nanoseconds(datatype, found, dates) if isinstance(found, str) else found
