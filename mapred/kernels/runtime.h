/* What compiled functions share with the routines that they call: the state, the arena and lists.

   Compiled code knows one type, the 64-bit word. So a routine takes the state and words, and returns a word; further
   results go into `results`. A negative word says that the record must go to the interpreter. */
#pragma once
#include <stdint.h>
#include <string.h>

typedef int64_t word;

enum {
    FAILED = -1,   /* what a routine returns to send the record to the interpreter */
    REMEMBERED = 4 /* long texts whose characters the state keeps count of */
};

/* A long str whose characters have been counted. See runtime_index.h. */
typedef struct {
    word text;
    word size; /* in bytes */
    word characters;
    word row;        /* the record that it belongs to */
    word kept_until; /* by the state's clock `counted` */
    word uses;       /* how often its strides were asked for before it had any */
    word strides;    /* the address of the offset of every STRIDEth character, or 0 */
} KnownText;

/* The state of one run of compiled code. compiler/emitter.py has the order of these fields too. */
typedef struct {
    /* The arena, which is emptied for each record, reaches from `base` to `end`. It is free from `top` on. */
    word top;
    word end;
    word base;

    word row;        /* the record at hand */
    word stop;       /* the record that the run ends before; a WorkRange lowers this */
    word fallback_rows;   /* how many records were left to the interpreter */
    word place;      /* where in the source the last of those was given up */
    word results[4]; /* a routine's results beside the one that it returns */
    word concat_end; /* where the last concatenation ended */
    word concat_row; /* the record of that concatenation; the next one has other text there */
    KnownText texts[REMEMBERED];
    word counted;     /* the clock by which those texts are forgotten */
    void *objects;    /* a list of the Python objects that a record refers to */
    word objects_row; /* the record that those objects belong to */
    void *owner;      /* the Runtime of runtime.pyx */
} State;

/* A list in the arena. Each item takes the same number of words, which the routines call its `width`. */
typedef struct {
    word size;
    word room;  /* for how many items there is room from the first on */
    word items; /* the address of the first */
    word front; /* for how many more there is room before the first */
} List;

#define BYTES(address) ((uint8_t *)(address))
#define WORDS(address) ((word *)(address))

/* Give the float that has these bits. */
static inline double as_real(word bits) {
    double real;
    memcpy(&real, &bits, 8);
    return real;
}

/* Give the bits of a float. */
static inline word as_bits(double real) {
    word bits;
    memcpy(&bits, &real, 8);
    return bits;
}

/* Return two words from a routine, mostly the address and the size of new text. The second goes into results[0]. */
static inline word made(State *state, word text, word size) {
    state->results[0] = size;
    return text;
}

/* Tell whether `count` items of `width` bytes would fit in the arena. */
static inline int fits(State *state, word count, word width) {
    word size;
    if (count < 0 || __builtin_mul_overflow(count, width, &size)) {
        return 0;
    }
    return size <= state->end - state->top - 8;
}

/* Round a size or an address up to a whole number of words. */
static inline word word_aligned(word bytes) {
    return (bytes + 7) & ~7;
}

/* Take room for `count` items of `width` bytes from the arena, and give its address. */
static inline word allocate(State *state, word count, word width) {
    if (!fits(state, count, width)) {
        return FAILED;
    }
    word address = state->top;
    state->top += word_aligned(count * width);
    return address;
}

/* Make an empty list with room for so many items of `width` words. */
static inline word list_new(State *state, word room, word width) {
    word list = allocate(state, 1, sizeof(List));
    word items = allocate(state, room, 8 * width);
    if (list < 0 || items < 0) {
        return FAILED;
    }
    *(List *)list = (List){.size = 0, .room = room, .items = items};
    return list;
}

/* Move a list's items to `front` places past `start`, where there are so many `places` in all. */
static inline word list_move(List *list, word width, word start, word places, word front) {
    list->items = (word)memmove(WORDS(start) + front * width, BYTES(list->items), 8 * width * list->size);
    list->front = front;
    list->room = places - front;
    return 0;
}

/* Make room for another item at the end of a list. */
static inline word list_grow(State *state, word address, word width) {
    List *list = (List *)address;
    word more = list->room + 4;
    if (list->front > list->size) { /* A queue uses its memory again. */
        word first_place = list->items - 8 * width * list->front;
        return list_move(list, width, first_place, list->front + list->room, 0);
    }

    /* A list that ends the arena grows in place. */
    int is_last = list->items + 8 * width * list->room == state->top;
    word new_places = is_last ? more : list->room + more;
    word start = allocate(state, new_places, 8 * width);
    if (start < 0) {
        return FAILED;
    }
    if (!is_last) {
        return list_move(list, width, start, list->room + more, 0);
    }
    list->room += more;
    return 0;
}

/* Make room for another item before the first, in a list that has none there. The items move to the middle. */
static inline word list_grow_front(State *state, word address, word width) {
    List *list = (List *)address;
    word places = list->room > 2 * list->size ? list->room : 3 * list->size + 4;
    word start = places == list->room ? list->items : allocate(state, places, 8 * width);
    if (start < 0) {
        return FAILED;
    }
    word front = (places - list->size + 1) / 2;
    return list_move(list, width, start, places, front);
}

/* Make a new list of the items from `start` up to `stop`, which are in range. */
static inline word list_slice(State *state, word address, word start, word stop, word width) {
    word size = stop > start ? stop - start : 0;
    word copy = list_new(state, size, width);
    if (copy < 0) {
        return FAILED;
    }
    List *from = (List *)address;
    List *to = (List *)copy;
    memcpy(BYTES(to->items), WORDS(from->items) + start * width, 8 * width * size);
    to->size = size;
    return copy;
}
