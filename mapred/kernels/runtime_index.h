/* Between the characters of a str and its bytes. What is found out about a long one is remembered for the record, so
   that indexing it in a loop does not walk it each time. */
#pragma once
#include "runtime.h"

enum { SHORT_TEXT = 64, STRIDE = 16 };

static inline int continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

static inline word count_characters(word text, word size) {
    word count = 0;
    for (word i = 0; i < size; i++) count += !continues(BYTES(text)[i]);
    return count;
}

/* The byte that is so many characters past the one at `at`. */
static inline word walk(word text, word size, word at, word characters) {
    for (; at < size; at++)
        if (!continues(BYTES(text)[at]) && !characters--) break;
    return at;
}

/* A text is kept until others of its own size in all have been counted, so counting it again at most doubles the work. */
static KnownText *known_text(State *state, word text, word size) {
    KnownText *oldest = state->texts;
    for (KnownText *known = state->texts; known < state->texts + REMEMBERED; known++) {
        if (known->row != state->row) known->size = known->kept_until = 0;
        if (known->text == text && known->size == size) {
            known->kept_until = state->counted + size;
            return known;
        }
        if (known->kept_until < oldest->kept_until) oldest = known;
    }
    if (oldest->kept_until > state->counted) state->counted = oldest->kept_until;
    *oldest = (KnownText){text, size, count_characters(text, size), state->row, state->counted + size};
    return oldest;
}

/* The byte of every STRIDEth character. It is NULL at the first use, for which a walk is quicker, or with no room. */
static word *strides_of(State *state, KnownText *known) {
    word count = known->characters / STRIDE + 1;
    if (!known->strides && known->uses++ && fits(state, count, 8)) {
        word *strides = WORDS(known->strides = allocate(state, count, 8));
        strides[0] = 0;
        for (word i = 1; i < count; i++) strides[i] = walk(known->text, known->size, strides[i - 1], STRIDE);
    }
    return WORDS(known->strides);
}

static word text_length(State *state, word text, word size) {
    return size <= SHORT_TEXT ? count_characters(text, size) : known_text(state, text, size)->characters;
}

/* The byte at which a character starts, in a text of `length` characters. */
static word text_offset(State *state, word text, word size, word length, word index) {
    if (index >= length) return size;
    word *strides = index < SHORT_TEXT ? NULL : strides_of(state, known_text(state, text, size));
    return strides ? walk(text, size, strides[index / STRIDE], index % STRIDE) : walk(text, size, 0, index);
}

/* The inverse: how many characters come before a byte. */
static word text_position(State *state, word text, word size, word offset) {
    if (offset <= SHORT_TEXT) return count_characters(text, offset);
    KnownText *known = known_text(state, text, size);
    if (known->characters == size) return offset;
    word *strides = strides_of(state, known), first = 0, last = known->characters / STRIDE;
    if (!strides) return count_characters(text, offset);
    while (first < last) {
        word middle = (first + last + 1) / 2;
        if (strides[middle] <= offset) first = middle;
        else last = middle - 1;
    }
    return first * STRIDE + count_characters(text + strides[first], offset - strides[first]);
}
