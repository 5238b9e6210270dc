/* The stable sort of compiled functions. Keys have a layout, as those of a table do. */
#pragma once
#include "runtime_decimal.h"
#include "runtime_text.h"

enum { FEW = 16 };
#define NEGATIVE_ZERO INT64_MIN

/* A word that orders as the float does. It is its own inverse. */
static inline word ordered_bits(word bits) { return bits ^ (word)((uint64_t)(bits >> 63) >> 1); }

typedef struct { const char *layout; const word *keys; word width, reverse; } Order;

static inline int key_before(const Order *order, word first, word second) {
    const word *a = order->keys + order->width * (order->reverse ? second : first);
    const word *b = order->keys + order->width * (order->reverse ? first : second);
    for (const char *letter = order->layout; *letter; letter++, a++, b++) {
        if (*letter == 's') {
            word sign = text_compare(NULL, a[0], a[1], b[0], b[1]);
            if (sign) return sign < 0;
            letter++, a++, b++;
        } else if (*letter == 'f') {
            if (as_real(*a) != as_real(*b)) return as_real(*a) < as_real(*b);
        } else if (*letter == 'D') {
            word sign = decimal_compare((Decimal *)a, (Decimal *)b);
            if (sign) return sign < 0;
            letter += 3, a += 3, b += 3;
        } else if (*a != *b) return *letter == 'u' ? (uint64_t)*a < (uint64_t)*b : *a < *b;
    }
    return 0;
}

/* Sorts words, of which only the first `wanted` must come out right. `spare` has room for as many. */
#define MERGE_SORT(name, before)                                                                      \
    static void name(word *items, word *spare, word size, word wanted, const Order *order) {          \
        if (size <= 4 || wanted <= FEW) {                                                             \
            for (word i = 1; i < size; i++) {                                                         \
                word item = items[i], at = i < wanted ? i : wanted - 1;                               \
                if (i >= wanted && !(before(item, items[at]))) continue;                              \
                for (; at && before(item, items[at - 1]); at--) items[at] = items[at - 1];            \
                items[at] = item;                                                                     \
            }                                                                                         \
            return;                                                                                   \
        }                                                                                             \
        word half = size / 2, *to = items, *left = spare, *right = items + half;                      \
        name(items, spare, half, INT64_MAX, order);                                                   \
        name(right, spare, size - half, INT64_MAX, order);                                            \
        memcpy(spare, items, 8 * half);                                                               \
        while (left < spare + half && right < items + size) {                                         \
            word a = *left, b = *right, swapped = before(b, a);                                       \
            *to++ = swapped ? b : a;                                                                  \
            left += 1 - swapped, right += swapped;                                                    \
        }                                                                                             \
        memcpy(to, left, 8 * (spare + half - left));                                                  \
    }
#define WORD_BEFORE(a, b) ((a) < (b))
#define KEY_BEFORE(a, b) key_before(order, a, b)
MERGE_SORT(sort_words, WORD_BEFORE)
MERGE_SORT(sort_positions, KEY_BEFORE)

/* Short runs are sorted by counting, for each word, those that go before it. That takes no branch, and vectors. */
enum { COUNTED = 96 };
WIDE static void sort_by_counting(word *restrict items, word *restrict spare, word size) {
    uint8_t taken[COUNTED] = {0};
    memcpy(spare, items, 8 * size);
    for (word i = 0; i < size; i++) {
        word smaller = 0;
        for (word j = 0; j < size; j++) smaller += spare[j] < spare[i];
        items[smaller + taken[smaller]++] = spare[i];
    }
}

/* Sort numbers that are their own keys, and in which equal ones cannot be told apart. */
static void sort_numbers(word *items, word *spare, word size, word wanted, int real, word reverse) {
    for (word i = 0; i < size; i++) items[i] = (real ? ordered_bits(items[i]) : items[i]) ^ -reverse;
    if (wanted > FEW && size <= COUNTED && has_wide()) sort_by_counting(items, spare, size);
    else sort_words(items, spare, size, wanted, NULL);
    for (word i = 0; i < size && i < wanted; i++) items[i] = real ? ordered_bits(items[i] ^ -reverse) : items[i] ^ -reverse;
}

/* Put a list in the order of its keys, which may be the list itself, and cut it to the first `wanted`.
   It fails for NaN, with which the order depends on the algorithm. */
static word list_sort(State *state, word address, word width, word keys, word layout, word reverse, word wanted) {
    List *list = (List *)address;
    Order order = {(char *)layout, WORDS(((List *)keys)->items), strlen((char *)layout), reverse};
    word size = list->size, *items = WORDS(list->items), nan = 0, negative_zero = 0;
    if (((List *)keys)->size != size || wanted < 1 || !fits(state, size, 8 * (2 + width))) return FAILED;
    for (word field = 0; field < order.width; field++)
        for (word i = 0; order.layout[field] == 'f' && i < size; i++) {
            word bits = order.keys[i * order.width + field];
            nan |= as_real(bits) != as_real(bits), negative_zero |= bits == NEGATIVE_ZERO;
        }
    if (nan) return FAILED;
    word *spare = WORDS(state->top), *positions = spare + size, *sorted = positions + size;
    list->size = size < wanted ? size : wanted;
    if (keys == address && width == 1 && !negative_zero) {
        sort_numbers(items, spare, size, wanted, *order.layout == 'f', reverse);
        return 0;
    }
    for (word i = 0; i < size; i++) positions[i] = i;
    sort_positions(positions, spare, size, wanted, &order);
    for (word i = 0; i < list->size; i++) memcpy(sorted + i * width, items + positions[i] * width, 8 * width);
    memcpy(items, sorted, 8 * width * list->size);
    return 0;
}
