/* Folding columns into a row of state for each key. A row is a count, and then one or two words for each column. */
#include <math.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
/* Rows are folded in blocks, whose values and whose keys' states stay in the cache from one column to the next. */
#define BLOCK 2048
#define AHEAD 48 /* rows between prefetching a state and using it */

typedef __int128 wide __attribute__((aligned(1)));

/* The operations, in the order of OPERATIONS in folds.pyx. Those on floats come after those on integers. */
enum {
    SUM_INT,
    MIN_INT,
    MAX_INT,
    SUM_WIDE,
    MIN_WIDE,
    MAX_WIDE,
    SUM_FLOAT,
    SUM_COMPENSATED,
    MIN_FLOAT,
    MAX_FLOAT,
    COUNT
};

/* One column of values, and how it is folded. */
typedef struct {
    int operation;
    int64_t offset; /* of the column's state in a row, in bytes */
    double limit;   /* The magnitude that no sum of integers, and no float that is added, may reach. */
    double bound;   /* No sum of integers so far is past this. */
    const char *values;
    int64_t stride; /* bytes from one value to the next */
} Fold;

/* The states of all keys, in a row for each group id. */
typedef struct {
    char *rows;
    int64_t width; /* of a row, in bytes */
    int is_cached; /* Whether the rows are so few that they need no prefetching. */
} States;

/* Value i of the column that the variables `values` and `stride` describe. */
#define VALUE(type, i) (*(const type *)(values + (i) * stride))

/* Give an upper bound on the magnitude of n integers. For floats, give NaN if one is NaN or past the limit, and
   otherwise 0. */
INLINE double magnitude(int operation, double limit, const char *values, int64_t stride, int64_t n) {
    uint64_t low = 0;
    uint64_t high = 0;
    if (operation == SUM_INT) {
        for (int64_t i = 0; i < n; i++) {
            low |= VALUE(int64_t, i) ^ (VALUE(int64_t, i) >> 63); /* A negative value is inverted. */
        }
    } else if (operation == SUM_WIDE) {
        for (int64_t i = 0; i < n; i++) {
            const int64_t *words = &VALUE(int64_t, i);
            low |= words[0] ^ (words[1] >> 63);
            high |= words[1] ^ (words[1] >> 63);
        }
    } else {
        /* The bits of floats without their signs are in the order of their magnitudes, with NaN last. */
        union {
            double real;
            int64_t bits;
        } most = {limit};

        for (int64_t i = 0; i < n; i++) {
            low |= most.bits - (VALUE(int64_t, i) & INT64_MAX);
        }
        return low >> 63 ? NAN : 0;
    }
    return ldexp(high, 64) + low + 1;
}

/* Give a column's bound after the n rows from `first`, or NaN if folding those might differ from what the reducer
   gives. */
static double bound_after(const Fold *fold, int64_t first, int64_t n) {
    const int operation = fold->operation;
    const char *values = fold->values + first * fold->stride;

    /* Given constants, the compiler makes a loop of its own for each of the first two cases. */
    double most;
    if (operation == SUM_INT && fold->stride == 8) {
        most = magnitude(SUM_INT, 0, values, 8, n);
    } else if (operation >= SUM_FLOAT && fold->stride == 8) {
        most = magnitude(SUM_FLOAT, fold->limit, values, 8, n);
    } else if (operation == SUM_INT || operation == SUM_WIDE || operation >= SUM_FLOAT) {
        const int64_t stored = fold->stride ? n : 1; /* A constant column stores one value. */
        most = magnitude(operation, fold->limit, values, fold->stride, stored);
    } else {
        return 0;
    }

    const double bound = fold->bound + most * n;
    return bound <= fold->limit ? bound : NAN;
}

/* Fold one value into one state. */
INLINE void fold_one(int operation, char *state, const char *value) {
    int64_t *integer = (int64_t *)state;
    wide *long_integer = (wide *)state;
    double *real = (double *)state;
    const int64_t *new_integer = (const int64_t *)value;
    const wide *new_long_integer = (const wide *)value;
    const double *new_real = (const double *)value;

    switch (operation) {
    case SUM_INT:
        *integer += *new_integer;
        break;
    case MIN_INT:
        *integer = *new_integer < *integer ? *new_integer : *integer;
        break;
    case MAX_INT:
        *integer = *new_integer > *integer ? *new_integer : *integer;
        break;
    case SUM_WIDE:
        *long_integer += *new_long_integer;
        break;
    case MIN_WIDE:
        *long_integer = *new_long_integer < *long_integer ? *new_long_integer : *long_integer;
        break;
    case MAX_WIDE:
        *long_integer = *new_long_integer > *long_integer ? *new_long_integer : *long_integer;
        break;
    case SUM_FLOAT:
        *real += *new_real;
        break;
    case MIN_FLOAT:
        *real = *new_real < *real ? *new_real : *real;
        break;
    case MAX_FLOAT:
        *real = *new_real > *real ? *new_real : *real;
        break;
    case SUM_COMPENSATED: { /* Neumaier's summation, as in the `sum` of Python 3.12. The second word is the error. */
        const double before = real[0];
        const double term = *new_real;
        const double after = before + term;
        real[0] = after;
        real[1] += fabs(before) >= fabs(term) ? (before - after) + term : (term - after) + before;
    }
    }
}

/* Fold one column's rows from `first` up to `stop`. The first column also counts them, and prefetches the states of
   later rows, as far as the row `last`. */
INLINE void fold_rows(int operation, int is_first, States states, Fold fold, const int32_t *ids, int64_t first,
                      int64_t stop, int64_t last) {
    for (int64_t i = first; i < stop; i++) {
        if (is_first && !states.is_cached) {
            const int64_t later = i + AHEAD < last ? i + AHEAD : last;
            __builtin_prefetch(states.rows + ids[later] * states.width);
        }
        char *row = states.rows + ids[i] * states.width;
        if (is_first) {
            *(int64_t *)row += 1;
        }
        fold_one(operation, row + fold.offset, fold.values + i * fold.stride);
    }
}

/* Call `fold_rows` with constants for the operation and for `is_first`, so that each case gets its own loop. */
static void fold_block(int is_first, States states, Fold fold, const int32_t *ids, int64_t first, int64_t stop,
                       int64_t last) {
#define CASE(operation)                                                    \
    case operation:                                                        \
        if (is_first) {                                                    \
            fold_rows(operation, 1, states, fold, ids, first, stop, last); \
        } else {                                                           \
            fold_rows(operation, 0, states, fold, ids, first, stop, last); \
        }                                                                  \
        break;

    switch (fold.operation) {
        CASE(SUM_INT)
        CASE(MIN_INT)
        CASE(MAX_INT)
        CASE(SUM_WIDE)
        CASE(MIN_WIDE)
        CASE(MAX_WIDE)
        CASE(SUM_FLOAT)
        CASE(SUM_COMPENSATED)
        CASE(MIN_FLOAT)
        CASE(MAX_FLOAT)
        CASE(COUNT)
    }
}

/* Fold whole blocks for as long as all their columns are within their limits, and give the number of rows done. */
static int64_t fold_all(States states, Fold *folds, int count, const int32_t *ids, int64_t n) {
    for (int64_t first = 0; first < n; first += BLOCK) {
        const int64_t stop = first + BLOCK < n ? first + BLOCK : n;
        for (int i = 0; i < count; i++) {
            const double bound = bound_after(folds + i, first, stop - first);
            if (isnan(bound)) {
                return first;
            }
            folds[i].bound = bound;
        }

        if (!count) {
            fold_block(/* is_first */ 1, states, (Fold){.operation = COUNT}, ids, first, stop, n - 1);
        }
        for (int i = 0; i < count; i++) {
            fold_block(/* is_first */ i == 0, states, folds[i], ids, first, stop, n - 1);
        }
    }
    return n;
}
