/* An open-addressing table from keys to group ids. A short key lies in its slot, so most probes touch one line.

   Words that lie close together, as ids and dates do, need no hashing: each has its own entry in a smaller array. */
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "mapred needs a little-endian processor"
#endif

#define INLINE static inline __attribute__((always_inline))
#define BLOCK 256               /* Keys are hashed, and their slots prefetched, this many at a time. */
#define AHEAD 192               /* Entries of the direct array are prefetched this many keys early. */
#define SHORT 12                /* The longest key that fits in a slot, as in Arrow's string views. */
#define ID_SHIFT 36             /* A slot's `tail` has the id above this many bits of tag. */
#define LONG_MARK (15ULL << 32) /* It starts the tag of a long key, and is above the tag of any short one. */
#define SIZE_BITS 20            /* A long key's `head` has its place in the heap above this many bits of length. */
#define MOST_SIZE ((1 << SIZE_BITS) - 1)
#define GOLDEN_RATIO 0x9E3779B97F4A7C15ULL

/* One place in the table. A short key's tag is its last 4 bytes and its length + 1. A long key's tag is some bits of
   its hash and LONG_MARK. */
typedef struct {
    uint64_t head; /* a short key's first 8 bytes, or a long key's place in the heap and its length up to MOST_SIZE */
    uint64_t tail; /* the key's id above its tag, or 0 in an empty slot */
} Slot;

/* A key that is being looked up: its hash, and what its slot must hold. */
typedef struct {
    uint64_t head; /* as in a slot, but with no place in the heap */
    uint64_t hash;
    uint64_t tag;
} Probe;

/* The table: the distinct keys, and an index over them, which is either `slots` or `direct`. */
typedef struct {
    Slot *slots;
    int shift;       /* a hash's slot is hash >> shift */
    int32_t *direct; /* if not NULL, in place of the slots: entry i is 1 + the id of the word `first` + i, or 0 */
    uint64_t first;
    uint64_t span; /* the number of entries in `direct` */
    int64_t count; /* the number of keys */
    uint8_t *heap; /* the keys, in order of their ids */
    int64_t *ends; /* key i is heap[ends[i]:ends[i + 1]]; unused for words, which are 8 bytes each */
} Keys;

/* Read 8 bytes at any alignment. */
INLINE uint64_t load(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

/* Give a slot's tag, which is 0 if the slot is empty. */
INLINE uint64_t tag_of(const Slot *slot) {
    return slot->tail & ((1ULL << ID_SHIFT) - 1);
}

/* Hash a word. */
INLINE uint64_t stir(uint64_t word) {
    __uint128_t product = (__uint128_t)(word ^ 0x2D358DCCAA6C78A5ULL) * GOLDEN_RATIO;
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0xD6E8FEB86659FD93ULL;
}

/* SHORT bytes of ones, and then zeros. The bytes from SHORT - n on are a mask that keeps the first n bytes of a key. */
static const uint8_t FIRST_BYTES[32] = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};

/* Make the probe for a byte string. The memory before `limit` may be read. */
INLINE Probe probe_bytes(const uint8_t *key, int64_t size, const uint8_t *limit) {
    Probe probe;
    if (__builtin_expect(size > SHORT, 0)) {
        probe.head = size < MOST_SIZE ? size : MOST_SIZE;
        probe.hash = stir(load(key)) + size;
        for (int64_t i = 8; i < size - 8; i += 8) {
            probe.hash = stir(probe.hash ^ load(key + i));
        }
        probe.hash = stir(probe.hash ^ load(key + size - 8));
        probe.tag = (uint32_t)(probe.hash >> 8) | LONG_MARK;
        return probe;
    }

    /* A short key is read as 16 bytes, so one near the limit is copied first. */
    uint8_t padded[16];
    if (__builtin_expect(key + 16 > limit, 0)) {
        memset(padded, 0, 16);
        memcpy(padded, key, size);
        key = padded;
    }
    const uint8_t *mask = FIRST_BYTES + SHORT - size;
    probe.head = load(key) & load(mask);
    probe.tag = (load(key + 8) & load(mask + 8)) | (uint64_t)(size + 1) << 32;
    probe.hash = stir(probe.head + probe.tag * GOLDEN_RATIO);
    return probe;
}

/* Make the probe for a key that is one word. */
INLINE Probe probe_word(const uint8_t *key) {
    return (Probe){.head = load(key), .hash = stir(load(key)), .tag = 1};
}

/* Tell, with no branch, whether a slot holds this short key. */
INLINE int holds(const Slot *slot, Probe probe) {
    return !((slot->head ^ probe.head) | (tag_of(slot) ^ probe.tag));
}

/* Tell whether a slot holds this long key. */
INLINE int holds_long(const Keys *table, const Slot *slot, Probe probe, const uint8_t *key, int64_t size) {
    const uint8_t *held = table->heap + (slot->head >> SIZE_BITS);
    if (tag_of(slot) != probe.tag || (slot->head & MOST_SIZE) != probe.head) {
        return 0;
    }
    if (size <= 16) { /* Two words, which may overlap, cover the key. */
        return !((load(held) ^ load(key)) | (load(held + size - 8) ^ load(key + size - 8)));
    }
    const int64_t *ends = table->ends + (slot->tail >> ID_SHIFT);
    const int has_same_size = size < MOST_SIZE || ends[1] - ends[0] == size;
    return has_same_size && !memcmp(held, key, size);
}

/* Give the content of the slot for the key with this probe and id. */
INLINE Slot slot_for(const Keys *table, Probe probe, uint64_t id) {
    uint64_t head = probe.head;
    if (probe.tag >= LONG_MARK) {
        head |= (uint64_t)table->ends[id] << SIZE_BITS;
    }
    return (Slot){.head = head, .tail = probe.tag | id << ID_SHIFT};
}

/* Find the slot that holds a key, or the empty one where it belongs. */
INLINE Slot *seek(const Keys *table, Probe probe, const uint8_t *key, int64_t size) {
    for (uint64_t at = probe.hash >> table->shift;; at = (at + 1) & (~0ULL >> table->shift)) {
        Slot *slot = table->slots + at;
        if (!slot->tail) {
            return slot;
        }
        if (size <= SHORT ? holds(slot, probe) : holds_long(table, slot, probe, key, size)) {
            return slot;
        }
    }
}

/* Write each key's id. An unknown key gets a new id if `adding`, and otherwise -1. The caller has made room for all.
   With no spans, the keys are the 8-byte words of `data`. */
INLINE void look_up(Keys *shared, const uint8_t *data, int64_t bytes, const int64_t *spans, int64_t n, int adding,
                    int32_t *group_ids) {
    Keys table = *shared; /* A local copy can stay in registers. */
    Probe probes[BLOCK];
    int unsettled[BLOCK]; /* the places in the block of the keys that need more than a look at their first slot */
    for (int64_t first = 0; first < n; first += BLOCK) {
        int count = n - first < BLOCK ? n - first : BLOCK;
        int unsettled_count = 0;

        /* Hash the block's keys, and prefetch their slots. */
        for (int i = 0; i < count; i++) {
            const int64_t row = first + i;
            if (spans) {
                probes[i] = probe_bytes(data + spans[2 * row], spans[2 * row + 1] - spans[2 * row], data + bytes);
            } else {
                probes[i] = probe_word(data + 8 * row);
            }
            __builtin_prefetch(table.slots + (probes[i].hash >> table.shift));
            __builtin_prefetch(table.slots + (probes[i].hash >> table.shift) + 1);
        }

        /* Most keys are short and in their first slot. Settling those takes no branch that could be mispredicted. */
        for (int i = 0; i < count; i++) {
            const Slot *slot = table.slots + (probes[i].hash >> table.shift);
            group_ids[first + i] = slot->tail >> ID_SHIFT;
            unsettled[unsettled_count] = i;
            unsettled_count += !(holds(slot, probes[i]) & (probes[i].tag < LONG_MARK));
        }

        /* The others step over a first slot that holds another key, and prefetch what they will compare next. */
        for (int i = 0; i < unsettled_count; i++) {
            Probe *probe = probes + unsettled[i];
            const uint64_t tag = tag_of(table.slots + (probe->hash >> table.shift));
            const uint64_t holds_other_key = (tag != 0) & ((tag != probe->tag) | (tag < LONG_MARK));
            probe->hash += holds_other_key << table.shift;
            const Slot *slot = table.slots + (probe->hash >> table.shift);
            __builtin_prefetch(slot + 1);
            if (spans) {
                const uint64_t ones_if_long = -(uint64_t)(tag_of(slot) >= LONG_MARK);
                __builtin_prefetch(table.heap + ((slot->head >> SIZE_BITS) & ones_if_long));
            }
        }

        /* Search for each of those keys, and add it if it is new. */
        for (int i = 0; i < unsettled_count; i++) {
            const int64_t row = first + unsettled[i];
            const int64_t size = spans ? spans[2 * row + 1] - spans[2 * row] : 8;
            const int64_t start = spans ? spans[2 * row] : 8 * row;
            const uint8_t *key = data + start;
            const Probe probe = probes[unsettled[i]];
            Slot *slot = seek(&table, probe, key, size);
            if (!slot->tail && adding) {
                *slot = slot_for(&table, probe, table.count);
                const int64_t heap_used = spans ? table.ends[table.count] : 8 * table.count;
                memmove(table.heap + heap_used, key, size);
                if (spans) {
                    table.ends[table.count + 1] = table.ends[table.count] + size;
                }
                table.count++;
            }
            group_ids[row] = slot->tail ? (int32_t)(slot->tail >> ID_SHIFT) : -1;
        }
    }
    shared->count = table.count;
}

/* Do as `look_up` through the direct array, which must have an entry for every word that is added. */
INLINE void look_up_directly(Keys *shared, const uint8_t *words, int64_t n, int adding, int32_t *group_ids) {
    Keys table = *shared; /* A local copy can stay in registers. */
    for (int64_t i = 0; i < n; i++) {
        if (i + AHEAD < n) {
            __builtin_prefetch(table.direct + (load(words + 8 * (i + AHEAD)) - table.first));
        }
        const uint64_t at = load(words + 8 * i) - table.first;
        if (adding && __builtin_expect(!table.direct[at], 0)) {
            memmove(table.heap + 8 * table.count, words + 8 * i, 8);
            table.count++;
            table.direct[at] = table.count;
        }
        const int has_entry = adding || at < table.span;
        group_ids[i] = has_entry ? table.direct[at] - 1 : -1;
    }
    shared->count = table.count;
}

/* Tell whether the direct array has an entry for each of these words. */
static int covers(const Keys *table, const uint8_t *words, int64_t n) {
    uint64_t signs = 0; /* SSE2 cannot compare words, but it can subtract them. */
    for (int64_t i = 0; i < n; i++) {
        const uint64_t at = load(words + 8 * i) - table->first;
        signs |= at | (table->span - 1 - at);
    }
    return !(signs >> 63);
}

/* Widen a range of signed numbers to take in these words. */
static void widen(int64_t range[2], const uint8_t *words, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        const int64_t word = load(words + 8 * i);
        range[0] = word < range[0] ? word : range[0];
        range[1] = word > range[1] ? word : range[1];
    }
}

/* Write each key's id, as `look_up` does. Given constants, the compiler makes a loop for each case. */
static void look_up_keys(Keys *table, const uint8_t *data, int64_t bytes, const int64_t *spans, int64_t n, int adding,
                         int32_t *group_ids) {
    if (table->direct && adding) {
        look_up_directly(table, data, n, /* adding */ 1, group_ids);
    } else if (table->direct) {
        look_up_directly(table, data, n, /* adding */ 0, group_ids);
    } else if (spans) {
        look_up(table, data, bytes, spans, n, adding, group_ids);
    } else {
        look_up(table, data, bytes, NULL, n, adding, group_ids);
    }
}

/* Fill an empty direct array from the heap. */
static void refill_direct(Keys *table) {
    for (int64_t i = 0; i < table->count; i++) {
        table->direct[load(table->heap + 8 * i) - table->first] = i + 1;
    }
}

/* Fill empty slots from the heap. Early keys, which tend to be the frequent ones, get their first choice. */
static void refill(Keys *table, int words) {
    Probe probes[BLOCK];
    for (int64_t first = 0; first < table->count; first += BLOCK) {
        int count = table->count - first < BLOCK ? table->count - first : BLOCK;
        for (int i = 0; i < count; i++) {
            if (words) {
                probes[i] = probe_word(table->heap + 8 * (first + i));
            } else {
                const int64_t *ends = table->ends + first + i;
                const uint8_t *heap_end = table->heap + table->ends[table->count];
                probes[i] = probe_bytes(table->heap + ends[0], ends[1] - ends[0], heap_end);
            }
            __builtin_prefetch(table->slots + (probes[i].hash >> table->shift));
        }
        for (int i = 0; i < count; i++) {
            uint64_t at = probes[i].hash >> table->shift;
            while (table->slots[at].tail) {
                at = (at + 1) & (~0ULL >> table->shift);
            }
            table->slots[at] = slot_for(table, probes[i], first + i);
        }
    }
}
