"""The objects that one function can reach: their attributes and items, and which of them it changes.

No code of the user's runs here, not even a property.
"""

import sys
from abc import ABC, abstractmethod
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cached_property, partial
from inspect import getattr_static
from io import IOBase
from itertools import islice
from numbers import Number
from pathlib import PurePath
from types import BuiltinMethodType, MappingProxyType, MemberDescriptorType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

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
from mapred.inspection.values.fingerprints import ATOMS
from mapred.inspection.values.free_variables import is_users_module
from mapred.inspection.values.object_parts import holds_no_data, identity_of, is_a
from mapred.inspection.values.shared_generators import module_of_generator
from mapred.metrics.counters import Counter
from mapred.udf.closure import Closure
from mapred.udf.functions import Function
from mapred.udf.side_inputs import Borrowed, unborrowed
from mapred.udf.user_modules import is_users
from mapred.udf.variables import UNSET, Variable

CONTAINERS = (list, tuple, dict, set, frozenset, deque, MappingProxyType, UserDict, UserList, ChainMap)
COMMUNICATOR = "mpi4py.MPI.Comm"
GENERATORS = ("random.Random", "numpy.random._generator.Generator", "numpy.random.mtrand.RandomState")
_CONTEXT = "mapred.api.context.Context"
_CANNOT_CHANGE = (type(None), Number, str, bytes, range, date, PurePath, Counter)
_LOOKED_AT = 256  # So many items of a container stand for all,
_OF_A_CLASS = 8  # and so many of those for the others of their class, unless they can be called.


class AbstractHeap(ABC):
    """What is known of the objects of one closure."""

    def __init__(self, closure: Closure) -> None:
        self.obstacles: set[str] = set()
        self.changed: dict[object, str] = {}
        """What a message calls each variable and object that is changed, by the variable's key or the object's id."""
        self.drawn: set[str] = set()
        """The modules whose shared generators it draws from."""
        self.seeded: set[str] = set()
        self.version = 0
        """It grows whenever a made object comes to hold more."""
        self._bindings = {variable.key: value for variable, value in closure.bindings}
        self._borrowed = set(map(id, closure.borrowed))
        self._outside: dict[tuple[int, ReachedBy], Outside] = {}
        self._made: dict[object, Made] = {}

    @abstractmethod
    def call(self, callees: Things, arguments: Arguments, site: object) -> Things:
        """What a call may give. Its `site` stands for the objects that it makes."""

    def variable(self, variable: Variable, name: str) -> Things:
        """The value that a variable has while the closure runs."""
        return self.root(self._bindings.get(variable.key, variable.get()), name)

    def root(self, value: object, name: str) -> Things:
        """An outside value that a message knows by this name."""
        return self.outside(value, ReachedBy(name, id(value)))

    def outside(self, value: Any, origin: ReachedBy) -> Things:
        """What stands for a real value. A wrapper, a bound method and a `partial` are taken apart."""
        cls = type(value)
        if cls is Borrowed or id(value) in self._borrowed:
            origin = origin._replace(is_borrowed=True)
            value = unborrowed(value)
            cls = type(value)
        if _is_inert(value):
            return NOTHING
        if issubclass(cls, Function):
            return self.outside(value.signature.function, origin)
        if cls is partial:
            positional = tuple(self.root(each, "an argument of a partial") for each in value.args)
            variables = [Variable(name, value.keywords) for name in list(value.keywords)]
            keywords = tuple((each.name, self.variable(each, f"the side input {each.name}")) for each in variables)
            return only(Bound(self.outside(value.func, origin), positional, keywords))
        if cls in (MethodType, BuiltinMethodType, MethodWrapperType) and _has_owner(value):
            owners = self.outside(value.__self__, origin)
            if cls is MethodType and _is_users_method(value.__func__):
                return only(Bound(self.outside(value.__func__, origin), (owners,)))
            return union(self._library_member(owner, value.__name__) for owner in owners)
        return only(self._outside.setdefault((id(value), origin), Outside(value, origin)))

    def make(self, site: object, cls: type, items: Things = NOTHING) -> Made:
        """The objects of a class that are made at one site, which may now hold these items too."""
        made = self._made.setdefault((site, cls), Made(cls))
        self.store(only(made), ANY, items)
        return made

    def store(self, holders: Things, key: object, things: Things) -> None:
        """Assign to an item or an attribute."""
        for holder in holders:
            if isinstance(holder, Made):
                held = holder.parts.get(key, NOTHING)
                holder.parts[key] = held | things
                self.version += not things <= held
            elif isinstance(holder, Outside) and holder.value is not CACHE:
                self.change(only(holder))

    def copy_items(self, copy: Things, originals: Things) -> None:
        """Put the items of some containers into another. Those of a small dict keep their names."""
        for original in originals:
            keys: list[object] = [ANY]
            if isinstance(original, Made):
                keys = list(original.parts)
            elif isinstance(original, Outside) and class_of(original) is dict and 0 < len(original.value) < _LOOKED_AT:
                keys = [key if type(key) is str else ANY for key in list(original.value)]
            for key in dict.fromkeys(keys):
                if isinstance(original, Made):
                    self.store(copy, key, original.parts[key])
                else:
                    self.store(copy, key, self._items(original, key))

    def set_attribute(self, holders: Things, name: object, things: Things) -> None:
        for holder in holders:
            if not isinstance(holder, Outside) or not isinstance(name, str):
                self.store(only(holder), name, things)
            elif class_of(holder) is ModuleType:
                self.rebind(Variable(name, vars(holder.value)))
            elif role_of_attribute(_namespace_of(holder), name) != "cache":
                self.change(self.outside(holder.value, _origin_of_attribute(holder, name)))

    def rebind(self, variable: Variable) -> None:
        name = f"the variable {variable.name}"
        self.changed[variable.key] = name
        self.obstacles.add(f"changes {name}; use a Counter, or give the value as a result")

    def change(
        self, things: Things, obstacle: str = "changes {}; change a copy, or give the value as a result"
    ) -> None:
        for thing in things:
            if isinstance(thing, Outside) and class_of(thing) not in (tuple, frozenset):
                self.obstacles.add(obstacle.format(thing.origin.name))
                if thing.value is not UNKNOWN and thing.value is not CACHE:
                    self.changed[identity_of(thing.value)] = thing.origin.name
                self.changed[thing.origin.root] = thing.origin.name

    def consume(self, things: Things) -> None:
        """Use objects in any way, which moves a file, an iterator or a random generator on."""
        for thing in things:
            if not isinstance(thing, Outside):
                continue
            cls = class_of(thing)
            module = module_of_generator(thing.value)
            if module:
                self.drawn.add(module.__name__)
            elif is_a(cls, *GENERATORS):
                self.change(only(thing), "draws from {}; make a generator in the call, with a seed from the record")
            elif issubclass(cls, IOBase):
                self.change(only(thing), "uses the open file in {}; open the file in the call")
            elif issubclass(cls, Iterator):
                self.change(only(thing), "takes items from {}, which is an iterator; look them up in a list")
            elif is_a(cls, COMMUNICATOR):
                self.obstacles.add(f"uses the communicator in {thing.origin.name}")

    def attribute(self, things: Things, name: str) -> Things:
        return union(self._attribute(thing, name) for thing in things)

    def _attribute(self, thing: Thing, name: str) -> Things:
        if not isinstance(thing, Outside | Made):
            return only(Library(name))
        if name == "__class__":
            return self.root(class_of(thing), f"the class {class_of(thing).__name__}")
        if isinstance(thing, Made):
            if name in thing.parts:
                return thing.parts[name]
            return self.member(thing, name, thing.cls.__mro__)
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
        """An attribute that an object gets from the first of these classes that has it."""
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
            return only(Bound(self.outside(found.__func__, origin), (cls,)))
        if isinstance(found, property):
            return self.call(self.outside(found.fget, origin), Arguments((only(thing),)), found)
        if isinstance(found, cached_property):
            given = self.call(self.outside(found.func, origin), Arguments((only(thing),)), found)
            if isinstance(thing, Outside):
                given |= self.outside(UNKNOWN, _origin_of_attribute(thing, name))
            return given
        if hasattr(type(found), "__get__") and not is_class:
            return only(Bound(self.outside(found, origin), (only(thing),)))
        return self.outside(found, origin)

    def _library_member(self, thing: Thing, name: str) -> Things:
        assert isinstance(thing, Outside | Made)
        cls = class_of(thing)
        if is_a(cls, _CONTEXT) and name in ("rank", "comm"):
            self.obstacles.add(f"reads ctx.{name}, which differs between ranks")
        elif is_a(cls, COMMUNICATOR) and name in ("rank", "Get_rank"):
            self.obstacles.add("reads the number of its rank")
        elif is_a(cls, COMMUNICATOR) and name not in ("size", "Get_size", "Abort"):
            self.consume(only(thing))
        if is_a(cls, _CONTEXT, COMMUNICATOR):
            return NOTHING
        return only(Library(name, thing))

    def special(self, things: Things, name: str, *arguments: Things) -> Things:
        """What a special method of the user's gives, for the objects that have one."""
        given = NOTHING
        for thing in things:
            classes = class_of(thing).__mro__
            is_defined = any(name in vars(cls) and is_users(cls.__module__) for cls in classes)
            if is_defined and isinstance(thing, Outside | Made):
                given |= self.call(self.member(thing, name, classes), Arguments(arguments), name)
        return given

    def iterated(self, things: Things) -> Things:
        """What a loop over these objects may get."""
        self.consume(things)
        iterators = self.special(things, "__iter__")
        rows = union(self.view(thing, 1) for thing in things)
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
        return union(self.outside(item, thing.origin) for item in _sample_of(value))

    def subscript(self, things: Things, key: object, indices: list[Things]) -> Things:
        """What `things[...]` may be. There are `indices` for each axis."""
        classes = [set(map(class_of, index)) for index in indices]
        is_copied = any(some and some <= {list, np.ndarray} for some in classes)
        axes = sum(slice not in some for some in classes)
        given = self.special(things, "__getitem__") | self.special(things, "__missing__")
        for thing in things:
            cls = class_of(thing)
            if isinstance(thing, Outside) and issubclass(cls, defaultdict) and _numbers_its_keys(thing.value):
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


def stored_in(value: object) -> dict[str, Any]:
    """The `__dict__` of an object, or an empty one."""
    with suppress(AttributeError):
        return dict(object.__getattribute__(value, "__dict__"))
    return {}


def _is_inert(value: object) -> bool:
    """Whether nothing that is done to a value can reach a result, as with a number, a lock or a logger."""
    cls: type = type(value)
    if value is UNSET or (issubclass(cls, _CANNOT_CHANGE) and not is_users(cls.__module__)):
        return True
    if any(value is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        return True
    return holds_no_data(cls) and not is_a(cls, _CONTEXT, COMMUNICATOR, "os._Environ")


def _has_owner(method: Any) -> bool:
    return method.__self__ is not None and type(method.__self__) is not ModuleType


def _is_users_method(function: object) -> bool:
    return is_users(str(getattr(function, "__module__", "")))


def _namespace_of(thing: Outside | Made) -> type:
    """The class in which the attributes of an object are looked up. For a class, that is the class itself."""
    if isinstance(thing, Outside) and issubclass(class_of(thing), type):
        cls: type = thing.value
        return cls
    return class_of(thing)


def _origin_of_attribute(holder: Outside, name: str) -> ReachedBy:
    if holder.origin.name == "its object":
        return holder.origin._replace(name=f"the attribute {name}")
    return holder.origin


def _numbers_its_keys(table: defaultdict[Any, Any]) -> bool:
    """Whether the default of a missing key may depend on the keys before it, as with `lambda: len(table)`."""
    factory: Any = table.default_factory
    if hasattr(factory, "__code__"):
        return not {"len", "next"}.isdisjoint(factory.__code__.co_names)
    return getattr(factory, "__name__", "") in ("__len__", "__next__")


def _sample_of(container: Any) -> list[object]:
    """Some items of a container that stand for all that it holds, or may come to hold."""
    cls = type(container)
    if issubclass(cls, dict):
        container = dict.values(container)
    elif cls is MappingProxyType:
        container = container.values()
    elif issubclass(cls, np.ndarray) and container.dtype == object:
        container = container.flat
    elif not issubclass(cls, CONTAINERS):
        return []
    bases = [base for base in type(container).__mro__ if not is_users(base.__module__)]
    base: Any = next(base for base in bases if "__iter__" in vars(base))
    items = list(islice(base.__iter__(container), _LOOKED_AT))
    by_class: defaultdict[type, list[object]] = defaultdict(list)
    for item in items:
        if type(item) not in ATOMS and (callable(item) or len(by_class[type(item)]) < _OF_A_CLASS):
            by_class[type(item)].append(item)
    if not by_class and len(items) in (0, _LOOKED_AT):
        return [UNKNOWN]
    return [item for some in by_class.values() for item in some]
