"""What the passes over one function have learned."""

from collections.abc import Hashable

from mapred.compiler.types import Cell, Type


class Facts:
    """A pass that adds to these facts has written code that is of no use, and another pass follows."""

    def __init__(self, unpacked: set[tuple[int, ...]]) -> None:
        self.changed = False
        self.cells: dict[Hashable, Cell] = {}
        self.loops: dict[int, dict[tuple[int, str], Type]] = {}
        """The variables that each loop changes."""
        self.sites: dict[Hashable, int] = {}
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

    def note_change(self) -> None:
        self.changed = True

    def end_pass(self) -> None:
        """Widen what is reduced, unless it is also kept: a running total would grow wider with each pass."""
        widened = self.reduced - self.kept
        if widened != self.widened:
            self.widened = widened
            self.note_change()

    def always(self, site: Hashable, seen: Hashable) -> bool:
        """Tell whether this, unless it is None, is all that was ever seen at a site."""
        if self._alike.setdefault(site, seen) not in (seen, None):
            self._alike[site] = None
            self.note_change()
        return self._alike[site] is not None

    def cell(self, site: Hashable) -> Cell:
        return self.cells.setdefault(site, Cell(self.note_change))
