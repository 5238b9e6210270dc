"""Writing values: `dump` gives any value in the types that JSON has, and `to_text` gives it as a cell."""

import json
import os
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from mapred.errors import BadValue
from mapred.parsing.times import duration_text
from mapred.types.annotations import record_labels
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import MapType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.documents import JSON, TypedDictType, is_free_form
from mapred.types.enums import EnumType, FlagType, LiteralType
from mapred.types.nested import ListType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, INT
from mapred.types.strings import TEXT, BinaryType, StringType, UuidType
from mapred.types.temporal import TemporalType

to_json = json.JSONEncoder(ensure_ascii=False).encode


def dump(value: Any) -> Any:
    """Give a value of any declared type in the types that JSON has."""
    if isinstance(value, Enum):
        return value.value if isinstance(value, Flag) else value.name
    if isinstance(value, np.ndarray | np.generic):
        kind = value.dtype.kind
        if not value.ndim:
            return str(value) if kind in "cM" else dump(value.item())  # Complex numbers and times become strings.
        if kind in "cMmS" or (kind == "f" and not np.isfinite(value).all()):  # JSON lacks some of its elements.
            return [dump(item) for item in np.asarray(value)]
        return value.tolist()

    if isinstance(value, float) and not isfinite(value):
        return to_json(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | Path):
        return os.fsencode(value).replace(b"\\", b"\\\\").decode(errors="backslashreplace")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_text(value)
    if isinstance(value, Decimal):  # Most readers would round a number.
        return f"{value:f}"

    if isinstance(value, dict):
        if None in value and "null" in value:
            raise BadValue("JSON cannot tell the keys None and 'null' of one dict apart")
        return {to_text(key): dump(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(dump, value), key=_set_order)
    if type(value) in (list, tuple):
        return list(map(dump, value))
    cls: type = type(value)
    labels = record_labels(cls)
    if labels:
        return {label: dump(getattr(value, name)) for name, label in labels.items()}
    return str(value)  # A UUID.


def dumper(datatype: DataType) -> Callable[[Any], Any]:
    """Give `dump` for one type. What is declared as Any is JSON already, and stays as it is, even a NaN."""
    if _is_its_own_json(datatype):
        return unchanged
    if not is_free_form(datatype):
        return dump

    children = list(map(dumper, datatype.children))
    if isinstance(datatype, TypedDictType):
        by_key = zip(datatype.declared, children, strict=True)
        changed = [(key, dumped) for key, dumped in by_key if dumped is not unchanged]
        return lambda value: value | {key: dumped(value[key]) for key, dumped in changed if key in value}
    if isinstance(datatype, StructType):
        return partial(_dumped_record, datatype, children)

    dump_item = children[-1]  # for what an optional type holds, the values of a dict, or the items of a list or a set
    if isinstance(datatype, OptionalType):
        return lambda value: None if value is None else dump_item(value)
    if isinstance(datatype, MapType):
        return lambda value: {to_text(key): dump_item(item) for key, item in value.items()}
    return lambda value: list(map(dump_item, value))


def unchanged(value: Any) -> Any:
    return value


def _dumped_record(record: StructType, dumpers: list[Callable[[Any], Any]], value: Any) -> Any:
    """Dump each field of a record with its own dumper, into an object or, for a plain tuple, an array."""
    fields = [dumped(field) for dumped, field in zip(dumpers, record.fields(value), strict=True)]
    return dict(zip(record.labels, fields, strict=True)) if record.labels else fields


def _is_its_own_json(datatype: DataType) -> bool:
    """Tell whether the encoder can take every value of a type as it is. A declared float may be a NaN, so it cannot."""
    if isinstance(datatype, MapType) and datatype.key != TEXT:
        return False
    if isinstance(datatype, MapType | TypedDictType | ListType | OptionalType):
        return all(map(_is_its_own_json, datatype.children))
    return datatype in (JSON, TEXT, INT, BOOL)


def speller(datatype: DataType) -> Callable[[Any], str]:
    """Give `to_text` for one type. A str that is declared as Any keeps its quotes, or "1" would read back as 1."""
    if not is_free_form(datatype):
        return to_text
    dumped = dumper(datatype)
    return lambda value: to_json(dumped(value))


def _set_order(item: Any) -> tuple[int, Any]:
    """Give the sort key for a dumped item of a set: numbers come first, and then all others by their text."""
    if isinstance(item, int | float):
        return 0, item
    text = item if isinstance(item, str) else to_json(item)
    return 1, text


def to_text(value: Any) -> str:
    """Spell a value as a cell or a JSON key holds it: as JSON, but with no quotes around a string."""
    document = dump(value)
    return document if isinstance(document, str) else to_json(document)


def is_bare(datatype: DataType) -> bool:
    """Tell whether `dump` makes strings of a type's values, so that `to_text` does not give JSON."""
    if isinstance(datatype, LiteralType):
        return any(isinstance(member, str | bytes) for member in datatype.members)
    if isinstance(datatype, FixedArrayType):
        return not datatype.dims and datatype.dtype.kind != "m"
    return isinstance(datatype, StringType | BinaryType | UuidType | DecimalType | TemporalType | EnumType | FlagType)
