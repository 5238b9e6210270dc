"""Fingerprints without what changes with the number of ranks: the order of a dict, and the last bits of floats."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.checkpoint.values import float_sketch
from mapred.inspection.values.fingerprints import Inspection, in_order, marshalled


class Loose(NamedTuple):
    """A loose fingerprint."""

    digest: str
    cells: NDArray[np.int64]
    """The cells of the value's floats, which the digest leaves out."""

    @staticmethod
    def of(value: object) -> "Loose | None":
        """Give the loose fingerprint of a value, or None if it has too many floats."""
        found = _LooseInspection(value)
        cells = np.concatenate([float_sketch.cells_of(np.array(found.floats)), *found.cells])
        if found.count + len(found.floats) > float_sketch.MOST_FLOATS:
            return None
        return Loose(found.digest, cells)

    def saved(self) -> str:
        """Give the text that is saved for this fingerprint, and that `matches` takes."""
        return f"{self.digest} {float_sketch.sketch(self.cells)}"

    def matches(self, saved: str) -> bool:
        digest, _, sketch = saved.partition(" ")
        return digest == self.digest and float_sketch.fits(sketch, self.cells)


class _LooseInspection(Inspection):
    """An inspection that takes a dict's keys in sorted order, and collects floats instead of hashing them."""

    def __init__(self, value: object) -> None:
        self.floats: list[float] = []
        self.cells: list[NDArray[np.int64]] = []
        """The cells of the floats in arrays."""
        self.count = 0
        """How many floats the arrays hold."""
        super().__init__(value)

    def _add_atoms(self, atoms: Sequence[object], kinds: set[type]) -> None:
        if float in kinds:
            self.floats += [atom for atom in atoms if type(atom) is float]
            atoms = [0.0 if type(atom) is float else atom for atom in atoms]
        self._state.update(marshalled(atoms))

    def _dict(self, mapping: dict[Any, Any]) -> Sequence[object]:
        keys = in_order(mapping)
        return [keys, [mapping[key] for key in keys]]

    def _add_numbers(self, array: NDArray[Any]) -> None:
        if array.dtype not in (np.float32, np.float64):
            super()._add_numbers(array)
            return
        self.count += array.size
        if self.count <= float_sketch.MOST_FLOATS:
            self.cells.append(float_sketch.cells_of(array.reshape(-1)))
