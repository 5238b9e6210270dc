"""What the passes over one function have learned."""

from collections.abc import Hashable
from typing import NamedTuple

from mapred.compiler.types import Cell, Type


class LocalVariable(NamedTuple):
    """A variable of one call or comprehension."""

    frame: int
    """The site of the CallFrame that owns the variable."""
    name: str


class Facts:
    """What is carried from one pass to the next.

    A pass that adds to these facts has written code that is of no use, and another pass follows.
    """

    def __init__(self, unpacked: set[tuple[int, ...]]) -> None:
        self.changed = False
        self.cells: dict[Hashable, Cell] = {}
        """The type of the items of the container that is made at each site."""
        self.loops: dict[int, dict[LocalVariable, Type]] = {}
        """The variables that each loop changes, with their types, by the loop's site."""
        self.sites: dict[Hashable, int] = {}
        """The numbers that `Emitter.site` has given out."""
        self.factories: dict[Hashable, object] = {}
        """The inner functions that are the factories of defaultdicts, by their definitions."""
        self.unpacked = unpacked
        """The columns of dicts or sets that the function looks into."""
        self.reduced: set[Hashable] = set()
        """The operations on ints whose results reach a mask, a shift, a quotient or a remainder."""
        self.kept: set[Hashable] = set()
        """The operations on ints whose results reach a container, or the next turn of a loop."""
        self.widened: set[Hashable] = set()
        """The operations on ints that get as many words as their results may need."""
        self._alike: dict[Hashable, Hashable] = {}
        """The one thing that `always` has seen at each site, or None once it has seen another."""

    def note_change(self) -> None:
        self.changed = True

    def end_pass(self) -> None:
        """Widen the operations that are reduced, unless they are also kept.

        A running total would otherwise grow wider with each pass.
        """
        widened = self.reduced - self.kept
        if widened != self.widened:
            self.widened = widened
            self.note_change()

    def always(self, site: Hashable, seen: Hashable) -> bool:
        """Note what is `seen` at a site, and tell whether nothing else was ever seen there. None never counts."""
        if self._alike.setdefault(site, seen) not in (seen, None):
            self._alike[site] = None
            self.note_change()
        return self._alike[site] is not None

    def cell(self, site: Hashable) -> Cell:
        """Give the cell of a site, which is made on first use."""
        return self.cells.setdefault(site, Cell(self.note_change))
