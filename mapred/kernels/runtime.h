/* What compiled functions share with the routines that they call: the state, the arena and lists.

   Compiled code knows one type, the 64-bit word. So a routine takes the state and words, and returns a word; further
   results go into `results`. A negative word says that the record must go to the interpreter. */
#pragma once
#include <stdint.h>
#include <string.h>

typedef int64_t word;
enum { FAILED = -1, REMEMBERED = 4 };

/* A long str whose characters have been counted. See runtime_index.h. */
typedef struct { word text, size, characters, row, kept_until, uses, strides; } KnownText;

typedef struct {
    word top, end, base;        /* The arena, which is emptied for each record. */
    word row;                   /* The record at hand, */
    word stop;                  /* and the one that the run ends before. A WorkRange lowers this. */
    word odd_rows;              /* How many records were left to the interpreter. */
    word place;                 /* Where in the source the last of those was given up. */
    word results[4];
    word concat_end;            /* Where the last concatenation ended, */
    word concat_row;            /* and in which record. The next one has other text there. */
    KnownText texts[REMEMBERED];
    word counted;               /* The clock by which those are forgotten. */
    void *objects;              /* A list of the Python objects that a record refers to, */
    word objects_row;           /* and which record that is. */
    void *owner;
} State;

/* There is `room` for so many items from the first on, and for `front` more before it. */
typedef struct { word size, room, items, front; } List;

#define BYTES(address) ((uint8_t *)(address))
#define WORDS(address) ((word *)(address))

static inline double as_real(word bits) { double real; memcpy(&real, &bits, 8); return real; }
static inline word as_bits(double real) { word bits; memcpy(&bits, &real, 8); return bits; }

/* The address of new text, whose size goes into results[0]. */
static inline word made(State *state, word text, word size) {
    state->results[0] = size;
    return text;
}

/* Whether `count` items of `width` bytes would fit in the arena. */
static inline int fits(State *state, word count, word width) {
    word size;
    return count >= 0 && !__builtin_mul_overflow(count, width, &size) && size <= state->end - state->top - 8;
}

static inline word allocate(State *state, word count, word width) {
    if (!fits(state, count, width)) return FAILED;
    word address = state->top;
    state->top += (count * width + 7) & ~7;
    return address;
}

/* An empty list with room for so many items of `width` words. */
static inline word list_new(State *state, word room, word width) {
    word list = allocate(state, 1, sizeof(List)), items = allocate(state, room, 8 * width);
    if (list < 0 || items < 0) return FAILED;
    *(List *)list = (List){0, room, items};
    return list;
}

/* Move the items to `front` places past `start`, where there are so many `places` in all. */
static inline word list_move(List *list, word width, word start, word places, word front) {
    list->items = (word)memmove(WORDS(start) + front * width, BYTES(list->items), 8 * width * list->size);
    list->front = front;
    list->room = places - front;
    return 0;
}

/* Make room for another item at the end. */
static inline word list_grow(State *state, word address, word width) {
    List *list = (List *)address;
    word more = list->room + 4;
    if (list->front > list->size) /* A queue uses its memory again. */
        return list_move(list, width, list->items - 8 * width * list->front, list->front + list->room, 0);
    int is_last = list->items + 8 * width * list->room == state->top;
    word start = allocate(state, is_last ? more : list->room + more, 8 * width);
    if (start < 0) return FAILED;
    if (!is_last) return list_move(list, width, start, list->room + more, 0);
    list->room += more;
    return 0;
}

/* Make room for another item before the first, where there is none. */
static inline word list_grow_front(State *state, word address, word width) {
    List *list = (List *)address;
    word places = list->room > 2 * list->size ? list->room : 3 * list->size + 4;
    word start = places == list->room ? list->items : allocate(state, places, 8 * width);
    return start < 0 ? FAILED : list_move(list, width, start, places, (places - list->size + 1) / 2);
}

/* A new list of the items from `start` up to `stop`, which are in range. */
static inline word list_slice(State *state, word address, word start, word stop, word width) {
    word size = stop > start ? stop - start : 0, copy = list_new(state, size, width);
    if (copy < 0) return FAILED;
    memcpy(BYTES(((List *)copy)->items), WORDS(((List *)address)->items) + start * width, 8 * width * size);
    ((List *)copy)->size = size;
    return copy;
}
