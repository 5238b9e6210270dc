"""What the program's classes hold, and whether their instances behave as compiled code takes them to."""

import dataclasses
import inspect
import operator
from collections.abc import Sequence, Sized
from types import FunctionType
from typing import Any

from mapred.compiler.interface import Unsupported

_OPERATORS = {name for name, member in vars(operator).items() if name.startswith("__") and callable(member)}
_OPERATORS |= {"__bool__", "__len__", "__iter__", "__reversed__", "__getattr__", "__getattribute__", "__setattr__"}
"""The special methods that a record or an Enum may not define with a callable of any kind."""
_HARMLESS = {"__repr__", "__str__", "__format__", "__init__", "__post_init__", "__annotate_func__", "__annotate__"}
_HARMLESS |= {"__copy__", "__deepcopy__", "__replace__", "__getstate__"}  # Compiled code neither copies nor pickles.
"""The special methods that a record or an Enum may define as functions."""
_PLAIN_RECORD_REMEDY = "use a plain record, and functions"
ABSENT: Any = object()
"""The marker for an attribute that is not there."""


def field_names(cls: type) -> Sequence[str]:
    """List the fields of a dataclass or a NamedTuple. A plain tuple has none."""
    if dataclasses.is_dataclass(cls):
        return [each.name for each in dataclasses.fields(cls)]
    return getattr(cls, "_fields", ())


def class_attribute(cls: type, name: str) -> Any:
    """Give what a class or one of its bases holds under a name, or ABSENT. No descriptor is called."""
    for base in cls.__mro__:
        if name in vars(base):
            return vars(base)[name]
    return ABSENT


def require_plain_record(cls: type) -> None:
    """Raise Unsupported unless a record is just its fields, each of which holds what it was given."""
    if cls is not tuple:
        require_no_operators(cls)
    if not dataclasses.is_dataclass(cls):
        return
    if issubclass(cls, Sized):
        raise Unsupported(f"{cls.__name__} is both a dataclass and a container", _PLAIN_RECORD_REMEDY)
    for name in field_names(cls):
        member = class_attribute(cls, name)
        if inspect.isdatadescriptor(member) and not inspect.ismemberdescriptor(member):
            raise Unsupported(f"the field {cls.__name__}.{name} has code of its own", _PLAIN_RECORD_REMEDY)


def require_no_operators(cls: type) -> None:
    """Raise Unsupported if a record or an Enum has its own way to compare, to index and so on."""
    for base in cls.__mro__:
        for name, member in vars(base).items():
            is_special = name.startswith("__") and name not in _HARMLESS
            is_other_callable = base.__module__ != "builtins" and not isinstance(member, FunctionType)
            if (is_special and is_handwritten(member)) or (name in _OPERATORS and is_other_callable):
                raise Unsupported(f"{cls.__name__} has its own {name}", _PLAIN_RECORD_REMEDY)


def is_handwritten(member: object) -> bool:
    """Tell whether a member of a class is a function that the standard library did not put there."""
    function = getattr(member, "__func__", member)
    if not isinstance(function, FunctionType) or function.__code__.co_filename == "<string>":
        return False
    return function.__globals__.get("__name__") not in ("collections", "dataclasses", "enum", "reprlib", "typing")
