/* Numbers and dates from text and to text, for compiled functions. A parser takes only the plainest spelling. It fails
   for any other, which Python is then asked about. */
#pragma once
#include "parse_cells.h"
#include "render_cells.h"
#include "runtime.h"

/* Text that is written at the top of the arena takes just the room that it needs. */
static inline word written(State *state, uint8_t *end) {
    word size = end - BYTES(state->top);
    return made(state, allocate(state, size, 1), size);
}

static word text_of_int(State *state, word number) {
    if (!fits(state, WIDEST_CELL, 1)) return FAILED;
    return written(state, write_cell(INTEGER, &number, 0, BYTES(state->top)));
}

static word text_of_date(State *state, word days) {
    return fits(state, WIDEST_CELL, 1) ? written(state, write_date(BYTES(state->top), days)) : FAILED;
}

static word text_of_datetime(State *state, word micros, word separator) {
    if (!fits(state, WIDEST_CELL, 1)) return FAILED;
    uint8_t *end = write_datetime(BYTES(state->top), micros);
    BYTES(state->top)[10] = separator;
    return written(state, end);
}

static word text_of_bytes_in_hex(State *state, word data, word size) {
    word text = allocate(state, size, 2);
    if (text < 0) return FAILED;
    for (word i = 0; i < size; i++) {
        BYTES(text)[2 * i] = "0123456789abcdef"[BYTES(data)[i] >> 4];
        BYTES(text)[2 * i + 1] = "0123456789abcdef"[BYTES(data)[i] & 15];
    }
    return made(state, text, 2 * size);
}

/* An optional minus and up to 18 digits. This and the other parsers leave their value in results[0]. */
static word text_to_int(State *state, word text, word size) {
    Text at = BYTES(text), end = at + size;
    uint64_t number = 0;
    int is_negative = take(&at, end, '-');
    word digits = take_digits(&at, end, &number);
    if (!digits || digits > 18 || at < end) return FAILED;
    return made(state, 0, is_negative ? -number : number);
}

static word text_to_float(State *state, word text, word size) {
    double real;
    return parse_real(BYTES(text), BYTES(text) + size, '.', &real) ? made(state, 0, as_bits(real)) : FAILED;
}

/* YYYY-MM-DD. */
static word text_to_date(State *state, word text, word size) {
    Text at = BYTES(text);
    return size == 10 && take_date(&at, at + size, state->results) ? 0 : FAILED;
}

/* A date alone, or with one character and HH:MM:SS after it, and perhaps a fraction of up to six digits. */
static word text_to_datetime(State *state, word text, word size) {
    Text at = BYTES(text), end = at + size;
    int64_t days, micros = 0;
    if (size > 26 || !take_date(&at, end, &days)) return FAILED;
    if (at < end && !((take(&at, end, 'T') || take(&at, end, ' ')) && take_time(&at, end, &micros))) return FAILED;
    return at == end ? made(state, 0, days * DAY + micros) : FAILED;
}

/* Digits of `bits` each, into `count` words from the highest. They are 4 for hexadecimal text and 8 for bytes. */
static word digits_to_int(State *state, word text, word size, word bits, word is_little, word out, word count) {
    if (size * bits >= 64 * count + bits || (bits == 4 && !size)) return FAILED;
    memset(WORDS(out), 0, 8 * count);
    for (word i = 0; i < size; i++) {
        uint64_t digit = BYTES(text)[is_little ? i : size - 1 - i];
        if (bits == 4) {
            int is_letter = (uint8_t)((digit | 32) - 'a') < 6;
            if (!is_letter && (uint8_t)(digit - '0') > 9) return FAILED;
            digit = (digit & 15) + 9 * is_letter;
        }
        WORDS(out)[count - 1 - i * bits / 64] |= digit << i * bits % 64;
    }
    return WORDS(out)[0] < 0 ? FAILED : 0;
}

/* For dividing by multiplying: (2^128 - 1) / divisor - 2^64, where the divisor has its top bit set. */
static word reciprocal(word divisor) { return ~(Wide)0 / (uint64_t)(divisor | INT64_MIN); }
