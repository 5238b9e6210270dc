/* Numbers and dates from text and to text, for compiled functions. A parser takes only the plainest spelling. It fails
   for any other, which Python is then asked about. */
#pragma once
#include "parse_cells.h"
#include "render_cells.h"
#include "runtime.h"

enum {
    DATE_CHARACTERS = 10,     /* YYYY-MM-DD */
    DATETIME_CHARACTERS = 26, /* YYYY-MM-DDTHH:MM:SS.ffffff */
    SIGNED_WORD_DIGITS = 18,  /* Any number of so many digits fits in a word. */
    HEX_DIGIT_BITS = 4
};

/* Return the text that was written from the top of the arena up to `end`, and allocate just the room that it needs. */
static inline word written(State *state, uint8_t *end) {
    word size = end - BYTES(state->top);
    return made(state, allocate(state, size, 1), size);
}

/* Write an int in decimal digits. */
static word text_of_int(State *state, word number) {
    if (!fits(state, WIDEST_CELL, 1)) {
        return FAILED;
    }
    return written(state, write_cell(INTEGER, &number, 0, BYTES(state->top)));
}

/* Write days since 1970 as YYYY-MM-DD. */
static word text_of_date(State *state, word days) {
    if (!fits(state, WIDEST_CELL, 1)) {
        return FAILED;
    }
    return written(state, write_date(BYTES(state->top), days));
}

/* Write microseconds since 1970 as a date, the character `separator` and a time. */
static word text_of_datetime(State *state, word micros, word separator) {
    if (!fits(state, WIDEST_CELL, 1)) {
        return FAILED;
    }
    uint8_t *end = write_datetime(BYTES(state->top), micros);
    BYTES(state->top)[DATE_CHARACTERS] = separator;
    return written(state, end);
}

/* Write two hexadecimal digits for each byte. */
static word text_of_bytes_in_hex(State *state, word data, word size) {
    word text = allocate(state, size, 2);
    if (text < 0) {
        return FAILED;
    }
    for (word i = 0; i < size; i++) {
        BYTES(text)[2 * i] = HEX_DIGITS[BYTES(data)[i] >> 4];
        BYTES(text)[2 * i + 1] = HEX_DIGITS[BYTES(data)[i] & 15];
    }
    return made(state, text, 2 * size);
}

/* Parse an optional minus and up to 18 digits. This and the other `text_to` routines leave their value in
   results[0]. */
static word text_to_int(State *state, word text, word size) {
    Text at = BYTES(text);
    Text end = at + size;
    uint64_t number = 0;
    int is_negative = take(&at, end, '-');
    word digits = take_digits(&at, end, &number);
    if (!digits || digits > SIGNED_WORD_DIGITS || at < end) {
        return FAILED;
    }
    return made(state, 0, is_negative ? -number : number);
}

/* Parse a finite float. */
static word text_to_float(State *state, word text, word size) {
    double real;
    if (!parse_real(BYTES(text), BYTES(text) + size, '.', &real)) {
        return FAILED;
    }
    return made(state, 0, as_bits(real));
}

/* Parse YYYY-MM-DD, as days since 1970. */
static word text_to_date(State *state, word text, word size) {
    Text at = BYTES(text);
    if (size != DATE_CHARACTERS || !take_date(&at, at + size, state->results)) {
        return FAILED;
    }
    return 0;
}

/* Parse a date, as microseconds since 1970. A "T" or a space, HH:MM:SS and a fraction of up to six digits may follow
   it. */
static word text_to_datetime(State *state, word text, word size) {
    Text at = BYTES(text);
    Text end = at + size;
    int64_t days;
    int64_t micros = 0;
    if (size > DATETIME_CHARACTERS || !take_date(&at, end, &days)) {
        return FAILED;
    }
    if (at < end) {
        int has_separator = take(&at, end, 'T') || take(&at, end, ' ');
        if (!has_separator || !take_time(&at, end, &micros)) {
            return FAILED;
        }
    }
    return at == end ? made(state, 0, days * DAY + micros) : FAILED;
}

/* Read digits of `bits` each, which is 4 for hexadecimal text and 8 for bytes, into an int of `count` words at `out`.
   Its highest word comes first. It fails if the number does not fit. */
static word digits_to_int(State *state, word text, word size, word bits, word is_little, word out, word count) {
    if (size * bits >= 64 * count + bits || (bits == HEX_DIGIT_BITS && !size)) {
        return FAILED;
    }

    memset(WORDS(out), 0, 8 * count);
    for (word i = 0; i < size; i++) {
        word position = is_little ? i : size - 1 - i;
        uint64_t digit = BYTES(text)[position];
        if (bits == HEX_DIGIT_BITS) {
            int is_letter = (uint8_t)((digit | LOWER_CASE_BIT) - 'a') < 6;
            if (!is_letter && (uint8_t)(digit - '0') > 9) {
                return FAILED;
            }
            digit = (digit & 15) + 9 * is_letter;
        }
        word lowest_bit = i * bits;
        WORDS(out)[count - 1 - lowest_bit / 64] |= digit << (lowest_bit % 64);
    }
    return WORDS(out)[0] < 0 ? FAILED : 0;
}

/* Give (2^128 - 1) / divisor - 2^64, for dividing by multiplying. The divisor has its top bit set. */
static word reciprocal(word divisor) {
    return ~(Wide)0 / (uint64_t)(divisor | INT64_MIN);
}
