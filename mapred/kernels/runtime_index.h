/* Converting between positions in a str's characters and in its bytes. What is found out about a long str is
   remembered for the record, so that indexing it in a loop does not walk it each time. */
#pragma once
#include "runtime.h"

enum {
    SHORT_TEXT = 64, /* bytes or characters, up to which a text is simply walked */
    STRIDE = 16      /* characters between two offsets that are remembered */
};

/* Tell whether a byte of UTF-8 continues a character, and does not start one. */
static inline int continues(uint8_t byte) {
    return (byte & 0xC0) == 0x80;
}

/* Count the characters in `size` bytes of UTF-8. */
static inline word count_characters(word text, word size) {
    word count = 0;
    for (word i = 0; i < size; i++) {
        count += !continues(BYTES(text)[i]);
    }
    return count;
}

/* Give the offset of the character that is so many `characters` past the one at the offset `at`. */
static inline word walk(word text, word size, word at, word characters) {
    for (; at < size; at++) {
        if (continues(BYTES(text)[at])) {
            continue;
        }
        if (characters == 0) {
            break;
        }
        characters--;
    }
    return at;
}

/* Find a text among those that the state remembers, or count its characters and remember it. A text is kept until
   others of its own size in all have been counted, so counting it again at most doubles the work. */
static KnownText *known_text(State *state, word text, word size) {
    KnownText *oldest = state->texts;
    for (KnownText *known = state->texts; known < state->texts + REMEMBERED; known++) {
        if (known->row != state->row) {
            known->kept_until = 0;
            known->size = 0;
        }
        if (known->text == text && known->size == size) {
            known->kept_until = state->counted + size;
            return known;
        }
        if (known->kept_until < oldest->kept_until) {
            oldest = known;
        }
    }

    if (oldest->kept_until > state->counted) {
        state->counted = oldest->kept_until;
    }
    *oldest = (KnownText){
        .text = text,
        .size = size,
        .characters = count_characters(text, size),
        .row = state->row,
        .kept_until = state->counted + size,
    };
    return oldest;
}

/* Give the offset of every STRIDEth character of a text. Give NULL at the first use, for which a walk is quicker, and
   if the arena has no room. */
static word *strides_of(State *state, KnownText *known) {
    word count = known->characters / STRIDE + 1;
    if (known->strides) {
        return WORDS(known->strides);
    }
    int is_first_use = known->uses == 0;
    known->uses++;
    if (is_first_use || !fits(state, count, 8)) {
        return NULL;
    }

    known->strides = allocate(state, count, 8);
    word *strides = WORDS(known->strides);
    strides[0] = 0;
    for (word i = 1; i < count; i++) {
        strides[i] = walk(known->text, known->size, strides[i - 1], STRIDE);
    }
    return strides;
}

/* Give the number of characters in a str. */
static word text_length(State *state, word text, word size) {
    if (size <= SHORT_TEXT) {
        return count_characters(text, size);
    }
    return known_text(state, text, size)->characters;
}

/* Give the offset of the byte at which a character starts, in a text of `length` characters. */
static word text_offset(State *state, word text, word size, word length, word index) {
    if (index >= length) {
        return size;
    }
    word *strides = NULL;
    if (index >= SHORT_TEXT) {
        strides = strides_of(state, known_text(state, text, size));
    }
    if (strides) {
        return walk(text, size, strides[index / STRIDE], index % STRIDE);
    }
    return walk(text, size, 0, index);
}

/* Count the characters that come before the byte at `offset`. This is the inverse of `text_offset`. */
static word text_position(State *state, word text, word size, word offset) {
    if (offset <= SHORT_TEXT) {
        return count_characters(text, offset);
    }
    KnownText *known = known_text(state, text, size);
    if (known->characters == size) {
        return offset;
    }
    word *strides = strides_of(state, known);
    word first = 0;
    word last = known->characters / STRIDE;
    if (!strides) {
        return count_characters(text, offset);
    }

    /* Find the last stride that starts at or before the offset. */
    while (first < last) {
        word middle = (first + last + 1) / 2;
        if (strides[middle] <= offset) {
            first = middle;
        } else {
            last = middle - 1;
        }
    }
    return first * STRIDE + count_characters(text + strides[first], offset - strides[first]);
}
