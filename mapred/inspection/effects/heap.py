"""The objects that one function can reach, and what their attributes and items may stand for.

No code of the user's runs here, not even a property.
"""

from abc import ABC, abstractmethod
from collections import ChainMap, UserDict, UserList, defaultdict
from contextlib import suppress
from functools import cached_property, partial
from inspect import getattr_static
from types import BuiltinMethodType, MemberDescriptorType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from mapred.inspection.effects.changes import EffectRecorder
from mapred.inspection.effects.real_values import (
    COMMUNICATOR,
    CONTEXT,
    SAMPLE_SIZE,
    has_owner,
    is_inert,
    is_users_method,
    numbers_its_keys,
    sample_of,
    stored_in,
)
from mapred.inspection.effects.things import (
    ANY,
    CACHE,
    NOTHING,
    UNKNOWN,
    Arguments,
    Bound,
    Library,
    Made,
    Outside,
    ReachedBy,
    Thing,
    Things,
    class_of,
    only,
    union,
)
from mapred.inspection.source.roles import role_of_attribute
from mapred.inspection.values.free_variables import is_users_module
from mapred.inspection.values.object_parts import is_a
from mapred.udf.closure import Closure
from mapred.udf.functions import Function
from mapred.udf.side_inputs import Borrowed, unborrowed
from mapred.udf.user_modules import is_users
from mapred.udf.variables import Variable


class AbstractHeap(EffectRecorder, ABC):
    """The objects of one closure: the real ones outside it, and those that a call makes. Its subclass follows calls."""

    def __init__(self, closure: Closure) -> None:
        super().__init__()
        self.version = 0
        """A number that grows whenever a made object comes to hold more."""
        self._bindings = {variable.key: value for variable, value in closure.bindings}
        self._borrowed = set(map(id, closure.borrowed))
        self._outside: dict[tuple[int, ReachedBy], Outside] = {}
        self._made: dict[object, Made] = {}

    @abstractmethod
    def call(self, callees: Things, arguments: Arguments, site: object) -> Things:
        """Follow a call, and give what it may return. Its `site` stands for the objects that it makes."""

    def variable(self, variable: Variable, name: str) -> Things:
        """Give what stands for the value that a variable has while the closure runs."""
        return self.root(self._bindings.get(variable.key, variable.get()), name)

    def root(self, value: object, name: str) -> Things:
        """Give what stands for an outside value that a message knows by this name."""
        return self.outside(value, ReachedBy(name, id(value)))

    def outside(self, value: Any, origin: ReachedBy) -> Things:
        """Give what stands for a real value. A wrapper, a bound method and a `partial` are taken apart."""
        cls = type(value)
        if cls is Borrowed or id(value) in self._borrowed:
            origin = origin._replace(is_borrowed=True)
            value = unborrowed(value)
            cls = type(value)
        if is_inert(value):
            return NOTHING

        if issubclass(cls, Function):
            return self.outside(value.signature.function, origin)
        if cls is partial:
            positional = tuple(self.root(each, "an argument of a partial") for each in value.args)
            variables = [Variable(name, value.keywords) for name in list(value.keywords)]
            keywords = tuple((each.name, self.variable(each, f"the side input {each.name}")) for each in variables)
            return only(Bound(self.outside(value.func, origin), positional, keywords))
        if cls in (MethodType, BuiltinMethodType, MethodWrapperType) and has_owner(value):
            owners = self.outside(value.__self__, origin)
            if cls is MethodType and is_users_method(value.__func__):
                return only(Bound(self.outside(value.__func__, origin), positional=(owners,)))
            return union(self._library_member(owner, value.__name__) for owner in owners)
        return only(self._outside.setdefault((id(value), origin), Outside(value, origin)))

    def make(self, site: object, cls: type, items: Things = NOTHING) -> Made:
        """Give the thing for all objects of a class that are made at one site. They may now hold these items too."""
        made = self._made.setdefault((site, cls), Made(cls))
        self.store(only(made), ANY, items)
        return made

    def store(self, holders: Things, key: object, things: Things) -> None:
        """Assign to an item or an attribute."""
        for holder in holders:
            if isinstance(holder, Made):
                held = holder.parts.get(key, NOTHING)
                holder.parts[key] = held | things
                if not things <= held:
                    self.version += 1
            elif isinstance(holder, Outside) and holder.value is not CACHE:
                self.change(only(holder))

    def copy_items(self, copy: Things, originals: Things) -> None:
        """Put the items of some containers into another. Those of a small dict keep their names."""
        for original in originals:
            if isinstance(original, Made):
                for key in list(original.parts):
                    self.store(copy, key, original.parts[key])
                continue
            keys: list[object] = [ANY]
            if isinstance(original, Outside) and class_of(original) is dict and 0 < len(original.value) < SAMPLE_SIZE:
                keys = [key if type(key) is str else ANY for key in list(original.value)]
            for key in dict.fromkeys(keys):
                self.store(copy, key, self._items(original, key))

    def set_attribute(self, holders: Things, name: object, things: Things) -> None:
        """Assign to an attribute. That changes an outside object, unless the attribute is a cache."""
        for holder in holders:
            if not isinstance(holder, Outside) or not isinstance(name, str):
                self.store(only(holder), name, things)
            elif class_of(holder) is ModuleType:
                self.rebind(Variable(name, vars(holder.value)))
            elif role_of_attribute(_namespace_of(holder), name) != "cache":
                self.change(self.outside(holder.value, _origin_of_attribute(holder, name)))

    def attribute(self, things: Things, name: str) -> Things:
        """Give what the attribute with this name may stand for, on any of these objects."""
        return union(self._attribute(thing, name) for thing in things)

    def _attribute(self, thing: Thing, name: str) -> Things:
        if not isinstance(thing, Outside | Made):
            return only(Library(name))
        if name == "__class__":
            return self.root(class_of(thing), f"the class {class_of(thing).__name__}")
        if isinstance(thing, Outside):
            return self._outside_attribute(thing, name)
        if name in thing.parts:
            return thing.parts[name]
        return self.member(thing, name, thing.cls.__mro__)

    def _outside_attribute(self, thing: Outside, name: str) -> Things:
        value = thing.value
        cls = type(value)
        if value is UNKNOWN or value is CACHE:
            return self.outside(UNKNOWN, thing.origin) | only(Library(name, thing))
        if name == "__dict__":
            with suppress(AttributeError):  # An expression may stand for several objects, of which only some have one.
                return self.outside(object.__getattribute__(value, name), thing.origin)
            return NOTHING
        if issubclass(cls, ModuleType):
            if name not in vars(value) and not is_users_module(value):
                return only(Library(name, module=value.__name__))
            return self.variable(Variable(name, vars(value)), f"the variable {value.__name__}.{name}")
        if issubclass(cls, np.ndarray) and name in ("T", "mT", "flat", "real", "imag", "data", "mask"):
            return only(thing)

        origin = _origin_of_attribute(thing, name)
        namespace = _namespace_of(thing)
        is_computed = isinstance(getattr_static(namespace, name, None), cached_property)
        if not is_computed and role_of_attribute(namespace, name) == "cache":
            return self.outside(CACHE, origin)
        if not is_computed and namespace is not value and name in stored_in(value):
            return self.outside(stored_in(value)[name], origin)
        return self.member(thing, name, namespace.__mro__)

    def member(self, thing: Outside | Made, name: str, classes: tuple[type, ...]) -> Things:
        """Give the attribute that an object gets from the first of these classes that has it."""
        home = next((cls for cls in classes if name in vars(cls)), None)
        if home is None:
            return self.special(only(thing), "__getattr__") | self._library_member(thing, name)

        found = vars(home)[name]
        origin = ReachedBy(f"the attribute {home.__name__}.{name}", id(found))
        is_class = issubclass(class_of(thing), type)
        if isinstance(found, MemberDescriptorType) or type(found).__name__ == "_tuplegetter":
            if isinstance(thing, Outside) and not is_class:
                with suppress(AttributeError):  # The slot is not set.
                    return self.outside(found.__get__(thing.value), _origin_of_attribute(thing, name))
            return NOTHING
        if not is_users(home.__module__):
            return self._library_member(thing, name)

        if isinstance(found, staticmethod):
            return self.outside(found.__func__, origin)
        if isinstance(found, classmethod):
            cls = self.root(_namespace_of(thing), f"the class {home.__name__}")
            return only(Bound(self.outside(found.__func__, origin), positional=(cls,)))
        as_self = Arguments(positional=(only(thing),))
        if isinstance(found, property):
            return self.call(self.outside(found.fget, origin), as_self, site=found)
        if isinstance(found, cached_property):
            given = self.call(self.outside(found.func, origin), as_self, site=found)
            if isinstance(thing, Outside):
                given |= self.outside(UNKNOWN, _origin_of_attribute(thing, name))
            return given
        if hasattr(type(found), "__get__") and not is_class:
            return only(Bound(self.outside(found, origin), positional=(only(thing),)))
        return self.outside(found, origin)

    def _library_member(self, thing: Thing, name: str) -> Things:
        """Give an attribute that a library defines. Most uses of a Context's or a communicator's are obstacles."""
        assert isinstance(thing, Outside | Made)
        cls = class_of(thing)
        if is_a(cls, CONTEXT) and name in ("rank", "comm"):
            self.obstacles.add(f"reads ctx.{name}, which differs between ranks")
        elif is_a(cls, COMMUNICATOR) and name in ("rank", "Get_rank"):
            self.obstacles.add("reads the number of its rank")
        elif is_a(cls, COMMUNICATOR) and name not in ("size", "Get_size", "Abort"):
            self.consume(only(thing))
        if is_a(cls, CONTEXT, COMMUNICATOR):
            return NOTHING
        return only(Library(name, thing))

    def special(self, things: Things, name: str, *arguments: Things) -> Things:
        """Call a special method of the user's, on the objects that have it, and give what it may return."""
        given = NOTHING
        for thing in things:
            classes = class_of(thing).__mro__
            is_defined = any(name in vars(cls) and is_users(cls.__module__) for cls in classes)
            if is_defined and isinstance(thing, Outside | Made):
                given |= self.call(self.member(thing, name, classes), Arguments(arguments), site=name)
        return given

    def iterated(self, things: Things) -> Things:
        """Loop over these objects, and give what the loop may get."""
        self.consume(things)
        iterators = self.special(things, "__iter__")
        rows = union(self.view(thing, axes=1) for thing in things)
        return self.items(things | iterators) | self.special(things | iterators, "__next__") | rows

    def items(self, things: Things, key: object = ANY) -> Things:
        """What these containers may hold under a key."""
        return union(self._items(thing, key) for thing in things)

    def _items(self, thing: Thing, key: object) -> Things:
        if isinstance(thing, Made):
            if key is not ANY and key in thing.parts:
                return thing.parts[key] | thing.parts[ANY]
            return union(thing.parts.values())
        if not isinstance(thing, Outside):
            return NOTHING
        value = thing.value
        cls = type(value)
        if value is UNKNOWN or value is CACHE:
            return self.outside(UNKNOWN, thing.origin)
        if issubclass(cls, UserDict | UserList | ChainMap):
            return self.items(self.outside(stored_in(value).get("data", UNKNOWN), thing.origin), key)
        if issubclass(cls, dict) and key is not ANY and dict.__contains__(value, key):
            return self.outside(dict.__getitem__(value, key), thing.origin)
        if cls in (list, tuple) and isinstance(key, int) and key < len(value):
            return self.outside(value[key], thing.origin)
        return union(self.outside(item, thing.origin) for item in sample_of(value))

    def subscript(self, things: Things, key: object, indices: list[Things]) -> Things:
        """Give what `things[...]` may stand for. `indices` has the index of each axis, and `key` its literal value."""
        classes_by_axis = [set(map(class_of, index)) for index in indices]
        # NumPy copies for an index that is a list or an array. A slice keeps its axis.
        is_copied = any(classes and classes <= {list, np.ndarray} for classes in classes_by_axis)
        axes = sum(slice not in classes for classes in classes_by_axis)

        given = self.special(things, "__getitem__") | self.special(things, "__missing__")
        for thing in things:
            cls = class_of(thing)
            if isinstance(thing, Outside) and issubclass(cls, defaultdict) and numbers_its_keys(thing.value):
                self.change(only(thing))
            if is_copied and (cls is object or issubclass(cls, np.ndarray)):
                continue
            if not axes and isinstance(thing, Made) and cls is np.ndarray:
                given |= only(thing)
            elif not axes and cls in (list, tuple):
                given |= only(self.make(thing, list, self.items(only(thing))))
            else:
                given |= self._items(thing, key) | self.view(thing, axes)
        return given

    def view(self, thing: Thing, axes: int) -> Things:
        """The part of an outside array that is left when so many axes are indexed, unless that is a number."""
        if not isinstance(thing, Outside) or not issubclass(class_of(thing), np.ndarray):
            return NOTHING
        array = np.asarray(thing.value)
        if array.dtype.names or not axes or not array.size:
            return only(thing)
        if axes >= array.ndim:
            return NOTHING
        return self.outside(array[(0,) * axes], thing.origin)


def _namespace_of(thing: Outside | Made) -> type:
    """The class in which the attributes of an object are looked up. For a class, that is the class itself."""
    if isinstance(thing, Outside) and issubclass(class_of(thing), type):
        cls: type = thing.value
        return cls
    return class_of(thing)


def _origin_of_attribute(holder: Outside, name: str) -> ReachedBy:
    """How an attribute was reached: by its own name if the callable object holds it, and else as its holder was."""
    if holder.origin.name == "its object":
        return holder.origin._replace(name=f"the attribute {name}")
    return holder.origin
