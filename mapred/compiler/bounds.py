"""The least and the greatest value that an int may have, and what arithmetic makes of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

MOST_WORDS = 9
"""An int has at most so many words. That holds the product of two unsigned numbers of 256 bits."""


class Bounds(NamedTuple):
    least: int
    most: int

    @staticmethod
    def of_words(count: int) -> Bounds:
        """Give the bounds of a number of so many words, with a sign."""
        return Bounds.of_bits(64 * count - 1, signed=True)

    @staticmethod
    def of_bits(bits: int, *, signed: bool = False) -> Bounds:
        """Give the bounds of a number of so many bits, beside any sign."""
        return Bounds(-(1 << bits) if signed else 0, (1 << bits) - 1)

    @property
    def bits(self) -> int:
        """How many bits its numbers need, beside their sign."""
        return max(self.most, ~self.least, 0).bit_length()

    @property
    def words(self) -> int:
        return self.bits // 64 + 1

    @property
    def is_signed(self) -> bool:
        return self.least < 0

    def holds(self, other: Bounds) -> bool:
        return self.least <= other.least and other.most <= self.most

    def hull(self, other: Bounds) -> Bounds:
        return Bounds(min(self.least, other.least), max(self.most, other.most))

    def within(self, other: Bounds) -> Bounds:
        """Give the part that lies inside other bounds, or their nearest end if there is none."""
        return Bounds(*(min(max(end, other.least), other.most) for end in self))

    def rounded(self) -> Bounds:
        """Give the bounds of all numbers of as many bits."""
        return Bounds.of_bits(self.bits, signed=self.is_signed)


def of_corners(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    """Bound a function that only rises or falls with each argument, while the other stays as it is."""
    results = [function(first, second) for first in a for second in b]
    return Bounds(min(results), max(results))


def of_and(a: Bounds, b: Bounds) -> Bounds:
    masks = [each.most for each in (a, b) if not each.is_signed]
    return Bounds(0, min(masks)) if masks else of_or(a, b)


def of_or(a: Bounds, b: Bounds) -> Bounds:
    """Bound `|` and `^`."""
    return a.hull(b).rounded()


def of_remainder(divisor: Bounds) -> Bounds:
    return Bounds(min(0, divisor.least + 1), max(0, divisor.most - 1))


def of_quotient(dividend: Bounds, divisor: Bounds) -> Bounds:
    if divisor.is_signed:
        return dividend.hull(Bounds(-dividend.most, -dividend.least))
    return of_corners(int.__floordiv__, dividend, Bounds(max(1, divisor.least), max(1, divisor.most)))
