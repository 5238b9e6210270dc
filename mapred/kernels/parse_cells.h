/* Parsing the plainest spellings of numbers, times and UUIDs.

   A `parse_` function reads all the text from `p` up to `end`. A `take_` function reads from `*p` on, and moves `*p`
   past what it has read. Unless its comment says otherwise, each gives 1 if it succeeds and 0 if not. */
#pragma once
#include "cells.h"

typedef const uint8_t *Text;
typedef unsigned __int128 Wide;

#define EXACT_FLOATS (1ULL << 53) /* A double holds every integer up to this. */

enum {
    WORD_DIGITS = 19,          /* Any number of so many digits fits in a uint64_t. */
    LARGEST_EXACT_POWER = 22,  /* of ten that a double holds exactly */
    LARGEST_SCALED_POWER = 27, /* of ten that `scaled` takes: 5^27 fits in 63 bits */
    LONGEST_REAL = 63,         /* characters */
    ORDINAL_OF_1970 = 719163,  /* the number of 1970-01-01, where 0001-01-01 is day 1 */
    UUID_CHARACTERS = 36,
    NOT_HEX = 256 /* what `hex_digit` gives for any other byte */
};

/* Tell whether a digit comes next. */
static inline int at_digit(Text p, Text end) {
    return p < end && (uint8_t)(*p - '0') < 10;
}

/* Take this byte, if it comes next. */
static inline int take(Text *p, Text end, uint8_t byte) {
    if (*p < end && **p == byte) {
        *p += 1;
        return 1;
    }
    return 0;
}

/* Take a sign if there is one, and tell whether it is a minus. */
static inline int take_minus(Text *p, Text end) {
    if (take(p, end, '-')) {
        return 1;
    }
    take(p, end, '+');
    return 0;
}

/* Move past any zeros that come next. */
static inline void skip_zeros(Text *p, Text end) {
    while (*p < end && **p == '0') {
        *p += 1;
    }
}

/* Append the digits that come next to a number, and give their count. The number wraps past WORD_DIGITS. */
static inline int64_t take_digits(Text *p, Text end, uint64_t *number) {
    Text start = *p;
    Text at = start;
    uint64_t value = *number;
    for (; at_digit(at, end); at++) {
        value = 10 * value + (*at - '0');
    }
    *number = value;
    *p = at;
    return at - start;
}

/* Take a number of exactly `count` digits that is at most `most`. */
static inline int take_fixed(Text *p, Text end, int count, uint64_t most, uint64_t *number) {
    *number = 0;
    return end - *p >= count && take_digits(p, *p + count, number) == count && *number <= most;
}

/* Parse the 1 to 8 digits before `end`, where 8 bytes must be readable. There is no branch on their count, which is
   hard to predict. */
static inline int parse_short_integer(Text end, int count, void *out) {
    uint64_t word;
    memcpy(&word, end - 8, 8);

    /* Turn each character into its digit, and clear the bytes before the number. */
    const int unused_bits = 8 * (8 - count);
    word = ((word ^ ASCII_ZEROS) >> unused_bits) << unused_bits;
    const uint64_t bytes_over_nine = (word | (word + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0;
    if (bytes_over_nine) {
        return 0;
    }

    /* Join neighbours into numbers of two digits, then four, then eight. */
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *(int64_t *)out = (word * 10000 + (word >> 32)) & 0xFFFFFFFF;
    return 1;
}

/* Parse a 64-bit integer. It may end in ".0", if a float holds it exactly. */
static inline int parse_integer(Text p, Text end, uint8_t point, int64_t *out) {
    int minus = take_minus(&p, end);
    uint64_t number = 0;
    int64_t count = take_digits(&p, end, &number);
    if (end - p == 2 && p[0] == point && p[1] == '0' && number < EXACT_FLOATS) {
        p = end;
    }
    *out = minus ? -number : number;
    return p == end && count && count <= WORD_DIGITS && number <= INT64_MAX;
}

/* Give mantissa * 10^exponent, rounded correctly, for an exponent within LARGEST_SCALED_POWER of zero. */
static inline double scaled(uint64_t mantissa, int exponent) {
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    int size = abs(exponent);
    if (!mantissa) {
        return 0;
    }
    if (mantissa <= EXACT_FLOATS && size <= LARGEST_EXACT_POWER) {
        return exponent < 0 ? mantissa / tens[size] : mantissa * tens[size];
    }

    /* 10^size is 5^size * 2^size. The fives are found by squaring, and `ldexp` applies the twos. */
    uint64_t fives = 1;
    for (uint64_t power = 5; size; size >>= 1) {
        fives *= size & 1 ? power : 1;
        power *= power;
    }
    if (exponent >= 0) {
        return ldexp((double)((Wide)mantissa * fives), exponent);
    }

    /* The quotient has 62 or 63 bits, so its last bit can stand for the remainder. */
    int shift = 62 + __builtin_clzll(mantissa) - __builtin_clzll(fives);
    Wide dividend = (Wide)mantissa << shift;
    int64_t quotient = dividend / fives;
    int has_remainder = (Wide)quotient * fives != dividend;
    return ldexp((double)(quotient | has_remainder), exponent - shift);
}

/* Parse a finite float, whose decimal mark is `point`. */
static inline int parse_real(Text p, Text end, uint8_t point, double *out) {
    Text start = p;
    int minus = take_minus(&p, end);
    uint64_t mantissa = 0;
    uint64_t exponent = 0;
    int64_t whole_digits = take_digits(&p, end, &mantissa);
    int64_t fraction_digits = 0;
    if (!whole_digits || end - start > LONGEST_REAL) {
        return 0;
    }
    /* JSON's integers have no -0, and are not rounded. */
    if (p == end && (whole_digits > 16 || mantissa > EXACT_FLOATS || (minus && !mantissa))) {
        return 0;
    }

    if (take(&p, end, point)) {
        if (whole_digits == 1 && !mantissa) {
            /* Leading zeros take no room in the mantissa, so they must not add to the sum of the two counts. */
            whole_digits = 0;
            while (take(&p, end, '0')) {
                fraction_digits++;
                whole_digits--;
            }
        }
        fraction_digits += take_digits(&p, end, &mantissa);
    }

    int64_t power = -fraction_digits;
    if (take(&p, end, 'e') || take(&p, end, 'E')) {
        int is_exponent_negative = take_minus(&p, end);
        int64_t count = take_digits(&p, end, &exponent);
        if (!count || count > 3) {
            return 0;
        }
        power += is_exponent_negative ? -exponent : exponent;
    }
    if (p != end) {
        return 0;
    }

    if (whole_digits + fraction_digits <= WORD_DIGITS && llabs(power) <= LARGEST_SCALED_POWER) {
        *out = minus ? -scaled(mantissa, power) : scaled(mantissa, power);
        return 1;
    }

    /* Python reads what `scaled` cannot. */
    char copy[LONGEST_REAL + 1] = {0};
    for (p = start; p < end; p++) {
        copy[p - start] = *p == point ? '.' : *p;
    }
    *out = PyOS_string_to_double(copy, NULL, NULL);
    return isfinite(*out);
}

/* Parse a decimal, and write its value times 10^scale as a 128-bit integer. */
static inline int parse_decimal(Text p, Text end, uint8_t point, int scale, void *out) {
    int minus = take_minus(&p, end);
    int count = 0;
    Wide number = 0;
    if (!at_digit(p, end)) {
        return 0;
    }
    skip_zeros(&p, end);
    for (; at_digit(p, end); p++) {
        number = 10 * number + (*p - '0');
        count++;
    }

    take(&p, end, point);
    for (int i = 0; i < scale; i++) {
        int digit = 0;
        if (at_digit(p, end)) {
            digit = *p - '0';
            p++;
        }
        number = 10 * number + digit;
    }
    skip_zeros(&p, end);

    number = minus ? -number : number;
    memcpy(out, &number, sizeof number);
    return p == end && count + scale <= MOST_DIGITS;
}

/* Take YYYY-MM-DD, as days since 1970. */
static inline int take_date(Text *p, Text end, int64_t *days) {
    static const int before_month[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    uint64_t year;
    uint64_t month;
    uint64_t day;
    if (!take_fixed(p, end, 4, 9999, &year) || !take(p, end, '-')) {
        return 0;
    }
    if (!take_fixed(p, end, 2, 12, &month) || !take(p, end, '-')) {
        return 0;
    }
    if (!take_fixed(p, end, 2, 31, &day)) {
        return 0;
    }
    if (!year || !month || !day) {
        return 0;
    }

    int is_leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
    int64_t past_years = year - 1;
    int64_t before_year = 365 * past_years + past_years / 4 - past_years / 100 + past_years / 400;
    *days = before_year + before_month[month - 1] + (is_leap && month > 2) + day - ORDINAL_OF_1970;

    int days_in_month = before_month[month] - before_month[month - 1] + (is_leap && month == 2);
    return (int)day <= days_in_month;
}

/* Take the :MM:SS.ffffff that follows the hours, and give the whole time in microseconds. The fraction may be left
   out. */
static inline int take_clock(Text *p, Text end, uint64_t hours, int64_t *micros) {
    uint64_t minutes;
    uint64_t seconds;
    if (!take(p, end, ':') || !take_fixed(p, end, 2, 59, &minutes)) {
        return 0;
    }
    if (!take(p, end, ':') || !take_fixed(p, end, 2, 59, &seconds)) {
        return 0;
    }
    *micros = ((hours * 60 + minutes) * 60 + seconds) * SECOND;

    if (!take(p, end, '.')) {
        return 1;
    }
    if (!at_digit(*p, end)) {
        return 0;
    }
    for (int64_t unit = SECOND / 10; unit && at_digit(*p, end); unit /= 10) {
        int digit = **p - '0';
        *p += 1;
        *micros += unit * digit;
    }
    skip_zeros(p, end);
    return 1;
}

/* Take HH:MM:SS and any fraction, as microseconds since midnight. */
static inline int take_time(Text *p, Text end, int64_t *micros) {
    uint64_t hours;
    return take_fixed(p, end, 2, 23, &hours) && take_clock(p, end, hours, micros);
}

/* Parse ISO 8601, as microseconds since 1970. A time with an offset is given in UTC. */
static inline int parse_datetime(Text p, Text end, int needs_offset, int64_t *out) {
    int64_t days;
    int64_t micros = 0;
    uint64_t hours;
    uint64_t minutes = 0;
    if (!take_date(&p, end, &days)) {
        return 0;
    }
    if (p < end) {
        int has_separator = take(&p, end, 'T') || take(&p, end, ' ');
        if (!has_separator || !take_time(&p, end, &micros)) {
            return 0;
        }
    }
    *out = days * DAY + micros;

    if (p == end) {
        return !needs_offset;
    }
    if (take(&p, end, 'Z')) {
        return p == end;
    }

    int is_west = take(&p, end, '-');
    int has_sign = is_west || take(&p, end, '+');
    if (!has_sign || !take_fixed(&p, end, 2, 23, &hours)) {
        return 0;
    }
    if (p < end) {
        take(&p, end, ':');
        if (!take_fixed(&p, end, 2, 59, &minutes)) {
            return 0;
        }
    }
    int64_t offset_minutes = hours * 60 + minutes;
    int64_t shift_per_minute = is_west ? 60 * SECOND : -60 * SECOND;
    *out += shift_per_minute * offset_minutes;
    return p == end;
}

/* Parse an optional minus, up to 9 digits of hours, :MM:SS and any fraction, as microseconds. */
static inline int parse_duration(Text p, Text end, int64_t *out) {
    int minus = take(&p, end, '-');
    uint64_t hours = 0;
    int64_t count = take_digits(&p, end, &hours);
    if (!count || count > 9 || !take_clock(&p, end, hours, out)) {
        return 0;
    }
    *out = minus ? -*out : *out;
    return p == end;
}

/* Give the value of a hexadecimal digit, or NOT_HEX. */
static inline int hex_digit(uint8_t byte) {
    if ((uint8_t)(byte - '0') < 10) {
        return byte - '0';
    }
    int lower = byte | LOWER_CASE_BIT;
    if ((uint8_t)(lower - 'a') < 6) {
        return lower - 'a' + 10;
    }
    return NOT_HEX;
}

/* Parse a UUID with its hyphens, into its 16 bytes. */
static inline int parse_uuid(Text p, Text end, uint8_t *out) {
    if (end - p != UUID_CHARACTERS) {
        return 0;
    }
    for (int i = 0; i < UUID_BYTES; i++) {
        if (follows_uuid_hyphen(i)) {
            if (*p != '-') {
                return 0;
            }
            p++;
        }
        int byte = hex_digit(p[0]) << 4 | hex_digit(p[1]);
        if (byte >= NOT_HEX) {
            return 0;
        }
        out[i] = byte;
        p += 2;
    }
    return 1;
}

/* Parse a cell of any kind, and write its value as a column holds it. */
static inline int parse_cell(int kind, Text p, Text end, uint8_t point, int scale, void *out) {
    switch (kind) {
    case INTEGER:
        return parse_integer(p, end, point, out);
    case REAL:
        return parse_real(p, end, point, out);
    case DECIMAL:
        return parse_decimal(p, end, point, scale, out);
    case DATE:
        return take_date(&p, end, out) && p == end;
    case TIME:
        return take_time(&p, end, out) && p == end;
    case DURATION:
        return parse_duration(p, end, out);
    case UUID:
        return parse_uuid(p, end, out);
    default:
        return parse_datetime(p, end, kind == INSTANT, out);
    }
}
