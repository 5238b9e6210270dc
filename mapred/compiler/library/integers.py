"""Arithmetic on ints, of 64 bits or wider. `ranges` says how wide a result may be before its record is given up."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mapred.compiler import bounds, wide
from mapred.compiler.bounds import MOST_WORDS, Bounds
from mapred.compiler.emitter import Emitter
from mapred.compiler.ir import SMALLEST, Word, compared
from mapred.compiler.library.overloads import INTEGER, WHOLE, exact_errors, inline, intrinsic, native
from mapred.compiler.library.python_calls import ask_python, python_call
from mapred.compiler.ranges import Derivation, known_int
from mapred.compiler.types import BOOL, INT, WideInt, int_type
from mapred.compiler.values import Value, record
from mapred.compiler.wide import Wide

_UINT64 = Bounds.of_bits(64)
_LONGEST_SHIFT = 64 * MOST_WORDS
_TOP_BITS = 62  # A left shift by this many bits or more may give an int of two words.
_LARGEST_UNROLLED_POWER = 4


def within(e: Emitter, number: Value, allowed: Bounds) -> Value:
    """Give an int in the narrowest type for some bounds. The record is given up if it lies outside them."""
    found = e.ranges.bounds(number)
    if not allowed.holds(found):
        fitting = allowed.within(Bounds.of_words(len(number.words)))
        e.guard(Wide.of(number.words).between(*fitting))
    return _of_words(number.words, found.within(allowed))


def narrowed(e: Emitter, number: Value) -> Value:
    """Give a wide int as one of 64 bits, and any other value as it is."""
    if isinstance(number.type, WideInt):
        return within(e, number, Bounds.of_words(1))
    return number


def _of_words(words: Sequence[Word], limits: Bounds) -> Value:
    """Give an int that is known to lie within these bounds, in just as many words as they need."""
    return Value(int_type(limits), wide.extended(words, limits.words))


def _folded(e: Emitter, function: Callable[[int, int], int], a: Value, b: Value) -> Value | None:
    """Work out an operation on constants, or give None. The result is a literal only if they both are."""
    first = known_int(a)
    second = known_int(b)
    if first is None or second is None:
        return None
    if function in (operator.lshift, operator.rshift, operator.pow) and not 0 <= second <= _LONGEST_SHIFT:
        return None
    if function in (operator.floordiv, operator.mod) and second == 0:
        return None

    result = function(first, second)
    if Bounds(result, result).words > MOST_WORDS:
        return None
    are_literals = all(word.literal is not None for word in a.words + b.words)
    return e.constant(result, literal=are_literals)


def allowed_words(e: Emitter, usual: int) -> int:
    """Give how many words the result of the operation at hand may have."""
    return MOST_WORDS if e.position in e.facts.widened else usual


def noted(e: Emitter, result: Value, limits: Bounds, origin: Derivation) -> Value:
    """Remember the bounds of the result of the operation at hand, and that a mask further on may widen it."""
    if e.frame and not e.frame.in_library:
        origin = origin._replace(operations=origin.operations | {e.position})
    return e.ranges.note(result, limits, origin)


def _result(e: Emitter, compute: Callable[[int], Sequence[Word]], limits: Bounds, origin: Derivation) -> Value:
    """Write an operation whose result has these bounds. `compute(n)` gives the lowest n words of that result."""
    allowed = allowed_words(e, origin.words)
    if limits.words > allowed:
        words = compute(limits.words)
        e.guard(Wide.of(words).fits(allowed))
        limits = limits.within(Bounds.of_words(allowed))
    elif not limits.is_signed and limits.bits and limits.bits % 64 == 0:  # The highest word only holds the sign.
        words = [e.code.word(0), *compute(limits.words - 1)]
    else:
        words = compute(limits.words)
    return noted(e, _of_words(words, limits), limits, origin)


def _on_low_words(function: Any, a: Value, b: Value, count: int) -> Sequence[Word]:
    """Apply an operator to two ints as numbers of `count` words, and give the words of the result."""
    result: Wide = function(Wide.of(a.words, count), Wide.of(b.words, count))
    return result.words


def _arithmetic(name: str, e: Emitter, a: Value, b: Value) -> Value:
    """Define the operator with this name: "add", "sub" or "mul"."""
    function = getattr(operator, name)
    folded = _folded(e, function, a, b)
    if folded:
        return folded

    limits = bounds.of_corners(function, e.ranges.bounds(a), e.ranges.bounds(b))
    origin = e.ranges.origin([a, b])
    is_narrow = len(a.words) == len(b.words) == allowed_words(e, origin.words) == 1
    if is_narrow and limits.words > 1:  # The processor's flag tells of an overflow.
        result, fits = e.code.checked(name, a.word, b.word)
        e.guard(fits)
        return noted(e, e.value(INT, result), limits.within(Bounds.of_words(1)), origin)
    return _result(e, partial(_on_low_words, function, a, b), limits, origin)


def _bitwise(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    if a.type is b.type is BOOL:
        return e.value(BOOL, function(a.word, b.word))
    folded = _folded(e, function, a, b)
    if folded:
        return folded

    if function is operator.and_:
        limits = bounds.of_and(e.ranges.bounds(a), e.ranges.bounds(b))
        origin = _reduced(e, a, b)
    else:
        limits = bounds.of_or(e.ranges.bounds(a), e.ranges.bounds(b))
        origin = e.ranges.origin([a, b])
    return _result(e, partial(_on_low_words, function, a, b), limits, origin)


def _reduced(e: Emitter, *operands: Value) -> Derivation:
    """Note that the operation at hand makes these smaller, and give the origin of its result."""
    e.ranges.note_reduced(*operands)
    return e.ranges.origin(operands)._replace(operations=frozenset())


for _name in "add", "sub", "mul":
    native(getattr(operator, _name), INTEGER)(partial(_arithmetic, _name))
for _function in operator.and_, operator.or_, operator.xor:
    native(_function, INTEGER)(partial(_bitwise, _function))


@native(operator.neg, INTEGER)
def _negated(e: Emitter, number: Value) -> Value:
    return e.call(operator.sub, 0, number)


@native(operator.invert, (int, WideInt))
def _inverted(e: Emitter, number: Value) -> Value:
    return e.call(operator.xor, number, -1)


@inline(abs, INTEGER)
def _absolute(number: Any) -> Any:
    return -number if number < 0 else +number


@native((int, operator.pos, round), WideInt)
def _itself(e: Emitter, number: Value) -> Value:
    return number


native(operator.index, WideInt)(narrowed)


@inline(bool, WideInt)
def _truth(number: Any) -> Any:
    return number != 0


def _comparison(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    count = max(len(a.words), len(b.words))
    if count == 1:
        return e.value(BOOL, compared(function, a.word, b.word))
    return e.value(BOOL, compared(function, Wide.of(a.words, count), Wide.of(b.words, count)))


for _function in operator.eq, operator.lt, operator.le, operator.gt, operator.ge:
    native(_function, INTEGER)(partial(_comparison, _function))


# Shifts


@native(operator.lshift, INTEGER, WHOLE)
def _shifted_left(e: Emitter, number: Value, count: Value) -> Value:
    folded = _folded(e, operator.lshift, number, count)
    if folded:
        return folded

    origin = e.ranges.origin([number])
    longest = e.ranges.bounds(count).most
    if longest > _LONGEST_SHIFT:  # Nothing is known of the count.
        longest = 64 * origin.words
    elif longest >= _TOP_BITS:  # This is meant to fill an unsigned word, as the bits of a hash or of a k-mer do.
        origin = origin._replace(words=max(2, origin.words))
    counts = e.ranges.bounds(count).within(Bounds(0, max(0, longest)))
    e.guard(count.word.between(*counts))
    limits = bounds.of_corners(operator.lshift, e.ranges.bounds(number), counts)

    def compute(words: int) -> Sequence[Word]:
        size = max(words, counts.most // 64 + 1)  # LLVM leaves a shift by all the bits undefined.
        return _on_low_words(operator.lshift, number, count, size)[-words:]

    return _result(e, compute, limits, origin)


@native(operator.rshift, INTEGER, WHOLE)
def _shifted_right(e: Emitter, number: Value, count: Value) -> Value:
    folded = _folded(e, operator.rshift, number, count)
    if folded:
        return folded

    e.guard(count.word >= 0)
    size = len(number.words)
    longest = 64 * size - 1
    clipped = e.value(INT, (count.word < longest).select(count.word, longest))
    counts = e.ranges.bounds(count).within(Bounds(0, longest))
    limits = bounds.of_corners(operator.rshift, e.ranges.bounds(number), counts)
    shifted = _on_low_words(operator.rshift, number, clipped, size)
    return _result(e, partial(wide.extended, shifted), limits, _reduced(e, number))


# Division


def _floor_division(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    """Define `//` or `%`."""
    folded = _folded(e, function, a, b)
    if folded:
        return folded

    wants_remainder = function is operator.mod
    divisor = known_int(b)
    is_wide = len(a.words) > 1 or len(b.words) > 1
    if is_wide and divisor is not None and divisor > 0 and divisor.bit_count() == 1:  # a power of two
        if wants_remainder:
            return e.call(operator.and_, a, divisor - 1)
        return e.call(operator.rshift, a, divisor.bit_length() - 1)

    if wants_remainder:
        limits = bounds.of_remainder(e.ranges.bounds(b))
    else:
        limits = bounds.of_quotient(e.ranges.bounds(a), e.ranges.bounds(b))
    if is_wide:
        words = _wide_division(e, function, a, b, limits).words
    else:
        limits = limits.within(Bounds.of_words(1))
        words = (_narrow_division(e, a.word, b.word, wants_remainder=wants_remainder),)
    return _result(e, partial(wide.extended, words), limits, _reduced(e, a, b))


def _narrow_division(e: Emitter, a: Word, b: Word, *, wants_remainder: bool) -> Word:
    """Divide two words as Python does. The processor rounds towards zero, so a negative quotient is corrected."""
    e.guard(b.ne(0), ZeroDivisionError)
    e.guard(a.ne(SMALLEST) | b.ne(-1))  # That quotient would overflow.
    quotient = e.code.compute(f"sdiv i64 {a}, {b}")
    remainder = e.code.compute(f"srem i64 {a}, {b}")
    rounded_up = remainder.ne(0) & ((remainder ^ b) < 0)
    if wants_remainder:
        return remainder + rounded_up.select(b, 0)
    return quotient - rounded_up


def _wide_division(e: Emitter, function: Any, a: Value, b: Value, limits: Bounds) -> Value:
    """Divide natively by a positive number of one word, and else in Python."""

    def natively() -> Value:
        # For a negative a, a // b is ~(~a // b).
        dividend = e.ranges.bounds(a)
        sign = a.word >> 63 if dividend.is_signed else e.code.word(0)
        size = max(1, (dividend.bits + 63) // 64)
        unsigned = [word ^ sign for word in a.words[-size:]]
        divisor = b.words[-1]
        quotient, remainder = wide.divided(unsigned, divisor)
        if function is operator.mod:
            return _of_words([e.code.word(0), (remainder ^ sign) + (divisor & sign)], limits)
        return _of_words([sign, *(word ^ sign for word in quotient)], limits)

    def in_python() -> Value:
        return python_call(e, int_type(limits), function, a, b)

    usual = Bounds(1, _UINT64.most)
    if usual.holds(e.ranges.bounds(b)):
        return natively()
    if known_int(b) is not None:
        return in_python()
    is_usual = Wide.of(b.words, max(2, len(b.words))).between(*usual)
    return e.choose(is_usual, natively, in_python)


for _function in operator.floordiv, operator.mod:
    native(_function, INTEGER)(exact_errors(partial(_floor_division, _function)))


@exact_errors
@native(divmod, INTEGER)
def _both_results(e: Emitter, a: Value, b: Value) -> Value:
    return record([e.call(operator.floordiv, a, b), e.call(operator.mod, a, b)])


# Powers


@native((operator.pow, pow), INTEGER, WHOLE)
def _power(e: Emitter, base: Value, exponent: Value) -> Value:
    folded = _folded(e, operator.pow, base, exponent)
    if folded:
        return folded

    times = known_int(exponent)
    if times is not None and 1 <= times <= _LARGEST_UNROLLED_POWER:
        result = e.call(operator.pos, base)
        for _ in range(times - 1):
            result = e.call(operator.mul, result, base)
        return result
    return e.call(_power_by_squaring, narrowed(e, base), exponent)


def _power_by_squaring(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        return float(base) ** exponent
    result = 1
    square = +base  # This makes an int of a bool.
    while exponent:
        if exponent & 1:
            result *= square
        exponent >>= 1
        if exponent:
            square *= square
    return result


@native(pow, INTEGER)
def _modular_power(e: Emitter, base: Value, exponent: Value, modulus: Value) -> Value:
    limits = bounds.of_remainder(e.ranges.bounds(modulus))
    return python_call(e, int_type(limits), pow, base, exponent, modulus)


# Bits


@intrinsic(INTEGER, str)
def _count_bits(e: Emitter, number: Value, instruction: Value) -> Value:
    """Count bits of an int that is not negative: with LLVM's "ctpop" its ones, and with "ctlz" its length."""
    operand = Wide.of(number.words)
    counts_leading_zeros = instruction.known == "ctlz"
    arguments = [f"{operand.type} {operand}"]
    if counts_leading_zeros:
        arguments.append("i1 false")  # The count must be defined for 0 too.
    register = e.code.call(f"llvm.{instruction.known}.{operand.type}", operand.type, *arguments)
    count = Wide(e.code, register, operand.count).words[-1]
    if counts_leading_zeros:
        count = e.code.word(64 * operand.count) - count
    return e.value(INT, count)


@inline(int.bit_count, INTEGER)
def _bit_count(number: Any) -> Any:
    if number >= 0:
        return _count_bits(number, "ctpop")
    return ask_python(int, int.bit_count, number)


@inline(int.bit_length, INTEGER)
def _bit_length(number: Any) -> Any:
    if number >= 0:
        return _count_bits(number, "ctlz")
    return ask_python(int, int.bit_length, number)
