"""Showing quickly that a large value is as it was a moment ago, in the same process.

A fingerprint visits each object from Python, which a loop cannot afford in every round. Pickle does that from C. But it
tells equal values apart, as by the order of a set, so only an equal quick digest means anything.
"""

import pickle
from types import SimpleNamespace
from typing import Any

from xxhash import xxh3_128

from mapred.inspection.values.fingerprints import Inspection
from mapred.inspection.values.object_parts import is_only_its_dict


class _Pickler(pickle.Pickler):
    """Pickles the builtin containers and plain instances in a value, and sets all other objects aside."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.others: list[object] = []

    def reducer_override(self, value: object) -> Any:
        cls: type = type(value)
        if value is slice:  # It stands for every class, as nothing is unpickled.
            return NotImplemented
        if is_only_its_dict(cls):
            return slice, (cls,), vars(value)
        self.others.append(value)
        return slice, ()


def quick_digest(value: object) -> str | None:
    """Give a digest that shows a value to be unchanged if it is equal, or None if the value nests too deeply."""
    state = xxh3_128()
    pickler = _Pickler(SimpleNamespace(write=state.update))
    try:
        pickler.dump(value)
    except RecursionError:
        return None
    others = Inspection(pickler.others)
    return f"{state.hexdigest()} {others.digest} {list(map(id, others.described))}"
