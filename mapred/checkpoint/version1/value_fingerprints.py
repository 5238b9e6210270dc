"""Fingerprints of Python values, which are alike in another process if the values are equal.

The order of a set or a dict does not count, and nor do the last bits of floats, which change with the order of
additions. Rounding cannot give that, as some float always lies on a boundary. So floats stay out of the digest, and
go into a few weighted sums of their bits, which are compared with a tolerance.
"""

import copyreg
import marshal
import os
from collections import ChainMap, OrderedDict
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from functools import partial
from math import sqrt
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128, xxh3_128_hexdigest

from mapred.batch.batch import Batch
from mapred.inspection.described import Described
from mapred.kernels.strings import hash_words
from mapred.udf.functions import Function
from mapred.udf.user_modules import is_users

_ATOMS = {type(None), bool, int, str, bytes}
_LAST_BITS = 12  # of a float64, which is 1e-12 of its value; a float32 is allowed 4
_LARGEST_WEIGHT = 128
_AT_ONCE = 1 << 16


class Fingerprint(NamedTuple):
    """The digest of a value without its floats, and the number and the weighted sums of those."""

    digest: str
    floats: int = 0
    sums: Sequence[int] = ()
    ranks: int = 0
    """The number of ranks, if the value differs between them."""

    @staticmethod
    def of_ranks(each: Sequence["Fingerprint"]) -> "Fingerprint":
        """Combine the ranks' fingerprints of a value into one."""
        if all(each[0].matches(other) for other in each):
            return each[0]
        digest = xxh3_128_hexdigest(" ".join(one.digest for one in each).encode())
        rank_sums = [one.sums for one in each if one.sums]
        sums = [sum(column) % 2**64 for column in zip(*rank_sums, strict=True)]
        return Fingerprint(digest, floats=sum(one.floats for one in each), sums=sums, ranks=len(each))

    def matches(self, other: "Fingerprint") -> bool:
        if (self.digest, self.floats) != (other.digest, other.floats):
            return False
        tolerance = (_LARGEST_WEIGHT << _LAST_BITS) * sqrt(self.floats)
        return all(
            min((a - b) % 2**64, (b - a) % 2**64) <= tolerance for a, b in zip(self.sums, other.sums, strict=True)
        )


class Format1Inspection:
    """A value's fingerprint, and the functions in it."""

    def __init__(self, value: object, *, seen: MutableMapping[int, Any] | None = None) -> None:
        self.functions: list[FunctionType] = []
        """The user's functions in the value. The variables that those read are no part of the fingerprint."""
        self._seen: MutableMapping[int, Any] = {} if seen is None else seen
        self._digest = xxh3_128()
        self._sums = np.zeros(8, np.uint64)
        self._floats = 0
        self._loose: list[float] = []
        """The floats outside arrays, which go into the sums last."""

        pending = [value]  # A stack, as values may nest deeper than calls can.
        while pending:
            pending += reversed(self._visit(pending.pop()))
        if self._loose:
            self._add_floats(np.array(self._loose))
        sums = self._sums.tolist() if self._floats else []
        self.fingerprint = Fingerprint(self._digest.hexdigest(), self._floats, sums)

    def _add(self, *atoms: object) -> None:
        self._digest.update(_marshalled(atoms))

    def _add_atoms(self, atoms: Sequence[object]) -> None:
        self._digest.update(_marshalled(atoms))

    def _visit(self, value: Any) -> Sequence[object]:
        """Take in a value, and give those inside it."""
        kind = type(value)
        if kind in _ATOMS:
            self._add_atoms([value])
            return ()
        name = "Path" if isinstance(value, PurePath) else kind.__qualname__
        self._add(name)
        if kind is float:
            self._loose.append(value)
            return ()
        if isinstance(value, PurePath):
            self._add(str(value))
            return ()
        if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            return self._array(np.asarray(value))
        if kind is not tuple:
            if id(value) in self._seen:
                self._add(self._seen[id(value)][0])
                return ()
            self._seen[id(value)] = len(self._seen), value  # Held, so that its id is not used again.
        if kind in (list, tuple):
            return self._items(value)
        if isinstance(value, set | frozenset):
            self._unordered(list(value))
            return ()
        if isinstance(value, dict) and not isinstance(value, OrderedDict):
            values = list(value.values())
            order = self._unordered(list(value))
            return [[values[position] for position in order], getattr(value, "__dict__", None)]
        return self._object(value)

    def _items(self, items: Sequence[Any]) -> Sequence[object]:
        """Take in a list or a tuple, and give its items unless they are all atoms or all floats."""
        self._add(len(items))
        kinds = set(map(type, items))
        if kinds <= _ATOMS:
            self._add_atoms(items)
        elif kinds == {float}:
            self._add("floats")
            self._loose += items
        else:
            return items
        return ()

    def _unordered(self, items: list[Any]) -> list[int]:
        """Take in the members of a set or the keys of a dict, and give the order that they were taken in."""
        keys = [_marshalled(item) if _is_flat(item) else self._member(item) for item in items]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        self._add([keys[i] for i in order])
        return order

    def _member(self, item: object) -> bytes:
        """The fingerprint, as bytes, of a set's member or a dict's key that is not flat."""
        inner = Format1Inspection(item, seen=ChainMap({}, self._seen))
        self.functions += inner.functions
        return repr(inner.fingerprint).encode()

    def _array(self, array: NDArray[Any]) -> Sequence[object]:
        self._add(str(array.dtype), array.shape)
        if array.dtype.names:
            return [array[name] for name in array.dtype.names]
        if array.dtype.kind in "OT" or (array.dtype.kind == "U" and not array.ndim):
            return [array.tolist()]
        if array.dtype.kind == "c":
            return [array.real, array.imag]
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        for start in range(0, array.size, _AT_ONCE):
            some = flat[start : start + _AT_ONCE]
            if array.dtype.kind == "f" and array.itemsize >= 4:
                self._add_floats(some)
            else:
                self._digest.update(some.tobytes())
        return ()

    def _add_floats(self, floats: NDArray[Any]) -> None:
        """Add floats to the weighted sums. Neighbouring floats have neighbouring bits, once the sign is set aside."""
        self._digest.update(np.packbits([floats < 0, np.isfinite(floats)]).tobytes())
        if floats.itemsize == 4:
            bits = np.abs(floats).astype(np.float32).view(np.int32).astype(np.int64) << (_LAST_BITS - 4)
        else:
            bits = np.abs(floats).astype(np.float64).view(np.int64)
        positions = np.arange(self._floats, self._floats + len(floats), dtype=np.uint64)
        weights = hash_words(positions).view(np.int8).reshape(-1, 8) | 1
        self._sums += (bits @ weights).view(np.uint64)
        self._floats += len(floats)

    def _object(self, value: Any) -> Sequence[object]:
        if isinstance(value, Described):
            return [value._description()]
        if isinstance(value, Function):
            return value.definition
        if isinstance(value, Batch):
            return [list(value)]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            self._add(value.co_code, value.co_names)
            return [_marshalled(each) if type(each) is str else each for each in value.co_consts]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, ModuleType):
            self._add(value.__name__)
            return ()
        if isinstance(value, type):
            self._add(value.__qualname__)
            if is_users(value.__module__):
                return [_attributes(value), value.__bases__]
            return ()
        if type(value).__module__.startswith("mapred.") or value is os.environ:
            return ()  # A Context or a Counter is no data, and the environment is never the same twice.
        return _as_copied(value)

    def _function(self, function: FunctionType) -> Sequence[object]:
        self._add(function.__qualname__)
        wrapped = getattr(function, "__wrapped__", None)
        if is_users(function.__module__):
            self.functions.append(function)
            return [function.__code__, wrapped]
        if wrapped is None and "<locals>" in function.__qualname__:  # A library made it from what the user gave.
            return [function.__defaults__, function.__kwdefaults__, *map(_contents, function.__closure__ or ())]
        return [wrapped]


def _contents(cell: CellType) -> object:
    with suppress(ValueError):  # It is not set.
        return cell.cell_contents
    return None


def _marshalled(value: Any) -> bytes:
    return marshal.dumps(value, 2)  # Later versions depend on which objects are shared.


def _is_flat(value: Any) -> bool:
    return type(value) in _ATOMS or type(value) is float or (type(value) is tuple and set(map(type, value)) <= _ATOMS)


def _attributes(cls: type) -> dict[str, object]:
    """The public attributes and the functions of a class, with methods and properties as their functions."""
    found = {name: getattr(value, "__func__", getattr(value, "fget", value)) for name, value in vars(cls).items()}
    return {name: value for name, value in found.items() if name[0] != "_" or isinstance(value, FunctionType)}


def _as_copied(value: Any) -> Sequence[object]:
    """Give the values that `copy` would make another object from.

    An object that cannot be copied, like an open file, gives none, and so counts only by its type.
    """
    try:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [[recipe.encode()], getattr(value, "__wrapped__", None)]
        arguments_and_state = recipe[1:3]
        items_and_pairs = [list(items or ()) for items in recipe[3:5]]
        return [type(value), *arguments_and_state, *items_and_pairs]
    except Exception:
        return ()
