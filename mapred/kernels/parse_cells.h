/* The plainest spellings of numbers, times and UUIDs. Each parser takes all of [p, end), or gives 0. */
#pragma once
#include "cells.h"

typedef const uint8_t *Text;
typedef unsigned __int128 Wide;

#define EXACT_FLOATS (1ULL << 53)

static inline int at_digit(Text p, Text end) { return p < end && (uint8_t)(*p - '0') < 10; }

static inline int take(Text *p, Text end, uint8_t byte) { return *p < end && **p == byte ? (++*p, 1) : 0; }

static inline int take_minus(Text *p, Text end) { return take(p, end, '-') || (take(p, end, '+'), 0); }

/* Append digits to a number, and count them. It wraps past 19. */
static inline int64_t take_digits(Text *p, Text end, uint64_t *number) {
    Text start = *p, at = start;
    uint64_t value = *number;
    for (; at_digit(at, end); at++) value = 10 * value + (*at - '0');
    *number = value, *p = at;
    return at - start;
}

/* A number of exactly `count` digits that is at most `most`. */
static inline int take_fixed(Text *p, Text end, int count, uint64_t most, uint64_t *number) {
    *number = 0;
    return end - *p >= count && take_digits(p, *p + count, number) == count && *number <= most;
}

/* From 1 to 8 digits at the end of 8 readable bytes, with no branch on their number, which is hard to predict. */
static inline int parse_short_integer(Text end, int count, void *out) {
    uint64_t word;
    memcpy(&word, end - 8, 8);
    word = (word ^ 0x3030303030303030) >> 8 * (8 - count) << 8 * (8 - count);
    if ((word | (word + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0) return 0;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *(int64_t *)out = (word * 10000 + (word >> 32)) & 0xFFFFFFFF;
    return 1;
}

static inline int parse_integer(Text p, Text end, uint8_t point, int64_t *out) {
    int minus = take_minus(&p, end);
    uint64_t number = 0;
    int64_t count = take_digits(&p, end, &number);
    if (end - p == 2 && p[0] == point && p[1] == '0' && number < EXACT_FLOATS) p = end;
    *out = minus ? -number : number;
    return p == end && count && count < 20 && number <= INT64_MAX;
}

/* mantissa * 10^exponent, rounded correctly, for an exponent within 27 of zero: 5^27 fits in 63 bits. */
static inline double scaled(uint64_t mantissa, int exponent) {
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    int size = abs(exponent);
    if (!mantissa) return 0;
    if (mantissa <= EXACT_FLOATS && size <= 22) return exponent < 0 ? mantissa / tens[size] : mantissa * tens[size];
    uint64_t fives = 1;
    for (uint64_t power = 5; size; size >>= 1, power *= power) fives *= size & 1 ? power : 1;
    if (exponent >= 0) return ldexp((double)((Wide)mantissa * fives), exponent);
    /* The quotient has 62 or 63 bits, so its last can stand for the remainder. */
    int shift = 62 + __builtin_clzll(mantissa) - __builtin_clzll(fives);
    Wide dividend = (Wide)mantissa << shift;
    int64_t quotient = dividend / fives;
    return ldexp((double)(quotient | ((Wide)quotient * fives != dividend)), exponent - shift);
}

static inline int parse_real(Text p, Text end, uint8_t point, double *out) {
    Text start = p;
    int minus = take_minus(&p, end);
    uint64_t mantissa = 0, exponent = 0;
    int64_t whole = take_digits(&p, end, &mantissa), fraction = 0;
    if (!whole || end - start > 63) return 0;
    /* JSON's integers have no -0, and are not rounded. */
    if (p == end && (whole > 16 || mantissa > EXACT_FLOATS || (minus && !mantissa))) return 0;
    if (take(&p, end, point)) {
        if (whole == 1 && !mantissa)
            for (whole = 0; take(&p, end, '0'); whole--) fraction++;
        fraction += take_digits(&p, end, &mantissa);
    }
    int64_t power = -fraction;
    if (take(&p, end, 'e') || take(&p, end, 'E')) {
        int down = take_minus(&p, end);
        int64_t count = take_digits(&p, end, &exponent);
        if (!count || count > 3) return 0;
        power += down ? -exponent : exponent;
    }
    if (p != end) return 0;
    if (whole + fraction < 20 && llabs(power) <= 27) {
        *out = minus ? -scaled(mantissa, power) : scaled(mantissa, power);
        return 1;
    }
    char copy[64] = {0};
    for (p = start; p < end; p++) copy[p - start] = *p == point ? '.' : *p;
    *out = PyOS_string_to_double(copy, NULL, NULL);
    return isfinite(*out);
}

/* The value times 10^scale, as a 128-bit integer. */
static inline int parse_decimal(Text p, Text end, uint8_t point, int scale, void *out) {
    int minus = take_minus(&p, end), count = 0;
    Wide number = 0;
    if (!at_digit(p, end)) return 0;
    while (take(&p, end, '0')) {}
    for (; at_digit(p, end); p++, count++) number = 10 * number + (*p - '0');
    take(&p, end, point);
    for (int i = 0; i < scale; i++) number = 10 * number + (at_digit(p, end) ? *p++ - '0' : 0);
    while (take(&p, end, '0')) {}
    number = minus ? -number : number;
    memcpy(out, &number, sizeof number);
    return p == end && count + scale <= 38;
}

/* YYYY-MM-DD, as days since 1970. */
static inline int take_date(Text *p, Text end, int64_t *days) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    uint64_t year, month, day;
    if (!(take_fixed(p, end, 4, 9999, &year) && take(p, end, '-') && take_fixed(p, end, 2, 12, &month)
          && take(p, end, '-') && take_fixed(p, end, 2, 31, &day) && year && month && day))
        return 0;
    int leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
    int64_t past = year - 1;
    *days = 365 * past + past / 4 - past / 100 + past / 400 + before[month - 1] + (leap && month > 2) + day - 719163;
    return (int)day <= before[month] - before[month - 1] + (leap && month == 2);
}

/* The :MM:SS.ffffff that follows the hours, as microseconds with them. The fraction may be left out. */
static inline int take_clock(Text *p, Text end, uint64_t hours, int64_t *micros) {
    uint64_t minutes, seconds;
    if (!(take(p, end, ':') && take_fixed(p, end, 2, 59, &minutes) && take(p, end, ':')
          && take_fixed(p, end, 2, 59, &seconds)))
        return 0;
    *micros = ((hours * 60 + minutes) * 60 + seconds) * SECOND;
    if (!take(p, end, '.')) return 1;
    if (!at_digit(*p, end)) return 0;
    for (int64_t unit = SECOND / 10; unit && at_digit(*p, end); unit /= 10) *micros += unit * (*(*p)++ - '0');
    while (take(p, end, '0')) {}
    return 1;
}

static inline int take_time(Text *p, Text end, int64_t *micros) {
    uint64_t hours;
    return take_fixed(p, end, 2, 23, &hours) && take_clock(p, end, hours, micros);
}

/* ISO 8601, as microseconds since 1970. One with an offset is given in UTC. */
static inline int parse_datetime(Text p, Text end, int needs_offset, int64_t *out) {
    int64_t days, micros = 0;
    uint64_t hours, minutes = 0;
    if (!take_date(&p, end, &days)) return 0;
    if (p < end && !((take(&p, end, 'T') || take(&p, end, ' ')) && take_time(&p, end, &micros))) return 0;
    *out = days * DAY + micros;
    if (p == end) return !needs_offset;
    if (take(&p, end, 'Z')) return p == end;
    int west = take(&p, end, '-');
    if (!(west || take(&p, end, '+')) || !take_fixed(&p, end, 2, 23, &hours)) return 0;
    if (p < end && !(take(&p, end, ':'), take_fixed(&p, end, 2, 59, &minutes))) return 0;
    *out += (west ? 60 : -60) * SECOND * (int64_t)(hours * 60 + minutes);
    return p == end;
}

static inline int parse_duration(Text p, Text end, int64_t *out) {
    int minus = take(&p, end, '-');
    uint64_t hours = 0;
    int64_t count = take_digits(&p, end, &hours);
    if (!count || count > 9 || !take_clock(&p, end, hours, out)) return 0;
    *out = minus ? -*out : *out;
    return p == end;
}

static inline int hex_digit(uint8_t byte) {
    return (uint8_t)(byte - '0') < 10 ? byte - '0' : (uint8_t)((byte | 32) - 'a') < 6 ? (byte | 32) - 'a' + 10 : 256;
}

static inline int parse_uuid(Text p, Text end, uint8_t *out) {
    if (end - p != 36) return 0;
    for (int i = 0; i < 16; i++, p += 2) {
        if ((i == 4 || i == 6 || i == 8 || i == 10) && *p++ != '-') return 0;
        int byte = hex_digit(p[0]) << 4 | hex_digit(p[1]);
        if (byte > 255) return 0;
        out[i] = byte;
    }
    return 1;
}

static inline int parse_cell(int kind, Text p, Text end, uint8_t point, int scale, void *out) {
    switch (kind) {
    case INTEGER: return parse_integer(p, end, point, out);
    case REAL: return parse_real(p, end, point, out);
    case DECIMAL: return parse_decimal(p, end, point, scale, out);
    case DATE: return take_date(&p, end, out) && p == end;
    case TIME: return take_time(&p, end, out) && p == end;
    case DURATION: return parse_duration(p, end, out);
    case UUID: return parse_uuid(p, end, out);
    default: return parse_datetime(p, end, kind == INSTANT, out);
    }
}
