/* Rows as byte strings that compare, under memcmp, as the rows do.

   INTEGER   a byte for its sign and length, then its significant bytes from the highest
   FLOAT     8 bytes, with one zero, and one NaN that comes last
   BYTES     themselves with 0 and 1 escaped as (1, 1) and (1, 2), then 0
   NULLABLE  0, or 1 and the value
   LIST      1 and the item for each item, then 0
   STRUCT    its fields

   Every buffer of rows has 8 bytes to spare, so a value is read or written with one 8-byte access. */
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define SIGN 0x8000000000000000ULL
#define NAN_BITS 0x7FF8000000000000ULL
#define LENGTH_BIAS 0x80 /* An integer's first byte is this plus its length or, if it is negative, minus its length. */
#define ESCAPE 1

/* The kinds of column. Those after BYTES have other columns inside them. */
enum {
    INTEGER,
    FLOAT,
    BYTES,
    NULLABLE,
    LIST,
    STRUCT
};

/* One column of a tree of columns. The nodes lie in pre-order, so a node's first child comes right after it. */
typedef struct {
    int kind;
    int64_t size;         /* the nodes of this subtree */
    void *rows;           /* numbers, validity bytes or spans; when decoding, NULL to only count */
    const uint8_t *data;  /* what the spans of BYTES point into */
    const uint8_t *limit; /* the end of that data */
    int64_t count;        /* the rows decoded so far */
} Node;

/* Read 8 bytes at any alignment. */
INLINE uint64_t load(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

/* Write a word with its highest byte first. */
INLINE void store_big_endian(uint8_t *bytes, uint64_t word) {
    word = __builtin_bswap64(word);
    memcpy(bytes, &word, 8);
}

/* Count a word's bytes before the first that is 0 or 1. */
INLINE int plain_bytes(uint64_t word) {
    uint64_t low_marks = (word - 0x0202020202020202ULL) & ~word & 0x8080808080808080ULL;
    return low_marks ? __builtin_ctzll(low_marks) >> 3 : 8;
}

/* Encode an integer. This and the other `put` functions give the end of what they wrote. */
INLINE uint8_t *put_integer(uint8_t *out, int64_t value) {
    uint64_t magnitude = value < 0 ? ~value : value;
    int bits = 64 - __builtin_clzll(magnitude | 1);
    int size = (bits + 7) >> 3;
    *out = value < 0 ? LENGTH_BIAS - size : LENGTH_BIAS + size;
    store_big_endian(out + 1, (uint64_t)value << (64 - 8 * size));
    return out + 1 + size;
}

/* Give a word that orders as the float does, with one zero, and one NaN that comes last. */
INLINE uint64_t ordered_float(double value) {
    uint64_t bits = NAN_BITS;
    if (value == value) { /* It is not NaN. */
        value += 0.0;     /* This turns -0.0 into 0.0. */
        memcpy(&bits, &value, 8);
    }
    return bits & SIGN ? ~bits : bits | SIGN;
}

/* Encode the bytes from `in` up to `stop`. The memory before `limit` may be read. */
INLINE uint8_t *put_bytes(uint8_t *out, const uint8_t *in, const uint8_t *stop, const uint8_t *limit) {
    while (in < stop) {
        if (in + 8 <= limit) {
            int64_t plain = plain_bytes(load(in));
            if (plain > stop - in) {
                plain = stop - in;
            }
            memcpy(out, in, 8);
            in += plain;
            out += plain;
            if (plain) {
                continue;
            }
        }
        if (*in <= ESCAPE) {
            *out++ = ESCAPE;
            *out++ = *in++ + 1;
        } else {
            *out++ = *in++;
        }
    }
    *out = 0;
    return out + 1;
}

static uint8_t *put_nested(const Node *node, int64_t row, uint8_t *out);

/* Encode one row of a column of any kind. */
INLINE uint8_t *put(const Node *node, int64_t row, uint8_t *out) {
    const int64_t *rows = node->rows;
    if (node->kind == INTEGER) {
        return put_integer(out, rows[row]);
    }
    if (node->kind == BYTES) {
        return put_bytes(out, node->data + rows[2 * row], node->data + rows[2 * row + 1], node->limit);
    }
    if (node->kind != FLOAT) {
        return put_nested(node, row, out);
    }
    store_big_endian(out, ordered_float(((const double *)node->rows)[row]));
    return out + 8;
}

/* Encode one row of a STRUCT, a NULLABLE or a LIST. */
static uint8_t *put_nested(const Node *node, int64_t row, uint8_t *out) {
    if (node->kind == STRUCT) {
        for (const Node *field = node + 1; field < node + node->size; field += field->size) {
            out = put(field, row, out);
        }
        return out;
    }
    if (node->kind == NULLABLE) {
        *out = ((const uint8_t *)node->rows)[row];
        return *out ? put(node + 1, row, out + 1) : out + 1;
    }

    const int64_t *span = (const int64_t *)node->rows + 2 * row;
    for (int64_t item = span[0]; item < span[1]; item++) {
        *out = 1;
        out = put(node + 1, item, out + 1);
    }
    *out = 0;
    return out + 1;
}

/* Encode `count` rows end to end, and give where the last one stops. */
static uint8_t *put_rows(const Node *restrict tree, int64_t count, uint8_t *first, int64_t *restrict spans) {
    const Node *fields = tree + (tree->kind == STRUCT);
    const Node *stop = tree + tree->size;
    uint8_t *out = first;
    for (int64_t row = 0; row < count; row++) {
        spans[2 * row] = out - first;
        for (const Node *field = fields; field < stop;) {
            out = put(field, row, out);
            field += field->kind > BYTES ? field->size : 1;
        }
        spans[2 * row + 1] = out - first;
    }
    return out;
}

static uint8_t *get_nested(Node *node, uint8_t *in);

/* Decode one value, and give what follows it. Bytes are unescaped where they lie. */
INLINE uint8_t *get(Node *node, uint8_t *in) {
    if (node->kind > BYTES) {
        return get_nested(node, in);
    }
    int64_t *rows = node->rows;
    int64_t row = node->count++;

    if (node->kind == INTEGER) {
        int negative = *in < LENGTH_BIAS;
        int size = negative ? LENGTH_BIAS - *in : *in - LENGTH_BIAS;
        uint64_t bits = __builtin_bswap64(load(in + 1));
        int unused_bits = 64 - 8 * size;
        if (rows) {
            rows[row] = negative ? ~(~bits >> unused_bits) : bits >> unused_bits;
        }
        return in + 1 + size;
    }
    if (node->kind == FLOAT) {
        uint64_t bits = __builtin_bswap64(load(in));
        if (rows) {
            rows[row] = bits & SIGN ? bits ^ SIGN : ~bits;
        }
        return in + 8;
    }

    /* The bytes before the first escape stay where they are, and are passed over a word at a time. */
    uint8_t *start = in;
    int plain;
    do {
        plain = plain_bytes(load(in));
        in += plain;
    } while (plain == 8);

    uint8_t *stop = in;
    for (; *in; in++) {
        uint8_t byte = *in;
        if (byte == ESCAPE) {
            in++;
            byte = *in - 1;
        }
        if (rows) {
            *stop++ = byte;
        }
    }
    if (rows) {
        rows[2 * row] = start - node->data;
        rows[2 * row + 1] = stop - node->data;
    }
    return in + 1;
}

/* Decode one value of a STRUCT, a NULLABLE or a LIST, as `get` does. A null adds no row to the column below it. */
static uint8_t *get_nested(Node *node, uint8_t *in) {
    int64_t row = node->count++;
    if (node->kind == STRUCT) {
        for (Node *field = node + 1; field < node + node->size; field += field->size) {
            in = get(field, in);
        }
        return in;
    }
    if (node->kind == NULLABLE) {
        if (node->rows) {
            ((uint8_t *)node->rows)[row] = *in;
        }
        return *in ? get(node + 1, in + 1) : in + 1;
    }

    int64_t *spans = node->rows;
    int64_t first = node[1].count;
    while (*in++) {
        in = get(node + 1, in);
    }
    if (spans) {
        spans[2 * row] = first;
        spans[2 * row + 1] = node[1].count;
    }
    return in;
}
