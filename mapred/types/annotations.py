"""The data type for an annotation."""

import dataclasses
from datetime import date, datetime
from enum import Enum
from functools import lru_cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from mapred.errors import UsageError
from mapred.types.arrays import FixedArrayType, Shape
from mapred.types.datatype import DataType
from mapred.types.nested import EnumType, ListType, MapType, NdArrayType, OptionalType
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, DATE, DATETIME, FLOAT, INT, BooleanType, FloatType, IntegerType
from mapred.types.strings import BINARY, PATH, TEXT

DEEPEST = 32
_SIMPLE = {bool: BOOL, int: INT, float: FLOAT, date: DATE, datetime: DATETIME, str: TEXT, bytes: BINARY, Path: PATH}
_ALLOWED = (
    "use bool, int, float, str, bytes, date, datetime, a numpy scalar or array, an Enum, X | None, "
    "or a list, set, dict, tuple, NamedTuple or dataclass of those, with its item types spelled out"
)


def datatype_for(annotation: Any) -> DataType:
    """Raises UsageError for a type that mapred cannot carry."""
    try:
        hash(annotation)
    except TypeError:
        return _parse(annotation, 0)
    return _cached(annotation)


@lru_cache(maxsize=256)
def _cached(annotation: Any) -> DataType:
    return _parse(annotation, 0)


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


def _parse(annotation: Any, depth: int) -> DataType:
    if depth > DEEPEST:
        raise UsageError(f"{spelled(annotation)} is in a type that holds itself or nests deeper than {DEEPEST} levels")
    annotation = unaliased(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)

    def inner(argument: Any) -> DataType:
        return _parse(argument, depth + 1)

    if origin is Annotated:
        shape = next((extra for extra in arguments[1:] if isinstance(extra, Shape)), None)
        return inner(arguments[0]) if shape is None else _shaped(inner(arguments[0]), shape)
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        return OptionalType(inner(arguments[arguments[0] is NoneType]))
    if np.ndarray in (origin, annotation):
        return NdArrayType(_dtype(*get_args(arguments[1])) if len(arguments) == 2 and get_args(arguments[1]) else None)
    if (origin in (list, set, frozenset) and len(arguments) == 1) or (origin is tuple and arguments[1:] == (...,)):
        return ListType(origin, inner(arguments[0]))
    if origin is dict and len(arguments) == 2:
        return MapType(*map(inner, arguments))
    if origin is tuple and arguments:
        return StructType(list(map(inner, arguments)))
    if origin is None and isinstance(annotation, type):
        if annotation in _SIMPLE:
            return _SIMPLE[annotation]
        if issubclass(annotation, Enum):
            return EnumType(annotation)
        if (dtype := _dtype(annotation)) is not None:
            return _numpy_scalar(dtype)
        if fields := _fields(annotation):
            return StructType(list(map(inner, fields.values())), annotation, list(fields))
    raise UsageError(f"{spelled(annotation)} is not a type that mapred can carry; {_ALLOWED}")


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


def _shaped(array: DataType, shape: Shape) -> DataType:
    if not isinstance(array, NdArrayType) or array.dtype is None:
        raise UsageError(f"{shape} is on {array.name}, but needs an array with a dtype, such as NDArray[np.float64]")
    return FixedArrayType(array.dtype, shape.dims)


def _fields(cls: type) -> dict[str, Any]:
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    else:
        names = getattr(cls, "_fields", []) if issubclass(cls, tuple) else []
    try:
        hints = get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True) if names else {}
        return {name: hints[name] for name in names}
    except (KeyError, NameError) as error:
        raise UsageError(f"{cls.__name__} has a field whose type is missing or unknown: {error}") from None
