/* Finding the values of a known schema in JSON.

   A `skip_` or `parse_` function gives the position after what it has read, or NULL for anything out of the ordinary.
   Every text is followed by a line end, at which all loops stop. */
#include "parse_cells.h"

/* The kinds of node, in the order of _NODES in parse.pyx. A TOKEN is any value, as it is written. */
enum {
    RECORD,
    LIST,
    STRING,
    TOKEN
};

enum {
    NULL_VALUE = -1,     /* both ends of the span of a null */
    ABSENT = -2,         /* both ends of the span of a member that an object lacks */
    IGNORED = -1,        /* the member of a key that the schema does not want */
    DEEPEST = 64,        /* levels of arrays and objects in a value that is skipped */
    LONGEST_NUMBER = 400 /* characters */
};

/* A key that has come in a record's objects. */
typedef struct {
    Text text; /* as it is in the file, with its quotes */
    int64_t size;
    int member; /* its position among the record's members, or IGNORED */
} Key;

/* One place in the schema, and a span for each value found there. A list's span is of its items. */
typedef struct Node {
    int kind;
    int nullable;
    int required;
    int member_count;
    int key_count;
    struct Node *members;
    Key *keys;
    int64_t *spans;
    int64_t count;     /* of the spans */
    int64_t committed; /* how many of those are from texts that were parsed to their end */
    int64_t capacity;
} Node;

/* The data that is being parsed, and the unknown key at which the parser has stopped, if any. */
typedef struct {
    Text base; /* Spans count from here. */
    Text end;
    Text new_key;
    Text new_key_end;
    Node *new_key_node; /* Set if the parser stopped at a key that it has to be told about. */
} Parser;

/* Skip any spaces and tabs. */
static inline Text skip_space(Text p) {
    while (*p == ' ' || *p == '\t') {
        p++;
    }
    return p;
}

/* Skip a string with its quotes, and check its escapes. */
static inline Text skip_string(Text p) {
    if (*p != '"') {
        return NULL;
    }
    for (p++; *p != '"'; p++) {
        if (*p < ' ') {
            return NULL;
        }
        if (*p != '\\') {
            continue;
        }

        p++;
        if (*p != 'u' && !memchr("\"\\/bfnrt", *p, 8)) {
            return NULL;
        }
        int hex_digits = *p == 'u' ? 4 : 0;
        for (; hex_digits; hex_digits--) {
            p++;
            if (hex_digit(*p) > 15) {
                return NULL;
            }
        }
    }
    return p + 1;
}

/* Skip one or more digits. */
static inline Text skip_digits(Text p) {
    Text start = p;
    while ((uint8_t)(*p - '0') < 10) {
        p++;
    }
    return p > start ? p : NULL;
}

/* Skip a number: its sign, its whole part, and any fraction and exponent. */
static inline Text skip_number(Text start) {
    Text p = start + (*start == '-');
    p = *p == '0' ? p + 1 : skip_digits(p);
    if (p && *p == '.') {
        p = skip_digits(p + 1);
    }
    if (p && (*p | LOWER_CASE_BIT) == 'e') {
        int has_sign = p[1] == '+' || p[1] == '-';
        p = skip_digits(p + 1 + has_sign);
    }
    return p && p - start <= LONGEST_NUMBER ? p : NULL;
}

/* Skip exactly this word. */
static inline Text skip_word(Text p, const char *word) {
    for (; *word; word++) {
        if (*p++ != *word) {
            return NULL;
        }
    }
    return p;
}

/* Skip a colon and the space around it. `p` may be NULL. */
static inline Text skip_colon(Text p) {
    if (!p) {
        return NULL;
    }
    p = skip_space(p);
    return *p == ':' ? skip_space(p + 1) : NULL;
}

/* Move to the next item of an array or an object, and tell whether there is one. If `first`, `*at` is at the opening
   bracket. At the closing bracket, move past that. At anything else but a comma, set `*at` to NULL. */
static inline int next_item(Text *at, int first, uint8_t closing) {
    if (!*at) {
        return 0;
    }
    Text p = skip_space(*at + first);
    if (*p == closing) {
        *at = p + 1;
        return 0;
    }
    if (first) {
        *at = p;
    } else if (*p == ',') {
        *at = skip_space(p + 1);
    } else {
        *at = NULL;
    }
    return *at != NULL;
}

/* Skip any value, which lies inside `depth` arrays and objects. */
static Text skip_value(Text p, int depth) {
    switch (*p) {
    case '"':
        return skip_string(p);
    case 't':
        return skip_word(p, "true");
    case 'f':
        return skip_word(p, "false");
    case 'n':
        return skip_word(p, "null");
    case 'N':
        return skip_word(p, "NaN");
    case '[':
    case '{':
        if (depth == DEEPEST) {
            return NULL;
        }
        uint8_t closing = *p + 2; /* In ASCII, either closing bracket comes two after its opening one. */
        for (int first = 1; next_item(&p, first, closing); first = 0) {
            if (closing != ']') {
                p = skip_colon(skip_string(p));
            }
            if (p) {
                p = skip_value(p, depth + 1);
            }
        }
        return p;
    default:
        return skip_number(p);
    }
}

/* Add a span to a node. Give 0 if there is no memory for it. */
static inline int append(Node *node, int64_t start, int64_t stop) {
    if (node->count == node->capacity) {
        int64_t capacity = 2 * node->capacity + 64;
        int64_t *spans = realloc(node->spans, capacity * 2 * sizeof *spans);
        if (!spans) {
            return 0;
        }
        node->spans = spans;
        node->capacity = capacity;
    }
    node->spans[2 * node->count] = start;
    node->spans[2 * node->count + 1] = stop;
    node->count++;
    return 1;
}

/* Give the position among a node's keys of the key at `p`. For an unknown key, give -1, and note the key in the parser.
   The search starts at `guess`, because keys mostly come in the same order as in the last object. */
static inline int find_key(Parser *parser, Node *node, Text p, int guess) {
    for (int i = 0; i < node->key_count; i++) {
        if (guess >= node->key_count) {
            guess = 0;
        }
        Key *key = &node->keys[guess];
        if (parser->end - p > key->size && !memcmp(p, key->text, key->size)) {
            return guess;
        }
        guess++;
    }

    parser->new_key_end = skip_string(p);
    if (parser->new_key_end) {
        parser->new_key = p;
        parser->new_key_node = node;
    }
    return -1;
}

static Text parse_value(Parser *parser, Node *node, Text p);

/* Parse a record that is written as an array of all its members. */
static inline Text parse_record_array(Parser *parser, Node *node, Text p) {
    int found = 0;
    while (next_item(&p, found == 0, ']')) {
        if (found < node->member_count) {
            p = parse_value(parser, &node->members[found], p);
            found++;
        } else {
            p = NULL;
        }
    }
    return found == node->member_count ? p : NULL;
}

/* Parse a record, which is an object or an array, and add one span to each of its members. */
static inline Text parse_record(Parser *parser, Node *node, Text p) {
    int64_t row = node->members->count;
    if (*p == '[') {
        return parse_record_array(parser, node, p);
    }
    if (*p != '{') {
        return NULL;
    }

    int key = -1;
    while (next_item(&p, key < 0, '}')) {
        key = find_key(parser, node, p, key + 1);
        if (key < 0) {
            return NULL;
        }
        p = skip_colon(p + node->keys[key].size);
        if (!p) {
            return NULL;
        }

        int member = node->keys[key].member;
        if (member == IGNORED) {
            p = skip_value(p, 0);
        } else if (node->members[member].count > row) {
            return NULL; /* The object has this member twice. */
        } else {
            p = parse_value(parser, &node->members[member], p);
        }
    }

    for (Node *member = node->members; member < node->members + node->member_count; member++) {
        int is_absent = member->count == row;
        if (is_absent && (member->required || !append(member, ABSENT, ABSENT))) {
            return NULL;
        }
    }
    return p;
}

/* Parse the value of a node, and add its span to the node. */
static Text parse_value(Parser *parser, Node *node, Text p) {
    int64_t start = p - parser->base;
    int64_t stop = start;
    if (*p == 'n') {
        p = node->nullable ? skip_word(p, "null") : NULL;
        start = NULL_VALUE;
        stop = NULL_VALUE;
    } else if (node->kind == RECORD) {
        p = parse_record(parser, node, p);
    } else if (node->kind == LIST) {
        if (*p != '[') {
            return NULL;
        }
        start = node->members->count;
        for (int first = 1; next_item(&p, first, ']'); first = 0) {
            p = parse_value(parser, node->members, p);
        }
        stop = node->members->count;
    } else {
        int is_string = node->kind == STRING;
        p = is_string ? skip_string(p) : skip_value(p, 0);
        if (!p) {
            return NULL;
        }
        /* A string's span leaves out its quotes. */
        start += is_string;
        stop = p - parser->base - is_string;
    }
    if (!p || !append(node, start, stop)) {
        return NULL;
    }
    return p;
}

/* Append the values of one text to the nodes, of which the first is the root, and give 1. If the text does not fit the
   schema, append nothing and give 0. */
static inline int parse_text(Parser *parser, Node *nodes, int count, Text p, Text stop) {
    p = parse_value(parser, nodes, skip_space(p));
    int is_whole = p && skip_space(p) == stop;
    for (Node *node = nodes; node < nodes + count; node++) {
        int64_t kept = is_whole ? node->count : node->committed;
        node->committed = kept;
        node->count = kept;
    }
    return is_whole;
}

/* Give the UTF-16 code unit that four hexadecimal digits spell. */
static inline uint32_t code_unit(Text p) {
    return hex_digit(p[0]) << 12 | hex_digit(p[1]) << 8 | hex_digit(p[2]) << 4 | hex_digit(p[3]);
}

enum {
    HIGH_SURROGATES = 0xD800,
    LOW_SURROGATES = 0xDC00,
    SURROGATE_BITS = 10,
    SURROGATE_MASK = (1 << SURROGATE_BITS) - 1
};

/* Tell whether a code is in the block of surrogates that starts at `first`. */
static inline int is_among(uint32_t code, uint32_t first) {
    return code >> SURROGATE_BITS == first >> SURROGATE_BITS;
}

/* Write a code point as UTF-8, and give the end of what was written. */
static inline uint8_t *write_utf8(uint8_t *out, uint32_t code) {
    static const uint8_t first_byte_marks[] = {0x00, 0xC0, 0xE0, 0xF0};
    int later_bytes = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = first_byte_marks[later_bytes] | (code >> (6 * later_bytes));
    while (later_bytes--) {
        *out++ = 0x80 | ((code >> (6 * later_bytes)) & 0x3F);
    }
    return out;
}

/* Undo a string's escapes in place, and give its new end, or NULL if it holds a lone surrogate. */
static inline uint8_t *unescape(uint8_t *out, uint8_t *end) {
    static const char letters[] = "bfnrt";
    static const char controls[] = "\b\f\n\r\t";
    Text p = out;
    while (p < end) {
        uint32_t code = *p++;
        if (code != '\\') {
            *out++ = code;
            continue;
        }

        code = *p++;
        if (code != 'u') {
            const char *letter = strchr(letters, code);
            *out++ = letter ? controls[letter - letters] : (char)code;
            continue;
        }

        code = code_unit(p);
        p += 4;
        if (is_among(code, HIGH_SURROGATES) && p[0] == '\\' && p[1] == 'u') {
            uint32_t low = code_unit(p + 2);
            if (is_among(low, LOW_SURROGATES)) {
                code = 0x10000 + (((code & SURROGATE_MASK) << SURROGATE_BITS) | (low & SURROGATE_MASK));
                p += 6;
            }
        }
        if (is_among(code, HIGH_SURROGATES) || is_among(code, LOW_SURROGATES)) {
            return NULL;
        }
        out = write_utf8(out, code);
    }
    return out;
}
