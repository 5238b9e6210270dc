/* Sorting and searching encoded keys, which are words or byte strings, by their first 8 bytes.

   To sort, each row's number is packed under as many bits of its key as fit in one word, and the words are sorted as
   plain numbers. So the sort is stable. Rows that tie are sorted again, on the bits that follow. */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum {
    FEW = 24,        /* words, up to which an insertion sort beats a pass of the radix sort */
    DIGIT_BITS = 10, /* in such a pass, at most */
    AHEAD = 12       /* rows, by which loads from memory are started early */
};

typedef struct {
    const uint64_t *words;       /* or NULL for byte strings */
    const uint8_t *data, *limit; /* what the spans point into */
    const int64_t *spans;
    uint64_t flip;               /* all ones for the reverse order, or 0 */
} Keys;

typedef struct {
    Keys keys;
    uint64_t *order, *scratch, row_mask;
    int row_bits;
    uint8_t *rises; /* set to 1 where a key differs from the one before it */
} Sort;

INLINE const uint8_t *text_of(const Keys *keys, int64_t row) { return keys->data + keys->spans[2 * row]; }
INLINE int64_t length_of(const Keys *keys, int64_t row) { return keys->spans[2 * row + 1] - keys->spans[2 * row]; }
INLINE uint64_t load(const uint8_t *p) { uint64_t word; memcpy(&word, p, 8); return word; }

/* The 8 bytes of a key from `depth` on, padded with zeros. */
INLINE uint64_t prefix(const Keys *keys, int64_t row, int64_t depth) {
    if (keys->words) return keys->words[row] ^ keys->flip;
    int64_t left = length_of(keys, row) - depth;
    if (left <= 0) return keys->flip;
    const uint8_t *text = text_of(keys, row) + depth;
    uint64_t word = 0;
    if (keys->limit - text >= 8) word = load(text);
    else memcpy(&word, text, left);
    return (__builtin_bswap64(word) & ~0ULL << (64 - 8 * MIN(left, 8))) ^ keys->flip;
}

/* The first position at which two strings differ, or `stop`. They agree before `at`. */
INLINE int64_t mismatch(const uint8_t *a, const uint8_t *b, int64_t at, int64_t stop) {
    for (; at + 8 <= stop; at += 8)
        if (load(a + at) != load(b + at)) return at + (__builtin_ctzll(load(a + at) ^ load(b + at)) >> 3);
    if (at < stop && stop >= 8) { /* The last word may overlap bytes that are known to be equal. */
        uint64_t difference = load(a + stop - 8) ^ load(b + stop - 8);
        return difference ? stop - 8 + (__builtin_ctzll(difference) >> 3) : stop;
    }
    while (at < stop && a[at] == b[at]) at++;
    return at;
}

INLINE int64_t row_at(const Sort *sort, int64_t i) { return sort->order[i] & sort->row_mask; }

INLINE void prefetch(const Sort *sort, int64_t i, int64_t stop, int64_t depth) {
    if (i + 2 * AHEAD >= stop) return;
    int64_t far = row_at(sort, i + 2 * AHEAD);
    if (sort->keys.words) return __builtin_prefetch(sort->keys.words + far);
    __builtin_prefetch(sort->keys.spans + 2 * far);
    __builtin_prefetch(text_of(&sort->keys, row_at(sort, i + AHEAD)) + depth);
}

/* How many bytes some strings start with in common, or -1 if they are equal. Padded, they agree up to `depth`. */
static int64_t shared_bytes(const Sort *sort, int64_t start, int64_t stop, int64_t depth) {
    const uint8_t *first = text_of(&sort->keys, row_at(sort, start));
    int64_t length = length_of(&sort->keys, row_at(sort, start)), shared = length;
    int equal = 1;
    for (int64_t i = start + 1; i < stop && (equal || shared > depth); i++) {
        prefetch(sort, i, stop, depth);
        int64_t row = row_at(sort, i), other = length_of(&sort->keys, row), most = MIN(shared, other);
        shared = mismatch(first, text_of(&sort->keys, row), MIN(depth, most), most);
        equal &= shared == length && other == length;
    }
    return equal ? -1 : shared;
}

/* A radix sort of distinct words from the highest bits in which they differ, until each is within FEW of its place.
   The speed of numpy's sort depends on the processor's vector instructions; this one's does not. */
static void sort_roughly(uint64_t *words, uint64_t *spare, int64_t count) {
    uint64_t least = ~0ULL, most = 0;
    for (int64_t i = 0; i < count; i++) least = MIN(least, words[i]), most = most < words[i] ? words[i] : most;
    const int width = 64 - __builtin_clzll(most - least), bits = MIN(MIN(64 - __builtin_clzll(count), DIGIT_BITS), width);
    const int shift = width - bits, digits = ((most - least) >> shift) + 1;
    int64_t ends[(1 << DIGIT_BITS) + 1];
    memset(ends, 0, (digits + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) ends[((words[i] - least) >> shift) + 1]++;
    for (int digit = 1; digit < digits; digit++) ends[digit] += ends[digit - 1];
    for (int64_t i = 0; i < count; i++) spare[ends[(words[i] - least) >> shift]++] = words[i];
    memcpy(words, spare, count * sizeof *words);
    for (int64_t digit = 0, start = 0; digit < digits; start = ends[digit++])
        if (ends[digit] - start > FEW) sort_roughly(words + start, spare, ends[digit] - start);
}

/* Sort rows by the top bits of their words in `scratch`, and give how many low bits had to be left out. */
static int sort_by_scratch(Sort *sort, int64_t start, int64_t stop) {
    uint64_t *order = sort->order, *words = sort->scratch, least = ~0ULL, most = 0;
    for (int64_t i = start; i < stop; i++) least = MIN(least, words[i]), most = most < words[i] ? words[i] : most;
    int lost = 0, sorted = 1;
    for (int step = 32; step; step >>= 1)
        if (((most >> (lost + step - 1)) - (least >> (lost + step - 1))) >> (64 - sort->row_bits)) lost += step;
    for (int64_t i = start; i < stop; i++) {
        order[i] = ((words[i] >> lost) - (least >> lost)) << sort->row_bits | row_at(sort, i);
        sorted &= i == start || words[i - 1] <= words[i];
    }
    if (sorted) return lost;
    if (stop - start > FEW) sort_roughly(order + start, words + start, stop - start);
    for (int64_t i = start + 1, j; i < stop; i++) {
        uint64_t word = order[i];
        for (j = i; j > start && order[j - 1] > word; j--) order[j] = order[j - 1];
        order[j] = word;
    }
    return lost;
}

/* Sort two or more rows whose keys agree on `depth` bytes. The longest tie is left to the loop, to bound the stack. */
static void refine(Sort *sort, int64_t start, int64_t stop, int64_t depth) {
    const Keys keys = sort->keys;
    while (stop - start > 1) {
        int64_t shared = keys.words ? 0 : shared_bytes(sort, start, stop, depth);
        if (shared < 0) return;
        int by_length = !keys.words && shared < depth; /* Padding has hidden where a string ends. */
        for (int64_t i = start; i < stop; i++) {
            prefetch(sort, i, stop, shared);
            int64_t row = row_at(sort, i);
            sort->scratch[i] = by_length ? MIN(length_of(&keys, row), depth) ^ keys.flip : prefix(&keys, row, shared);
        }
        int lost = sort_by_scratch(sort, start, stop), settled = keys.words && !lost;
        if (!by_length) depth = shared + (64 - lost) / 8;
        int64_t longest = 0, longest_stop = 0, tied = -4 * AHEAD;
        for (int64_t first = start, i = start + 1; i <= stop; i++) {
            if (i < tied + 4 * AHEAD) prefetch(sort, i, stop, depth); /* One short tie suggests more. */
            if (i < stop && (sort->order[i] ^ sort->order[first]) <= sort->row_mask) continue;
            if (i < stop) sort->rises[i] = 1;
            if (!settled && i - first > 1) {
                if (i - first > (stop - start) / 2) longest = first, longest_stop = i;
                else refine(sort, first, i, depth), tied = i;
            }
            first = i;
        }
        start = longest, stop = longest_stop;
    }
}

static void sort_rows(Sort *sort, int64_t count) {
    sort->row_bits = 64 - __builtin_clzll(count | 1), sort->row_mask = (1ULL << sort->row_bits) - 1;
    for (int64_t i = 0; i < count; i++) sort->order[i] = i;
    refine(sort, 0, count, 0);
    for (int64_t i = 0; i < count; i++) sort->order[i] &= sort->row_mask;
}

/* Below, at or above 0 as one byte string is before, equal to or after another. */
INLINE int64_t compare(const Keys *keys, int64_t row, const Keys *others, int64_t other) {
    int64_t length = length_of(keys, row), other_length = length_of(others, other), most = MIN(length, other_length);
    const uint8_t *a = text_of(keys, row), *b = text_of(others, other);
    int64_t at = mismatch(a, b, 0, most), sign = at < most ? a[at] - b[at] : length - other_length;
    return keys->flip ? -sign : sign;
}

/* How many of one or more rising words are less than `word`. It has no branch to mispredict. */
INLINE int64_t lower_bound(const uint64_t *words, int64_t count, uint64_t word) {
    int64_t low = 0;
    for (; count > 1; count -= count / 2) low += (words[low + count / 2 - 1] < word) * (count / 2);
    return low + (words[low] < word);
}

/* How many bytes one or more sorted keys start with in common. */
INLINE int64_t common_start(const Keys *keys, int64_t count) {
    if (keys->words) return 0;
    return mismatch(text_of(keys, 0), text_of(keys, count - 1), 0, MIN(length_of(keys, 0), length_of(keys, count - 1)));
}

/* Twice the number of sorted `bounds` that come before a key, plus 1 if the next is equal to it.
   The bounds have `depth` bytes in common, and `prefixes` are of what follows those. */
INLINE int64_t slot(const Keys *bounds, const uint64_t *prefixes, int64_t count, int64_t depth, const Keys *keys,
                    int64_t row) {
    if (depth && (length_of(keys, row) < depth || mismatch(text_of(keys, row), text_of(bounds, 0), 0, depth) < depth))
        return compare(keys, row, bounds, 0) < 0 ? 0 : 2 * count;
    uint64_t word = prefix(keys, row, depth);
    int64_t low = lower_bound(prefixes, count, word), high = count;
    if (low == count || prefixes[low] != word) return 2 * low;
    if (keys->words) return 2 * low + 1;
    if (word + 1) high = lower_bound(prefixes, count, word + 1);
    int equal = 0;
    while (low < high) {
        int64_t middle = (low + high) / 2, sign = compare(keys, row, bounds, middle);
        if (sign > 0) low = middle + 1;
        else high = middle, equal = !sign;
    }
    return 2 * low + equal;
}
