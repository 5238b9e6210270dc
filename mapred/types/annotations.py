"""The data type for an annotation."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from mapred.errors import UsageError, brief
from mapred.types.arrays import FixedArrayType, Shape
from mapred.types.containers import MapType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType, Digits
from mapred.types.documents import JSON, TypedDictType
from mapred.types.enums import LiteralType, enum_type
from mapred.types.nested import ListType, optional
from mapred.types.records import Alias, StructType
from mapred.types.scalars import BOOL, FLOAT, INT, BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, PATH, TEXT, UuidType
from mapred.types.temporal import DATE, DATETIME, DURATION, TIME, Zone, ZonedTimestampType

Bound: TypeAlias = Mapping[Any, DataType]
"""The type that each TypeVar stands for."""

DEEPEST = 32
_SIMPLE = {bool: BOOL, int: INT, float: FLOAT, str: TEXT, bytes: BINARY, Path: PATH}
_SIMPLE |= {date: DATE, datetime: DATETIME, time: TIME, timedelta: DURATION}
_ALLOWED = (
    "use bool, int, float, str, bytes, a date or a time, Decimal, UUID, a numpy scalar or array, an Enum, a Literal, "
    "X | None, Any for a JSON value, or a list, set, dict, tuple, NamedTuple, dataclass or TypedDict of those, "
    "with its item types spelled out"
)


def datatype_for(annotation: Any, bound: Bound | None = None) -> DataType:
    """Raises UsageError for a type that mapred cannot carry."""
    try:
        hash(annotation)
    except TypeError:
        return _parse(annotation, bound or {}, 0)
    return _parse(annotation, bound, 0) if bound else _cached(annotation)


@lru_cache(maxsize=256)
def _cached(annotation: Any) -> DataType:
    return _parse(annotation, {}, 0)


def spelled(annotation: Any) -> str:
    return annotation.__name__ if type(annotation) is type else str(annotation).replace("typing.", "")


def unaliased(annotation: Any) -> Any:
    """What a `type` statement or a NewType stands for."""
    while True:
        alias = get_origin(annotation) or annotation
        if type(alias).__name__ == "TypeAliasType":
            annotation = alias.__value__[get_args(annotation)] if get_args(annotation) else alias.__value__
        elif hasattr(annotation, "__supertype__"):
            annotation = annotation.__supertype__
        else:
            return annotation


def _parse(annotation: Any, bound: Bound, depth: int, marks: tuple[object, ...] = ()) -> DataType:
    """`marks` are the extras of an Annotated around it. They reach through `| None`."""
    if depth > DEEPEST:
        raise UsageError(f"{spelled(annotation)} is in a type that holds itself or nests deeper than {DEEPEST} levels")
    annotation = unaliased(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)

    def inner(argument: Any) -> DataType:
        return _parse(argument, bound, depth + 1)

    if isinstance(annotation, TypeVar) and annotation in bound:
        return bound[annotation]
    if origin is Annotated:
        return _parse(arguments[0], bound, depth + 1, (*marks, *arguments[1:]))
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        return optional(_parse(arguments[arguments[0] is NoneType], bound, depth + 1, marks))
    if mark := next((mark for mark in marks if isinstance(mark, Shape | Digits | Zone)), None):
        return _marked(annotation, mark, inner)
    if annotation is Any:
        return JSON
    if origin is Literal:
        return _literal(arguments)
    if origin in (set, frozenset) and len(arguments) == 1:
        return SetType(origin, inner(arguments[0]))
    if np.ndarray in (origin, annotation):
        return NdArrayType(_dtype(*get_args(arguments[1])) if len(arguments) == 2 and get_args(arguments[1]) else None)
    if (origin is list and len(arguments) == 1) or (origin is tuple and arguments[1:] == (...,)):
        return ListType(origin, inner(arguments[0]))
    if origin is dict and len(arguments) == 2:
        return MapType(*map(inner, arguments))
    if origin is tuple and arguments:
        return StructType(list(map(inner, arguments)))
    if origin is None and isinstance(annotation, type):
        if annotation in _SIMPLE:
            return _SIMPLE[annotation]
        if issubclass(annotation, Enum):
            return enum_type(annotation)
        if (annotation.__module__, annotation.__name__) == ("uuid", "UUID"):
            return UuidType(annotation)
        if annotation is Decimal:
            raise UsageError(
                "a Decimal needs its digits, in all and after the point, as in Annotated[Decimal, Digits(15, 2)]"
            )
        if (dtype := _dtype(annotation)) is not None:
            return _numpy_scalar(dtype)
    cls = origin or annotation
    if isinstance(cls, type) and (_is_typed_dict(cls) or record_fields(cls)):
        own = dict(zip(getattr(cls, "__parameters__", ()), map(inner, arguments), strict=False))
        return _class_type(cls, lambda field: _parse(field, own, depth + 1))
    raise UsageError(f"{spelled(annotation)} is not a type that mapred can carry; {_ALLOWED}")


def _class_type(cls: type, parse: Callable[[Any], DataType]) -> DataType:
    if _is_typed_dict(cls):
        return _typed_dict(cls, parse)
    fields = record_fields(cls)
    return StructType(list(map(parse, fields.values())), cls, list(fields), _labels(cls, fields))


def _is_typed_dict(cls: type) -> bool:
    """`typing.is_typeddict` does not know that of typing_extensions."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def _typed_dict(cls: Any, parse: Callable[[Any], DataType]) -> DataType:
    declared = {}
    required = []
    for key, annotation in _hints(cls, list(cls.__annotations__)).items():
        qualifiers = []
        while (qualifier := getattr(get_origin(annotation), "_name", None)) in ("Required", "NotRequired", "ReadOnly"):
            qualifiers.append(qualifier)
            (annotation,) = get_args(annotation)
        declared[key] = parse(annotation)
        # `__required_keys__` does not see the qualifiers in annotations that are strings.
        if "Required" in qualifiers or (key in cls.__required_keys__ and "NotRequired" not in qualifiers):
            required.append(key)
    return TypedDictType(cls, declared, required)


def _dtype(scalar: Any) -> np.dtype[Any] | None:
    """The dtype of a concrete numpy scalar type of fixed width."""
    if scalar in (np.datetime64, np.timedelta64):
        return np.dtype(f"{scalar.__name__}[ns]")
    concrete = {np.dtype(code).type for code in "?bhilqBHILQefdFD"}
    return np.dtype(scalar) if scalar in concrete else None


def _numpy_scalar(dtype: np.dtype[Any]) -> DataType:
    kind: Any = {"b": BooleanType, "i": IntegerType, "u": IntegerType, "f": FloatType}.get(dtype.kind)
    datatype: DataType = kind(f"np.{dtype.name}", dtype, native=False) if kind else FixedArrayType(dtype, ())
    return datatype


def _marked(annotation: Any, mark: Shape | Digits | Zone, parse: Callable[[Any], DataType]) -> DataType:
    if isinstance(mark, Shape):
        return _shaped(parse(annotation), mark)
    wanted = Decimal if isinstance(mark, Digits) else datetime
    if annotation is not wanted:
        raise UsageError(f"{mark} is on {spelled(annotation)}, but belongs on a {wanted.__name__}")
    return DecimalType(mark) if isinstance(mark, Digits) else ZonedTimestampType(mark)


def _literal(values: tuple[Any, ...]) -> DataType:
    present = [value for value in values if value is not None]
    if not present or not all(type(value) in (bool, int, str, bytes) for value in present):
        raise UsageError(f"a Literal needs values that are bool, int, str or bytes, not {brief(list(values))}")
    return optional(LiteralType(present)) if None in values else LiteralType(present)


def _labels(cls: type, fields: dict[str, Any]) -> list[str]:
    labels = [_alias(annotation) or name for name, annotation in fields.items()]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise UsageError(f"two fields of {cls.__name__} go by the name {twice[0]!r}; give one another Alias")
    return labels


def _alias(annotation: Any) -> str | None:
    """The name in a field's Alias, which may be on either side of `| None`."""
    annotation = unaliased(annotation)
    arguments = get_args(annotation) if get_origin(annotation) in (Annotated, Union, UnionType) else ()
    own = [mark.name for mark in arguments if isinstance(mark, Alias)]
    return own[-1] if own else next(filter(None, map(_alias, arguments)), None)


def _shaped(array: DataType, shape: Shape) -> DataType:
    if not isinstance(array, NdArrayType) or array.dtype is None:
        raise UsageError(f"{shape} is on {array.name}, but needs an array with a dtype, such as NDArray[np.float64]")
    return FixedArrayType(array.dtype, shape.dims)


@lru_cache(maxsize=256)
def record_labels(cls: type) -> dict[str, str]:
    """What files call each field of a record. It needs no types, so the class may be generic."""
    fields = record_fields(cls)
    return dict(zip(fields, _labels(cls, fields), strict=True))


def record_fields(cls: type) -> dict[str, Any]:
    """The annotation of each field of a NamedTuple or a dataclass. Any other class has none."""
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    else:
        names = getattr(cls, "_fields", []) if issubclass(cls, tuple) else []
    return _hints(cls, names)


def _hints(cls: type, names: Sequence[str]) -> dict[str, Any]:
    try:
        scope = {each.__name__: each for each in (cls, *getattr(cls, "__type_params__", ()))}
        hints = get_type_hints(cls, localns=scope, include_extras=True) if names else {}
        return {name: hints[name] for name in names}
    except (KeyError, NameError) as error:
        raise UsageError(f"{cls.__name__} has a field whose type is missing or unknown: {error}") from None
