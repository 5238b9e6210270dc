"""The objects in a loop's first state that rounds may change in place. The driver may still hold them.

A saved state refers to them by number, and holds what is in the changed ones, so that a restart changes them alike.
"""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mapred.inspection.values.fingerprints import Inspection


class WithChanges(NamedTuple):
    """A state, with the contents of the first state's changed objects. Saved folders know it by name and module."""

    state: object
    contents: dict[int, object]
    """A shallow copy of each changed object, by its number."""


class FirstState:
    """Numbers the mutable objects in a loop's first state, and finds out which of them the rounds have changed."""

    def __init__(self, state: object) -> None:
        self.objects = list(_mutable(state))
        self._digests = [Inspection(each).digest for each in self.objects]
        self._numbers = {id(each): number for number, each in enumerate(self.objects)}

    def number_of(self, value: object) -> int | None:
        return self._numbers.get(id(value))

    def to_save(self, state: object) -> object:
        """Give what to save for a state: the state itself, or a `WithChanges` if a first object has changed."""
        contents: dict[int, object] = {
            number: copy.copy(each)
            for number, each in enumerate(self.objects)
            if Inspection(each).digest != self._digests[number]
        }
        return WithChanges(state, contents) if contents else state

    def restored(self, saved: object) -> object:
        """Give the state in what `to_save` gave, and put the contents that the objects had then back into them."""
        if not isinstance(saved, WithChanges):
            return saved
        for number, content in saved.contents.items():
            _overwrite(self.objects[number], content)
        return saved.state


def _mutable(state: object) -> Iterator[Any]:
    """Yield the mutable objects that a state is, or that it holds in tuples."""
    if isinstance(state, tuple):
        for part in state:
            yield from _mutable(part)
    elif type(state) in (list, dict, set, np.ndarray) or dataclasses.is_dataclass(type(state)):
        yield state


def _overwrite(target: Any, content: Any) -> None:
    """Make `target` equal to `content`, in place."""
    if isinstance(target, np.ndarray):
        target[...] = content
    elif isinstance(target, list):
        target[:] = content
    elif isinstance(target, dict | set):
        target.clear()
        target.update(content)
    else:
        for field in dataclasses.fields(target):
            object.__setattr__(target, field.name, getattr(content, field.name))
