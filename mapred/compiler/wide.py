"""LLVM's integers of several words. Their words come from the highest to the lowest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mapred.compiler.ir import Code, Word

WideOperand: TypeAlias = "Wide | int"


def literal_of(words: Sequence[Word]) -> int | None:
    """Give the number that these words make, if they are all literals."""
    number = words[0].literal
    for word in words[1:]:
        if number is None or word.literal is None:
            return None
        number = number << 64 | word.literal % 2**64
    return number


def extended(words: Sequence[Word], count: int) -> tuple[Word, ...]:
    """Give a number in `count` words: with its sign repeated above it, or without its highest words."""
    if count <= len(words):
        return tuple(words[-count:])
    sign = words[0] >> 63
    return (sign,) * (count - len(words)) + tuple(words)


def _instruction(name: str) -> Callable[[Wide, WideOperand], Wide]:
    """Make an operator of Wide that writes the instruction `name`."""

    def apply(left: Wide, right: WideOperand) -> Wide:
        return Wide(left.code, left.code.emit(f"{name} {left.type} {left}, {right}"), left.count)

    return apply


def _comparison(predicate: str) -> Callable[[Wide, WideOperand], Word]:
    """Make an operator of Wide that compares by a predicate of `icmp`."""

    def apply(left: Wide, right: WideOperand) -> Word:
        return left.code.widened(left.code.emit(f"icmp {predicate} {left.type} {left}, {right}"))

    return apply


class Wide:
    """A register or a literal of `count` words. Its operators work as those of a Word, on operands of one size."""

    def __init__(self, code: Code, text: str, count: int) -> None:
        self.code = code
        self.text = text
        self.count = count
        self.type = f"i{64 * count}"

    def __str__(self) -> str:
        return self.text

    @staticmethod
    def of(words: Sequence[Word], count: int | None = None) -> Wide:
        """Join words into a number with a sign. It is extended or cut to `count` words."""
        count = count or len(words)
        words = words[-count:]
        highest, *lower = words
        code = highest.code
        literal = literal_of(words)
        if literal is not None:
            return Wide(code, str(literal), count)
        number = Wide(code, highest.text, 1).resized(count)
        for word in lower:
            number = number << 64 | Wide.unsigned(word, count)
        return number

    @staticmethod
    def unsigned(word: Word, count: int) -> Wide:
        """Extend a word to `count` words with zeros."""
        return Wide(word.code, word.code.emit(f"zext i64 {word} to i{64 * count}"), count)

    def resized(self, count: int) -> Wide:
        """Extend the number to `count` words with its sign, or cut off its highest words."""
        if count == self.count:
            return self
        name = "sext" if count > self.count else "trunc"
        return Wide(self.code, self.code.emit(f"{name} {self.type} {self} to i{64 * count}"), count)

    @property
    def words(self) -> tuple[Word, ...]:
        """The words of the number, from the highest to the lowest."""
        shifted = [self >> (64 * place) for place in reversed(range(1, self.count))]
        shifted.append(self)
        return tuple(Word(self.code, each.resized(1).text) for each in shifted)

    def fits(self, count: int) -> Word:
        """Test whether `count` words hold the number."""
        return self.resized(count).resized(self.count).eq(self)

    def between(self, least: int, most: int) -> Word:
        """Test whether the number is from `least` to `most`, both included."""
        return (self - least).below(most - least + 1)

    __add__ = _instruction("add")
    __sub__ = _instruction("sub")
    __mul__ = _instruction("mul")
    __and__ = _instruction("and")
    __or__ = _instruction("or")
    __xor__ = _instruction("xor")
    __lshift__ = _instruction("shl")
    __rshift__ = _instruction("ashr")
    __lt__ = _comparison("slt")
    __le__ = _comparison("sle")
    __gt__ = _comparison("sgt")
    __ge__ = _comparison("sge")
    eq = _comparison("eq")
    below = _comparison("ult")


def divided(dividend: Sequence[Word], divisor: Word) -> tuple[list[Word], Word]:
    """Give the quotient and the remainder of numbers without a sign.

    Several words are divided by multiplying, as in Möller and Granlund, "Improved division by invariant integers"
    (2011). That needs a divisor whose top bit is set, so both are shifted first.
    """
    code = divisor.code
    if len(dividend) == 1:
        quotient = code.compute(f"udiv i64 {dividend[0]}, {divisor}")
        rest = code.compute(f"urem i64 {dividend[0]}, {divisor}")
        return [quotient], rest

    shift = Word(code, code.call("llvm.ctlz.i64", "i64", f"i64 {divisor}", "i1 false"))
    divisor = code.compute(f"shl i64 {divisor}, {shift}")
    reciprocal = Word(code, code.call("mapred.reciprocal", "i64", f"i64 {divisor}", pure=True))
    rest, *shifted = (
        Word(code, code.call("llvm.fshl.i64", "i64", f"i64 {high}", f"i64 {low}", f"i64 {shift}"))
        for high, low in zip([0, *dividend], [*dividend, 0], strict=True)
    )

    digits = []  # This is long division, with a word for a digit.
    for word in shifted:
        digit, rest = _two_words_by_one(rest, word, divisor, reciprocal)
        digits.append(digit)
    return digits, code.compute(f"lshr i64 {rest}, {shift}")


def _two_words_by_one(high: Word, low: Word, divisor: Word, reciprocal: Word) -> tuple[Word, Word]:
    """Divide two words by one whose top bit is set, and give the quotient and the remainder."""
    product = Wide.unsigned(reciprocal, 2) * Wide.unsigned(high, 2)
    estimate, fraction = (product + Wide.of([high, low])).words
    quotient = estimate + 1
    rest = low - quotient * divisor
    is_too_large = fraction.below(rest)
    rest = is_too_large.select(rest + divisor, rest)
    is_too_small = rest.below(divisor) ^ 1
    return quotient - is_too_large + is_too_small, is_too_small.select(rest - divisor, rest)
