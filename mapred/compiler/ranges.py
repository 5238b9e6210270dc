"""The range analysis of one pass: how large each int may be, and which operations it came from.

An operation on 64-bit ints gives its record up if it overflows. But a hash multiplies first and masks afterwards. So a
mask, a shift or a remainder marks the operations that its operands came from, and the next pass gives those as many
words as their bounds need. LLVM then drops the words that the mask hides.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from mapred.compiler.bounds import Bounds
from mapred.compiler.facts import Facts
from mapred.compiler.ir import Word
from mapred.compiler.types import BOOL, WideInt
from mapred.compiler.values import UNKNOWN, Value
from mapred.compiler.wide import literal_of


class Derivation(NamedTuple):
    """Where an int comes from."""

    operations: frozenset[Hashable]
    """The operations that the int has come through since it was last read or reduced."""
    words: int
    """How many words the widest input of those operations had. A result that is not widened gets no more."""


def known_int(number: Value) -> int | None:
    """Give the value of an int or a bool, if that is known while compiling."""
    return literal_of(number.words) if number.known is UNKNOWN else int(number.known)


class RangeAnalysis:
    """The bounds and the derivations of the ints of one pass, which are known by their words."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._bounds: dict[tuple[Word, ...], Bounds] = {}
        self._origins: dict[Word, Derivation] = {}
        """The derivation of each int, by its lowest word, which stays the same in a tuple or in a wider type."""

    def bounds(self, number: Value) -> Bounds:
        """Give the narrowest bounds that are known for an int or a bool."""
        known = known_int(number)
        if known is not None:
            return Bounds(known, known)
        if number.words in self._bounds:
            return self._bounds[number.words]
        if isinstance(number.type, WideInt):
            return number.type.bounds
        return Bounds(0, 1) if number.type is BOOL else Bounds.of_words(1)

    def origin(self, numbers: Iterable[Value]) -> Derivation:
        """Give the derivation of the result of an operation on these numbers."""
        origins = []
        for number in numbers:
            as_read = Derivation(operations=frozenset(), words=number.type.width)
            origins.append(self._origins.get(number.words[-1], as_read))
        operations = frozenset().union(*(each.operations for each in origins))
        return Derivation(operations, max(each.words for each in origins))

    def note(self, result: Value, bounds: Bounds, origin: Derivation | None = None) -> Value:
        """Remember the bounds and the derivation of a result in new registers, and give the result back."""
        self._bounds[result.words] = bounds
        if origin:
            self._origins[result.words[-1]] = origin
        return result

    def note_merged(self, merged: Value, values: Sequence[Value]) -> None:
        """Remember where an int comes from, at a point where paths meet."""
        if merged.type.python is int:
            self._origins[merged.words[-1]] = self.origin(values)

    def note_reduced(self, *numbers: Value) -> None:
        """Note that these numbers reach a mask, a shift, a quotient or a remainder."""
        self._facts.reduced |= self.origin(numbers).operations

    def note_kept(self, value: Value) -> None:
        """Note that the ints in a value reach a container, or the next turn of a loop."""
        for word in value.words:
            if word in self._origins:
                self._facts.kept |= self._origins[word].operations
