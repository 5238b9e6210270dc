/* Sorting and searching encoded keys, which are words or byte strings, by their first 8 bytes.

   To sort, each row's number is packed under as many bits of its key as fit in one word, and the words are sorted as
   plain numbers. So the sort is stable. Rows that tie are sorted again, on the bits that follow. */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) < (b) ? (b) : (a))

enum {
    FEW = 24,        /* words, up to which an insertion sort beats a pass of the radix sort */
    DIGIT_BITS = 10, /* in such a pass, at most */
    AHEAD = 12       /* rows between prefetching a key and using it */
};

/* A column of encoded keys, and the direction to order them in. */
typedef struct {
    const uint64_t *words; /* or NULL for byte strings */
    const uint8_t *data;   /* what the spans point into */
    const uint8_t *limit;  /* the end of that data */
    const int64_t *spans;
    uint64_t flip; /* all ones for the reverse order, or 0 */
} Keys;

/* A sort in progress. Its arrays have an entry for each row. */
typedef struct {
    Keys keys;
    uint64_t *order; /* some bits of a key, above the number of its row */
    uint64_t *scratch;
    uint64_t row_mask; /* the bits of `order` that hold the row */
    int row_bits;
    uint8_t *rises; /* set to 1 where a key differs from the one before it */
} Sort;

/* Give the first byte of a row's byte string. */
INLINE const uint8_t *text_of(const Keys *keys, int64_t row) {
    return keys->data + keys->spans[2 * row];
}

/* Give the length of a row's byte string. */
INLINE int64_t length_of(const Keys *keys, int64_t row) {
    return keys->spans[2 * row + 1] - keys->spans[2 * row];
}

/* Read 8 bytes at any alignment. */
INLINE uint64_t load(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

/* Give the 8 bytes of a key from `depth` on, padded with zeros, as a word that orders as they do. */
INLINE uint64_t prefix(const Keys *keys, int64_t row, int64_t depth) {
    if (keys->words) {
        return keys->words[row] ^ keys->flip;
    }
    int64_t left = length_of(keys, row) - depth;
    if (left <= 0) {
        return keys->flip;
    }

    const uint8_t *text = text_of(keys, row) + depth;
    uint64_t word = 0;
    if (keys->limit - text >= 8) {
        word = load(text);
    } else {
        memcpy(&word, text, left);
    }
    uint64_t key_mask = ~0ULL << (64 - 8 * MIN(left, 8));
    return (__builtin_bswap64(word) & key_mask) ^ keys->flip;
}

/* Give the first position at which two strings differ, or `stop`. They are known to agree before `at`. */
INLINE int64_t mismatch(const uint8_t *a, const uint8_t *b, int64_t at, int64_t stop) {
    for (; at + 8 <= stop; at += 8) {
        uint64_t a_word = load(a + at);
        uint64_t b_word = load(b + at);
        if (a_word != b_word) {
            return at + (__builtin_ctzll(a_word ^ b_word) >> 3);
        }
    }
    if (at < stop && stop >= 8) { /* The last word may overlap bytes that are known to be equal. */
        uint64_t difference = load(a + stop - 8) ^ load(b + stop - 8);
        return difference ? stop - 8 + (__builtin_ctzll(difference) >> 3) : stop;
    }
    while (at < stop && a[at] == b[at]) {
        at++;
    }
    return at;
}

/* Give the row that is at place i of the order. */
INLINE int64_t row_at(const Sort *sort, int64_t i) {
    return sort->order[i] & sort->row_mask;
}

/* Prefetch the keys that come some places after place i. A string takes two steps: its span, and later its text. */
INLINE void prefetch(const Sort *sort, int64_t i, int64_t stop, int64_t depth) {
    if (i + 2 * AHEAD >= stop) {
        return;
    }
    int64_t far = row_at(sort, i + 2 * AHEAD);
    if (sort->keys.words) {
        __builtin_prefetch(sort->keys.words + far);
        return;
    }
    __builtin_prefetch(sort->keys.spans + 2 * far);
    __builtin_prefetch(text_of(&sort->keys, row_at(sort, i + AHEAD)) + depth);
}

/* Count the bytes that the strings at the places from `start` up to `stop` begin with in common, or give -1 if they are
   all equal. Padded with zeros, they are known to agree up to `depth`. */
static int64_t shared_bytes(const Sort *sort, int64_t start, int64_t stop, int64_t depth) {
    const uint8_t *first = text_of(&sort->keys, row_at(sort, start));
    int64_t length = length_of(&sort->keys, row_at(sort, start));
    int64_t shared = length;
    int equal = 1;
    for (int64_t i = start + 1; i < stop && (equal || shared > depth); i++) {
        prefetch(sort, i, stop, depth);
        int64_t row = row_at(sort, i);
        int64_t other_length = length_of(&sort->keys, row);
        int64_t most = MIN(shared, other_length);
        shared = mismatch(first, text_of(&sort->keys, row), MIN(depth, most), most);
        equal &= shared == length && other_length == length;
    }
    return equal ? -1 : shared;
}

/* Radix-sort distinct words from the highest bits in which they differ, until each is within FEW of its place.
   The speed of numpy's sort depends on the processor's vector instructions; this one's does not. */
static void sort_roughly(uint64_t *words, uint64_t *spare, int64_t count) {
    uint64_t least = ~0ULL;
    uint64_t most = 0;
    for (int64_t i = 0; i < count; i++) {
        least = MIN(least, words[i]);
        most = MAX(most, words[i]);
    }

    const int width = 64 - __builtin_clzll(most - least);
    const int count_bits = 64 - __builtin_clzll(count);
    const int bits = MIN(MIN(count_bits, DIGIT_BITS), width);
    const int shift = width - bits;
    const int digits = ((most - least) >> shift) + 1;

    /* Count the words with each digit. `ends` has where a digit's words start and, once moved, where they end. */
    int64_t ends[(1 << DIGIT_BITS) + 1];
    memset(ends, 0, (digits + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) {
        ends[((words[i] - least) >> shift) + 1]++;
    }
    for (int digit = 1; digit < digits; digit++) {
        ends[digit] += ends[digit - 1];
    }
    for (int64_t i = 0; i < count; i++) {
        uint64_t digit = (words[i] - least) >> shift;
        spare[ends[digit]++] = words[i];
    }
    memcpy(words, spare, count * sizeof *words);

    int64_t start = 0;
    for (int64_t digit = 0; digit < digits; digit++) {
        if (ends[digit] - start > FEW) {
            sort_roughly(words + start, spare, ends[digit] - start);
        }
        start = ends[digit];
    }
}

/* Sort rows by the top bits of their words in `scratch`, and give how many low bits had to be left out. */
static int sort_by_scratch(Sort *sort, int64_t start, int64_t stop) {
    uint64_t *order = sort->order;
    uint64_t *words = sort->scratch;
    uint64_t least = ~0ULL;
    uint64_t most = 0;
    for (int64_t i = start; i < stop; i++) {
        least = MIN(least, words[i]);
        most = MAX(most, words[i]);
    }

    /* Find, by bisection, the fewest low bits to leave out so that the rest fit above the row. */
    int lost = 0;
    for (int step = 32; step; step >>= 1) {
        uint64_t range = (most >> (lost + step - 1)) - (least >> (lost + step - 1));
        if (range >> (64 - sort->row_bits)) {
            lost += step;
        }
    }

    int sorted = 1;
    for (int64_t i = start; i < stop; i++) {
        uint64_t key_bits = (words[i] >> lost) - (least >> lost);
        order[i] = (key_bits << sort->row_bits) | row_at(sort, i);
        sorted &= i == start || words[i - 1] <= words[i];
    }
    if (sorted) {
        return lost;
    }

    /* An insertion sort finishes what the radix sort leaves. */
    if (stop - start > FEW) {
        sort_roughly(order + start, words + start, stop - start);
    }
    for (int64_t i = start + 1; i < stop; i++) {
        uint64_t word = order[i];
        int64_t j = i;
        for (; j > start && order[j - 1] > word; j--) {
            order[j] = order[j - 1];
        }
        order[j] = word;
    }
    return lost;
}

/* Sort two or more rows whose keys agree on `depth` bytes. The longest tie is left to the loop, to bound the stack. */
static void refine(Sort *sort, int64_t start, int64_t stop, int64_t depth) {
    const Keys keys = sort->keys;
    while (stop - start > 1) {
        int64_t shared = keys.words ? 0 : shared_bytes(sort, start, stop, depth);
        if (shared < 0) {
            return;
        }

        int by_length = !keys.words && shared < depth; /* Padding has hidden where a string ends. */
        for (int64_t i = start; i < stop; i++) {
            prefetch(sort, i, stop, shared);
            int64_t row = row_at(sort, i);
            if (by_length) {
                sort->scratch[i] = MIN(length_of(&keys, row), depth) ^ keys.flip;
            } else {
                sort->scratch[i] = prefix(&keys, row, shared);
            }
        }
        int lost = sort_by_scratch(sort, start, stop);
        int settled = keys.words && !lost;
        if (!by_length) {
            depth = shared + (64 - lost) / 8;
        }

        /* Find each run of places that tie, from `first` up to i, and sort it on what follows. */
        int64_t longest_start = 0;
        int64_t longest_stop = 0;
        int64_t last_tie_stop = -4 * AHEAD;
        int64_t first = start;
        for (int64_t i = start + 1; i <= stop; i++) {
            if (i < last_tie_stop + 4 * AHEAD) { /* One short tie suggests more. */
                prefetch(sort, i, stop, depth);
            }
            if (i < stop) {
                int ties = (sort->order[i] ^ sort->order[first]) <= sort->row_mask;
                if (ties) {
                    continue;
                }
                sort->rises[i] = 1;
            }
            if (!settled && i - first > 1) {
                if (i - first > (stop - start) / 2) {
                    longest_start = first;
                    longest_stop = i;
                } else {
                    refine(sort, first, i, depth);
                    last_tie_stop = i;
                }
            }
            first = i;
        }
        start = longest_start;
        stop = longest_stop;
    }
}

/* Fill `order` with the numbers of `count` rows, in the stable order of their keys, and set `rises`. */
static void sort_rows(Sort *sort, int64_t count) {
    sort->row_bits = 64 - __builtin_clzll(count | 1);
    sort->row_mask = (1ULL << sort->row_bits) - 1;
    for (int64_t i = 0; i < count; i++) {
        sort->order[i] = i;
    }
    refine(sort, 0, count, 0);
    for (int64_t i = 0; i < count; i++) {
        sort->order[i] &= sort->row_mask;
    }
}

/* Give a number below, at or above 0 as one byte string is before, equal to or after another. */
INLINE int64_t compare(const Keys *keys, int64_t row, const Keys *others, int64_t other) {
    int64_t length = length_of(keys, row);
    int64_t other_length = length_of(others, other);
    int64_t most = MIN(length, other_length);
    const uint8_t *a = text_of(keys, row);
    const uint8_t *b = text_of(others, other);
    int64_t at = mismatch(a, b, 0, most);
    int64_t sign = at < most ? a[at] - b[at] : length - other_length;
    return keys->flip ? -sign : sign;
}

/* Count those of one or more rising words that are less than `word`. There is no branch to mispredict. */
INLINE int64_t lower_bound(const uint64_t *words, int64_t count, uint64_t word) {
    int64_t low = 0;
    while (count > 1) {
        int64_t half = count / 2;
        low += (words[low + half - 1] < word) * half;
        count -= half;
    }
    return low + (words[low] < word);
}

/* Count the bytes that one or more sorted keys start with in common. */
INLINE int64_t common_start(const Keys *keys, int64_t count) {
    if (keys->words) {
        return 0;
    }
    int64_t last = count - 1;
    int64_t shorter = MIN(length_of(keys, 0), length_of(keys, last));
    return mismatch(text_of(keys, 0), text_of(keys, last), 0, shorter);
}

/* Give twice the number of sorted `bounds` that come before a key, plus 1 if the next bound is equal to it. The bounds
   have `depth` bytes in common, and `prefixes` has the prefix of what follows those in each. */
INLINE int64_t slot(const Keys *bounds, const uint64_t *prefixes, int64_t count, int64_t depth, const Keys *keys,
                    int64_t row) {
    if (depth) {
        int starts_differently =
            length_of(keys, row) < depth || mismatch(text_of(keys, row), text_of(bounds, 0), 0, depth) < depth;
        if (starts_differently) { /* Then the key is before all bounds, or after all. */
            return compare(keys, row, bounds, 0) < 0 ? 0 : 2 * count;
        }
    }

    uint64_t word = prefix(keys, row, depth);
    int64_t low = lower_bound(prefixes, count, word);
    int64_t high = count;
    if (low == count || prefixes[low] != word) {
        return 2 * low;
    }
    if (keys->words) {
        return 2 * low + 1;
    }

    /* Search among the bounds that have the key's prefix, by comparing whole strings. */
    if (word != UINT64_MAX) {
        high = lower_bound(prefixes, count, word + 1);
    }
    int equal = 0;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        int64_t sign = compare(keys, row, bounds, middle);
        if (sign > 0) {
            low = middle + 1;
        } else {
            high = middle;
            equal = !sign;
        }
    }
    return 2 * low + equal;
}
