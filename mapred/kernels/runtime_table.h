/* The dicts and sets of compiled functions. Entries lie in the order of their insertion, under an index with linear
   probing. An entry is a hash, the words of a key and those of a value.

   A layout has a letter for each word of a key: 'f' for a float, "s-" for text, "D---" for a decimal, 'u' for one of
   the lower words of a wide int, and 'i' for any other. A removed entry has the bits of its hash flipped. */
#pragma once
#include "runtime_decimal.h"
#include "runtime_text.h"

/* The order of a set, as in compiler/library/tables.py. */
enum {
    ADDED,
    STORED,
    SCRAMBLED
};

enum {
    FIRST_ROOM = 16 /* the entries that a new table has room for */
};

/* A dict or a set. */
typedef struct {
    word size;       /* the entries that are alive */
    word used;       /* those and the removed ones */
    word entries;    /* the address of the first entry */
    word changes;    /* for compiled code: how often keys came or went */
    word order;      /* for compiled code: how a set was built */
    word room;       /* for how many entries there is room */
    word index;      /* the address of 2 * room slots, each an entry's address or 0 */
    word layout;     /* the address of the keys' layout */
    word width;      /* the words of an entry */
    word in_order;   /* for a set: a list of its entries in Python's order */
    word ordered_at; /* the value of `changes` when that list was made */
} Table;

/* Mix a word into a hash. */
static inline uint64_t mix(uint64_t hash, uint64_t bits) {
    __uint128_t product = (__uint128_t)(hash ^ bits) * 0x9E3779B97F4A7C15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Mix the bytes of a text into a hash. */
static inline uint64_t mix_text(uint64_t hash, const uint8_t *text, word size) {
    uint64_t bits = size;
    for (; size >= 8; text += 8, size -= 8) {
        memcpy(&bits, text, 8);
        hash = mix(hash, bits);
    }
    while (size) {
        size--;
        bits = (bits << 8) ^ text[size];
    }
    return mix(hash + 1, bits);
}

/* Give a key's hash, which is not negative. It fails for NaN, which Python finds by its identity. */
static inline word hash_key(const char *layout, const word *key) {
    uint64_t hash = 0x243F6A8885A308D3ULL;
    for (; *layout; layout++, key++) {
        if (*layout == 's') {
            hash = mix_text(hash, BYTES(key[0]), key[1]);
            layout++;
            key++;
        } else if (*layout == 'D') {
            hash = mix(hash, decimal_digest((Decimal *)key));
            layout += 3;
            key += 3;
        } else if (*layout != 'f') {
            hash = mix(hash, *key);
        } else if (as_real(*key) == as_real(*key)) {
            hash = mix(hash, as_bits(as_real(*key) + 0.0)); /* The sum turns -0.0 into 0.0. */
        } else {
            return FAILED;
        }
    }
    return hash >> 1;
}

/* Tell whether two keys of this layout are equal. */
static inline int same_key(const char *layout, const word *a, const word *b) {
    for (; *layout; layout++, a++, b++) {
        if (*layout == 's') {
            if (a[1] != b[1] || text_compare(NULL, a[0], a[1], b[0], b[1])) {
                return 0;
            }
            layout++;
            a++;
            b++;
        } else if (*layout == 'D') {
            if (decimal_compare((Decimal *)a, (Decimal *)b)) {
                return 0;
            }
            layout += 3;
            a += 3;
            b += 3;
        } else if (*layout == 'f') {
            if (as_real(*a) != as_real(*b)) {
                return 0;
            }
        } else if (*a != *b) {
            return 0;
        }
    }
    return 1;
}

/* Find the slot of the index that holds a key, or the empty one where it belongs. */
static inline word *slot_of(Table *table, word hash, const word *key) {
    for (word at = hash;; at++) {
        word *slot = WORDS(table->index) + (at & (2 * table->room - 1));
        word *entry = WORDS(*slot);
        if (!entry || (*entry == hash && same_key((char *)table->layout, entry + 1, key))) {
            return slot;
        }
    }
}

/* Move the living entries to new memory with room for `room`, which is a power of two. */
static word table_resize(State *state, Table *table, word room) {
    word entries = allocate(state, room, 8 * table->width);
    word index = allocate(state, room, 16);
    if (entries < 0 || index < 0) {
        return FAILED;
    }

    word *from = WORDS(table->entries);
    word *stop = from + table->used * table->width;
    word *to = WORDS(entries);
    table->entries = entries;
    table->room = room;
    table->used = table->size;
    memset(BYTES(index), 0, 16 * room);
    table->index = index;

    for (; from < stop; from += table->width) {
        word hash = *from;
        if (hash < 0) {
            continue; /* The entry has been removed. */
        }
        memcpy(to, from, 8 * table->width);
        *slot_of(table, hash, from + 1) = (word)to;
        to += table->width;
    }
    return 0;
}

/* Make an empty table whose entries take `width` words. */
static word table_new(State *state, word layout, word width) {
    word table = allocate(state, 1, sizeof(Table));
    if (table < 0) {
        return FAILED;
    }
    *(Table *)table = (Table){.layout = layout, .width = width};
    return table_resize(state, (Table *)table, FIRST_ROOM) < 0 ? FAILED : table;
}

/* Give the address of a key's entry, or 0 if it has none. */
static word table_find(State *state, word table, word key) {
    word hash = hash_key((char *)((Table *)table)->layout, WORDS(key));
    return hash < 0 ? FAILED : *slot_of((Table *)table, hash, WORDS(key));
}

/* Give the address of a key's entry, and add one if it has none. A new entry's value is yet to be written. */
static word table_insert(State *state, word address, word key) {
    Table *table = (Table *)address;
    word hash = hash_key((char *)table->layout, WORDS(key));
    if (hash < 0) {
        return FAILED;
    }
    word *slot = slot_of(table, hash, WORDS(key));
    if (*slot) {
        return *slot;
    }

    if (table->used == table->room) {
        /* If at least half of the entries have been removed, dropping those makes enough room. */
        int doublings = 2 * table->size > table->room;
        if (table_resize(state, table, table->room << doublings) < 0) {
            return FAILED;
        }
        slot = slot_of(table, hash, WORDS(key));
    }

    word *entry = WORDS(table->entries) + table->used * table->width;
    table->used++;
    entry[0] = hash;
    for (word i = 0; BYTES(table->layout)[i]; i++) {
        entry[1 + i] = WORDS(key)[i];
    }
    table->size++;
    table->changes++;
    *slot = (word)entry;
    return (word)entry;
}

/* Forget the removed entries that come last. Emptying the slot of the latest entry just undoes its insertion. */
static word table_trim(State *state, word address) {
    Table *table = (Table *)address;
    for (; table->used; table->used--) {
        word *entry = WORDS(table->entries) + (table->used - 1) * table->width;
        if (*entry >= 0) {
            break;
        }

        word *slots = WORDS(table->index);
        word slot_mask = 2 * table->room - 1;
        word at = ~*entry; /* the hash that the entry had */
        while (slots[at & slot_mask] != (word)entry) {
            at++;
        }
        slots[at & slot_mask] = 0;
    }
    return 0;
}

/* Fill in the hashes and the empty index of a table whose distinct keys were laid out elsewhere. */
static void table_index(Table *table) {
    word *entry = WORDS(table->entries);
    for (word i = 0; i < table->used; i++) {
        word hash = hash_key((char *)table->layout, entry + 1);
        *entry = hash < 0 ? i : hash; /* A key with a NaN has no hash. */
        *slot_of(table, *entry, entry + 1) = (word)entry;
        entry += table->width;
    }
}
