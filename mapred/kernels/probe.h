/* An open-addressing table from keys to codes. A slot holds a key's first 8 bytes, so most probes touch one line. */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define AHEAD 32 /* Keys are hashed, and their slots prefetched, this far before they are looked up. */

/* `tag` is 0 in an empty slot, the length + 1 for a key that fits in `head`, and hash bits for a longer one. */
typedef struct { uint64_t head; uint32_t tag; int32_t code; } Slot;
typedef struct { uint64_t head, hash; uint32_t tag; } Probe;
typedef struct {
    Slot *slots;
    int shift;      /* a hash's slot is hash >> shift */
    int64_t count;
    uint8_t *heap;  /* the keys, in order of their codes, then 8 spare bytes */
    int64_t *ends;  /* key i is heap[ends[i]:ends[i + 1]]; unused for words, which are 8 bytes each */
} Keys;

INLINE uint64_t load(const uint8_t *p) { uint64_t word; memcpy(&word, p, 8); return word; }

INLINE uint64_t stir(uint64_t x) {
    __uint128_t product = (__uint128_t)(x ^ 0x2D358DCCAA6C78A5ULL) * 0x9E3779B97F4A7C15ULL;
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0xD6E8FEB86659FD93ULL;
}

static const uint8_t FIRST_BYTES[16] = {255, 255, 255, 255, 255, 255, 255, 255};

INLINE Probe probe_bytes(const uint8_t *key, int64_t size, const uint8_t *limit) {
    Probe p = {0, 0, (uint32_t)size + 1};
    if (size > 8) {
        p.hash = stir(p.head = load(key)) + size;
        for (int64_t i = 8; i < size - 8; i += 8) p.hash = stir(p.hash ^ load(key + i));
        p.hash = stir(p.hash ^ load(key + size - 8));
        p.tag = (uint32_t)p.hash | 16;
        return p;
    }
    if (key + 8 <= limit) p.head = load(key) & load(FIRST_BYTES + 8 - size);
    else memcpy(&p.head, key, size);
    p.hash = stir(p.head);
    return p;
}

INLINE int same_tail(const Keys *t, int32_t code, const uint8_t *key, int64_t size) {
    const uint8_t *held = t->heap + t->ends[code];
    if (t->ends[code + 1] - t->ends[code] != size) return 0;
    return size <= 16 ? load(held + size - 8) == load(key + size - 8) : !memcmp(held, key, size);
}

/* The slot that holds a key, or the empty one where it belongs. */
INLINE Slot *seek(const Keys *t, Probe p, const uint8_t *key, int64_t size) {
    for (uint64_t at = p.hash >> t->shift;; at = (at + 1) & (~0ULL >> t->shift)) {
        Slot *slot = t->slots + at;
        if (!((slot->head ^ p.head) | (slot->tag ^ p.tag)) && (size <= 8 || same_tail(t, slot->code, key, size)))
            return slot;
        if (!slot->tag) return slot;
    }
}

/* Write each key's code: a new one for a new key if `adding`, else -1. The caller has made room for them all.
   With no spans, the keys are the 8-byte words of `data`. */
INLINE void look_up(Keys *table, const uint8_t *data, int64_t bytes, const int64_t *spans, int64_t n, int adding,
                    int32_t *codes) {
    Keys t = *table;
    Probe ring[AHEAD];
    for (int64_t i = -AHEAD; i < n; i++) {
        Probe *p = ring + (i & (AHEAD - 1));
        if (i >= 0) {
            const uint8_t *key = data + (spans ? spans[2 * i] : 8 * i);
            int64_t size = spans ? spans[2 * i + 1] - spans[2 * i] : 8;
            Slot *slot = seek(&t, *p, key, size);
            if (!slot->tag && adding) {
                *slot = (Slot){p->head, p->tag, (int32_t)t.count};
                memmove(t.heap + (spans ? t.ends[t.count] : 8 * t.count), key, size);
                if (spans) t.ends[t.count + 1] = t.ends[t.count] + size;
                t.count++;
            }
            codes[i] = slot->tag ? slot->code : -1;
        }
        int64_t j = i + AHEAD;
        if (j < n) {
            *p = spans ? probe_bytes(data + spans[2 * j], spans[2 * j + 1] - spans[2 * j], data + bytes)
                       : probe_bytes(data + 8 * j, 8, data + 8 * j + 8);
            __builtin_prefetch(t.slots + (p->hash >> t.shift));
        }
    }
    table->count = t.count;
}

static void look_up_keys(Keys *t, const uint8_t *data, int64_t bytes, const int64_t *spans, int64_t n, int adding,
                         int32_t *codes) {
    if (spans) look_up(t, data, bytes, spans, n, adding, codes);
    else look_up(t, data, bytes, NULL, n, adding, codes);
}

/* Fill empty slots from the heap. Early keys, which tend to be the frequent ones, get their first choice. */
static void refill(Keys *t, int words) {
    Probe ring[AHEAD];
    for (int64_t i = -AHEAD; i < t->count; i++) {
        Probe *p = ring + (i & (AHEAD - 1));
        if (i >= 0) {
            uint64_t at = p->hash >> t->shift;
            while (t->slots[at].tag) at = (at + 1) & (~0ULL >> t->shift);
            t->slots[at] = (Slot){p->head, p->tag, (int32_t)i};
        }
        int64_t j = i + AHEAD;
        if (j < t->count) {
            const uint8_t *key = t->heap + (words ? 8 * j : t->ends[j]);
            *p = probe_bytes(key, words ? 8 : t->ends[j + 1] - t->ends[j], key + 8);
            __builtin_prefetch(t->slots + (p->hash >> t->shift));
        }
    }
}
