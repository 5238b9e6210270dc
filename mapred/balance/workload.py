"""What a step's keys cost, and how a heavy one may be split."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Ints
from mapred.columns.keys import Hashes

Floats: TypeAlias = NDArray[np.float64]
Sizes: TypeAlias = NDArray[np.float64]
"""A row for each key, with its number of values on each side: one side for a reduce, two for a join.

If keys are weighed by bytes, those follow in a last column.
"""
Counts: TypeAlias = Iterable[tuple[Hashes, Sizes]]


@dataclass(frozen=True)
class Workload:
    formula: Callable[[Sizes], Floats] | None = None
    """None for a cost of 1 a pair."""
    cuttable: tuple[int, ...] = ()
    """The sides whose values may be divided among the pieces of a key."""
    pairwise: bool = False
    """Whether each piece gets all the values and does a share of the work."""
    combined: bool = False
    name: Hashable = None
    """Stands for the formula when plans are compared."""
    weighed: bool = False
    """Whether a key's size is its bytes, and not its number of pairs."""
    summarize: Callable[[Callable[[], Counts]], Counts] | None = None
    """Collective. From a rank's keys, which it may read twice, it gives fewer that lead to as good a plan."""

    @property
    def identity(self) -> Hashable:
        return self.name, self.cuttable, self.pairwise, self.combined, self.weighed

    @property
    def splittable(self) -> bool:
        return self.pairwise or bool(self.cuttable)

    def size(self, sizes: Sizes) -> Floats:
        return sizes[:, -1] if self.weighed else sizes.sum(axis=1)

    def cost(self, sizes: Sizes) -> Floats:
        return self.formula(sizes) if self.formula and len(sizes) else self.size(sizes)

    def cut(self, sizes: Sizes) -> Ints:
        """The side along which each key would be split: the largest that may be."""
        sides = np.array(self.cuttable or [0])
        largest: Ints = sides[sizes[:, sides].argmax(axis=1)]
        return largest

    def most_pieces(self, sizes: Sizes, ranks: int) -> Ints:
        values = sizes[np.arange(len(sizes)), self.cut(sizes)]
        most: Ints = values.astype(np.int64).clip(1, ranks if self.splittable else 1)
        return most

    def piece_cost(self, sizes: Sizes, pieces: Ints) -> Floats:
        """The cost of one of so many equal pieces of each key."""
        if not self.cuttable:
            return self.cost(sizes) / pieces
        smaller = sizes.copy()
        smaller[np.arange(len(sizes)), self.cut(sizes)] /= pieces
        if self.weighed:
            smaller[:, -1] /= pieces
        return self.cost(smaller)
