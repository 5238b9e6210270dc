"""Looking at and into the real objects that a function can reach, without running any code of the user's."""

import sys
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from contextlib import suppress
from datetime import date
from itertools import islice
from numbers import Number
from pathlib import PurePath
from types import MappingProxyType, ModuleType
from typing import Any

import numpy as np

from mapred.inspection.effects.things import UNKNOWN
from mapred.inspection.values.fingerprints import ATOMS
from mapred.inspection.values.object_parts import holds_no_data, is_a
from mapred.metrics.counters import Counter
from mapred.udf.user_modules import is_users
from mapred.udf.variables import UNSET

CONTAINERS = (list, tuple, dict, set, frozenset, deque, MappingProxyType, UserDict, UserList, ChainMap)
COMMUNICATOR = "mpi4py.MPI.Comm"
GENERATORS = ("random.Random", "numpy.random._generator.Generator", "numpy.random.mtrand.RandomState")
CONTEXT = "mapred.api.context.Context"
_CANNOT_CHANGE = (type(None), Number, str, bytes, range, date, PurePath, Counter)
SAMPLE_SIZE = 256
"""So many items of a container stand for all."""
_MOST_OF_A_CLASS = 8  # So many of those stand for the others of their class, unless they can be called.


def stored_in(value: object) -> dict[str, Any]:
    """The `__dict__` of an object, or an empty one."""
    with suppress(AttributeError):
        return dict(object.__getattribute__(value, "__dict__"))
    return {}


def is_inert(value: object) -> bool:
    """Whether nothing that is done to a value can reach a result, as with a number, a lock or a logger."""
    cls: type = type(value)
    if value is UNSET or (issubclass(cls, _CANNOT_CHANGE) and not is_users(cls.__module__)):
        return True
    if any(value is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        return True
    return holds_no_data(cls) and not is_a(cls, CONTEXT, COMMUNICATOR, "os._Environ")


def has_owner(method: Any) -> bool:
    """Whether a method is bound to an object. A builtin function is bound to its module, which does not count."""
    return method.__self__ is not None and type(method.__self__) is not ModuleType


def is_users_method(function: object) -> bool:
    return is_users(str(getattr(function, "__module__", "")))


def numbers_its_keys(table: defaultdict[Any, Any]) -> bool:
    """Whether the default of a missing key may depend on the keys before it, as with `lambda: len(table)`."""
    factory: Any = table.default_factory
    if hasattr(factory, "__code__"):
        return not {"len", "next"}.isdisjoint(factory.__code__.co_names)
    return getattr(factory, "__name__", "") in ("__len__", "__next__")


def sample_of(container: Any) -> list[object]:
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

    # A library's `__iter__` is used, as the user's must not run.
    bases = [base for base in type(container).__mro__ if not is_users(base.__module__)]
    base: Any = next(base for base in bases if "__iter__" in vars(base))
    items = list(islice(base.__iter__(container), SAMPLE_SIZE))

    by_class: defaultdict[type, list[object]] = defaultdict(list)
    for item in items:
        if type(item) not in ATOMS and (callable(item) or len(by_class[type(item)]) < _MOST_OF_A_CLASS):
            by_class[type(item)].append(item)
    if not by_class and len(items) in (0, SAMPLE_SIZE):
        return [UNKNOWN]
    return [item for of_class in by_class.values() for item in of_class]
