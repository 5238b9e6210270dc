/* The decimals of compiled functions. One is four words: the halves of a coefficient with its sign, an exponent, and
   whether it is negative, which a zero may be too. A routine that makes one leaves it in `results`. */
#pragma once
#include "parse_cells.h"
#include "render_cells.h"
#include "runtime.h"

typedef __int128 Coefficient;
typedef struct { word high, low, exponent, negative; } Decimal;

enum { MOST_DIGITS = 38, LARGEST_EXPONENT = 9999, LONGEST_DECIMAL = WIDEST_CELL + 16 };
enum { EXACTLY, DOWN, UP, HALF_UP, HALF_DOWN, HALF_EVEN, CEILING, FLOOR, UP_FROM_0_OR_5 };

static inline Coefficient coefficient_of(word high, word low) { return (Wide)high << 64 | (uint64_t)low; }

static inline Wide size_of(Coefficient number) { return number < 0 ? -(Wide)number : (Wide)number; }

static inline Wide power_of_ten(word digits) {
    static Wide powers[MOST_DIGITS + 1];
    if (!powers[digits]) powers[digits] = digits ? 10 * power_of_ten(digits - 1) : 1;
    return powers[digits];
}

static inline word made_coefficient(State *state, Wide size, int is_negative) {
    Wide number = is_negative ? -size : size;
    state->results[0] = number >> 64;
    state->results[1] = number;
    return 0;
}

/* Below, at or above zero. */
static word decimal_compare(const Decimal *a, const Decimal *b) {
    if (a->exponent < b->exponent) return -decimal_compare(b, a);
    Coefficient first = coefficient_of(a->high, a->low), second = coefficient_of(b->high, b->low);
    word shift = a->exponent - b->exponent < MOST_DIGITS ? a->exponent - b->exponent : MOST_DIGITS;
    if (size_of(first) >= power_of_ten(MOST_DIGITS - shift)) return first < 0 ? -1 : 1;
    first *= (Coefficient)power_of_ten(shift);
    return (first > second) - (first < second);
}

static word decimal_order(State *state, word a, word b) { return decimal_compare((Decimal *)a, (Decimal *)b); }

/* A word that is the same for equal decimals, whatever their exponents. */
static inline uint64_t decimal_digest(const Decimal *decimal) {
    Wide size = size_of(coefficient_of(decimal->high, decimal->low));
    uint64_t exponent = decimal->exponent;
    if (!size) return 0;
    for (; size % 10 == 0; exponent++) size /= 10;
    return (uint64_t)size + (exponent << 48);
}

/* Whether a coefficient moves away from zero. `half` is the sign of what was cut off, less half a unit. */
static inline int rounds_up(word mode, Wide kept, int half, word negative) {
    switch (mode) {
    case UP: return 1;
    case HALF_UP: return half >= 0;
    case HALF_DOWN: return half > 0;
    case HALF_EVEN: return half > 0 || (half == 0 && kept & 1);
    case CEILING: return !negative;
    case FLOOR: return negative;
    case UP_FROM_0_OR_5: return kept % 5 == 0;
    default: return 0;
    }
}

/* The coefficient for an exponent that is `shift` larger. It fails past 38 digits, and if EXACTLY loses any. */
static word decimal_shift(State *state, word high, word low, word shift, word mode) {
    Wide size = size_of(coefficient_of(high, low)), kept;
    if (shift <= 0) {
        word zeros = -shift < MOST_DIGITS ? -shift : MOST_DIGITS;
        if (size >= power_of_ten(MOST_DIGITS - zeros)) return FAILED;
        kept = size * power_of_ten(zeros);
    } else {
        Wide unit = shift <= MOST_DIGITS ? power_of_ten(shift) : ~(Wide)0;
        kept = (size | unit) >> 64 ? size / unit : (uint64_t)size / (uint64_t)unit;
        Wide rest = size - kept * unit;
        if (rest && mode == EXACTLY) return FAILED;
        kept += rest && rounds_up(mode, kept, (2 * rest > unit) - (2 * rest < unit), high < 0);
    }
    return made_coefficient(state, kept, high < 0);
}

/* The product of two coefficients. It fails if that needs more than 128 bits. */
static word decimal_multiply(State *state, word a_high, word a_low, word b_high, word b_low) {
    Wide size;
    Coefficient a = coefficient_of(a_high, a_low), b = coefficient_of(b_high, b_low);
    if (__builtin_mul_overflow(size_of(a), size_of(b), &size) || size >> 127) return FAILED;
    return made_coefficient(state, size, (a < 0) != (b < 0));
}

/* Read digits with an optional sign, point and exponent. It gives 0 for anything else, and for too many digits. */
static int read_decimal(Text text, Text end, Decimal *decimal) {
    Text digits_end = text, point = NULL;
    for (; digits_end < end && (*digits_end | 32) != 'e'; digits_end++)
        if (*digits_end == '.') point = digits_end;
    word scale = point ? digits_end - point - 1 : 0;
    uint64_t power = 0;
    int is_down = 0;
    if (digits_end < end) {
        Text at = digits_end + 1;
        is_down = take_minus(&at, end);
        word count = take_digits(&at, end, &power);
        if (at < end || count < 1 || count > 4) return 0;
    }
    Coefficient number;
    if (scale > 2 * MOST_DIGITS) return 0;
    if (!parse_decimal(text, digits_end, '.', scale, &number)) return 0;
    *decimal = (Decimal){number >> 64, number, (is_down ? -power : power) - scale, *text == '-'};
    return llabs(decimal->exponent) <= LARGEST_EXPONENT;
}

static word decimal_of_text(State *state, word text, word size) {
    return read_decimal(BYTES(text), BYTES(text) + size, (Decimal *)state->results) ? 0 : FAILED;
}

/* Write a decimal with an exponent and no point. It gives the end. */
static uint8_t *write_with_exponent(uint8_t *out, const Decimal *decimal) {
    out = write_minus(out, decimal->negative);
    out = write_decimal(out, size_of(coefficient_of(decimal->high, decimal->low)), 0);
    out = write_minus(write_text(out, "E"), decimal->exponent < 0);
    return write_digits(out, magnitude(decimal->exponent), 1);
}

/* As `str` gives it. It fails where that has an exponent. */
static word decimal_to_text(State *state, word high, word low, word exponent, word negative) {
    Wide size = size_of(coefficient_of(high, low));
    if (exponent > 0 || exponent < -MOST_DIGITS) return FAILED;
    if (exponent < -6 && size < power_of_ten(-exponent - 6)) return FAILED;
    word text = allocate(state, LONGEST_DECIMAL, 1);
    if (text < 0) return FAILED;
    return made(state, text, write_decimal(write_minus(BYTES(text), negative), size, -exponent) - BYTES(text));
}

/* The nearest float, if the digits and their power of ten are both exact, so that it is rounded just once. */
static word decimal_to_float(State *state, word high, word low, word exponent, word negative) {
    Wide size = size_of(coefficient_of(high, low));
    if (size > EXACT_FLOATS || llabs(exponent) > 19) return FAILED;
    double digits = (uint64_t)size, power = (uint64_t)power_of_ten(llabs(exponent));
    double real = exponent < 0 ? digits / power : digits * power;
    return made(state, 0, as_bits(negative ? -real : real));
}
