/* Routines on str and bytes for compiled functions. Either is an address and a size in bytes; a str is UTF-8.
   A routine that makes text returns its address, and leaves its size in results[0]. */
#pragma once
#include "runtime_index.h"
#include "text_scan.h"

enum { LEFT = 1, RIGHT = 2 };

static word text_is_ascii(State *state, word text, word size) {
    uint8_t seen = 0;
    for (word i = 0; i < size; i++) seen |= BYTES(text)[i];
    return seen < 128;
}

/* The size of the character that starts the text, which is not empty. */
static word text_first(State *state, word text, word size) {
    word at = 1;
    while (at < size && continues(BYTES(text)[at])) at++;
    return at;
}

/* Below, at or above zero. UTF-8 sorts as its code points do. */
static inline word text_compare(State *state, word a, word a_size, word b, word b_size) {
    word shared = a_size < b_size ? a_size : b_size;
    int order = shared ? memcmp(BYTES(a), BYTES(b), shared) : 0;
    return order ? order : a_size - b_size;
}

/* The first byte at which `part` occurs, or -1. */
static inline word text_find(State *state, word text, word size, word part, word part_size) {
    if (!part_size || part_size > size) return part_size ? -1 : 0;
    uint8_t *found = part_size == 1 ? memchr(BYTES(text), *BYTES(part), size)
                                    : memmem(BYTES(text), size, BYTES(part), part_size);
    return found ? found - BYTES(text) : -1;
}

static word text_concat(State *state, word a, word a_size, word b, word b_size) {
    /* Text that ends the arena grows in place, which keeps `text += piece` in a loop linear. Only the end of this
       record's last concatenation is known to have nothing behind it: any other text may be cut from a longer one. */
    int follows_concat = state->concat_row == state->row && state->concat_end == a + a_size;
    int last = follows_concat && a >= state->base && ((a + a_size + 7) & ~7) == state->top;
    if (!fits(state, a_size + b_size, 1)) return FAILED;
    word text = last ? a : (word)memcpy(BYTES(state->top), BYTES(a), a_size);
    memcpy(BYTES(text + a_size), BYTES(b), b_size);
    state->concat_end = text + a_size + b_size;
    state->concat_row = state->row;
    state->top = (state->concat_end + 7) & ~7;
    return made(state, text, a_size + b_size);
}

static word text_join(State *state, word separator, word separator_size, word address) {
    List *list = (List *)address;
    word *parts = WORDS(list->items), size = 0;
    for (word i = 0; i < list->size; i++) size += parts[2 * i + 1] + (i ? separator_size : 0);
    word text = allocate(state, size, 1), at = text;
    if (text < 0) return FAILED;
    for (word i = 0; i < list->size; at += parts[2 * i++ + 1]) {
        if (i && separator_size) at = (word)memcpy(BYTES(at), BYTES(separator), separator_size) + separator_size;
        memcpy(BYTES(at), BYTES(parts[2 * i]), parts[2 * i + 1]);
    }
    return made(state, text, size);
}

/* Flip the case of the 26 letters from `first`. It fails for text that is not ASCII. */
static word text_flip_case(State *state, word text, word size, word first) {
    word flipped = allocate(state, size, 1);
    if (flipped < 0) return FAILED;
    uint8_t seen = 0, *restrict to = BYTES(flipped), *restrict from = BYTES(text);
    for (word i = 0; i < size; i++) {
        seen |= from[i];
        to[i] = from[i] ^ ((uint8_t)(from[i] - first) < 26) << 5;
    }
    return seen < 128 ? made(state, flipped, size) : FAILED;
}

/* Whether there are characters, and all are among the `kinds`: 1 for digits, 2 for letters. It fails past ASCII. */
static word text_consists_of(State *state, word text, word size, word kinds) {
    for (word i = 0; i < size; i++) {
        uint8_t c = BYTES(text)[i];
        if (c >= 128) return FAILED;
        if (!((((uint8_t)(c - '0') < 10) | ((uint8_t)((c | 32) - 'a') < 26) << 1) & kinds)) return 0;
    }
    return size > 0;
}

/* Whether there are letters, and all are among the 26 from `first`. It fails past ASCII. */
static word text_has_one_case(State *state, word text, word size, word first) {
    int has_it = 0, has_other = 0;
    for (word i = 0; i < size; i++) {
        uint8_t c = BYTES(text)[i];
        if (c >= 128) return FAILED;
        has_it |= (uint8_t)(c - first) < 26;
        has_other |= (uint8_t)(c - (first ^ 32)) < 26;
    }
    return has_it && !has_other;
}

/* Whether a character is one of `set` or, if the set's size is negative, white space. */
static inline int is_stripped(word at, word size, word set, word set_size) {
    if (set_size >= 0) return text_find(NULL, set, set_size, at, size) >= 0;
    return size == 1 ? is_space(*BYTES(at)) : wide_space(BYTES(at), size);
}

static word text_strip(State *state, word text, word size, word set, word set_size, word sides) {
    while (sides & LEFT && size) {
        word first = text_first(state, text, size);
        if (!is_stripped(text, first, set, set_size)) break;
        text += first, size -= first;
    }
    while (sides & RIGHT && size) {
        word last = size - 1;
        while (last && continues(BYTES(text)[last])) last--;
        if (!is_stripped(text + last, size - last, set, set_size)) break;
        size = last;
    }
    return made(state, text, size);
}

/* A list whose items were written at the top of the arena takes just the room that they need. */
static inline word close_list(State *state, word address, word *stop) {
    List *list = (List *)address;
    list->size = list->room = (stop - WORDS(list->items)) / 2;
    state->top = (word)stop;
    return address;
}

static word text_words(State *state, word text, word size) {
    word list = list_new(state, size / 2 + 16, 2);
    if (list < 0) return FAILED;
    word *part = WORDS(((List *)list)->items), *stop = part + word_edges(BYTES(text), 0, size, part);
    for (; part < stop; part += 2) part[1] -= part[0], part[0] += text;
    return close_list(state, list, stop);
}

/* Split at a separator that is not empty, at most `most` times unless that is negative. */
static word text_split(State *state, word text, word size, word separator, word separator_size, word most) {
    word list = list_new(state, size / separator_size + 1, 2), start = 0, found;
    if (list < 0) return FAILED;
    word *part = WORDS(((List *)list)->items);
#if defined(__x86_64__)
    if (separator_size == 1 && most < 0 && size >= 16) {
        __m128i wanted = _mm_set1_epi8(*BYTES(separator));
        for (word block = 0; block < size; block += 64) {
            uint64_t hits = 0;
            for (word at = block; at < block + 64 && at < size; at += 16) {
                word from = at + 16 <= size ? at : size - 16; /* The last load overlaps the one before. */
                __m128i bytes = _mm_loadu_si128((const __m128i *)(text + from));
                hits |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, wanted)) >> (at - from) << (at - block);
            }
            for (; hits; hits &= hits - 1, start = found + 1) {
                found = block + __builtin_ctzll(hits);
                *part++ = text + start, *part++ = found - start;
            }
        }
        most = 0;
    }
#endif
    for (; most && (found = text_find(state, text + start, size - start, separator, separator_size)) >= 0; most -= most > 0) {
        *part++ = text + start, *part++ = found;
        start += found + separator_size;
    }
    *part++ = text + start, *part++ = size - start;
    return close_list(state, list, part);
}

/* The characters of a str, or else the bytes, from the last to the first. */
static word text_reverse(State *state, word text, word size, word is_str) {
    word reversed = allocate(state, size, 1);
    if (reversed < 0) return FAILED;
    for (word at = 0; at < size;) {
        word stop = at + (is_str ? text_first(state, text + at, size - at) : 1);
        for (uint8_t *to = BYTES(reversed) + size - stop; at < stop;) *to++ = BYTES(text)[at++];
    }
    return made(state, reversed, size);
}

/* Put each byte's entry in a table in its place, unless its entry 256 places later says to drop it. */
static word text_translate(State *state, word text, word size, word table) {
    word translated = allocate(state, size, 1), length = 0;
    if (translated < 0) return FAILED;
    for (word i = 0; i < size; i++) {
        uint8_t byte = BYTES(text)[i];
        BYTES(translated)[length] = BYTES(table)[byte];
        length += !BYTES(table)[256 + byte];
    }
    return made(state, translated, length);
}
