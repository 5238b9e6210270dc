/* Numbers, times and UUIDs as text. Each writer gives the end of what it wrote. */
#pragma once
#include "cells.h"

enum { WIDEST_CELL = 48 }; /* A sign, "0.", 38 digits and what `write_digits` needs after them. */

static inline uint8_t *write_text(uint8_t *out, const char *text) {
    while (*text) *out++ = *text++;
    return out;
}

/* With zeros before it, up to `least` digits. Eight are worked out at once, so up to 7 bytes past the end change. */
static uint8_t *write_digits(uint8_t *out, uint64_t number, int least) {
    if (number >= 100000000 || least > 8)
        out = write_digits(out, number / 100000000, least - 8), number %= 100000000, least = 8;
    uint64_t word = number / 10000 | number % 10000 << 32, upper = word * 10486 >> 20 & 0x0000007F0000007F;
    word = upper | (word - 100 * upper) << 16, upper = word * 103 >> 10 & 0x000F000F000F000F;
    word = upper | (word - 10 * upper) << 8;
    int zeros = __builtin_ctzll(word | 1ULL << 8 * (8 - (least > 1 ? least : 1))) / 8;
    word = (word | 0x3030303030303030) >> 8 * zeros;
    memcpy(out, &word, 8);
    return out + 8 - zeros;
}

static inline uint8_t *write_after(uint8_t *out, char before, uint64_t number, int least) {
    *out = before;
    return write_digits(out + 1, number, least);
}

static inline uint8_t *write_minus(uint8_t *out, int negative) {
    *out = '-';
    return out + negative;
}

static inline uint64_t magnitude(int64_t number) { return number < 0 ? -(uint64_t)number : (uint64_t)number; }

/* As Python's repr. NULL if that is out of memory. */
static inline uint8_t *write_real(uint8_t *out, double value, const char *quote) {
    double size = fabs(value);
    if (!isfinite(value)) {
        const char *word = isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
        return write_text(write_text(write_text(out, quote), word), quote);
    }
    /* No two numbers of 15 digits are the same float, so one that reads back is the shortest, but for its zeros. */
    uint64_t millionths = size < 1e9 ? size * 1e6 + 0.5 : 0;
    if (millionths / 1e6 == size && (size >= 1e-4 || !size)) {
        out = write_digits(write_minus(out, signbit(value) != 0), millionths / 1000000, 1);
        out = write_after(out, '.', millionths % 1000000, 6);
        while (out[-1] == '0' && out[-2] != '.') out--;
        return out;
    }
    char *text = PyOS_double_to_string(value, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
    out = text ? write_text(out, text) : NULL;
    PyMem_Free(text);
    return out;
}

static inline uint8_t *write_decimal(uint8_t *out, __int128 value, int scale) {
    const uint64_t half = 10000000000000000000ULL;
    unsigned __int128 number = value < 0 ? -value : value;
    out = write_minus(out, value < 0);
    if (number < half) out = write_digits(out, number, scale + 1);
    else out = write_digits(write_digits(out, number / half, scale + 1 - 19), number % half, 19);
    if (!scale) return out;
    memmove(out - scale + 1, out - scale, scale);
    out[-scale] = '.';
    return out + 1;
}

/* Years are counted from March, so that a leap day ends its 4, 100 or 400 years. */
static inline uint8_t *write_date(uint8_t *out, int64_t days_since_1970) {
    uint64_t quarter_days = 4 * (days_since_1970 + 719468) + 3, century = quarter_days / 146097;
    quarter_days = quarter_days % 146097 | 3;
    uint64_t year = 100 * century + quarter_days / 1461, fifths = quarter_days % 1461 / 4 * 5 + 2, month = fifths / 153;
    out = write_digits(out, year + (month >= 10), 4);
    return write_after(write_after(out, '-', (month + 2) % 12 + 1, 2), '-', fifths % 153 / 5 + 1, 2);
}

static inline uint8_t *write_clock(uint8_t *out, uint64_t micros) {
    uint64_t seconds = micros / SECOND;
    out = write_digits(out, seconds / 3600, 2);
    out = write_after(write_after(out, ':', seconds / 60 % 60, 2), ':', seconds % 60, 2);
    return micros % SECOND ? write_after(out, '.', micros % SECOND, 6) : out;
}

static inline uint8_t *write_datetime(uint8_t *out, int64_t micros) {
    int64_t days = micros / DAY - (micros % DAY < 0);
    return write_clock(write_text(write_date(out, days), "T"), micros - days * DAY);
}

static inline uint8_t *write_uuid(uint8_t *out, const uint8_t *bytes) {
    for (int i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10) *out++ = '-';
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    return out;
}

static inline uint8_t *write_cell(int kind, const void *bytes, int scale, uint8_t *out) {
    union { int64_t integer; double real; __int128 wide; } value;
    memcpy(&value, bytes, 8);
    switch (kind) {
    case INTEGER: return write_digits(write_minus(out, value.integer < 0), magnitude(value.integer), 1);
    case REAL: return write_real(out, value.real, "");
    case JSON_REAL: return write_real(out, value.real, "\"");
    case DECIMAL: return memcpy(&value, bytes, 16), write_decimal(out, value.wide, scale);
    case DATE: return write_date(out, value.integer);
    case DATETIME: return write_datetime(out, value.integer);
    case DURATION: return write_clock(write_minus(out, value.integer < 0), magnitude(value.integer));
    default: return write_uuid(out, bytes);
    }
}
