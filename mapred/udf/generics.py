"""Finding what the TypeVars in a generic function's annotations stand for."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from mapred.types.annotations import record_fields, unaliased
from mapred.types.datatype import DataType
from mapred.types.nested import required


def type_variables(annotation: Any) -> Iterator[Any]:
    """Yield the TypeVars in an annotation, at any depth."""
    annotation = unaliased(annotation)
    if isinstance(annotation, TypeVar):
        yield annotation
    for argument in get_args(annotation):
        yield from type_variables(argument)


def type_bindings(annotation: Any, datatype: DataType) -> Iterator[tuple[Any, DataType]]:
    """Pair each TypeVar of an annotation with the part of a type that lies in its place. The rest is not checked."""
    annotation = unaliased(annotation)
    origin = get_origin(annotation)
    arguments = [each for each in get_args(annotation) if each not in (NoneType, ...)]
    if isinstance(annotation, TypeVar):
        yield annotation, datatype
    elif origin is Annotated:
        yield from type_bindings(arguments[0], datatype)
    elif origin in (Union, UnionType):
        yield from type_bindings(arguments[0], required(datatype))
    elif isinstance(origin, type) and (fields := record_fields(origin)):
        # A generic record's fields use the class's own TypeVars, each of which stands for one of the arguments.
        argument_for = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=False))
        for field, child in zip(fields.values(), datatype.children, strict=False):
            for variable, found in type_bindings(field, child):
                yield from type_bindings(argument_for.get(variable), found)
    else:
        for argument, child in zip(arguments, datatype.children, strict=False):
            yield from type_bindings(argument, child)
