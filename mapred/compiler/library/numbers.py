"""Arithmetic on floats, also with ints, and the math module."""

import math
import operator
from functools import partial, reduce
from types import NoneType
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.ir import Word
from mapred.compiler.library.integers import narrowed
from mapred.compiler.library.overloads import INTEGER, REAL, WHOLE, exact_errors, inline, intrinsic, native
from mapred.compiler.library.python_calls import ask_python, python_call
from mapred.compiler.ranges import known_int
from mapred.compiler.types import BOOL, FLOAT, INT, Static, WideInt
from mapred.compiler.values import Value
from mapred.types.casts import EXACT_FLOATS

COMPARISONS: dict[Any, str] = {
    operator.eq: "oeq",
    operator.lt: "olt",
    operator.le: "ole",
    operator.gt: "ogt",
    operator.ge: "oge",
}
"""Each comparison, with LLVM's predicate for floats."""
ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)


def as_float(e: Emitter, number: Value, *, exactly: bool = False) -> Word:
    """Convert any number to the word of a float. With `exactly`, an int past EXACT_FLOATS gives the record up."""
    if number.type.layout == "f":
        return number.word
    plain_type = getattr(number.type, "plain", number.type)  # Only numpy's scalars have one.
    number = narrowed(e, Value(plain_type, number.words))
    if exactly:
        e.guard(number.word.between(-EXACT_FLOATS, EXACT_FLOATS))
    return e.code.int_to_float(number.word)


def is_finite(e: Emitter, real: Word) -> Word:
    return e.code.float_compare("olt", e.code.float_call("llvm.fabs.f64", real), math.inf)


def _arithmetic(name: str, e: Emitter, a: Value, b: Value) -> Value:
    return e.value(FLOAT, e.code.float_arithmetic(f"f{name}", as_float(e, a), as_float(e, b)))


def _comparison(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    first = as_float(e, a, exactly=True)
    second = as_float(e, b, exactly=True)
    return e.value(BOOL, e.code.float_compare(COMPARISONS[function], first, second))


for _name in "add", "sub", "mul":
    native(getattr(operator, _name), REAL)(partial(_arithmetic, _name))
for _function in COMPARISONS:
    native(_function, REAL)(partial(_comparison, _function))


# Wide ints


@native(float, WideInt)
def _wide_as_float(e: Emitter, number: Value) -> Value:
    *upper, lowest = number.words
    is_one_word = reduce(operator.or_, upper).eq(0)
    in_python = partial(python_call, e, float, float, number)
    return e.choose(is_one_word, lambda: e.value(FLOAT, e.code.unsigned_to_float(lowest)), in_python)


def on_floats(function: Any, e: Emitter, *numbers: Value) -> Value:
    """Convert the numbers to floats, and call the function on those."""
    return e.call(function, *(e.call(float, each) for each in numbers))


def _wide_comparison(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    """Compare a wide int with a float. Rounding it keeps their order, unless it makes them equal: then Python does."""
    first = e.call(float, a)
    second = e.call(float, b)
    are_equal = e.call(operator.eq, first, second).word
    in_python = partial(python_call, e, bool, function, a, b)
    as_floats = partial(e.call, function, first, second)
    return e.choose(are_equal, in_python, as_floats)


def _wide_quotient(e: Emitter, a: Value, b: Value) -> Value:
    divisor = known_int(b)
    if divisor is not None and divisor.bit_count() == 1:  # Dividing by a power of two rounds no further.
        return on_floats(operator.truediv, e, a, b)
    return python_call(e, float, operator.truediv, a, b)


for _patterns in (WideInt, float), (float, WideInt):
    for _function in operator.add, operator.sub, operator.mul, operator.truediv, operator.mod, operator.pow:
        native(_function, *_patterns)(partial(on_floats, _function))
    for _function in COMPARISONS:
        native(_function, *_patterns)(partial(_wide_comparison, _function))
native(operator.truediv, WideInt, INTEGER)(_wide_quotient)
native(operator.truediv, WHOLE, WideInt)(_wide_quotient)


# Conversions


@native(bool, REAL)
def _truth(e: Emitter, number: Value) -> Value:
    if number.type is FLOAT:
        return e.value(BOOL, e.code.float_compare("une", number.word, 0.0))
    return e.value(BOOL, number.word.ne(0))


@native(float, REAL)
def _float(e: Emitter, number: Value) -> Value:
    return e.value(FLOAT, as_float(e, number))


@native((int, operator.index, operator.pos, round, math.floor, math.ceil, math.trunc), WHOLE)
def _int(e: Emitter, number: Value) -> Value:
    return number if number.type is INT else e.value(INT, number.word)


@exact_errors
def _rounded(instruction: str, e: Emitter, real: Value) -> Value:
    """Round a float to an int with one of LLVM's instructions. The record is given up if that needs over 64 bits."""
    code = e.code
    if e.handler_of(ValueError):
        is_a_number = code.float_compare("ord", real.word, real.word)
        e.guard(is_a_number, ValueError)
    magnitude = code.float_call("llvm.fabs.f64", real.word)
    e.guard(code.float_compare("olt", magnitude, 2.0**63))
    whole = code.float_call(f"llvm.{instruction}.f64", real.word)
    return e.value(INT, code.float_to_int(whole))


for _callees, _name in ((int, math.trunc), "trunc"), (math.floor, "floor"), (math.ceil, "ceil"), (round, "rint"):
    native(_callees, float)(partial(_rounded, _name))


@inline(round, float, (*WHOLE, NoneType), keywords=["ndigits"])
def _round_to_digits(real: Any, ndigits: Any) -> Any:
    """Round by scaling where that is sure to be right, and else ask Python.

    Away from a tie, the error of scaling cannot change the digits, and their quotient is rounded just once.
    """
    if ndigits is None:
        return round(real)
    if 0 <= ndigits <= 15:
        scale = float(10**ndigits)
        scaled = real * scale
        if abs(scaled) < 1e12 and abs(scaled - round(scaled)) < 0.499:
            return math.copysign(round(scaled) / scale, real)
    return ask_python(float, round, real, ndigits)


@inline(round, WHOLE, (*WHOLE, NoneType), keywords=["ndigits"])
def _round_int(number: Any, ndigits: Any) -> Any:
    return ask_python(int, round, number, ndigits)


@inline(float.is_integer, float)
def _is_integer(real: Any) -> Any:
    return math.isfinite(real) and (abs(real) >= EXACT_FLOATS or real == int(real))


# Signs


@native(operator.neg, float)
def _negated_float(e: Emitter, real: Value) -> Value:
    return e.value(FLOAT, e.code.from_double(e.code.emit(f"fneg double {e.code.double(real.word)}")))


@inline(operator.pos, float)
def _unchanged(real: Any) -> Any:
    return real


# Division


@exact_errors
@native(operator.truediv, REAL)
def _divided(e: Emitter, a: Value, b: Value) -> Value:
    both_whole = FLOAT not in (a.type, b.type)  # Python divides those without rounding them first.
    dividend = as_float(e, a, exactly=both_whole)
    divisor = as_float(e, b, exactly=both_whole)
    e.guard(e.code.float_compare("une", divisor, 0.0), ZeroDivisionError)
    return e.value(FLOAT, e.code.float_arithmetic("fdiv", dividend, divisor))


@intrinsic(Static, REAL)
def from_c(e: Emitter, function: Value, *numbers: Value) -> Value:
    """Call the C library's function that has the name of this one of `math`.

    An argument or a result that is not finite gives the record up, since Python makes exceptions of some.
    """
    reals = [as_float(e, number) for number in numbers]
    result = e.code.float_call(f"mapred.{function.type.target.__name__}", *reals)
    for real in *reals, result:
        e.guard(is_finite(e, real))
    return e.value(FLOAT, result)


@inline(operator.mod, REAL)
def _float_remainder(a: Any, b: Any) -> Any:
    remainder = from_c(math.fmod, a, b)
    if not remainder:
        return math.copysign(0.0, b)
    # Python's remainder has the sign of `b`, and C's has that of `a`.
    return remainder + b if (b < 0) != (remainder < 0) else remainder


@inline(operator.floordiv, REAL)
def _float_quotient(a: Any, b: Any) -> Any:
    """Define `//` of floats. `a` less the remainder is a whole multiple of `b` but for rounding, which is undone."""
    remainder = from_c(math.fmod, a, b)
    multiple = (a - remainder) / b
    if remainder and (b < 0) != (remainder < 0):
        multiple -= 1.0
    if not multiple:
        return math.copysign(0.0, float(a) / b)
    whole = float(math.floor(multiple))
    return whole + 1.0 if multiple - whole > 0.5 else whole


@inline(divmod, REAL)
def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


# Powers


@inline((operator.pow, pow, math.pow), REAL)
def _float_power(base: Any, exponent: Any) -> Any:
    return from_c(math.pow, base, exponent)


# The math module


@exact_errors
def _of_c(function: Any, e: Emitter, number: Value) -> Value:
    """Define a function of `math` that takes one number, through the C library."""
    if function in (math.log, math.log2, math.log10):
        e.guard(e.code.float_compare("ugt", as_float(e, number), 0.0), ValueError)
    return e.call(from_c, function, number)


for _name in "exp", "log", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh":
    native(getattr(math, _name), REAL)(partial(_of_c, getattr(math, _name)))


@inline(math.log, REAL)
def _logarithm(number: Any, base: Any) -> Any:
    return math.log(number) / math.log(base)


@inline(math.atan2, REAL)
def _angle(y: Any, x: Any) -> Any:
    return from_c(math.atan2, y, x) if y else ask_python(float, math.atan2, y, x)


@inline(math.fmod, REAL)
def _fmod(a: Any, b: Any) -> Any:
    return from_c(math.fmod, a, b)


@exact_errors
@native(math.sqrt, REAL)
def _square_root(e: Emitter, number: Value) -> Value:
    real = as_float(e, number)
    e.guard(e.code.float_compare("uge", real, 0.0), ValueError)
    return e.value(FLOAT, e.code.float_call("llvm.sqrt.f64", real))


@native(abs, float)
@native(math.fabs, REAL)
def _magnitude(e: Emitter, number: Value) -> Value:
    return e.value(FLOAT, e.code.float_call("llvm.fabs.f64", as_float(e, number)))


@native(math.copysign, REAL)
def _with_sign(e: Emitter, magnitude: Value, sign: Value) -> Value:
    real = as_float(e, sign)
    e.guard(e.code.float_compare("ord", real, real))  # LLVM does not keep the sign of a NaN.
    return e.value(FLOAT, e.code.float_call("llvm.copysign.f64", as_float(e, magnitude), real))


@inline(math.isnan, REAL)
def _is_nan(number: Any) -> Any:
    return number != number


@inline(math.isinf, REAL)
def _is_infinite(number: Any) -> Any:
    return math.fabs(number) == math.inf


@inline(math.isfinite, REAL)
def _is_finite(number: Any) -> Any:
    return math.fabs(number) < math.inf


@inline(math.radians, REAL)
def _radians(degrees: Any) -> Any:
    return degrees * (math.pi / 180.0)


@inline(math.degrees, REAL)
def _degrees(radians: Any) -> Any:
    return radians * (180.0 / math.pi)


@inline(math.gcd, WHOLE)
def _gcd(a: Any, b: Any) -> Any:
    a = abs(a)
    b = abs(b)
    while b:
        a, b = b, a % b  # Euclid's algorithm
    return a
