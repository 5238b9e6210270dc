"""Fingerprints of Python values, which are alike in another process only if the values are equal.

The order of a set does not count, as it differs between processes.
"""

import marshal
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from mapred.inspection.described import Described
from mapred.inspection.values import object_parts
from mapred.inspection.values.object_parts import CachePart, OpaqueObject
from mapred.inspection.values.shared_generators import module_of_generator
from mapred.metrics.counters import Counter

ATOMS = {type(None), bool, int, float, str, bytes}
_END = b"end"  # It follows the parts of an object, whose number grows when its caches are filled.
_AT_ONCE = 1 << 16
_PARTS_FOR_ORDER = 200  # So many parts of a set's member decide its place among the others.


class Inspection:
    """A value's fingerprint, and what the value refers to outside itself."""

    def __init__(self, value: object) -> None:
        self.functions: list[FunctionType] = []
        """The user's functions in the value. The variables that those read are no part of the fingerprint."""
        self.modules: list[ModuleType] = []
        self.described: list[Described] = []
        self.counters: list[Counter] = []
        self.paths: list[str] = []
        self.constants: list[str] = []
        """The strings in the code of the value's functions."""
        self.files: list[Any] = []
        """The open files in the value."""
        self.opaque = ""
        """The class of the first object in the value that cannot be compared."""
        self.is_strict = False
        """Whether the value has floats or the order of a dict, which may change with the number of ranks."""
        self.size = 0
        """How many parts were visited one by one, or had to be sorted."""
        self.may_hold_caches = False
        """Whether the value has caches, or objects that may get some."""
        self._caches: list[object] = []
        self._runs_with_strings: list[Sequence[object]] = []
        self._objects: dict[int, tuple[int, object]] = {}
        """Each object in the value by its id, with its number. They are held, so that no id is used again."""
        self.digest = self._walk(value)

    @property
    def strings(self) -> list[str]:
        return [atom for run in self._runs_with_strings for atom in run if type(atom) is str]

    def digest_of_caches(self) -> str:
        """The fingerprint of the caches in the value, which `digest` leaves out. It is empty if there are none."""
        opaque = self.opaque  # What a cache holds follows from its function, which is compared.
        digests = []
        while self._caches:
            caches = self._caches
            self._caches = []
            digests.append(self._walk(caches))
        self.opaque = opaque
        return xxh3_128(" ".join(digests).encode()).hexdigest() if digests else ""

    def release(self) -> None:
        """Let go of the value's parts, some of which were copied to be looked at."""
        self._objects = {}
        self._runs_with_strings = []

    def _walk(self, value: object) -> str:
        """Visit a value and all that is inside it, depth first, and give their digest."""
        self._state = xxh3_128()
        pending = [value]  # A stack, as values may nest deeper than calls can.
        while pending:
            pending += reversed(self._visit(pending.pop()))
            self.size += 1
        return self._state.hexdigest()

    def _add(self, *atoms: object) -> None:
        self._state.update(marshalled(atoms))

    def _visit(self, value: Any) -> Sequence[object]:
        """Take in a value, and give those inside it."""
        kind: type = type(value)
        if kind in ATOMS:
            return self._items([value])
        if kind is tuple:
            self._add("tuple")
            return self._items(value)
        if kind is CachePart:
            self._caches.append(value.content)
            self.may_hold_caches = True
            return ()
        if object_parts.holds_no_data(kind):
            self._add("no data")
            return ()
        if isinstance(value, PurePath):
            self._add("Path", str(value))
            self.paths.append(str(value))
            return ()
        if isinstance(value, np.generic):
            self._add("scalar")
            return self._array(np.asarray(value))
        if id(value) in self._objects:
            self._add("again", self._objects[id(value)][0])
            return ()
        self._objects[id(value)] = len(self._objects), value
        self._add(kind.__name__)
        return self._object(value)

    def _object(self, value: Any) -> Sequence[object]:
        """Take in an object that is met for the first time, and give the values inside it."""
        kind = type(value)
        if kind is list:
            return self._items(value)
        if kind is dict:
            return self._dict(value)
        if kind in (np.ndarray, np.memmap):
            return self._array(np.asarray(value))
        if isinstance(value, set | frozenset):
            self.size += len(value)
            return [kind, in_order(value), *object_parts.attributes_of(value), _END]
        if isinstance(value, dict) and not isinstance(value, OrderedDict):
            return [kind, dict(dict.items(value)), *object_parts.attributes_of(value), _END]
        if isinstance(value, type | FunctionType | CodeType | ModuleType):
            return self._code(value)
        if isinstance(value, Described):
            self.described.append(value)
            return ()
        if isinstance(value, Counter):
            self.counters.append(value)
            return ()
        module = module_of_generator(value)
        if module:
            return [module]

        self.may_hold_caches = True
        if object_parts.is_file(value):
            self.files.append(value)
        try:
            parts = object_parts.parts_of(value)
        except OpaqueObject:
            self.opaque = self.opaque or f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
            return ()
        return [kind, *parts, _END]

    def _code(self, value: type | FunctionType | CodeType | ModuleType) -> Sequence[object]:
        """Take in a module, a code object, a class or a function, and give the values inside it."""
        if isinstance(value, ModuleType):
            self._add(value.__name__, object_parts.module_label(value.__name__))
            self.modules.append(value)
            return ()
        if isinstance(value, CodeType):
            texts = [each for each in value.co_consts if type(each) is str]
            self._add(value.co_code, value.co_exceptiontable, value.co_names, texts)
            self.constants += texts
            other_constants = tuple(None if type(each) is str else each for each in value.co_consts)
            return [other_constants]
        self._add(object_parts.label_of(value))
        if isinstance(value, type):
            return [*object_parts.parts_of_class(value), _END]
        if object_parts.is_users_function(value):
            self.functions.append(value)
        return object_parts.parts_of_function(value)

    def _items(self, items: Sequence[Any]) -> Sequence[object]:
        """Take in a sequence, and give the values left to visit. Atoms, or rows of atoms, are taken in at once."""
        kinds = set(map(type, items))
        if kinds <= ATOMS:
            self._add_atoms(items, kinds)
            return ()
        self._add(len(items))
        if len(kinds) > 1:
            return items
        row_class = kinds.pop()
        if not _is_row(row_class):
            return items

        cells = list(chain.from_iterable(items))
        kinds = set(map(type, cells))
        if kinds <= ATOMS:
            self._add("rows", list(map(len, items)))
            self._add_atoms(cells, kinds)
            return [row_class]
        return items

    def _add_atoms(self, atoms: Sequence[object], kinds: set[type]) -> None:
        self._state.update(marshalled(atoms))
        self.is_strict |= float in kinds
        if str in kinds:
            self._runs_with_strings.append(atoms)

    def _dict(self, mapping: dict[Any, Any]) -> Sequence[object]:
        """Give the keys and the values of a dict, in the order in which they count."""
        self.is_strict |= len(mapping) > 1
        return [list(mapping), list(mapping.values())]

    def _array(self, array: NDArray[Any]) -> Sequence[object]:
        """Take in an array, or give its fields or its items if its bytes do not stand for its values."""
        self._add(str(array.dtype), array.shape)
        if array.dtype.names:
            return [array[name] for name in array.dtype.names]
        if array.dtype.kind in "OT" or (array.dtype.kind == "U" and not array.ndim):
            return [array.tolist()]
        if array.dtype.kind == "c":
            return [array.real, array.imag]
        if array.dtype.kind == "f" and array.itemsize > 8:  # Its padding holds any bytes.
            return [[np.format_float_scientific(each).encode() for each in array.flat]]
        self._add_numbers(array)
        return ()

    def _add_numbers(self, array: NDArray[Any]) -> None:
        self.is_strict |= array.dtype.kind == "f"
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        for start in range(0, array.size, _AT_ONCE):
            self._state.update(flat[start : start + _AT_ONCE].tobytes())


class _OrderInspection(Inspection):
    """A digest of the first parts of a value. It enters no set, so that a graph of sets takes linear time."""

    def __init__(self, value: object) -> None:
        self._left = _PARTS_FOR_ORDER
        super().__init__(value)

    def _visit(self, value: Any) -> Sequence[object]:
        self._left -= 1
        if isinstance(value, type):
            self._add(value.__qualname__)
        elif type(value) in (set, frozenset):
            self._add(sorted(marshalled(member) for member in value if _is_flat(member)))
        elif self._left > 0 and not issubclass(type(value), set | frozenset):
            return super()._visit(value)
        return ()


def in_order(members: Iterable[Any]) -> list[Any]:
    """The members of a set or the keys of a dict, in an order that is the same in every process."""
    kinds = set(map(type, members))
    if kinds in ({str}, {int}):
        return sorted(members)
    return sorted(members, key=_sort_key)


def _sort_key(member: object) -> bytes:
    if _is_flat(member):
        return marshalled(member)
    return _OrderInspection(member).digest.encode()


def _is_flat(value: Any) -> bool:
    """Whether a value is an atom or a tuple of atoms."""
    return type(value) in ATOMS or (type(value) is tuple and set(map(type, value)) <= ATOMS)


def _is_row(cls: type) -> bool:
    """Whether instances of this class hold nothing but their items, as a NamedTuple does."""
    return cls in (tuple, list) or (cls.__bases__ == (tuple,) and vars(cls).get("__slots__") == ())


def marshalled(value: Any) -> bytes:
    """The bytes of some atoms, which are the same in every process."""
    return marshal.dumps(value, 2)  # Later versions depend on which objects are shared.
