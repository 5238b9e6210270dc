"""Finding what the TypeVars in a generic function's annotations stand for."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from mapred.types.annotations import record_fields, unaliased
from mapred.types.datatype import DataType
from mapred.types.nested import required


def type_variables(annotation: Any) -> Iterator[Any]:
    """The TypeVars in an annotation, at any depth."""
    annotation = unaliased(annotation)
    if isinstance(annotation, TypeVar):
        yield annotation
    for argument in get_args(annotation):
        yield from type_variables(argument)


def bindings(annotation: Any, datatype: DataType) -> Iterator[tuple[Any, DataType]]:
    """Each TypeVar of an annotation with the part of a type that lies in its place. It does not check the rest."""
    annotation = unaliased(annotation)
    origin, arguments = get_origin(annotation), [each for each in get_args(annotation) if each not in (NoneType, ...)]
    if isinstance(annotation, TypeVar):
        yield annotation, datatype
    elif origin is Annotated:
        yield from bindings(arguments[0], datatype)
    elif origin in (Union, UnionType):
        yield from bindings(arguments[0], required(datatype))
    elif isinstance(origin, type) and (fields := record_fields(origin)):
        own = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=False))
        for field, child in zip(fields.values(), datatype.children, strict=False):
            for variable, found in bindings(field, child):
                yield from bindings(own.get(variable), found)
    else:
        for argument, child in zip(arguments, datatype.children, strict=False):
            yield from bindings(argument, child)
