/* Finding the values of a known schema in JSON. Whatever is out of the ordinary makes a parser give NULL.
   Every text is followed by a line end, at which all loops stop. */
#include "parse_cells.h"

enum { RECORD, LIST, STRING, TOKEN };
enum { NULL_VALUE = -1, ABSENT = -2, IGNORED = -1, DEEPEST = 64, LONGEST_NUMBER = 400 };

typedef struct { Text text; int64_t size; int member; } Key; /* As it is in the file, with its quotes. */

/* One place in the schema, and a span for each value found there. A list's span is of its items. */
typedef struct Node {
    int kind, nullable, required, member_count, key_count;
    struct Node *members;
    Key *keys;
    int64_t *spans, count, committed, capacity;
} Node;

typedef struct {
    Text base, end, new_key, new_key_end;
    Node *new_key_node; /* Set if the parser stopped at a key that it has to be told about. */
} Parser;

static inline Text skip_space(Text p) {
    while (*p == ' ' || *p == '\t') p++;
    return p;
}

static inline Text skip_string(Text p) {
    if (*p != '"') return NULL;
    for (p++; *p != '"'; p++) {
        if (*p < ' ') return NULL;
        if (*p != '\\') continue;
        if (*++p != 'u' && !memchr("\"\\/bfnrt", *p, 8)) return NULL;
        for (int left = *p == 'u' ? 4 : 0; left; left--)
            if (hex_digit(*++p) > 15) return NULL;
    }
    return p + 1;
}

static inline Text skip_digits(Text p) {
    Text start = p;
    while ((uint8_t)(*p - '0') < 10) p++;
    return p > start ? p : NULL;
}

static inline Text skip_number(Text start) {
    Text p = start + (*start == '-');
    p = *p == '0' ? p + 1 : skip_digits(p);
    if (p && *p == '.') p = skip_digits(p + 1);
    if (p && (*p | 32) == 'e') p = skip_digits(p + 1 + (p[1] == '+' || p[1] == '-'));
    return p && p - start <= LONGEST_NUMBER ? p : NULL;
}

static inline Text skip_word(Text p, const char *word) {
    for (; *word; word++)
        if (*p++ != *word) return NULL;
    return p;
}

static inline Text skip_colon(Text p) { return p && *(p = skip_space(p)) == ':' ? skip_space(p + 1) : NULL; }

/* Move to the next item of an array or an object, and say whether there is one. At its end, move past that. */
static inline int next_item(Text *at, int first, uint8_t closing) {
    if (!*at) return 0;
    Text p = skip_space(*at + first);
    if (*p == closing) return *at = p + 1, 0;
    *at = first ? p : *p == ',' ? skip_space(p + 1) : NULL;
    return *at != NULL;
}

static Text skip_value(Text p, int depth) {
    switch (*p) {
    case '"': return skip_string(p);
    case 't': return skip_word(p, "true");
    case 'f': return skip_word(p, "false");
    case 'n': return skip_word(p, "null");
    case 'N': return skip_word(p, "NaN");
    case '[':
    case '{':
        if (depth == DEEPEST) return NULL;
        uint8_t closing = *p + 2;
        for (int first = 1; next_item(&p, first, closing); first = 0)
            if (closing == ']' || (p = skip_colon(skip_string(p)))) p = skip_value(p, depth + 1);
        return p;
    default: return skip_number(p);
    }
}

static inline int append(Node *node, int64_t start, int64_t stop) {
    if (node->count == node->capacity) {
        int64_t capacity = 2 * node->capacity + 64, *spans = realloc(node->spans, capacity * 2 * sizeof *spans);
        if (!spans) return 0;
        node->spans = spans, node->capacity = capacity;
    }
    node->spans[2 * node->count] = start, node->spans[2 * node->count + 1] = stop;
    node->count++;
    return 1;
}

/* The search starts at `guess`, because keys mostly come in the same order as in the last object. */
static inline int find_key(Parser *parser, Node *node, Text p, int guess) {
    for (int i = 0; i < node->key_count; i++, guess++) {
        Key *key = &node->keys[guess = guess < node->key_count ? guess : 0];
        if (parser->end - p > key->size && !memcmp(p, key->text, key->size)) return guess;
    }
    if ((parser->new_key_end = skip_string(p))) parser->new_key = p, parser->new_key_node = node;
    return -1;
}

static Text parse_value(Parser *parser, Node *node, Text p);

static inline Text parse_record(Parser *parser, Node *node, Text p) {
    int64_t row = node->members->count;
    if (*p == '[') {
        int found = 0;
        while (next_item(&p, !found, ']'))
            p = found < node->member_count ? parse_value(parser, &node->members[found++], p) : NULL;
        return found == node->member_count ? p : NULL;
    }
    if (*p != '{') return NULL;
    for (int key = -1; next_item(&p, key < 0, '}');) {
        if ((key = find_key(parser, node, p, key + 1)) < 0 || !(p = skip_colon(p + node->keys[key].size))) return NULL;
        int member = node->keys[key].member;
        if (member != IGNORED && node->members[member].count > row) return NULL;
        p = member == IGNORED ? skip_value(p, 0) : parse_value(parser, &node->members[member], p);
    }
    for (Node *member = node->members; member < node->members + node->member_count; member++)
        if (member->count == row && (member->required || !append(member, ABSENT, ABSENT))) return NULL;
    return p;
}

static Text parse_value(Parser *parser, Node *node, Text p) {
    int64_t start = p - parser->base, stop = start;
    if (*p == 'n') {
        p = node->nullable ? skip_word(p, "null") : NULL;
        start = stop = NULL_VALUE;
    } else if (node->kind == RECORD) {
        p = parse_record(parser, node, p);
    } else if (node->kind == LIST) {
        if (*p != '[') return NULL;
        start = node->members->count;
        for (int first = 1; next_item(&p, first, ']'); first = 0) p = parse_value(parser, node->members, p);
        stop = node->members->count;
    } else {
        int quotes = node->kind == STRING;
        if (!(p = quotes ? skip_string(p) : skip_value(p, 0))) return NULL;
        start += quotes, stop = p - parser->base - quotes;
    }
    return p && append(node, start, stop) ? p : NULL;
}

/* Append the values of one text to the nodes, of which the first is the root. If it is odd, append nothing. */
static inline int parse_text(Parser *parser, Node *nodes, int count, Text p, Text stop) {
    p = parse_value(parser, nodes, skip_space(p));
    int whole = p && skip_space(p) == stop;
    for (Node *node = nodes; node < nodes + count; node++)
        node->count = node->committed = whole ? node->count : node->committed;
    return whole;
}

static inline uint32_t code_unit(Text p) {
    return hex_digit(p[0]) << 12 | hex_digit(p[1]) << 8 | hex_digit(p[2]) << 4 | hex_digit(p[3]);
}

/* Undo a string's escapes in place, and give its new end. NULL if it holds a lone surrogate. */
static inline uint8_t *unescape(uint8_t *out, uint8_t *end) {
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    for (Text p = out; p < end;) {
        uint32_t code = *p++;
        if (code != '\\') {
            *out++ = code;
        } else if ((code = *p++) != 'u') {
            const char *letter = strchr(letters, code);
            *out++ = letter ? controls[letter - letters] : (char)code;
        } else {
            code = code_unit(p), p += 4;
            if (code >> 10 == 0x36 && p[0] == '\\' && p[1] == 'u' && code_unit(p + 2) >> 10 == 0x37)
                code = 0x10000 + ((code & 0x3FF) << 10 | (code_unit(p + 2) & 0x3FF)), p += 6;
            if (code >> 11 == 0x1B) return NULL;
            int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
            *out++ = (uint8_t)"\x00\xC0\xE0\xF0"[more] | code >> 6 * more;
            while (more--) *out++ = 0x80 | (code >> 6 * more & 63);
        }
    }
    return out;
}
