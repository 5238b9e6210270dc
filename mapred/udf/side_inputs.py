"""The keyword arguments that a mapper or a reducer gets beside its records."""

import copy
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np

from mapred.compiler.interface import stood_for

T = TypeVar("T")

_CONTAINERS = (dict, list, tuple)
_IMMUTABLE = frozenset([type(None), bool, int, float, str, bytes])


class Borrowed:
    """Stands for a value. Its deep copy is the value itself, which is how a side input reaches a function.

    A function that closes over it can use its attributes and items, and call it.
    """

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = value

    def __deepcopy__(self, memo: dict[Any, Any]) -> object:
        memo.get(Borrowed, []).append(self._value)  # `SideInputs` puts a list there, to learn what is borrowed.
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
    """Mark `value` as a side input that is neither copied nor fingerprinted: a model, a connection or a large table.

    A mapper or a reducer that is given the result as a keyword gets `value` itself. A lambda may also close over the
    result, and then use its attributes and items or call it. A checkpoint does not notice if the value changes, and it
    counts as equal on all ranks.

    Example:
        @mapper
        def looked_up(word: str, *, table: dict[str, int]) -> int:
            return table.get(word, 0)

        words.map(looked_up, table=borrow(large_table))
    """
    return value if isinstance(value, Borrowed) else cast("T", Borrowed(value))


def unborrowed(value: object) -> object:
    """Give the value that a Borrowed stands for. Any other value is given as it is."""
    return value._value if isinstance(value, Borrowed) else value


stood_for.register(Borrowed, unborrowed)


class SideInputs:
    """A deep copy of a function's side inputs. It shares what is borrowed, and the arrays that nobody can change."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.borrowed: list[object] = []
        self.values = self._copied(given)

    def copy(self) -> dict[str, Any]:
        """Make a further copy of the values, which a function may change."""
        return self._copied(self.values)

    def _copied(self, values: Mapping[str, Any]) -> dict[str, Any]:
        memo: dict[Any, Any] = {id(value): value for value in self.borrowed}
        _add_shortcuts(values, memo)
        memo[Borrowed] = self.borrowed
        return copy.deepcopy(dict(values), memo)


def _add_shortcuts(side_inputs: Mapping[str, Any], memo: dict[Any, Any]) -> None:
    """Tell `deepcopy` which arrays to share, and give it quick copies of large containers of numbers and text."""
    pending = list(side_inputs.values())
    seen = set(memo)

    while pending:
        value = pending.pop()
        if id(value) in seen or callable(value):
            continue
        seen.add(id(value))
        if type(value) in (np.ndarray, np.memmap):
            if _is_frozen(value):
                memo[id(value)] = value
        elif _is_flat(value):
            memo[id(value)] = copy.copy(value)
        else:
            inside = value if isinstance(value, _CONTAINERS) else getattr(value, "__dict__", {})
            items = inside.values() if isinstance(inside, dict) else inside
            pending += [item for item in items if type(item) not in _IMMUTABLE]


def _is_flat(value: Any) -> bool:
    """Tell whether a value is a plain container, none of whose items can change."""
    if type(value) not in (*_CONTAINERS, set, frozenset):
        return False
    items = chain(value, value.values()) if isinstance(value, dict) else value
    return _IMMUTABLE.issuperset(map(type, items))


def _is_frozen(array: Any) -> bool:
    """Tell whether an array is read-only, and so is all that it is a view of."""
    owner = array
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, memoryview):
            owner = owner.obj
        elif owner.flags.writeable or owner.dtype.hasobject:
            return False
        else:
            owner = owner.base
    try:
        return owner is None or memoryview(owner).readonly
    except TypeError:  # Some other library owns the memory, and does not say who may write it.
        return False
