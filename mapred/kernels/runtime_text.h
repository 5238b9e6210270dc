/* Routines on str and bytes for compiled functions. Either is an address and a size in bytes; a str is UTF-8.
   A routine that makes text returns its address, and leaves its size in results[0]. */
#pragma once
#include "runtime_index.h"
#include "text_scan.h"

/* The sides that `text_strip` strips. */
enum {
    LEFT = 1,
    RIGHT = 2
};

enum {
    ASCII_END = 128, /* the first byte that is not ASCII */
    LETTERS = 26,
    CASE_BIT = 32 /* the bit in which the two cases of an ASCII letter differ */
};

/* Tell whether all bytes of a text are ASCII. */
static word text_is_ascii(State *state, word text, word size) {
    uint8_t seen = 0;
    for (word i = 0; i < size; i++) {
        seen |= BYTES(text)[i];
    }
    return seen < ASCII_END;
}

/* Give the size in bytes of the first character of a text that is not empty. */
static word text_first(State *state, word text, word size) {
    word at = 1;
    while (at < size && continues(BYTES(text)[at])) {
        at++;
    }
    return at;
}

/* Give a number below, at or above zero as `a` is before, equal to or after `b`. UTF-8 sorts as its code points do. */
static inline word text_compare(State *state, word a, word a_size, word b, word b_size) {
    word shared = a_size < b_size ? a_size : b_size;
    int order = shared ? memcmp(BYTES(a), BYTES(b), shared) : 0;
    return order ? order : a_size - b_size;
}

/* Give the offset of the first byte at which `part` occurs, or -1. */
static inline word text_find(State *state, word text, word size, word part, word part_size) {
    if (!part_size) {
        return 0;
    }
    if (part_size > size) {
        return -1;
    }
    uint8_t *found;
    if (part_size == 1) {
        found = memchr(BYTES(text), *BYTES(part), size);
    } else {
        found = memmem(BYTES(text), size, BYTES(part), part_size);
    }
    return found ? found - BYTES(text) : -1;
}

/* Make the text a + b. */
static word text_concat(State *state, word a, word a_size, word b, word b_size) {
    /* Text that ends the arena grows in place, which keeps `text += piece` in a loop linear. Only the end of this
       record's last concatenation is known to have nothing behind it: any other text may be cut from a longer one. */
    int follows_concat = state->concat_row == state->row && state->concat_end == a + a_size;
    int grows_in_place = follows_concat && a >= state->base && word_aligned(a + a_size) == state->top;
    if (!fits(state, a_size + b_size, 1)) {
        return FAILED;
    }

    word text = a;
    if (!grows_in_place) {
        text = state->top;
        memcpy(BYTES(text), BYTES(a), a_size);
    }
    memcpy(BYTES(text + a_size), BYTES(b), b_size);
    state->concat_end = text + a_size + b_size;
    state->concat_row = state->row;
    state->top = word_aligned(state->concat_end);
    return made(state, text, a_size + b_size);
}

/* Join a list of texts, with a separator between them. */
static word text_join(State *state, word separator, word separator_size, word address) {
    List *list = (List *)address;
    word *parts = WORDS(list->items); /* each part's address and size */
    word size = 0;
    for (word i = 0; i < list->size; i++) {
        size += parts[2 * i + 1] + (i ? separator_size : 0);
    }
    word text = allocate(state, size, 1);
    if (text < 0) {
        return FAILED;
    }

    word at = text;
    for (word i = 0; i < list->size; i++) {
        if (i && separator_size) {
            memcpy(BYTES(at), BYTES(separator), separator_size);
            at += separator_size;
        }
        memcpy(BYTES(at), BYTES(parts[2 * i]), parts[2 * i + 1]);
        at += parts[2 * i + 1];
    }
    return made(state, text, size);
}

/* Flip the case of the 26 letters from `first`. It fails for text that is not ASCII. */
static word text_flip_case(State *state, word text, word size, word first) {
    word flipped = allocate(state, size, 1);
    if (flipped < 0) {
        return FAILED;
    }
    uint8_t seen = 0;
    uint8_t *restrict to = BYTES(flipped);
    uint8_t *restrict from = BYTES(text);
    for (word i = 0; i < size; i++) {
        seen |= from[i];
        int is_flipped = (uint8_t)(from[i] - first) < LETTERS;
        to[i] = from[i] ^ (is_flipped * CASE_BIT);
    }
    return seen < ASCII_END ? made(state, flipped, size) : FAILED;
}

/* Tell whether there are characters, and all are among the `kinds`: 1 for digits, 2 for letters. It fails past
   ASCII. */
static word text_consists_of(State *state, word text, word size, word kinds) {
    for (word i = 0; i < size; i++) {
        uint8_t byte = BYTES(text)[i];
        if (byte >= ASCII_END) {
            return FAILED;
        }
        int is_digit = (uint8_t)(byte - '0') < 10;
        int is_letter = (uint8_t)((byte | CASE_BIT) - 'a') < LETTERS;
        int kind = is_digit | (is_letter << 1);
        if (!(kind & kinds)) {
            return 0;
        }
    }
    return size > 0;
}

/* Tell whether there are letters, and all are among the 26 from `first`. It fails past ASCII. */
static word text_has_one_case(State *state, word text, word size, word first) {
    int has_this_case = 0;
    int has_other_case = 0;
    for (word i = 0; i < size; i++) {
        uint8_t byte = BYTES(text)[i];
        if (byte >= ASCII_END) {
            return FAILED;
        }
        has_this_case |= (uint8_t)(byte - first) < LETTERS;
        has_other_case |= (uint8_t)(byte - (first ^ CASE_BIT)) < LETTERS;
    }
    return has_this_case && !has_other_case;
}

/* Tell whether the character of `size` bytes at `at` is one of `set` or, if the set's size is negative, white space. */
static inline int is_stripped(word at, word size, word set, word set_size) {
    if (set_size >= 0) {
        return text_find(NULL, set, set_size, at, size) >= 0;
    }
    return size == 1 ? is_space(*BYTES(at)) : wide_space(BYTES(at), size);
}

/* Cut the characters that are `is_stripped` from these `sides` of a text. Nothing is copied. */
static word text_strip(State *state, word text, word size, word set, word set_size, word sides) {
    while (sides & LEFT && size) {
        word first = text_first(state, text, size);
        if (!is_stripped(text, first, set, set_size)) {
            break;
        }
        text += first;
        size -= first;
    }
    while (sides & RIGHT && size) {
        word last = size - 1;
        while (last && continues(BYTES(text)[last])) {
            last--;
        }
        if (!is_stripped(text + last, size - last, set, set_size)) {
            break;
        }
        size = last;
    }
    return made(state, text, size);
}

/* End at `stop` a list of texts whose items were written at the top of the arena, and free the rest of its room. */
static inline word close_list(State *state, word address, word *stop) {
    List *list = (List *)address;
    list->room = (stop - WORDS(list->items)) / 2;
    list->size = list->room;
    state->top = (word)stop;
    return address;
}

/* Split a str at white space, into a list of its words. */
static word text_words(State *state, word text, word size) {
    word list = list_new(state, size / 2 + 16, 2);
    if (list < 0) {
        return FAILED;
    }
    word *part = WORDS(((List *)list)->items);
    word *stop = part + word_edges(BYTES(text), 0, size, part);
    /* Turn each word's start and stop into its address and size. */
    for (; part < stop; part += 2) {
        part[1] -= part[0];
        part[0] += text;
    }
    return close_list(state, list, stop);
}

/* Split at a separator that is not empty, at most `most` times unless that is negative. */
static word text_split(State *state, word text, word size, word separator, word separator_size, word most) {
    word list = list_new(state, size / separator_size + 1, 2);
    word start = 0;
    if (list < 0) {
        return FAILED;
    }
    word *part = WORDS(((List *)list)->items);

#if defined(__x86_64__)
    /* Find all separators of one byte, with a bit for each byte of a block of 64. */
    if (separator_size == 1 && most < 0 && size >= 16) {
        __m128i wanted = _mm_set1_epi8(*BYTES(separator));
        for (word block = 0; block < size; block += 64) {
            uint64_t hits = 0;
            for (word at = block; at < block + 64 && at < size; at += 16) {
                word from = at + 16 <= size ? at : size - 16; /* The last load overlaps the one before. */
                __m128i bytes = _mm_loadu_si128((const __m128i *)(text + from));
                uint64_t matches = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, wanted));
                hits |= (matches >> (at - from)) << (at - block);
            }
            for (; hits; hits &= hits - 1) {
                word found = block + __builtin_ctzll(hits);
                *part++ = text + start;
                *part++ = found - start;
                start = found + 1;
            }
        }
        most = 0; /* No separator is left for the loop below. */
    }
#endif

    while (most) {
        word part_size = text_find(state, text + start, size - start, separator, separator_size);
        if (part_size < 0) {
            break;
        }
        *part++ = text + start;
        *part++ = part_size;
        start += part_size + separator_size;
        if (most > 0) {
            most--;
        }
    }
    *part++ = text + start;
    *part++ = size - start;
    return close_list(state, list, part);
}

/* Make a text of the characters of a str, or else of the bytes, from the last to the first. */
static word text_reverse(State *state, word text, word size, word is_str) {
    word reversed = allocate(state, size, 1);
    if (reversed < 0) {
        return FAILED;
    }
    for (word at = 0; at < size;) {
        word character_size = is_str ? text_first(state, text + at, size - at) : 1;
        word stop = at + character_size;
        uint8_t *to = BYTES(reversed) + size - stop;
        while (at < stop) {
            *to++ = BYTES(text)[at++];
        }
    }
    return made(state, reversed, size);
}

/* Replace each byte by its entry in a table of 256. The 256 entries after those say which bytes to drop. */
static word text_translate(State *state, word text, word size, word table) {
    word translated = allocate(state, size, 1);
    word length = 0;
    if (translated < 0) {
        return FAILED;
    }
    for (word i = 0; i < size; i++) {
        uint8_t byte = BYTES(text)[i];
        BYTES(translated)[length] = BYTES(table)[byte];
        length += !BYTES(table)[256 + byte];
    }
    return made(state, translated, length);
}
