/* The decimals of compiled functions. A routine that makes one leaves it in the state's `results`. */
#pragma once
#include "parse_cells.h"
#include "render_cells.h"
#include "runtime.h"

typedef __int128 Coefficient;

/* The number coefficient * 10^exponent. */
typedef struct {
    word high; /* the upper half of the coefficient, which has its sign */
    word low;
    word exponent;
    word negative; /* whether the decimal is negative, which a zero may be too */
} Decimal;

enum {
    LARGEST_EXPONENT = 9999,
    LONGEST_DECIMAL = WIDEST_CELL + 16, /* bytes of room for a decimal's text */
    MOST_PLAIN_ZEROS = 6 /* Python's `str` uses an exponent if the first digit is further behind the point. */
};

/* The ways to round, which compiler/library/decimals.py numbers alike. */
enum {
    EXACTLY,
    DOWN,
    UP,
    HALF_UP,
    HALF_DOWN,
    HALF_EVEN,
    CEILING,
    FLOOR,
    UP_FROM_0_OR_5
};

/* Join the two halves of a coefficient. */
static inline Coefficient coefficient_of(word high, word low) {
    return (Wide)high << 64 | (uint64_t)low;
}

/* Give a coefficient's absolute value. */
static inline Wide size_of(Coefficient number) {
    return number < 0 ? -(Wide)number : (Wide)number;
}

/* Give 10^digits, for up to MOST_DIGITS. Each power is worked out once. */
static inline Wide power_of_ten(word digits) {
    static Wide powers[MOST_DIGITS + 1];
    if (!powers[digits]) {
        powers[digits] = digits ? 10 * power_of_ten(digits - 1) : 1;
    }
    return powers[digits];
}

/* Leave the two halves of a coefficient in `results`. */
static inline word made_coefficient(State *state, Wide size, int is_negative) {
    Wide number = is_negative ? -size : size;
    state->results[0] = number >> 64;
    state->results[1] = number;
    return 0;
}

/* Give a number below, at or above zero as `a` is less than, equal to or greater than `b`. */
static word decimal_compare(const Decimal *a, const Decimal *b) {
    if (a->exponent < b->exponent) {
        return -decimal_compare(b, a);
    }
    Coefficient first = coefficient_of(a->high, a->low);
    Coefficient second = coefficient_of(b->high, b->low);

    /* Bring `a` to the exponent of `b`. If it then has too many digits, its sign decides. */
    word gap = a->exponent - b->exponent;
    word shift = gap < MOST_DIGITS ? gap : MOST_DIGITS;
    if (size_of(first) >= power_of_ten(MOST_DIGITS - shift)) {
        return first < 0 ? -1 : 1;
    }
    first *= (Coefficient)power_of_ten(shift);
    return (first > second) - (first < second);
}

/* Do as `decimal_compare`, for compiled code. */
static word decimal_order(State *state, word a, word b) {
    return decimal_compare((Decimal *)a, (Decimal *)b);
}

/* Give a word that is the same for equal decimals, whatever their exponents. */
static inline uint64_t decimal_digest(const Decimal *decimal) {
    Wide size = size_of(coefficient_of(decimal->high, decimal->low));
    uint64_t exponent = decimal->exponent;
    if (!size) {
        return 0;
    }
    for (; size % 10 == 0; exponent++) {
        size /= 10;
    }
    return (uint64_t)size + (exponent << 48);
}

/* Tell whether rounding moves the `kept` digits away from zero. `half` is below, at or above zero as the part that was
   cut off is less than, equal to or more than half a unit. */
static inline int rounds_up(word mode, Wide kept, int half, word negative) {
    switch (mode) {
    case UP:
        return 1;
    case HALF_UP:
        return half >= 0;
    case HALF_DOWN:
        return half > 0;
    case HALF_EVEN:
        return half > 0 || (half == 0 && kept & 1);
    case CEILING:
        return !negative;
    case FLOOR:
        return negative;
    case UP_FROM_0_OR_5:
        return kept % 5 == 0;
    default:
        return 0;
    }
}

/* Work out the coefficient for an exponent that is `shift` larger. It fails past 38 digits, and if the mode is EXACTLY
   and a digit is lost. */
static word decimal_shift(State *state, word high, word low, word shift, word mode) {
    Wide size = size_of(coefficient_of(high, low));
    Wide kept;
    if (shift <= 0) {
        word zeros = -shift < MOST_DIGITS ? -shift : MOST_DIGITS;
        if (size >= power_of_ten(MOST_DIGITS - zeros)) {
            return FAILED;
        }
        kept = size * power_of_ten(zeros);
    } else {
        Wide unit = shift <= MOST_DIGITS ? power_of_ten(shift) : ~(Wide)0;
        if ((size | unit) >> 64) {
            kept = size / unit;
        } else {
            kept = (uint64_t)size / (uint64_t)unit; /* A division of single words is faster. */
        }
        Wide rest = size - kept * unit;
        if (rest && mode == EXACTLY) {
            return FAILED;
        }
        if (rest) {
            int half = (2 * rest > unit) - (2 * rest < unit);
            kept += rounds_up(mode, kept, half, high < 0) != 0;
        }
    }
    return made_coefficient(state, kept, high < 0);
}

/* Multiply two coefficients. It fails if the product needs more than 128 bits with its sign. */
static word decimal_multiply(State *state, word a_high, word a_low, word b_high, word b_low) {
    Wide size;
    Coefficient a = coefficient_of(a_high, a_low);
    Coefficient b = coefficient_of(b_high, b_low);
    if (__builtin_mul_overflow(size_of(a), size_of(b), &size) || size >> 127) {
        return FAILED;
    }
    return made_coefficient(state, size, (a < 0) != (b < 0));
}

/* Read digits with an optional sign, point and exponent. Give 0 for anything else, and for too many digits. */
static int read_decimal(Text text, Text end, Decimal *decimal) {
    Text digits_end = text;
    Text point = NULL;
    for (; digits_end < end && (*digits_end | LOWER_CASE_BIT) != 'e'; digits_end++) {
        if (*digits_end == '.') {
            point = digits_end;
        }
    }
    word scale = point ? digits_end - point - 1 : 0;

    uint64_t power = 0;
    int is_power_negative = 0;
    if (digits_end < end) {
        Text at = digits_end + 1;
        is_power_negative = take_minus(&at, end);
        word count = take_digits(&at, end, &power);
        if (at < end || count < 1 || count > 4) {
            return 0;
        }
    }

    Coefficient number;
    if (scale > 2 * MOST_DIGITS) {
        return 0;
    }
    if (!parse_decimal(text, digits_end, '.', scale, &number)) {
        return 0;
    }
    word exponent = is_power_negative ? -power : power;
    *decimal = (Decimal){.high = number >> 64, .low = number, .exponent = exponent - scale, .negative = *text == '-'};
    return llabs(decimal->exponent) <= LARGEST_EXPONENT;
}

/* Parse a decimal, as `read_decimal` does, into `results`. */
static word decimal_of_text(State *state, word text, word size) {
    return read_decimal(BYTES(text), BYTES(text) + size, (Decimal *)state->results) ? 0 : FAILED;
}

/* Write a decimal with an exponent and no point, and give the end of the text. */
static uint8_t *write_with_exponent(uint8_t *out, const Decimal *decimal) {
    out = write_minus(out, decimal->negative);
    out = write_decimal(out, size_of(coefficient_of(decimal->high, decimal->low)), 0);
    out = write_text(out, "E");
    out = write_minus(out, decimal->exponent < 0);
    return write_digits(out, magnitude(decimal->exponent), 1);
}

/* Write a decimal as `str` does. It fails where that text has an exponent. */
static word decimal_to_text(State *state, word high, word low, word exponent, word negative) {
    Wide size = size_of(coefficient_of(high, low));
    if (exponent > 0 || exponent < -MOST_DIGITS) {
        return FAILED;
    }
    if (exponent < -MOST_PLAIN_ZEROS && size < power_of_ten(-exponent - MOST_PLAIN_ZEROS)) {
        return FAILED;
    }

    word text = allocate(state, LONGEST_DECIMAL, 1);
    if (text < 0) {
        return FAILED;
    }
    uint8_t *end = write_minus(BYTES(text), negative);
    end = write_decimal(end, size, -exponent);
    return made(state, text, end - BYTES(text));
}

/* Leave the nearest float in results[0]. It fails unless the digits and their power of ten are both exact as floats, so
   that the result is rounded just once. */
static word decimal_to_float(State *state, word high, word low, word exponent, word negative) {
    Wide size = size_of(coefficient_of(high, low));
    if (size > EXACT_FLOATS || llabs(exponent) > WORD_DIGITS) {
        return FAILED;
    }
    double digits = (uint64_t)size;
    double power = (uint64_t)power_of_ten(llabs(exponent));
    double real = exponent < 0 ? digits / power : digits * power;
    return made(state, 0, as_bits(negative ? -real : real));
}
