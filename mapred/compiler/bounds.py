"""The least and the greatest value that an int may have, and what arithmetic makes of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

MOST_WORDS = 9
"""An int has at most so many words. That holds the product of two unsigned numbers of 256 bits."""


class Bounds(NamedTuple):
    """The range of an int, with both ends included."""

    least: int
    most: int

    @staticmethod
    def of_words(count: int) -> Bounds:
        """Give the bounds of a signed number of `count` words."""
        return Bounds.of_bits(64 * count - 1, signed=True)

    @staticmethod
    def of_bits(bits: int, *, signed: bool = False) -> Bounds:
        """Give the bounds of a number of `bits` bits, not counting the sign."""
        limit = 1 << bits
        least = -limit if signed else 0
        return Bounds(least, limit - 1)

    @property
    def bits(self) -> int:
        """How many bits the numbers in this range need, not counting the sign."""
        return max(self.most, ~self.least, 0).bit_length()

    @property
    def words(self) -> int:
        """How many words the numbers in this range need, with the sign."""
        return self.bits // 64 + 1

    @property
    def is_signed(self) -> bool:
        return self.least < 0

    def holds(self, other: Bounds) -> bool:
        """Tell whether another range lies wholly inside this one."""
        return self.least <= other.least and other.most <= self.most

    def hull(self, other: Bounds) -> Bounds:
        """Give the smallest range that holds both this one and another."""
        return Bounds(min(self.least, other.least), max(self.most, other.most))

    def within(self, other: Bounds) -> Bounds:
        """Give the part of this range that lies inside another, or the other's nearest end if there is none."""
        least = min(max(self.least, other.least), other.most)
        most = min(max(self.most, other.least), other.most)
        return Bounds(least, most)

    def rounded(self) -> Bounds:
        """Widen the range to all numbers of as many bits."""
        return Bounds.of_bits(self.bits, signed=self.is_signed)


def of_corners(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    """Bound a function that only rises or falls with each argument, while the other stays as it is."""
    results = [function(first, second) for first in a for second in b]
    return Bounds(min(results), max(results))


def of_and(a: Bounds, b: Bounds) -> Bounds:
    """Bound `a & b`, which is no greater than an operand that cannot be negative."""
    masks = [each.most for each in (a, b) if not each.is_signed]
    return Bounds(0, min(masks)) if masks else of_or(a, b)


def of_or(a: Bounds, b: Bounds) -> Bounds:
    """Bound `a | b` and `a ^ b`."""
    return a.hull(b).rounded()


def of_remainder(divisor: Bounds) -> Bounds:
    """Bound `x % divisor`, which has the sign of the divisor."""
    return Bounds(min(0, divisor.least + 1), max(0, divisor.most - 1))


def of_quotient(dividend: Bounds, divisor: Bounds) -> Bounds:
    """Bound `dividend // divisor`."""
    if divisor.is_signed:
        return dividend.hull(Bounds(-dividend.most, -dividend.least))
    without_zero = Bounds(max(1, divisor.least), max(1, divisor.most))
    return of_corners(int.__floordiv__, dividend, without_zero)
