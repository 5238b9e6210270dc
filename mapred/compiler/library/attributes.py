"""Attributes, in the order in which Python looks for them: a data descriptor, the object's own, and then its class's.

Each place that is looked at is watched, also one that has no such attribute, since the program may set it there later.
"""

import inspect
import math
from collections import namedtuple
from functools import partial
from types import FunctionType
from typing import Any

from mapred.compiler.classes import ABSENT, class_attribute, is_handwritten
from mapred.compiler.emitter import UNCAUGHT, Emitter
from mapred.compiler.interface import Unsupported, stood_for
from mapred.compiler.library.objects import class_of
from mapred.compiler.library.overloads import exact_errors, native, operation, overloads_of
from mapred.compiler.types import NONE, Method, Opaque, RecordType, Scalar, Static, Transient, Type, WideInt, storable
from mapred.compiler.values import UNKNOWN, Value

replace_fields = operation("_replace")
"""The key for the method `_replace`, of which each NamedTuple has its own."""
_FieldGetter = type(vars(namedtuple("Sample", "field"))["field"])
"""The class of the descriptors that read a named tuple's fields."""


def name_of(attribute: Value) -> str:
    """Give the name of an attribute, which must be known while compiling."""
    if attribute.known is UNKNOWN:
        raise Unsupported("the name of an attribute must be a constant", "use a dict")
    return str(attribute.known)


def in_class(e: Emitter, cls: type, name: str) -> Any:
    """Give what a class or one of its bases holds under a name, or ABSENT, and watch that for changes."""
    return e.watch.read(("in class", cls, name), partial(class_attribute, cls, name))


def in_instance(e: Emitter, target: object, name: str) -> Any:
    """Give what an object's own `__dict__` holds under a name, or ABSENT, and watch that for changes."""
    return e.watch.read(("in instance", id(target), name), partial(_own_attribute, target, name))


def _own_attribute(target: Any, name: str) -> object:
    look_up = class_attribute(type(target), "__getattribute__")  # Unlike `vars`, this never calls a `__getattr__`.
    try:
        own = look_up(target, "__dict__")
    except AttributeError:
        return ABSENT
    return own.get(name, ABSENT)


@native(getattr, Static, str)
def _of_an_outside_object(e: Emitter, owner: Value, attribute: Value) -> Value:
    """Read an attribute of an object that is known while compiling, such as a module. It becomes a constant."""
    target = owner.type.target
    name = name_of(attribute)
    if isinstance(owner.type, Transient):
        raise Unsupported("an attribute of a generator or an inner function is not compiled")
    if hasattr(type(target), "__getattr__") and stood_for(target) is not target:
        return e.call(getattr, e.constant(stood_for(target), literal=False), attribute)
    if isinstance(target, type):
        return _of_a_class(e, target, name)

    cls = e.watch.read(("class of", id(target)), partial(type, target))
    _require_plain_lookup(e, cls)
    member = in_class(e, cls, name)
    if inspect.ismemberdescriptor(member) and hasattr(cls, "__slots__"):
        return _read(e, ("in slot", id(target), name), partial(member.__get__, target))
    if not inspect.isdatadescriptor(member):
        own = in_instance(e, target, name)
        if own is not ABSENT:
            return e.constant(own, literal=target is math)
    return class_member(e, owner, cls, name)


def _of_a_class(e: Emitter, cls: type, name: str) -> Value:
    """Read an attribute of a class itself, unless that would run code of the program's."""
    _require_plain_lookup(e, type(cls))
    member = in_class(e, cls, name)
    in_metaclass = in_class(e, type(cls), name)
    is_computed = _is_computed(member) or _is_computed(in_metaclass) or isinstance(in_metaclass, property)
    if is_computed or (member is ABSENT and in_metaclass is ABSENT):
        raise Unsupported(f"{cls.__name__}.{name} is not compiled")
    return _read(e, ("of class", cls, name), partial(getattr, cls, name))


def _is_computed(member: Any) -> bool:
    """Whether reading this member from its class runs code of the program's."""
    if isinstance(member, classmethod):
        return isinstance(member.__func__, property)
    return is_handwritten(class_attribute(type(member), "__get__"))


def _require_plain_lookup(e: Emitter, cls: type) -> None:
    if not inspect.ismethoddescriptor(in_class(e, cls, "__getattribute__")):
        raise Unsupported(f"{cls.__name__} has its own __getattribute__", "read the attribute into a variable first")


def _read(e: Emitter, name: tuple[object, ...], lookup: partial[object]) -> Value:
    """Give what `lookup` finds as a constant, and watch it for changes under this name."""
    try:
        found = e.watch.read(name, lookup)
    except AttributeError as error:
        raise Unsupported(str(error)) from None
    return e.constant(found, literal=False)


@exact_errors
@native(getattr, Type, str)
def _of_a_value(e: Emitter, owner: Value, attribute: Value) -> Value:
    """Read an attribute of a value that exists only as the code runs: a record's field, or a member of its class."""
    name = name_of(attribute)
    if owner.type is NONE and not hasattr(None, name):
        e.raises(AttributeError)
    if isinstance(owner.type, Opaque):
        e.unpack_next_time(owner)
        raise Unsupported(f"a {owner.type} can only be passed on", "convert it in an earlier stage")

    cls = class_of(owner)
    if isinstance(owner.type, RecordType) and name in owner.type.names:
        member = in_class(e, cls, name)
        is_overridden = issubclass(cls, tuple) and type(member) is not _FieldGetter
        if not is_overridden:
            return owner.fields[list(owner.type.names).index(name)]
    return class_member(e, owner, cls, name)


def class_member(e: Emitter, owner: Value, cls: Any, name: str) -> Value:
    """Give the method, the constant or the property's result that a value has from its class."""
    member = in_class(e, cls, name)
    if type(member) is property:
        if in_class(e, cls, "__getattr__") is not ABSENT:  # Python calls that if the property raises AttributeError.
            e.has_unchecked_code = True
            with e.catching((UNCAUGHT,)):
                return e.call(member.fget, owner)
        return e.call(member.fget, owner)

    if isinstance(member, staticmethod | classmethod):
        return _of_a_class(e, cls, name)
    if member is not ABSENT and not hasattr(type(member), "__get__"):
        return e.constant(member, literal=False)

    if name == "_replace" and isinstance(member, FunctionType) and not is_handwritten(member):
        if is_handwritten(in_class(e, cls, "_make")):
            raise Unsupported(f"{cls.__name__} has its own _make")
        return Value(Method(replace_fields, owner.type), owner.words)
    if isinstance(member, FunctionType) or (overloads_of(member) and callable(member)):
        return Value(Method(member, storable(owner.type)), owner.words)
    if overloads_of(member):  # a builtin's own property, such as `date.year`
        return e.call(member, owner)

    if member is ABSENT and isinstance(owner.type, Scalar | WideInt):  # as for the 0 that an empty `sum` gives
        e.raises(AttributeError)
    raise Unsupported(f"{cls.__name__}.{name} is not compiled")
