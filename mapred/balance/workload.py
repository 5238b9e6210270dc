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
"""The hashes and sizes of keys, some at a time."""


@dataclass(frozen=True)
class Workload:
    """The cost model of one step. Its methods take a row of sizes for each key, and give a number for each."""

    formula: Callable[[Sizes], Floats] | None = None
    """Gives the cost of each key from its sizes. None stands for a cost of 1 a pair."""
    cuttable: tuple[int, ...] = ()
    """The sides whose values may be divided among the pieces of a key."""
    pairwise: bool = False
    """Whether each piece gets all the values and does a share of the work."""
    combined: bool = False
    """Whether the map side has combined the values."""
    name: Hashable = None
    """Stands for the formula when plans are compared."""
    weighed: bool = False
    """Whether a key's size is its bytes, and not its number of pairs."""
    summarize: Callable[[Callable[[], Counts]], Counts] | None = None
    """Collective: from a rank's keys, which it may read twice, it gives fewer keys that lead to as good a plan."""

    @property
    def identity(self) -> Hashable:
        """What two workloads must have in common for one to reuse the other's plan."""
        return self.name, self.cuttable, self.pairwise, self.combined, self.weighed

    @property
    def splittable(self) -> bool:
        return self.pairwise or bool(self.cuttable)

    def size(self, sizes: Sizes) -> Floats:
        """Give each key's bytes if keys are weighed, and otherwise its pairs on all sides."""
        return sizes[:, -1] if self.weighed else sizes.sum(axis=1)

    def cost(self, sizes: Sizes) -> Floats:
        """Give each key's cost by the formula or, without one, its size."""
        if self.formula and len(sizes):
            return self.formula(sizes)
        return self.size(sizes)

    def cut(self, sizes: Sizes) -> Ints:
        """Give the side along which each key would be split: the largest of those that may be cut."""
        sides = np.array(self.cuttable or [0])
        largest: Ints = sides[sizes[:, sides].argmax(axis=1)]
        return largest

    def most_pieces(self, sizes: Sizes, ranks: int) -> Ints:
        """Give the most pieces that each key can be split into. A piece needs a value, and a rank of its own."""
        values = sizes[np.arange(len(sizes)), self.cut(sizes)]
        limit = ranks if self.splittable else 1
        most: Ints = values.astype(np.int64).clip(1, limit)
        return most

    def piece_cost(self, sizes: Sizes, pieces: Ints) -> Floats:
        """Give the cost of one piece of each key, if the key is split into so many equal pieces."""
        if not self.cuttable:
            return self.cost(sizes) / pieces
        smaller = sizes.copy()
        smaller[np.arange(len(sizes)), self.cut(sizes)] /= pieces
        if self.weighed:
            smaller[:, -1] /= pieces
        return self.cost(smaller)
