"""The keyword arguments that a mapper or a reducer gets beside its records."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, cast

import numpy as np

T = TypeVar("T")

_CONTAINERS = (dict, list, tuple)


class Borrowed:
    """Stands for a value. Its deep copy is the value itself, which is how a side input reaches a function.

    A function that closes over it can use its attributes and items, and call it.
    """

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = value

    def __deepcopy__(self, memo: object) -> object:
        return self._value

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_value"), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._value(*args, **kwargs)

    def __getitem__(self, index: object) -> Any:
        return self._value[index]

    def __contains__(self, item: object) -> bool:
        return item in self._value

    def __iter__(self) -> Iterator[Any]:
        yield from self._value

    def __len__(self) -> int:
        return len(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __eq__(self, other: object) -> Any:
        return self._value == unborrowed(other)

    def __hash__(self) -> int:
        return hash(self._value)

    def __str__(self) -> str:
        return str(self._value)


def borrow(value: T, /) -> T:
    """`value` as a side input that is neither copied nor fingerprinted: a model, a connection or a large table."""
    return value if isinstance(value, Borrowed) else cast("T", Borrowed(value))


def unborrowed(value: object) -> object:
    return value._value if isinstance(value, Borrowed) else value


def snapshot(side_inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A deep copy, which shares what is borrowed and the arrays that nobody can change."""
    shared = {id(array): array for array in _arrays(side_inputs) if _is_frozen(array)}
    return copy.deepcopy(dict(side_inputs), shared)


def _arrays(side_inputs: Mapping[str, Any]) -> Iterator[object]:
    """The plain arrays in containers and in objects' attributes, at any depth."""
    pending, seen = list(side_inputs.values()), set()
    while pending:
        value = pending.pop()
        if type(value) in (np.ndarray, np.memmap):
            yield value
        elif id(value) not in seen and not callable(value):
            seen.add(id(value))
            inside = value if isinstance(value, _CONTAINERS) else getattr(value, "__dict__", {})
            items = inside.values() if isinstance(inside, dict) else inside
            pending += [item for item in items if type(item) not in (int, float, str)]


def _is_frozen(array: Any) -> bool:
    """Whether an array is read-only, and so is all that it is a view of."""
    while isinstance(array, np.ndarray | memoryview):
        if isinstance(array, np.ndarray) and (array.flags.writeable or array.dtype.hasobject):
            return False
        array = array.base if isinstance(array, np.ndarray) else array.obj
    try:
        return array is None or memoryview(array).readonly
    except TypeError:  # Some other library owns the memory, and does not say who may write it.
        return False
