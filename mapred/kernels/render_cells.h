/* Writing numbers, times and UUIDs as text. Each `write_` function gives the end of what it wrote. */
#pragma once
#include "cells.h"

/* The room for any cell: a sign, "0.", 38 digits and what `write_digits` needs after them. */
enum {
    WIDEST_CELL = 48
};

enum {
    TEN_TO_THE_8 = 100000000,
    DAYS_IN_400_YEARS = 146097,
    DAYS_IN_4_YEARS = 1461,
    DAYS_IN_5_MONTHS = 153,   /* from March to July, and again from August to December */
    DAYS_BEFORE_1970 = 719468 /* from 0000-03-01 */
};

#define HEX_DIGITS "0123456789abcdef"

/* Write a C string, without its final 0. */
static inline uint8_t *write_text(uint8_t *out, const char *text) {
    while (*text) {
        *out++ = *text++;
    }
    return out;
}

/* Write a number, with zeros before it up to `least` digits. Eight digits are worked out at once, so up to 7 bytes past
   the end change. */
static uint8_t *write_digits(uint8_t *out, uint64_t number, int least) {
    if (number >= TEN_TO_THE_8 || least > 8) {
        out = write_digits(out, number / TEN_TO_THE_8, least - 8);
        number %= TEN_TO_THE_8;
        least = 8;
    }

    /* Cut the number into two parts of four digits, four of two, and eight of one, side by side in one word. */
    uint64_t word = (number / 10000) | ((number % 10000) << 32);
    uint64_t hundreds = ((word * 10486) >> 20) & 0x0000007F0000007F; /* each part divided by 100 */
    word = hundreds | ((word - 100 * hundreds) << 16);
    uint64_t tens = ((word * 103) >> 10) & 0x000F000F000F000F; /* each part divided by 10 */
    word = tens | ((word - 10 * tens) << 8);

    /* Drop the leading zeros that are not asked for. */
    int kept_digits = least > 1 ? least : 1;
    uint64_t first_kept = 1ULL << (8 * (8 - kept_digits));
    int zeros = __builtin_ctzll(word | first_kept) / 8;
    word = (word | ASCII_ZEROS) >> (8 * zeros);
    memcpy(out, &word, 8);
    return out + 8 - zeros;
}

/* Write the character `before`, and then a number as `write_digits` does. */
static inline uint8_t *write_after(uint8_t *out, char before, uint64_t number, int least) {
    *out = before;
    return write_digits(out + 1, number, least);
}

/* Write a minus if `negative` is 1. The byte at `out` changes either way. */
static inline uint8_t *write_minus(uint8_t *out, int negative) {
    *out = '-';
    return out + negative;
}

/* Give an integer's absolute value, which is right for the least one too. */
static inline uint64_t magnitude(int64_t number) {
    return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

/* Write a float as Python's repr does, but NaN and Infinity as those words between two `quote`s. Give NULL if Python is
   out of memory. */
static inline uint8_t *write_real(uint8_t *out, double value, const char *quote) {
    double size = fabs(value);
    if (!isfinite(value)) {
        const char *word;
        if (isnan(value)) {
            word = "NaN";
        } else if (value > 0) {
            word = "Infinity";
        } else {
            word = "-Infinity";
        }
        out = write_text(out, quote);
        out = write_text(out, word);
        return write_text(out, quote);
    }

    /* No two numbers of 15 digits are the same float, so one that reads back is the shortest, but for its zeros. */
    uint64_t millionths = size < 1e9 ? size * 1e6 + 0.5 : 0;
    if (millionths / 1e6 == size && (size >= 1e-4 || !size)) {
        out = write_minus(out, signbit(value) != 0);
        out = write_digits(out, millionths / 1000000, 1);
        out = write_after(out, '.', millionths % 1000000, 6);
        while (out[-1] == '0' && out[-2] != '.') {
            out--;
        }
        return out;
    }

    char *text = PyOS_double_to_string(value, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
    out = text ? write_text(out, text) : NULL;
    PyMem_Free(text);
    return out;
}

/* Write value / 10^scale, with exactly `scale` digits after the point. */
static inline uint8_t *write_decimal(uint8_t *out, __int128 value, int scale) {
    const uint64_t ten_to_the_19 = 10000000000000000000ULL;
    unsigned __int128 number = value < 0 ? -value : value;
    out = write_minus(out, value < 0);
    if (number < ten_to_the_19) {
        out = write_digits(out, number, scale + 1);
    } else {
        out = write_digits(out, number / ten_to_the_19, scale + 1 - 19);
        out = write_digits(out, number % ten_to_the_19, 19);
    }
    if (!scale) {
        return out;
    }

    memmove(out - scale + 1, out - scale, scale);
    out[-scale] = '.';
    return out + 1;
}

/* Write YYYY-MM-DD. Years are counted from March, so that a leap day ends its 4, 100 or 400 years. */
static inline uint8_t *write_date(uint8_t *out, int64_t days_since_1970) {
    /* In quarters of a day, a mean century and a mean year are whole numbers. */
    uint64_t quarter_days = 4 * (days_since_1970 + DAYS_BEFORE_1970) + 3;
    uint64_t century = quarter_days / DAYS_IN_400_YEARS;
    quarter_days = (quarter_days % DAYS_IN_400_YEARS) | 3;
    uint64_t year = 100 * century + quarter_days / DAYS_IN_4_YEARS;
    uint64_t day_of_year = quarter_days % DAYS_IN_4_YEARS / 4;

    /* In fifths of a day, so is a mean month. */
    uint64_t fifth_days = day_of_year * 5 + 2;
    uint64_t months_since_march = fifth_days / DAYS_IN_5_MONTHS;
    int is_next_year = months_since_march >= 10;

    out = write_digits(out, year + is_next_year, 4);
    out = write_after(out, '-', (months_since_march + 2) % 12 + 1, 2);
    return write_after(out, '-', fifth_days % DAYS_IN_5_MONTHS / 5 + 1, 2);
}

/* Write HH:MM:SS, and six digits of a fraction if there is one. The hours may have more digits. */
static inline uint8_t *write_clock(uint8_t *out, uint64_t micros) {
    uint64_t seconds = micros / SECOND;
    out = write_digits(out, seconds / 3600, 2);
    out = write_after(out, ':', seconds / 60 % 60, 2);
    out = write_after(out, ':', seconds % 60, 2);
    if (micros % SECOND) {
        out = write_after(out, '.', micros % SECOND, 6);
    }
    return out;
}

/* Write microseconds since 1970 as a date, a "T" and a time. */
static inline uint8_t *write_datetime(uint8_t *out, int64_t micros) {
    int64_t days = micros / DAY - (micros % DAY < 0); /* rounded down */
    out = write_date(out, days);
    out = write_text(out, "T");
    return write_clock(out, micros - days * DAY);
}

/* Write the 16 bytes of a UUID in hexadecimal, with its hyphens. */
static inline uint8_t *write_uuid(uint8_t *out, const uint8_t *bytes) {
    for (int i = 0; i < UUID_BYTES; i++) {
        if (follows_uuid_hyphen(i)) {
            *out++ = '-';
        }
        *out++ = HEX_DIGITS[bytes[i] >> 4];
        *out++ = HEX_DIGITS[bytes[i] & 15];
    }
    return out;
}

/* Write a cell of any kind, from the bytes of its value as a column holds it. */
static inline uint8_t *write_cell(int kind, const void *bytes, int scale, uint8_t *out) {
    union {
        int64_t integer;
        double real;
        __int128 wide;
    } value;

    memcpy(&value, bytes, 8);
    switch (kind) {
    case INTEGER:
        out = write_minus(out, value.integer < 0);
        return write_digits(out, magnitude(value.integer), 1);
    case REAL:
        return write_real(out, value.real, "");
    case JSON_REAL:
        return write_real(out, value.real, "\"");
    case DECIMAL:
        memcpy(&value, bytes, 16);
        return write_decimal(out, value.wide, scale);
    case DATE:
        return write_date(out, value.integer);
    case DATETIME:
        return write_datetime(out, value.integer);
    case DURATION:
        out = write_minus(out, value.integer < 0);
        return write_clock(out, magnitude(value.integer));
    default:
        return write_uuid(out, bytes);
    }
}
