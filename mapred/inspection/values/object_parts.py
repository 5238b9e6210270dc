"""Taking an object apart into the values that decide how it behaves."""

import copyreg
import gc
import io
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache
from types import CellType, FunctionType, GeneratorType, MemberDescriptorType, MethodType
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from mapred.batch.batch import Batch
from mapred.inspection.source.roles import role_of_attribute
from mapred.inspection.threads import hide_warnings_in_main_thread
from mapred.udf.functions import Function
from mapred.udf.user_modules import is_users


@dataclass
class CachePart:
    """A part of a value that a step may fill without changing any result."""

    content: object


class OpaqueObject(Exception):
    """An object does not show what it holds."""


_WITHOUT_DATA = {
    "_thread.RLock",
    "_thread.lock",
    "concurrent.futures._base.Executor",
    "logging.Handler",
    "logging.Logger",
    "mapred.api.context.Context",
    "mapred.udf.side_inputs.Borrowed",
    "mpi4py.MPI.Comm",
    "multiprocessing.pool.Pool",
    "multiprocessing.synchronize.SemLock",
    "os._Environ",  # What a function reads from it is watched.
    "tqdm.std.tqdm",
}
_BY_CLASS: dict[str, Callable[[Any], Iterable[object]]] = {
    "_contextvars.ContextVar": lambda variable: [variable.get(None)],
    "_hashlib.HASH": lambda state: [state.name, state.digest()],
    "_struct.Struct": lambda layout: [layout.format],
    "builtins.classmethod": lambda method: [method.__func__],
    "builtins.dict_items": list,
    "builtins.dict_keys": list,
    "builtins.dict_values": list,
    "builtins.mappingproxy": lambda mapping: [dict(mapping)],
    "builtins.memoryview": lambda view: [view.format, view.shape, view.tobytes()],
    "builtins.property": lambda attribute: [attribute.fget, attribute.fset, attribute.fdel],
    "builtins.staticmethod": lambda method: [method.__func__],
    "h5py._hl.dataset.Dataset": lambda array: [array.file, array.name],
    "h5py._hl.files.File": lambda file: [file.filename],
    "h5py._hl.group.Group": lambda group: [group.file, group.name],
    "mmap.mmap": lambda mapped: [np.frombuffer(mapped, np.uint8), mapped.tell()],
    "numpy.ufunc": lambda ufunc: [ufunc.__name__, *filter(callable, gc.get_referents(ufunc))],
    "numpy.vectorize": lambda function: [function.pyfunc, function.otypes, function.excluded, function.signature],
    "re.Match": lambda found: [found.re, found.string, found.span()],
    "weakref.ReferenceType": lambda reference: [reference()],
}
"""How to take apart what `copy` cannot, or not rightly. Knowing a class by its name saves importing its module."""
_LRU_CACHE: type[Any] = type(lru_cache(len))
_PLAIN_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")
_KEPT_BY_PYTHON = ("_abc_impl", "_value2member_map_", "_inverted_")


def parts_of(value: Any) -> Sequence[object]:
    """The values inside an object, but for its class. Raises OpaqueObject if it has others that cannot be reached."""
    cls: type = type(value)
    if isinstance(value, Function):
        return value.definition
    if isinstance(value, Batch):
        return [list(value)]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, _LRU_CACHE):
        entries = [each for each in gc.get_referents(value) if each is not vars(value)]
        return [value.__wrapped__, CachePart(entries)]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, threading.local):
        return [CachePart(dict(vars(value))), *attributes_of(value, stored={})]
    if isinstance(value, WeakKeyDictionary | WeakValueDictionary):
        return [CachePart(dict(value))]
    if isinstance(value, GeneratorType):
        frame = value.gi_frame
        held = [each for each in gc.get_referents(value) if each is not frame]
        if frame is None:  # The generator has ended.
            return []
        return [frame.f_lasti, *held]
    if isinstance(value, CellType):
        return _parts_of_cell(value)
    if isinstance(value, Enum):
        return attributes_of(value)
    if is_file(value):
        return _parts_of_file(value)
    take_apart = _BY_CLASS.get(_full_name(cls))
    if take_apart:
        return list(take_apart(value))
    if _is_plain_class(cls):
        return attributes_of(value)
    return _parts_as_copied(value)


@lru_cache(maxsize=1024)
def holds_no_data(cls: type) -> bool:
    """Whether instances of this class, like locks and loggers, cannot decide a result."""
    return is_a(cls, *_WITHOUT_DATA)


def is_a(cls: type, *names: str) -> bool:
    """Whether a class is or derives from one with any of these full names, whose module need not be loaded."""
    return not _names_of_bases(cls).isdisjoint(names)


@lru_cache(maxsize=1024)
def _names_of_bases(cls: type) -> frozenset[str]:
    return frozenset(map(_full_name, cls.__mro__))


def identity_of(value: Any) -> int:
    """The id of an object. A view of an array has the id of that array."""
    while issubclass(type(value), np.ndarray) and isinstance(value.base, np.ndarray):
        value = value.base
    return id(value)


def is_users_function(function: FunctionType) -> bool:
    """Whether a function was written in a module of the user's, or made by `eval`. `wraps` does not mislead this."""
    module = function.__globals__.get("__name__", "")
    return module not in sys.modules or is_users(module)


def is_file(value: object) -> bool:
    return isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO)


def label_of(value: Any) -> bytes:
    """How a class or a function is known: by its name and, if it is installed, by the version of its package."""
    module = str(value.__module__)
    return f"{module_label(module)} {value.__qualname__}".encode(errors="replace")


@lru_cache(maxsize=1024)
def module_label(module: str) -> str:
    """How a module is known: by its package if it is mapred's or the user's, and else by its name and version."""
    package = module.partition(".")[0]
    if package == "mapred" or is_users(module):
        return package
    namespace = getattr(sys.modules.get(package), "__dict__", {})
    return f"{module} {namespace.get('__version__', '')}"


def parts_of_class(cls: type) -> Sequence[object]:
    """The metaclass, the bases and the attributes of a class of the user's. Any other class has no parts."""
    if not is_users(cls.__module__):
        return []
    found = {name: value for name, value in vars(cls).items() if not name.startswith("__") or _is_method(value)}
    return [type(cls), cls.__bases__, *_by_role(cls, found)]


def parts_of_function(function: FunctionType) -> Sequence[object]:
    """The values that a function holds. The variables that a user's function reads are followed apart from this."""
    attributes = {name: value for name, value in vars(function).items() if not name.startswith("__")}
    wrapped = vars(function).get("__wrapped__")
    if is_users_function(function):
        return [function.__code__, wrapped, attributes]
    if "<locals>" in function.__code__.co_qualname:  # A library made it from what the user gave.
        return [wrapped, attributes, function.__defaults__, function.__kwdefaults__, function.__closure__]
    return [wrapped]


def attributes_of(value: Any, stored: dict[str, object] | None = None) -> list[object]:
    """The names and values of an object's slots, and of the attributes in its `__dict__`, unless those are given."""
    cls: type = type(value)
    if stored is None:
        stored = getattr(value, "__dict__", {})
    found = dict(stored)
    for name, slot in _slots(cls).items():
        with suppress(AttributeError):  # It is not set.
            found[name] = slot.__get__(value)
    if isinstance(value, defaultdict):
        found["default_factory"] = value.default_factory
    return _by_role(cls, found)


def _by_role(cls: type, attributes: dict[str, object]) -> list[object]:
    """Give the name and the value of each attribute in turn, without timers, and with the caches in a `CachePart`."""
    data: list[object] = []
    caches: list[object] = []
    for name, value in attributes.items():
        role = role_of_attribute(cls, name)
        if role == "cache" and not isinstance(value, cached_property | MemberDescriptorType):
            caches += [name.encode(), value]
        elif role != "timer" and name not in _KEPT_BY_PYTHON:
            data += [name.encode(), value]
    return [*data, CachePart(caches)] if caches else data


@lru_cache(maxsize=1024)
def _slots(cls: type) -> dict[str, MemberDescriptorType]:
    declaring = [base for base in cls.__mro__ if "__slots__" in vars(base)]
    return {
        name: slot for base in declaring for name, slot in vars(base).items() if isinstance(slot, MemberDescriptorType)
    }


@lru_cache(maxsize=1024)
def _is_plain_class(cls: type) -> bool:
    """Whether an instance is nothing but its attributes, whatever its `__getstate__` leaves out."""
    if not all(is_users(base.__module__) or _full_name(base) in _PLAIN_BASES for base in cls.__mro__):
        return False
    files = (getattr(sys.modules.get(base.__module__), "__file__", None) or "" for base in cls.__mro__)
    return not any(file.endswith((".so", ".pyd")) for file in files)


@lru_cache(maxsize=1024)
def is_only_its_dict(cls: type) -> bool:
    """Whether an instance is nothing but its class and its `__dict__`."""
    return _is_plain_class(cls) and bool(cls.__dictoffset__) and not _slots(cls)


def _is_method(value: object) -> bool:
    return isinstance(value, FunctionType | classmethod | staticmethod | property | _LRU_CACHE)


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _parts_of_cell(cell: CellType) -> list[object]:
    with suppress(ValueError):  # It is not set.
        return [cell.cell_contents]
    return []


def _parts_of_file(file: Any) -> list[object]:
    """Give the name and the position of a file that is read. Its content is watched from when it is opened."""
    if file.closed or not file.readable():
        return []
    try:
        return [file.name, os.lseek(file.fileno(), 0, os.SEEK_CUR), file.tell()]
    except (OSError, AttributeError):
        raise OpaqueObject from None


def _parts_as_copied(value: Any) -> list[object]:
    """Give the values that `copy` would make another object from. It raises OpaqueObject if `copy` cannot."""
    try:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        with hide_warnings_in_main_thread():
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            module = module_label(str(getattr(value, "__module__", "")))
            return [f"{module} {recipe}".encode(), getattr(value, "__wrapped__", None)]
        padded = (*recipe, None, None, None)  # The last three parts are optional.
        maker, arguments, state, items, pairs = padded[:5]
        parts = [maker, arguments, list(items or ()), list(pairs or ())]
    except Exception:
        raise OpaqueObject from None

    is_own_dict = type(state) is dict and state.keys() == getattr(value, "__dict__", {}).keys()
    if is_users(type(value).__module__):
        other_state = None if is_own_dict else state
        return [*parts, other_state, *attributes_of(value)]
    if is_own_dict and state:
        return [*parts, *_by_role(type(value), state)]
    return [*parts, state]
