/* An open-addressing table from keys to group ids. A short key lies in its slot, so most probes touch one line.

   Words that lie close together, as ids and dates do, need no hashing: each has its own entry in a smaller array. */
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "mapred needs a little-endian processor"
#endif

#define INLINE static inline __attribute__((always_inline))
#define BLOCK 256 /* Keys are hashed, and their slots prefetched, this many at a time. */
#define AHEAD 192 /* Entries of the direct array are prefetched this many keys early. */
#define SHORT 12  /* The longest key that fits in a slot, as in Arrow's string views. */
#define ID_SHIFT 36
#define LONG_MARK (15ULL << 32)
#define SIZE_BITS 20
#define MOST_SIZE ((1 << SIZE_BITS) - 1)

/* `tail` is a key's id above its tag, or 0 in an empty slot. For a short key, `head` is its first 8 bytes, and the tag
   4 more and its length + 1. For a longer one, `head` is its place in the heap and its length up to MOST_SIZE, and the
   tag hash bits and LONG_MARK. */
typedef struct { uint64_t head, tail; } Slot;
typedef struct { uint64_t head, hash, tag; } Probe;
typedef struct {
    Slot *slots;
    int shift;      /* a hash's slot is hash >> shift */
    int32_t *direct; /* if not NULL, in place of the slots: entry i is 1 + the id of the word `first` + i, or 0 */
    uint64_t first, span;
    int64_t count;
    uint8_t *heap;  /* the keys, in order of their ids */
    int64_t *ends;  /* key i is heap[ends[i]:ends[i + 1]]; unused for words, which are 8 bytes each */
} Keys;

INLINE uint64_t load(const uint8_t *p) { uint64_t word; memcpy(&word, p, 8); return word; }

INLINE uint64_t tag_of(const Slot *slot) { return slot->tail & ((1ULL << ID_SHIFT) - 1); }

INLINE uint64_t stir(uint64_t x) {
    __uint128_t product = (__uint128_t)(x ^ 0x2D358DCCAA6C78A5ULL) * 0x9E3779B97F4A7C15ULL;
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0xD6E8FEB86659FD93ULL;
}

static const uint8_t FIRST_BYTES[32] = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};

INLINE Probe probe_bytes(const uint8_t *key, int64_t size, const uint8_t *limit) {
    Probe p;
    if (__builtin_expect(size > SHORT, 0)) {
        p.head = size < MOST_SIZE ? size : MOST_SIZE;
        p.hash = stir(load(key)) + size;
        for (int64_t i = 8; i < size - 8; i += 8) p.hash = stir(p.hash ^ load(key + i));
        p.hash = stir(p.hash ^ load(key + size - 8));
        p.tag = (uint32_t)(p.hash >> 8) | LONG_MARK;
        return p;
    }
    uint8_t padded[16];
    if (__builtin_expect(key + 16 > limit, 0)) key = memcpy(memset(padded, 0, 16), key, size);
    const uint8_t *mask = FIRST_BYTES + SHORT - size;
    p.head = load(key) & load(mask);
    p.tag = (load(key + 8) & load(mask + 8)) | (uint64_t)(size + 1) << 32;
    p.hash = stir(p.head + p.tag * 0x9E3779B97F4A7C15ULL);
    return p;
}

INLINE Probe probe_word(const uint8_t *key) { return (Probe){load(key), stir(load(key)), 1}; }

INLINE int holds(const Slot *slot, Probe p) { return !((slot->head ^ p.head) | (tag_of(slot) ^ p.tag)); }

INLINE int holds_long(const Keys *t, const Slot *slot, Probe p, const uint8_t *key, int64_t size) {
    const uint8_t *held = t->heap + (slot->head >> SIZE_BITS);
    if (tag_of(slot) != p.tag || (slot->head & MOST_SIZE) != p.head) return 0;
    if (size <= 16) return !((load(held) ^ load(key)) | (load(held + size - 8) ^ load(key + size - 8)));
    const int64_t *ends = t->ends + (slot->tail >> ID_SHIFT);
    return (size < MOST_SIZE || ends[1] - ends[0] == size) && !memcmp(held, key, size);
}

INLINE Slot slot_for(const Keys *t, Probe p, uint64_t id) {
    return (Slot){p.tag < LONG_MARK ? p.head : p.head | (uint64_t)t->ends[id] << SIZE_BITS, p.tag | id << ID_SHIFT};
}

/* The slot that holds a key, or the empty one where it belongs. */
INLINE Slot *seek(const Keys *t, Probe p, const uint8_t *key, int64_t size) {
    for (uint64_t at = p.hash >> t->shift;; at = (at + 1) & (~0ULL >> t->shift)) {
        Slot *slot = t->slots + at;
        if (!slot->tail || (size <= SHORT ? holds(slot, p) : holds_long(t, slot, p, key, size))) return slot;
    }
}

/* Write each key's id: a new one for a new key if `adding`, else -1. The caller has made room for them all.
   With no spans, the keys are the 8-byte words of `data`. */
INLINE void look_up(Keys *table, const uint8_t *data, int64_t bytes, const int64_t *spans, int64_t n, int adding,
                    int32_t *group_ids) {
    Keys t = *table;
    Probe probes[BLOCK];
    int unsettled[BLOCK];
    for (int64_t first = 0; first < n; first += BLOCK) {
        int count = n - first < BLOCK ? n - first : BLOCK, left = 0;
        for (int i = 0; i < count; i++) {
            const int64_t row = first + i;
            probes[i] = spans ? probe_bytes(data + spans[2 * row], spans[2 * row + 1] - spans[2 * row], data + bytes)
                              : probe_word(data + 8 * row);
            __builtin_prefetch(t.slots + (probes[i].hash >> t.shift));
            __builtin_prefetch(t.slots + (probes[i].hash >> t.shift) + 1);
        }
        /* Most keys are short and in their first slot. Settling those takes no branch that could be mispredicted. */
        for (int i = 0; i < count; i++) {
            const Slot *slot = t.slots + (probes[i].hash >> t.shift);
            group_ids[first + i] = slot->tail >> ID_SHIFT;
            unsettled[left] = i;
            left += !(holds(slot, probes[i]) & (probes[i].tag < LONG_MARK));
        }
        /* The others step over a first slot that holds another key, and ask for what they will compare next. */
        for (int i = 0; i < left; i++) {
            Probe *p = probes + unsettled[i];
            const uint64_t tag = tag_of(t.slots + (p->hash >> t.shift));
            p->hash += (uint64_t)((tag != 0) & ((tag != p->tag) | (tag < LONG_MARK))) << t.shift;
            const Slot *slot = t.slots + (p->hash >> t.shift);
            __builtin_prefetch(slot + 1);
            if (spans) __builtin_prefetch(t.heap + (slot->head >> SIZE_BITS & -(uint64_t)(tag_of(slot) >= LONG_MARK)));
        }
        for (int i = 0; i < left; i++) {
            const int64_t row = first + unsettled[i], size = spans ? spans[2 * row + 1] - spans[2 * row] : 8;
            const uint8_t *key = data + (spans ? spans[2 * row] : 8 * row);
            const Probe p = probes[unsettled[i]];
            Slot *slot = seek(&t, p, key, size);
            if (!slot->tail && adding) {
                *slot = slot_for(&t, p, t.count);
                memmove(t.heap + (spans ? t.ends[t.count] : 8 * t.count), key, size);
                if (spans) t.ends[t.count + 1] = t.ends[t.count] + size;
                t.count++;
            }
            group_ids[row] = slot->tail ? (int32_t)(slot->tail >> ID_SHIFT) : -1;
        }
    }
    table->count = t.count;
}

/* The same through the direct array, which has an entry for every word that is added. */
INLINE void look_up_directly(Keys *table, const uint8_t *words, int64_t n, int adding, int32_t *group_ids) {
    Keys t = *table;
    for (int64_t i = 0; i < n; i++) {
        if (i + AHEAD < n) __builtin_prefetch(t.direct + (load(words + 8 * (i + AHEAD)) - t.first));
        const uint64_t at = load(words + 8 * i) - t.first;
        if (adding && __builtin_expect(!t.direct[at], 0)) {
            memmove(t.heap + 8 * t.count, words + 8 * i, 8);
            t.direct[at] = ++t.count;
        }
        group_ids[i] = adding || at < t.span ? t.direct[at] - 1 : -1;
    }
    table->count = t.count;
}

/* Whether the direct array has an entry for each of these words. */
static int covers(const Keys *t, const uint8_t *words, int64_t n) {
    uint64_t signs = 0; /* SSE2 cannot compare words, but it can subtract them. */
    for (int64_t i = 0; i < n; i++) {
        const uint64_t at = load(words + 8 * i) - t->first;
        signs |= at | (t->span - 1 - at);
    }
    return !(signs >> 63);
}

/* Widen a range of signed numbers to take in these words. */
static void widen(int64_t range[2], const uint8_t *words, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        const int64_t word = load(words + 8 * i);
        range[0] = word < range[0] ? word : range[0], range[1] = word > range[1] ? word : range[1];
    }
}

static void look_up_keys(Keys *t, const uint8_t *data, int64_t bytes, const int64_t *spans, int64_t n, int adding,
                         int32_t *group_ids) {
    if (t->direct && adding) look_up_directly(t, data, n, 1, group_ids);
    else if (t->direct) look_up_directly(t, data, n, 0, group_ids);
    else if (spans) look_up(t, data, bytes, spans, n, adding, group_ids);
    else look_up(t, data, bytes, NULL, n, adding, group_ids);
}

static void refill_direct(Keys *t) {
    for (int64_t i = 0; i < t->count; i++) t->direct[load(t->heap + 8 * i) - t->first] = i + 1;
}

/* Fill empty slots from the heap. Early keys, which tend to be the frequent ones, get their first choice. */
static void refill(Keys *t, int words) {
    Probe probes[BLOCK];
    for (int64_t first = 0; first < t->count; first += BLOCK) {
        int count = t->count - first < BLOCK ? t->count - first : BLOCK;
        for (int i = 0; i < count; i++) {
            const int64_t *ends = t->ends + (words ? 0 : first + i);
            probes[i] = words ? probe_word(t->heap + 8 * (first + i))
                              : probe_bytes(t->heap + ends[0], ends[1] - ends[0], t->heap + t->ends[t->count]);
            __builtin_prefetch(t->slots + (probes[i].hash >> t->shift));
        }
        for (int i = 0; i < count; i++) {
            uint64_t at = probes[i].hash >> t->shift;
            while (t->slots[at].tail) at = (at + 1) & (~0ULL >> t->shift);
            t->slots[at] = slot_for(t, probes[i], first + i);
        }
    }
}
