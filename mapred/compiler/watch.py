"""Noticing that the program has changed something that compiled code has a copy of, or was written for."""

import operator
from collections.abc import Callable, Hashable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.kernels import runtime

Parts = Callable[[Any], list[object]]
"""A function that lists the parts of an object. The object has changed once any of its parts is replaced."""


class Watch:
    """All that one compiled function assumes of the program around it."""

    def __init__(self) -> None:
        self._names: dict[Hashable, tuple[Callable[[], object], object]] = {}
        """The function that looks up each variable or attribute, and the object that it first gave."""
        self._containers: dict[int, tuple[object, list[object]]] = {}
        """Each container with the items that it had, by its id."""
        self._objects: dict[tuple[int, Parts], tuple[object, Parts, list[object]]] = {}
        """Each object with the function that lists its parts and the parts that it had, by its id and that function."""
        self._arrays: dict[int, tuple[NDArray[Any], object]] = {}
        """Each array with the layout that it had, by its id."""

    def read(self, name: Hashable, lookup: Callable[[], object]) -> Any:
        """Give what a variable or an attribute stands for, and watch that it stays so."""
        if name not in self._names:
            self._names[name] = lookup, lookup()
        _, found = self._names[name]
        return found

    def add_container(self, container: Any) -> None:
        """Watch the items of a list, a set or a dict, and their order."""
        if id(container) not in self._containers:
            self._containers[id(container)] = container, runtime.items_of(container)

    def add_object(self, target: object, parts: Parts) -> None:
        """Watch that the parts of an object, as `parts` lists them, are not replaced."""
        if (id(target), parts) not in self._objects:
            self._objects[id(target), parts] = target, parts, parts(target)

    def add_array(self, array: NDArray[Any]) -> None:
        """Watch where an array's numbers lie. Compiled code reads the numbers themselves in place."""
        self._arrays[id(array)] = array, _layout(array)

    def add_function(self, function: FunctionType) -> None:
        """Watch the code and the defaults of a function."""
        self.add_object(function, _code_and_defaults)

    def add_class(self, cls: type) -> None:
        """Watch the special methods of a class, which compiled code relies on without naming them."""
        self.add_object(cls, _special_methods)

    def names_are_unchanged(self) -> bool:
        """Tell whether each variable and attribute that was read still stands for the same object."""
        try:
            return all(_is_same(lookup(), expected) for lookup, expected in self._names.values())
        except (LookupError, AttributeError, ValueError):
            return False

    def contents_are_unchanged(self) -> bool:
        """Tell whether the containers, arrays and objects are as they were. This takes time for each item."""
        if not runtime.have_same_items(self._containers.values()):
            return False
        if any(_layout(array) != expected for array, expected in self._arrays.values()):
            return False
        try:
            return all(_are_identical(parts(target), expected) for target, parts, expected in self._objects.values())
        except AttributeError:
            return False


def _is_same(found: object, expected: object) -> bool:
    """Compare by identity, but methods by equality, as each look-up of a method makes a new object."""
    return found is expected or (isinstance(found, MethodType | BuiltinMethodType) and found == expected)


def _are_identical(found: list[object], expected: list[object]) -> bool:
    return len(found) == len(expected) and all(map(operator.is_, found, expected))


def _layout(array: NDArray[np.generic]) -> object:
    return runtime.address_of(array), array.shape, array.strides, array.dtype


def _code_and_defaults(function: FunctionType) -> list[object]:
    keyword_defaults = function.__kwdefaults__ or {}
    return [function.__code__, function.__defaults__, *keyword_defaults, *keyword_defaults.values()]


def _special_methods(cls: type) -> list[object]:
    bases = [base for base in cls.__mro__ if base not in (object, tuple, int, str)]
    members = [member for base in bases for name, member in vars(base).items() if name.startswith("__")]
    return [*bases, *filter(callable, members)]
