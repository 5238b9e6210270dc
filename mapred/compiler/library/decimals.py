"""Decimals: a coefficient of 128 bits, an exponent and a sign. A column's exponent is known while compiling.

An operation is native where its result is exact. Where Python would round it to the context's precision, the record is
given up if that keeps the exponents known, and else Python is asked.
"""

import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from types import NoneType
from typing import Any, NamedTuple

from mapred.compiler.bounds import Bounds
from mapred.compiler.emitter import RESULTS, Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Operand, Word, compared
from mapred.compiler.library.integers import narrowed, within
from mapred.compiler.library.list_memory import WORD_BYTES
from mapred.compiler.library.numbers import COMPARISONS, on_floats
from mapred.compiler.library.overloads import ANY_KEYWORDS, INTEGER, PLAIN, WHOLE, exact_errors, inline, native
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.types import BOOL, DECIMAL, FLOAT, INT, LARGEST_EXPONENT, NONE, STR, int_type
from mapred.compiler.values import UNKNOWN, Value, record
from mapred.compiler.wide import Wide, extended
from mapred.types.decimals import MOST_DIGITS

# The ways to round, as kernels/runtime_decimal.h numbers them.
_EXACTLY = 0
_MODES = {
    decimal.ROUND_DOWN: 1,
    decimal.ROUND_UP: 2,
    decimal.ROUND_HALF_UP: 3,
    decimal.ROUND_HALF_DOWN: 4,
    decimal.ROUND_HALF_EVEN: 5,
    decimal.ROUND_CEILING: 6,
    decimal.ROUND_FLOOR: 7,
    decimal.ROUND_05UP: 8,
}
_NUMBER = (Decimal, *INTEGER)


class Parts(NamedTuple):
    """The four words of a decimal. `high` and `low` make its coefficient, which has a sign."""

    high: Word
    low: Word
    exponent: Word
    is_negative: Word
    """The sign once more, which tells -0 from 0."""

    @property
    def coefficient(self) -> Wide:
        return Wide.of([self.high, self.low])


def parts_of(e: Emitter, number: Value) -> Parts:
    """Give the parts of a Decimal, or those of an int as one."""
    if number.type is DECIMAL:
        return Parts(*number.words)
    high, low = extended(within(e, number, _with_digits(MOST_DIGITS)).words, 2)
    return Parts(high, low, e.code.word(0), high < 0)


def _with_digits(digits: int) -> Bounds:
    """Give the bounds of the ints that have at most so many digits."""
    return Bounds(1 - 10**digits, 10**digits - 1)


def has_digits(coefficient: Wide, digits: int) -> Word:
    """Tell whether a coefficient has no more than so many digits."""
    return coefficient.between(*_with_digits(digits))


def _made(e: Emitter, coefficient: Wide, exponent: Word, is_negative: Word) -> Value:
    return e.value(DECIMAL, *coefficient.words, exponent, is_negative)


# The context


class _DecimalContext(NamedTuple):
    """What compiled code depends on in Python's decimal context."""

    precision: int
    rounding: str
    is_usual: bool
    """Whether an exact result of few digits is what the default context gives."""


_interned = cache(_DecimalContext)  # The watch compares by identity.


def _current_context() -> _DecimalContext:
    context = decimal.getcontext()
    safe_exponent = 10 * LARGEST_EXPONENT
    has_room = context.Emin < -safe_exponent and context.Emax > safe_exponent and not context.clamp
    may_round = not (context.traps[decimal.Inexact] or context.traps[decimal.Rounded])
    # Under ROUND_FLOOR, a zero that comes of a sum is negative.
    is_usual = has_room and may_round and context.rounding != decimal.ROUND_FLOOR
    return _interned(context.prec, context.rounding, is_usual)


def _context(e: Emitter) -> _DecimalContext:
    """Give the watched context, with its precision cut to what compiled code holds. An unusual one is refused."""
    context: _DecimalContext = e.watch.read("the decimal context", _current_context)
    if not context.is_usual:
        raise Unsupported("the decimal context has unusual limits, traps or rounding", "keep to the default")
    return context._replace(precision=min(context.precision, MOST_DIGITS))


# Changing the exponent


def at_exponent(e: Emitter, parts: Parts, exponent: Operand, mode: Operand = _EXACTLY) -> tuple[Wide, Word]:
    """Give the coefficient that a decimal has at another exponent, and whether it has one of 38 digits there."""
    shift = e.code.word(exponent) - parts.exponent
    if shift.literal == 0:
        return parts.coefficient, e.code.word(1)
    if shift.literal is not None and -MOST_DIGITS <= shift.literal < 0:  # It only appends zeros.
        coefficient = parts.coefficient
        return coefficient * 10**-shift.literal, has_digits(coefficient, MOST_DIGITS + shift.literal)

    def unchanged() -> Value:
        return _words(e, parts.high, parts.low, 1)

    def shifted() -> Value:
        outcome = e.routine("decimal_shift", parts.high, parts.low, shift, mode, guarded=False)
        return _words(e, e.state[RESULTS], e.state[RESULTS + 1], outcome >= 0)

    high, low, fits = e.choose(shift.eq(0), unchanged, shifted).words
    return Wide.of([high, low]), fits


def _words(e: Emitter, *words: Operand) -> Value:
    """Give some words as a tuple of ints, so that the arms of `e.choose` can return them together."""
    return record([e.value(INT, word) for word in words])


class _AlignedDecimals(NamedTuple):
    """The coefficients of two decimals at one exponent."""

    first: Wide
    second: Wide
    exponent: Word
    fits: Word
    """Whether both have at most 38 digits there. Otherwise they mean nothing."""


def _aligned(e: Emitter, a: Parts, b: Parts) -> _AlignedDecimals:
    """Bring two decimals to the smaller of their exponents."""
    exponent = (a.exponent < b.exponent).select(a.exponent, b.exponent)
    first, first_fits = at_exponent(e, a, exponent)
    second, second_fits = at_exponent(e, b, exponent)
    return _AlignedDecimals(first, second, exponent, fits=first_fits & second_fits)


# Arithmetic


def _sum(e: Emitter, a: Parts, b: Parts, *, subtracts: bool = False) -> tuple[Value, Word]:
    """Give the exact sum, and whether it is right. One that wraps around has more than 38 digits."""
    first, second, exponent, fits = _aligned(e, a, b)
    total = first - second if subtracts else first + second
    are_both_negative = a.is_negative & (b.is_negative ^ subtracts)
    is_negative = (total < 0) | are_both_negative
    return _made(e, total, exponent, is_negative), fits


def _product(e: Emitter, a: Parts, b: Parts) -> tuple[Value, Word]:
    """Give the exact product, and whether its coefficient and its exponent fit."""

    def of_words() -> Value:
        coefficient = Wide.of([a.low], 2) * Wide.of([b.low], 2)
        return _words(e, *coefficient.words, 1)

    def of_wide_numbers() -> Value:
        outcome = e.routine("decimal_multiply", a.high, a.low, b.high, b.low, guarded=False)
        return _words(e, e.state[RESULTS], e.state[RESULTS + 1], outcome >= 0)

    are_narrow = a.high.eq(a.low >> 63) & b.high.eq(b.low >> 63)  # Each high word only repeats the sign.
    high, low, fits = e.choose(are_narrow, of_words, of_wide_numbers).words
    exponent = a.exponent + b.exponent
    product = e.value(DECIMAL, high, low, exponent, a.is_negative ^ b.is_negative)
    return product, fits & exponent.between(-LARGEST_EXPONENT, LARGEST_EXPONENT)


def _unless_rounded(e: Emitter, result: Value, fits: Word, function: Any, *operands: Value) -> Value:
    """Give the exact `result` of `function(*operands)`, unless it does not fit or Python would round it.

    Then the record is given up. But Python does the operation instead if the result's exponent is not known while
    compiling, or if a constant has so many digits that rounding is likely.
    """
    precision = _context(e).precision
    parts = Parts(*result.words)
    is_right = fits & has_digits(parts.coefficient, precision)

    constants = [Decimal(each.known) for each in operands if each.known is not UNKNOWN]
    has_long_constant = any(2 * len(each.as_tuple().digits) > precision for each in constants)
    if parts.exponent.literal is None or has_long_constant:
        return e.choose(is_right, lambda: result, partial(python_call, e, Decimal, function, *operands))
    e.guard(is_right)
    return result


def _arithmetic(function: Any, exactly: Callable[..., tuple[Value, Word]], e: Emitter, a: Value, b: Value) -> Value:
    """Define `+`, `-` or `*`. `exactly` gives the result without rounding, and whether that fits."""
    if a.known is not UNKNOWN and b.known is not UNKNOWN:
        return _in_python(function, e, a, b)
    result, fits = exactly(e, parts_of(e, a), parts_of(e, b))
    return _unless_rounded(e, result, fits, function, a, b)


def _signed(function: Any, e: Emitter, number: Value) -> Value:
    """Define unary `-`, unary `+` or `abs`. These round too, and give no negative zero."""
    parts = Parts(*number.words)
    flips = parts.is_negative if function is abs else e.code.word(function is operator.neg)
    zero = Wide.of([e.code.word(0)], 2)
    negated_high, negated_low = (zero - parts.coefficient).words
    high = flips.select(negated_high, parts.high)
    low = flips.select(negated_low, parts.low)
    result = e.value(DECIMAL, high, low, parts.exponent, high < 0)
    return _unless_rounded(e, result, e.code.word(1), function, number)


@exact_errors
def _in_python(function: Any, e: Emitter, /, *given: Value, **named: Value) -> Value:
    """Have Python do an operation that gives a Decimal."""
    _context(e)  # This watches the context, and refuses an unusual one.
    if not all(each.type in (DECIMAL, INT, STR, NONE) for each in named.values()):
        raise Unsupported(f"these arguments of {function.__name__} are not compiled", "pass decimals and no context")
    return python_call(e, Decimal, function, *given, **named)


def _for_both_orders(function: Any, definition: Any) -> None:
    """Register a definition for a Decimal with a Decimal or an int, and for an int with a Decimal."""
    native(function, Decimal, _NUMBER)(definition)
    native(function, INTEGER, Decimal)(definition)


_EXACT: dict[Any, Any] = {operator.add: _sum, operator.sub: partial(_sum, subtracts=True), operator.mul: _product}
_function: Any
for _function, _exactly in _EXACT.items():
    _for_both_orders(_function, partial(_arithmetic, _function, _exactly))
for _function in operator.truediv, operator.floordiv, operator.mod, operator.pow, pow:
    _for_both_orders(_function, partial(_in_python, _function))
for _function in operator.neg, operator.pos, abs:
    native(_function, Decimal)(partial(_signed, _function))
for _name in "exp", "ln", "log10", "max", "min", "normalize", "quantize", "scaleb", "sqrt", "to_integral_value":
    _function = getattr(Decimal, _name)
    native(_function, Decimal, PLAIN, keywords=ANY_KEYWORDS)(partial(_in_python, _function))


@inline(divmod, Decimal, _NUMBER)
def _both_results(a: Any, b: Any) -> Any:
    return a // b, a % b


# Comparisons


def _comparison(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    """Compare the coefficients at one exponent where that is simple, and else ask the runtime for the order."""

    def answer(first: Word | Wide, second: Wide | int) -> Value:
        return e.value(BOOL, compared(function, first, second))

    def in_the_runtime() -> Value:
        order = e.routine("decimal_order", e.code.on_stack(left), e.code.on_stack(right), guarded=False)
        return answer(order, 0)

    left = parts_of(e, a)
    right = parts_of(e, b)
    if left.exponent.literal is None or right.exponent.literal is None:
        are_aligned = left.exponent.eq(right.exponent)
        return e.choose(are_aligned, lambda: answer(left.coefficient, right.coefficient), in_the_runtime)
    aligned = _aligned(e, left, right)
    return e.choose(aligned.fits, lambda: answer(aligned.first, aligned.second), in_the_runtime)


def _comparison_with_float(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    return python_call(e, bool, function, a, b)


for _function in COMPARISONS:
    _for_both_orders(_function, partial(_comparison, _function))
    native(_function, Decimal, float)(partial(_comparison_with_float, _function))
    native(_function, float, Decimal)(partial(_comparison_with_float, _function))


@native(bool, Decimal)
def _truth(e: Emitter, number: Value) -> Value:
    parts = Parts(*number.words)
    return e.value(BOOL, (parts.high | parts.low).ne(0))


# Rounding


def _rounded_at(e: Emitter, number: Value, exponent: Word, mode: Operand) -> Value:
    """Round a decimal to an exponent. The record is given up if the result is past the context's precision."""
    parts = Parts(*number.words)
    coefficient, fits = at_exponent(e, parts, exponent, mode)
    e.guard(fits & has_digits(coefficient, _context(e).precision))
    return _made(e, coefficient, exponent, parts.is_negative)


def _mode(e: Emitter, rounding: Value | None) -> Operand:
    """Give the runtime's number for a way to round. With no `rounding`, that is the context's."""
    if rounding is None or rounding.type is NONE:
        return _MODES[_context(e).rounding]
    if rounding.known in _MODES:
        return _MODES[rounding.known]
    return e.call(operator.getitem, _MODES, rounding).word


@native(Decimal.quantize, Decimal, _NUMBER, (str, NoneType), keywords=["exp", "rounding"])
def _quantized(e: Emitter, number: Value, exp: Value, rounding: Value | None = None) -> Value:
    return _rounded_at(e, number, parts_of(e, exp).exponent, _mode(e, rounding))


@native(round, Decimal, (*WHOLE, NoneType), keywords=["ndigits"])
def _rounded_to_digits(e: Emitter, number: Value, ndigits: Value) -> Value:
    if ndigits.type is NONE:
        return e.call(round, number)
    e.guard(ndigits.word.between(-LARGEST_EXPONENT, LARGEST_EXPONENT))
    return _rounded_at(e, number, e.code.word(0) - ndigits.word, _mode(e, None))


def _to_int(mode: int, e: Emitter, number: Value) -> Value:
    coefficient, fits = at_exponent(e, Parts(*number.words), exponent=0, mode=mode)
    e.guard(fits)
    return narrowed(e, Value(int_type(Bounds.of_words(2)), coefficient.words))


_ROUNDING_TO_INT: dict[Any, str] = {
    int: decimal.ROUND_DOWN,
    math.trunc: decimal.ROUND_DOWN,
    math.floor: decimal.ROUND_FLOOR,
    math.ceil: decimal.ROUND_CEILING,
    round: decimal.ROUND_HALF_EVEN,
}
for _function, _name in _ROUNDING_TO_INT.items():
    native(_function, Decimal)(partial(_to_int, _MODES[_name]))


# Conversions


@native(Decimal, _NUMBER)
def _from_number(e: Emitter, number: Value) -> Value:
    if number.known is not UNKNOWN:
        return python_call(e, Decimal, Decimal, number)
    return Value(DECIMAL, parts_of(e, number))


@exact_errors
@native(Decimal, str)
def _from_text(e: Emitter, text: Value) -> Value:
    in_python = partial(python_call, e, Decimal, Decimal, text)
    if text.known is not UNKNOWN:
        return in_python()
    is_read = e.routine("decimal_of_text", *text.words, guarded=False) >= 0
    return e.choose(is_read, lambda: Value(DECIMAL, (e.state + WORD_BYTES * RESULTS).load(DECIMAL.width)), in_python)


@native(float, Decimal)
def _to_float(e: Emitter, number: Value) -> Value:
    is_exact = e.routine("decimal_to_float", *number.words, guarded=False) >= 0
    return e.choose(is_exact, lambda: e.value(FLOAT, e.state[RESULTS]), partial(python_call, e, float, float, number))


@native(str, Decimal)
def _to_text(e: Emitter, number: Value) -> Value:
    text = e.routine("decimal_to_text", *number.words, guarded=False)
    return e.choose(text >= 0, lambda: e.value(STR, text, e.state[RESULTS]), lambda: python_call(e, str, str, number))


for _function in math.sqrt, math.exp, math.log, math.log2, math.log10, math.fabs, math.isfinite, math.isnan:
    native(_function, Decimal)(partial(on_floats, _function))
