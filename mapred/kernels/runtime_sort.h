/* The stable sort of compiled functions. Keys have a layout, as those of a table do. */
#pragma once
#include "runtime_decimal.h"
#include "runtime_text.h"

enum {
    FEW = 16 /* If no more items than this are wanted, an insertion sort finds them. */
};

#define NEGATIVE_ZERO INT64_MIN

/* Turn a float's bits into a word that orders as the float does. This is its own inverse. */
static inline word ordered_bits(word bits) {
    word flipped_if_negative = (uint64_t)(bits >> 63) >> 1;
    return bits ^ flipped_if_negative;
}

/* The keys that a list is sorted by, and the direction. */
typedef struct {
    const char *layout; /* a letter for each word of a key, as runtime_table.h describes */
    const word *keys;
    word width; /* the words of a key */
    word reverse;
} Order;

/* Tell whether the key at the position `first` must come before the key at `second`. */
static inline int key_before(const Order *order, word first, word second) {
    const word *a = order->keys + order->width * (order->reverse ? second : first);
    const word *b = order->keys + order->width * (order->reverse ? first : second);
    for (const char *letter = order->layout; *letter; letter++, a++, b++) {
        if (*letter == 's') {
            word sign = text_compare(NULL, a[0], a[1], b[0], b[1]);
            if (sign) {
                return sign < 0;
            }
            letter++;
            a++;
            b++;
        } else if (*letter == 'f') {
            if (as_real(*a) != as_real(*b)) {
                return as_real(*a) < as_real(*b);
            }
        } else if (*letter == 'D') {
            word sign = decimal_compare((Decimal *)a, (Decimal *)b);
            if (sign) {
                return sign < 0;
            }
            letter += 3;
            a += 3;
            b += 3;
        } else if (*a != *b) {
            if (*letter == 'u') {
                return (uint64_t)*a < (uint64_t)*b;
            }
            return *a < *b;
        }
    }
    return 0;
}

/* Define a stable sort of words, of which only the first `wanted` must come out right. `before` compares two words,
   and `spare` has room for `size` of them. */
#define MERGE_SORT(name, before)                                                             \
    static void name(word *items, word *spare, word size, word wanted, const Order *order) { \
        if (size <= 4 || wanted <= FEW) { /* Insert each item among the first `wanted`. */   \
            for (word i = 1; i < size; i++) {                                                \
                word item = items[i];                                                        \
                word at = i < wanted ? i : wanted - 1;                                       \
                if (i >= wanted && !(before(item, items[at]))) {                             \
                    continue;                                                                \
                }                                                                            \
                for (; at && before(item, items[at - 1]); at--) {                            \
                    items[at] = items[at - 1];                                               \
                }                                                                            \
                items[at] = item;                                                            \
            }                                                                                \
            return;                                                                          \
        }                                                                                    \
                                                                                             \
        word half = size / 2;                                                                \
        word *to = items;                                                                    \
        word *left = spare;                                                                  \
        word *right = items + half;                                                          \
        name(items, spare, half, INT64_MAX, order);                                          \
        name(right, spare, size - half, INT64_MAX, order);                                   \
                                                                                             \
        memcpy(spare, items, 8 * half);                                                      \
        while (left < spare + half && right < items + size) {                                \
            word left_item = *left;                                                          \
            word right_item = *right;                                                        \
            word takes_right = before(right_item, left_item);                                \
            *to++ = takes_right ? right_item : left_item;                                    \
            left += 1 - takes_right;                                                         \
            right += takes_right;                                                            \
        }                                                                                    \
        memcpy(to, left, 8 * (spare + half - left));                                         \
    }

#define WORD_BEFORE(a, b) ((a) < (b))
#define KEY_BEFORE(a, b) key_before(order, a, b)
MERGE_SORT(sort_words, WORD_BEFORE)
MERGE_SORT(sort_positions, KEY_BEFORE)

enum {
    COUNTED = 96 /* the most words that `sort_by_counting` takes */
};

/* Sort a few words by counting, for each, those that go before it. That takes no branch, and uses vectors. */
WIDE static void sort_by_counting(word *restrict items, word *restrict spare, word size) {
    uint8_t taken[COUNTED] = {0}; /* for each count of smaller words, how many equal words have been placed */
    memcpy(spare, items, 8 * size);
    for (word i = 0; i < size; i++) {
        word smaller = 0;
        for (word j = 0; j < size; j++) {
            smaller += spare[j] < spare[i];
        }
        items[smaller + taken[smaller]++] = spare[i];
    }
}

/* Sort numbers that are their own keys, and in which equal ones cannot be told apart. */
static void sort_numbers(word *items, word *spare, word size, word wanted, int are_floats, word reverse) {
    word flip = -reverse; /* With all its bits flipped, a word orders in reverse. */
    for (word i = 0; i < size; i++) {
        word ordered = are_floats ? ordered_bits(items[i]) : items[i];
        items[i] = ordered ^ flip;
    }

    if (wanted > FEW && size <= COUNTED && has_wide()) {
        sort_by_counting(items, spare, size);
    } else {
        sort_words(items, spare, size, wanted, NULL);
    }

    for (word i = 0; i < size && i < wanted; i++) {
        word ordered = items[i] ^ flip;
        items[i] = are_floats ? ordered_bits(ordered) : ordered;
    }
}

/* Put a list in the order of its keys, which may be the list itself, and cut it to the first `wanted`.
   It fails for NaN, with which the order depends on the algorithm. */
static word list_sort(State *state, word address, word width, word keys, word layout, word reverse, word wanted) {
    List *list = (List *)address;
    List *key_list = (List *)keys;
    Order order = {
        .layout = (char *)layout,
        .keys = WORDS(key_list->items),
        .width = strlen((char *)layout),
        .reverse = reverse,
    };
    word size = list->size;
    word *items = WORDS(list->items);
    if (key_list->size != size || wanted < 1 || !fits(state, size, 8 * (2 + width))) {
        return FAILED;
    }

    word has_nan = 0;
    word has_negative_zero = 0;
    for (word field = 0; field < order.width; field++) {
        if (order.layout[field] != 'f') {
            continue;
        }
        for (word i = 0; i < size; i++) {
            word bits = order.keys[i * order.width + field];
            has_nan |= as_real(bits) != as_real(bits);
            has_negative_zero |= bits == NEGATIVE_ZERO;
        }
    }
    if (has_nan) {
        return FAILED;
    }

    word *spare = WORDS(state->top);
    word *positions = spare + size;
    word *sorted = positions + size;
    list->size = size < wanted ? size : wanted;
    if (keys == address && width == 1 && !has_negative_zero) {
        sort_numbers(items, spare, size, wanted, *order.layout == 'f', reverse);
        return 0;
    }

    for (word i = 0; i < size; i++) {
        positions[i] = i;
    }
    sort_positions(positions, spare, size, wanted, &order);
    for (word i = 0; i < list->size; i++) {
        memcpy(sorted + i * width, items + positions[i] * width, 8 * width);
    }
    memcpy(items, sorted, 8 * width * list->size);
    return 0;
}
