/* The dicts and sets of compiled functions. Entries lie in the order of their insertion, under an index with linear
   probing. An entry is a hash, the words of a key and those of a value.

   A layout has a letter for each word of a key: 'f' for a float, "s-" for text, "D---" for a decimal, 'u' for one of
   the lower words of a wide int, and 'i' for any other. A removed entry has the bits of its hash flipped. */
#pragma once
#include "runtime_decimal.h"
#include "runtime_text.h"

enum { ADDED, STORED, SCRAMBLED }; /* The order of a set, as in compiler/library/tables.py. */

typedef struct {
    word size, used, entries; /* Entries that are alive, those and the removed ones, and their address. */
    word changes, order;      /* For compiled code: how often keys came or went, and how a set was built. */
    word room, index;         /* The index has 2 * room slots, each an entry's address or 0. */
    word layout, width;
    word in_order, ordered_at; /* For a set: a list of its entries in Python's order, and its `changes` then. */
} Table;

static inline uint64_t mix(uint64_t hash, uint64_t bits) {
    __uint128_t product = (__uint128_t)(hash ^ bits) * 0x9E3779B97F4A7C15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t mix_text(uint64_t hash, const uint8_t *text, word size) {
    uint64_t bits = size;
    for (; size >= 8; text += 8, size -= 8) {
        memcpy(&bits, text, 8);
        hash = mix(hash, bits);
    }
    while (size) bits = bits << 8 ^ text[--size];
    return mix(hash + 1, bits);
}

/* It fails for NaN, which Python finds by its identity. */
static inline word hash_key(const char *layout, const word *key) {
    uint64_t hash = 0x243F6A8885A308D3ULL;
    for (; *layout; layout++, key++) {
        if (*layout == 's') hash = mix_text(hash, BYTES(key[0]), key[1]), layout++, key++;
        else if (*layout == 'D') hash = mix(hash, decimal_digest((Decimal *)key)), layout += 3, key += 3;
        else if (*layout != 'f') hash = mix(hash, *key);
        else if (as_real(*key) == as_real(*key)) hash = mix(hash, as_bits(as_real(*key) + 0.0));
        else return FAILED;
    }
    return hash >> 1;
}

static inline int same_key(const char *layout, const word *a, const word *b) {
    for (; *layout; layout++, a++, b++) {
        if (*layout == 's') {
            if (a[1] != b[1] || text_compare(NULL, a[0], a[1], b[0], b[1])) return 0;
            layout++, a++, b++;
        } else if (*layout == 'D') {
            if (decimal_compare((Decimal *)a, (Decimal *)b)) return 0;
            layout += 3, a += 3, b += 3;
        } else if (*layout == 'f' ? as_real(*a) != as_real(*b) : *a != *b) return 0;
    }
    return 1;
}

/* The slot that holds a key, or the empty one where it belongs. */
static inline word *slot_of(Table *table, word hash, const word *key) {
    for (word at = hash;; at++) {
        word *slot = WORDS(table->index) + (at & (2 * table->room - 1)), *entry = WORDS(*slot);
        if (!entry || (*entry == hash && same_key((char *)table->layout, entry + 1, key))) return slot;
    }
}

/* Move the living entries to new memory with room for `room`, which is a power of two. */
static word table_resize(State *state, Table *table, word room) {
    word entries = allocate(state, room, 8 * table->width), index = allocate(state, room, 16);
    if (entries < 0 || index < 0) return FAILED;
    word *from = WORDS(table->entries), *stop = from + table->used * table->width, *to = WORDS(entries);
    table->entries = entries, table->room = room, table->used = table->size;
    table->index = (word)memset(BYTES(index), 0, 16 * room);
    for (; from < stop; from += table->width) {
        if (*from < 0) continue;
        *slot_of(table, *from, from + 1) = (word)memcpy(to, from, 8 * table->width);
        to += table->width;
    }
    return 0;
}

static word table_new(State *state, word layout, word width) {
    word table = allocate(state, 1, sizeof(Table));
    if (table < 0) return FAILED;
    *(Table *)table = (Table){.layout = layout, .width = width};
    return table_resize(state, (Table *)table, 16) < 0 ? FAILED : table;
}

/* The address of a key's entry, or 0. */
static word table_find(State *state, word table, word key) {
    word hash = hash_key((char *)((Table *)table)->layout, WORDS(key));
    return hash < 0 ? FAILED : *slot_of((Table *)table, hash, WORDS(key));
}

/* The address of a key's entry. If that is new, its value is yet to be written. */
static word table_insert(State *state, word address, word key) {
    Table *table = (Table *)address;
    word hash = hash_key((char *)table->layout, WORDS(key));
    if (hash < 0) return FAILED;
    word *slot = slot_of(table, hash, WORDS(key));
    if (*slot) return *slot;
    if (table->used == table->room) {
        if (table_resize(state, table, table->room << (2 * table->size > table->room)) < 0) return FAILED;
        slot = slot_of(table, hash, WORDS(key));
    }
    word *entry = WORDS(table->entries) + table->used++ * table->width;
    entry[0] = hash;
    for (word i = 0; BYTES(table->layout)[i]; i++) entry[1 + i] = WORDS(key)[i];
    table->size++, table->changes++;
    return *slot = (word)entry;
}

/* Forget the removed entries that come last. Emptying the slot of the latest entry just undoes its insertion. */
static word table_trim(State *state, word address) {
    Table *table = (Table *)address;
    for (; table->used; table->used--) {
        word *entry = WORDS(table->entries) + (table->used - 1) * table->width, at = ~*entry;
        if (*entry >= 0) break;
        while (WORDS(table->index)[at & (2 * table->room - 1)] != (word)entry) at++;
        WORDS(table->index)[at & (2 * table->room - 1)] = 0;
    }
    return 0;
}

/* Fill in the hashes and the empty index of a table whose distinct keys were laid out elsewhere. */
static void table_index(Table *table) {
    for (word i = 0, *entry = WORDS(table->entries); i < table->used; i++, entry += table->width) {
        word hash = hash_key((char *)table->layout, entry + 1);
        *entry = hash < 0 ? i : hash;
        *slot_of(table, *entry, entry + 1) = (word)entry;
    }
}
