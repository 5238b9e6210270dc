"""Arithmetic on bool, int and float. An int that leaves 64 bits gives the record up."""

import math
import operator
from functools import partial
from types import NoneType
from typing import Any

from mapred.udf.compiler.emitter import Emitter
from mapred.udf.compiler.ir import SMALLEST, Word
from mapred.udf.compiler.library.delegated import ask_python
from mapred.udf.compiler.library.overloads import REAL, WHOLE, inline, intrinsic, native
from mapred.udf.compiler.types import BOOL, FLOAT, INT, Static
from mapred.udf.compiler.values import Value

EXACT = 2**53
"""Every int up to this is a float too."""
COMPARISONS: dict[Any, tuple[Any, str]] = {
    operator.eq: (Word.eq, "oeq"),
    operator.lt: (Word.__lt__, "olt"),
    operator.le: (Word.__le__, "ole"),
    operator.gt: (Word.__gt__, "ogt"),
    operator.ge: (Word.__ge__, "oge"),
}
ORDERINGS = tuple(COMPARISONS)[1:]


def as_float(e: Emitter, number: Value, *, exactly: bool = False) -> Word:
    if number.type.layout == "f":
        return number.word
    if exactly:
        e.guard(number.word.between(-EXACT, EXACT))
    return e.code.int_to_float(number.word)


def is_finite(e: Emitter, real: Word) -> Word:
    return e.code.float_compare("olt", e.code.float_call("llvm.fabs.f64", real), math.inf)


def _arithmetic(name: str, e: Emitter, a: Value, b: Value) -> Value:
    if FLOAT in (a.type, b.type):
        return e.value(FLOAT, e.code.float_arithmetic(f"f{name}", as_float(e, a), as_float(e, b)))
    result, fits = e.code.checked(name, a.word, b.word)
    e.guard(fits)
    return e.value(INT, result)


def _bitwise(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    return e.value(BOOL if a.type is b.type is BOOL else INT, function(a.word, b.word))


def _comparison(function: Any, e: Emitter, a: Value, b: Value) -> Value:
    of_words, predicate = COMPARISONS[function]
    if FLOAT not in (a.type, b.type):
        return e.value(BOOL, of_words(a.word, b.word))
    return e.value(BOOL, e.code.float_compare(predicate, as_float(e, a, exactly=True), as_float(e, b, exactly=True)))


for _name in "add", "sub", "mul":
    native(getattr(operator, _name), REAL)(partial(_arithmetic, _name))
for _function in operator.and_, operator.or_, operator.xor:
    native(_function, WHOLE)(partial(_bitwise, _function))
for _function in COMPARISONS:
    native(_function, REAL)(partial(_comparison, _function))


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


def _rounded(instruction: str, e: Emitter, real: Value) -> Value:
    code = e.code
    e.guard(code.float_compare("olt", code.float_call("llvm.fabs.f64", real.word), 2.0**63))
    return e.value(INT, code.float_to_int(code.float_call(f"llvm.{instruction}.f64", real.word)))


for _callees, _name in ((int, math.trunc), "trunc"), (math.floor, "floor"), (math.ceil, "ceil"), (round, "rint"):
    native(_callees, float)(partial(_rounded, _name))


@inline(round, float, (*WHOLE, NoneType), keywords=["ndigits"])
def _round_to_digits(real: Any, ndigits: Any) -> Any:
    """Away from a tie, the error of scaling cannot change the digits, and their quotient is rounded just once."""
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
    return math.isfinite(real) and (abs(real) >= EXACT or real == int(real))


# Signs


@native(operator.neg, float)
def _negated_float(e: Emitter, real: Value) -> Value:
    return e.value(FLOAT, e.code.from_double(e.code.emit(f"fneg double {e.code.double(real.word)}")))


@inline(operator.neg, WHOLE)
def _negated_int(number: Any) -> Any:
    return 0 - number


@inline(operator.pos, float)
def _unchanged(real: Any) -> Any:
    return real


@inline(operator.invert, int)
def _inverted(number: Any) -> Any:
    return number ^ -1


@inline(abs, WHOLE)
def _absolute(number: Any) -> Any:
    return -number if number < 0 else +number


# Division


@native(operator.truediv, REAL)
def _divided(e: Emitter, a: Value, b: Value) -> Value:
    both_whole = FLOAT not in (a.type, b.type)  # Python divides those without rounding them first.
    dividend, divisor = (as_float(e, each, exactly=both_whole) for each in (a, b))
    e.guard(e.code.float_compare("une", divisor, 0.0))
    return e.value(FLOAT, e.code.float_arithmetic("fdiv", dividend, divisor))


def _floor_division(wants_remainder: bool, e: Emitter, a: Value, b: Value) -> Value:
    e.guard(b.word.ne(0) & (a.word.ne(SMALLEST) | b.word.ne(-1)))
    quotient, remainder = (e.code.compute(f"{name} i64 {a.word}, {b.word}") for name in ("sdiv", "srem"))
    rounded_up = remainder.ne(0) & ((remainder ^ b.word) < 0)
    return e.value(INT, remainder + rounded_up.select(b.word, 0) if wants_remainder else quotient - rounded_up)


native(operator.floordiv, WHOLE)(partial(_floor_division, False))
native(operator.mod, WHOLE)(partial(_floor_division, True))


@intrinsic(Static, REAL)
def from_c(e: Emitter, function: Value, *numbers: Value) -> Value:
    """The C library's function of this one's name. Python makes exceptions of what is not finite, in or out."""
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
    return remainder + b if (b < 0) != (remainder < 0) else remainder


@inline(operator.floordiv, REAL)
def _float_quotient(a: Any, b: Any) -> Any:
    """The multiple of `b` is a whole number but for rounding, which is undone."""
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


# Powers and shifts


@inline((operator.pow, pow), WHOLE)
def _whole_power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        return from_c(math.pow, base, exponent)
    result, square = 1, +base
    while exponent:
        if exponent & 1:
            result *= square
        exponent >>= 1
        if exponent:
            square *= square
    return result


@inline((operator.pow, pow, math.pow), REAL)
def _float_power(base: Any, exponent: Any) -> Any:
    return from_c(math.pow, base, exponent)


@inline(pow, WHOLE)
def _modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    return ask_python(int, pow, base, exponent, modulus)


@native(operator.rshift, WHOLE)
def _shifted_right(e: Emitter, a: Value, b: Value) -> Value:
    e.guard(b.word >= 0)
    return e.value(INT, e.code.compute(f"ashr i64 {a.word}, {(b.word < 63).select(b.word, 63)}"))


@native(operator.lshift, WHOLE)
def _shifted_left(e: Emitter, a: Value, b: Value) -> Value:
    e.guard(b.word.below(64))
    result = e.code.compute(f"shl i64 {a.word}, {b.word}")
    e.guard(e.code.compute(f"ashr i64 {result}, {b.word}").eq(a.word))
    return e.value(INT, result)


# The math module


def _of_c(function: Any, e: Emitter, number: Value) -> Value:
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


@native(math.sqrt, REAL)
def _square_root(e: Emitter, number: Value) -> Value:
    e.guard(e.code.float_compare("uge", real := as_float(e, number), 0.0))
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
    a, b = abs(a), abs(b)
    while b:
        a, b = b, a % b
    return a
