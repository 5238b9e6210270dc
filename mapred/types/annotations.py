"""Finding the data type for an annotation."""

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
"""The most levels that an annotation may nest."""
_SIMPLE = {
    bool: BOOL,
    int: INT,
    float: FLOAT,
    str: TEXT,
    bytes: BINARY,
    Path: PATH,
    date: DATE,
    datetime: DATETIME,
    time: TIME,
    timedelta: DURATION,
}
_FIXED_WIDTH_CODES = "?bhilqBHILQefdFD"  # numpy's codes for bool, the integers, the floats and the complex numbers
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly")  # of a key in a TypedDict
_ALLOWED = (
    "use bool, int, float, str, bytes, a date or a time, Decimal, UUID, a numpy scalar or array, an Enum, a Literal, "
    "X | None, Any for a JSON value, or a list, set, dict, tuple, NamedTuple, dataclass or TypedDict of those, "
    "with its item types spelled out"
)


def datatype_for(annotation: Any, bound: Bound | None = None) -> DataType:
    """Give the data type for an annotation, whose TypeVars stand for the types in `bound`.

    Raises UsageError for a type that mapred cannot carry.
    """
    try:
        hash(annotation)
    except TypeError:  # It cannot be a key of the cache.
        return _parse(annotation, bound or {}, depth=0)
    if bound:
        return _parse(annotation, bound, depth=0)
    return _cached(annotation)


@lru_cache(maxsize=256)
def _cached(annotation: Any) -> DataType:
    return _parse(annotation, bound={}, depth=0)


def spelled(annotation: Any) -> str:
    """Spell an annotation for a message."""
    if type(annotation) is type:
        return annotation.__name__
    return str(annotation).replace("typing.", "")


def unaliased(annotation: Any) -> Any:
    """Give the annotation that a `type` statement or a NewType stands for. Any other is given as it is."""
    while True:
        alias = get_origin(annotation) or annotation
        if type(alias).__name__ == "TypeAliasType":
            arguments = get_args(annotation)
            annotation = alias.__value__[arguments] if arguments else alias.__value__
        elif hasattr(annotation, "__supertype__"):
            annotation = annotation.__supertype__
        else:
            return annotation


def _parse(annotation: Any, bound: Bound, depth: int, marks: tuple[object, ...] = ()) -> DataType:
    """Give the data type for an annotation that lies `depth` levels inside another.

    `marks` are the extras of an Annotated around it. They reach through `| None`.
    """
    if depth > DEEPEST:
        raise UsageError(f"{spelled(annotation)} is in a type that holds itself or nests deeper than {DEEPEST} levels")
    annotation = unaliased(annotation)
    origin = get_origin(annotation)
    arguments = get_args(annotation)

    def inner(argument: Any) -> DataType:
        return _parse(argument, bound, depth + 1)

    if isinstance(annotation, TypeVar) and annotation in bound:
        return bound[annotation]
    if origin is Annotated:
        return _parse(arguments[0], bound, depth + 1, (*marks, *arguments[1:]))
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        present = arguments[1] if arguments[0] is NoneType else arguments[0]
        return optional(_parse(present, bound, depth + 1, marks))
    for mark in marks:
        if isinstance(mark, Shape | Digits | Zone):
            return _marked(annotation, mark, inner)

    if annotation is Any:
        return JSON
    if origin is Literal:
        return _literal(arguments)
    if origin in (set, frozenset) and len(arguments) == 1:
        return SetType(origin, inner(arguments[0]))
    if np.ndarray in (origin, annotation):
        return _array_type(arguments)
    if (origin is list and len(arguments) == 1) or (origin is tuple and arguments[1:] == (...,)):
        return ListType(origin, inner(arguments[0]))
    if origin is dict and len(arguments) == 2:
        return MapType(*map(inner, arguments))
    if origin is tuple and arguments:
        return StructType(list(map(inner, arguments)))

    if origin is None and isinstance(annotation, type):
        scalar = _scalar_type(annotation)
        if scalar is not None:
            return scalar

    cls = origin or annotation
    if isinstance(cls, type) and (_is_typed_dict(cls) or record_fields(cls)):
        parameters = getattr(cls, "__parameters__", ())
        bound_in_class = dict(zip(parameters, map(inner, arguments), strict=False))
        return _class_type(cls, lambda field: _parse(field, bound_in_class, depth + 1))
    raise UsageError(f"{spelled(annotation)} is not a type that mapred can carry; {_ALLOWED}")


def _array_type(arguments: tuple[Any, ...]) -> DataType:
    """Give the type for `np.ndarray[shape, np.dtype[scalar]]`, as `NDArray[scalar]` spells it, or for a bare array."""
    if len(arguments) == 2 and get_args(arguments[1]):
        return NdArrayType(_dtype(*get_args(arguments[1])))
    return NdArrayType(dtype=None)


def _scalar_type(cls: type) -> DataType | None:
    """Give the type for a class whose values have no parts, such as int or an Enum. Give None for any other class."""
    if cls in _SIMPLE:
        return _SIMPLE[cls]
    if issubclass(cls, Enum):
        return enum_type(cls)
    if (cls.__module__, cls.__name__) == ("uuid", "UUID"):
        return UuidType(cls)
    if cls is Decimal:
        raise UsageError(
            "a Decimal needs its digits, in all and after the point, as in Annotated[Decimal, Digits(15, 2)]"
        )
    dtype = _dtype(cls)
    return None if dtype is None else _numpy_scalar(dtype)


def _class_type(cls: type, parse: Callable[[Any], DataType]) -> DataType:
    """Give the type for a TypedDict, a NamedTuple or a dataclass. `parse` gives that of a field's annotation."""
    if _is_typed_dict(cls):
        return _typed_dict(cls, parse)
    fields = record_fields(cls)
    children = list(map(parse, fields.values()))
    return StructType(children, cls, names=list(fields), labels=_labels(cls, fields))


def _is_typed_dict(cls: type) -> bool:
    """Tell whether a class is a TypedDict. `typing.is_typeddict` would miss those of typing_extensions."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def _typed_dict(cls: Any, parse: Callable[[Any], DataType]) -> DataType:
    declared = {}
    required = []
    for key, annotation in _hints(cls, list(cls.__annotations__)).items():
        unqualified, qualifiers = _without_qualifiers(annotation)
        declared[key] = parse(unqualified)
        # `__required_keys__` does not see the qualifiers in annotations that are strings.
        if "Required" in qualifiers or (key in cls.__required_keys__ and "NotRequired" not in qualifiers):
            required.append(key)
    return TypedDictType(cls, declared, required)


def _without_qualifiers(annotation: Any) -> tuple[Any, list[str]]:
    """Take Required, NotRequired and ReadOnly off a key's annotation. Give what is left, and the names taken off."""
    qualifiers: list[str] = []
    while True:
        name = getattr(get_origin(annotation), "_name", "")
        if name not in _QUALIFIERS:
            return annotation, qualifiers
        qualifiers.append(name)
        (annotation,) = get_args(annotation)


def _dtype(scalar: Any) -> np.dtype[Any] | None:
    """Give the dtype of a concrete numpy scalar type of fixed width, or None for anything else."""
    if scalar in (np.datetime64, np.timedelta64):
        return np.dtype(f"{scalar.__name__}[ns]")
    concrete = {np.dtype(code).type for code in _FIXED_WIDTH_CODES}
    return np.dtype(scalar) if scalar in concrete else None


def _numpy_scalar(dtype: np.dtype[Any]) -> DataType:
    """Give the type whose values are the numpy scalars of a dtype."""
    name = f"np.{dtype.name}"
    if dtype.kind == "b":
        return BooleanType(name, dtype, native=False)
    if dtype.kind in "iu":
        return IntegerType(name, dtype, native=False)
    if dtype.kind == "f":
        return FloatType(name, dtype, native=False)
    return FixedArrayType(dtype, dims=())


def _marked(annotation: Any, mark: Shape | Digits | Zone, parse: Callable[[Any], DataType]) -> DataType:
    """Give the type for `Annotated[annotation, mark]`. Raises UsageError if the mark belongs on another type."""
    if isinstance(mark, Shape):
        return _shaped(parse(annotation), mark)
    wanted = Decimal if isinstance(mark, Digits) else datetime
    if annotation is not wanted:
        raise UsageError(f"{mark} is on {spelled(annotation)}, but belongs on a {wanted.__name__}")
    if isinstance(mark, Digits):
        return DecimalType(mark)
    return ZonedTimestampType(mark)


def _literal(values: tuple[Any, ...]) -> DataType:
    """Give the type for a Literal with these values. It is optional if None is among them."""
    present = [value for value in values if value is not None]
    if not present or not all(type(value) in (bool, int, str, bytes) for value in present):
        raise UsageError(f"a Literal needs values that are bool, int, str or bytes, not {brief(list(values))}")
    literal = LiteralType(present)
    return optional(literal) if None in values else literal


def _labels(cls: type, fields: dict[str, Any]) -> list[str]:
    """List what files call a record's fields: each one's Alias, or else its name. No two may be the same."""
    labels = [_alias(annotation) or name for name, annotation in fields.items()]
    repeated = [label for label in labels if labels.count(label) > 1]
    if repeated:
        raise UsageError(f"two fields of {cls.__name__} go by the name {repeated[0]!r}; give one another Alias")
    return labels


def _alias(annotation: Any) -> str | None:
    """Give the name in a field's Alias, if it has one. The Alias may be on either side of `| None`."""
    annotation = unaliased(annotation)
    if get_origin(annotation) not in (Annotated, Union, UnionType):
        return None

    arguments = get_args(annotation)
    names = [mark.name for mark in arguments if isinstance(mark, Alias)]
    if names:
        return names[-1]
    inner_names = filter(None, map(_alias, arguments))
    return next(inner_names, None)


def _shaped(array: DataType, shape: Shape) -> DataType:
    if not isinstance(array, NdArrayType) or array.dtype is None:
        raise UsageError(f"{shape} is on {array.name}, but needs an array with a dtype, such as NDArray[np.float64]")
    return FixedArrayType(array.dtype, shape.dims)


@lru_cache(maxsize=256)
def record_labels(cls: type) -> dict[str, str]:
    """Map each field of a record to what files call it. This needs no types, so the class may be generic."""
    fields = record_fields(cls)
    return dict(zip(fields, _labels(cls, fields), strict=True))


def record_fields(cls: type) -> dict[str, Any]:
    """Give the annotation of each field of a NamedTuple or a dataclass. Any other class has no fields."""
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif issubclass(cls, tuple):
        names = getattr(cls, "_fields", [])
    else:
        names = []
    return _hints(cls, names)


def _hints(cls: type, names: Sequence[str]) -> dict[str, Any]:
    """Evaluate the annotations of these fields of a class. They may name the class and its type parameters."""
    if not names:
        return {}
    try:
        scope = {each.__name__: each for each in (cls, *getattr(cls, "__type_params__", ()))}
        hints = get_type_hints(cls, localns=scope, include_extras=True)
        return {name: hints[name] for name in names}
    except (KeyError, NameError) as error:
        raise UsageError(f"{cls.__name__} has a field whose type is missing or unknown: {error}") from None
