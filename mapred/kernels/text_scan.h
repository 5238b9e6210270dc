/* Classify text 64 bytes at a time into bit masks. The vector width is chosen at run time. */
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

/* What kind each byte of a block is. Bit i of a mask describes byte i. */
typedef struct {
    uint64_t space; /* ASCII white space */
    uint64_t end;   /* a line end: CR or LF */
    uint64_t high;  /* a byte past ASCII */
} Masks;

/* ASCII white space, as Python has it, is two runs of five: from the tab to CR, and from 28 to the space. */
enum {
    FIRST_SPACE_RUN = '\t',
    SECOND_SPACE_RUN = 28,
    LAST_IN_RUN = 4
};

/* Tell whether a byte is ASCII white space. */
INLINE int is_space(uint8_t byte) {
    return (uint8_t)(byte - FIRST_SPACE_RUN) <= LAST_IN_RUN || (uint8_t)(byte - SECOND_SPACE_RUN) <= LAST_IN_RUN;
}

#if defined(__x86_64__)
/* Define a function that gives the Masks of a block, with vectors of `width` bytes. `op` starts their intrinsics. */
#define CLASSIFY(name, target, vector, width, op, load, either)                          \
    target INLINE Masks name(const uint8_t *block) {                                     \
        Masks masks = {0, 0, 0};                                                         \
        for (int i = 0; i < 64; i += width) {                                            \
            vector bytes = load((const vector *)(block + i));                            \
            vector last_in_run = op##set1_epi8(LAST_IN_RUN);                             \
            vector in_first_run = op##sub_epi8(bytes, op##set1_epi8(FIRST_SPACE_RUN));   \
            vector in_second_run = op##sub_epi8(bytes, op##set1_epi8(SECOND_SPACE_RUN)); \
            vector in_run = op##min_epu8(in_first_run, in_second_run);                   \
            vector space = op##cmpeq_epi8(op##min_epu8(in_run, last_in_run), in_run);    \
            vector line_feed = op##cmpeq_epi8(bytes, op##set1_epi8('\n'));               \
            vector carriage_return = op##cmpeq_epi8(bytes, op##set1_epi8('\r'));         \
            vector end = either(line_feed, carriage_return);                             \
            masks.space |= (uint64_t)(uint32_t)op##movemask_epi8(space) << i;            \
            masks.end |= (uint64_t)(uint32_t)op##movemask_epi8(end) << i;                \
            masks.high |= (uint64_t)(uint32_t)op##movemask_epi8(bytes) << i;             \
        }                                                                                \
        return masks;                                                                    \
    }

#define WIDE __attribute__((target("avx2,bmi,popcnt")))
CLASSIFY(classify_narrow, , __m128i, 16, _mm_, _mm_loadu_si128, _mm_or_si128)
CLASSIFY(classify_wide, WIDE, __m256i, 32, _mm256_, _mm256_loadu_si256, _mm256_or_si256)

/* Tell whether this processor can run the functions that are marked WIDE. */
static int has_wide(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi");
}
#else

/* Give the Masks of a block, a byte at a time. */
INLINE Masks classify_narrow(const uint8_t *block) {
    Masks masks = {0, 0, 0};
    for (int i = 0; i < 64; i++) {
        masks.space |= (uint64_t)is_space(block[i]) << i;
        masks.end |= (uint64_t)(block[i] == '\n' || block[i] == '\r') << i;
        masks.high |= (uint64_t)(block[i] >> 7) << i;
    }
    return masks;
}

#define WIDE
#define classify_wide classify_narrow

/* Tell that this processor has no wider functions to choose. */
static int has_wide(void) {
    return 0;
}
#endif

/* Give the 64 bytes at `at`. Where the text ends sooner, they are a copy in `spare`, filled up with spaces. */
INLINE const uint8_t *block_at(const uint8_t *text, int64_t at, int64_t stop, uint8_t *spare) {
    if (stop - at >= 64) {
        return text + at;
    }
    memset(spare, ' ', 64);
    memcpy(spare, text + at, stop - at);
    return spare;
}

/* Give the length of the non-ASCII white space character at `p`, or 0. The list is that of str.isspace. */
INLINE int wide_space(const uint8_t *p, int64_t left) {
    if (p[0] == 0xC2) { /* U+0085 and U+00A0 take two bytes. */
        int is_white = left >= 2 && (p[1] == 0x85 || p[1] == 0xA0);
        return is_white ? 2 : 0;
    }

    /* The others take three bytes, of which the first is from 0xE1 to 0xE3. */
    if ((uint8_t)(p[0] - 0xE1) > 2 || left < 3) {
        return 0;
    }
    uint32_t code = (p[0] & 0x0F) << 12 | (p[1] & 0x3F) << 6 | (p[2] & 0x3F);
    int is_white = code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029
                   || code == 0x202F || code == 0x205F || code == 0x3000;
    return is_white ? 3 : 0;
}

/* Write `base` plus the position of each set bit, and give the end of those. Going eight at a time, past the last one,
   saves a mispredicted branch. */
INLINE int64_t *positions(uint64_t bits, int64_t base, int64_t *out) {
    int64_t *stop = out + __builtin_popcountll(bits);
    for (; out < stop; out += 8) {
        for (int i = 0; i < 8; i++) {
            out[i] = base + __builtin_ctzll(bits | 1ULL << 63);
            bits &= bits - 1;
        }
    }
    return stop;
}

/* Define the three scanners for one vector width. Each covers text[start:stop] and returns how many entries it has
   written to `out`. It may write up to 8 more.

   word_edges  writes the start and the stop of each word
   line_ends   writes the position of each CR and LF
   high_runs   copies each run of bytes past ASCII, and the byte after it */
#define SCANNERS(suffix, target)                                                                                \
    target static int64_t word_edges_##suffix(const uint8_t *text, int64_t start, int64_t stop, int64_t *out) { \
        uint8_t spare[64];                                                                                      \
        uint64_t follows_space = 1; /* whether the byte before the block is white space */                      \
        uint64_t spilled = 0;       /* the bytes of a wide space that reach into the next block */              \
        int64_t *next = out;                                                                                    \
        for (int64_t at = start; at <= stop; at += 64) {                                                        \
            Masks masks = classify_##suffix(block_at(text, at, stop, spare));                                   \
            masks.space |= spilled;                                                                             \
            spilled = 0;                                                                                        \
            for (; masks.high; masks.high &= masks.high - 1) {                                                  \
                int i = __builtin_ctzll(masks.high);                                                            \
                uint64_t space_bits = (1 << wide_space(text + at + i, stop - at - i)) - 1;                      \
                masks.space |= space_bits << i;                                                                 \
                spilled |= space_bits >> 1 >> (63 - i);                                                         \
            }                                                                                                   \
            uint64_t edges = masks.space ^ (masks.space << 1 | follows_space);                                  \
            next = positions(edges, at, next);                                                                  \
            follows_space = masks.space >> 63;                                                                  \
        }                                                                                                       \
        return next - out;                                                                                      \
    }                                                                                                           \
                                                                                                                \
    target static int64_t line_ends_##suffix(const uint8_t *text, int64_t start, int64_t stop, int64_t *out) {  \
        uint8_t spare[64];                                                                                      \
        int64_t *next = out;                                                                                    \
        for (int64_t at = start; at < stop; at += 64) {                                                         \
            Masks masks = classify_##suffix(block_at(text, at, stop, spare));                                   \
            next = positions(masks.end, at, next);                                                              \
        }                                                                                                       \
        return next - out;                                                                                      \
    }                                                                                                           \
                                                                                                                \
    target static int64_t high_runs_##suffix(const uint8_t *text, int64_t stop, uint8_t *out) {                 \
        uint8_t spare[64];                                                                                      \
        uint8_t *next = out;                                                                                    \
        uint64_t follows_high = 0; /* whether the byte before the block is past ASCII */                        \
        for (int64_t at = 0; at < stop; at += 64) {                                                             \
            const uint8_t *block = block_at(text, at, stop, spare);                                             \
            uint64_t high = classify_##suffix(block).high;                                                      \
            uint64_t kept = high | high << 1 | follows_high;                                                    \
            for (; kept; kept &= kept - 1) {                                                                    \
                *next++ = block[__builtin_ctzll(kept)];                                                         \
            }                                                                                                   \
            follows_high = high >> 63;                                                                          \
        }                                                                                                       \
        return next - out;                                                                                      \
    }

SCANNERS(narrow, )
SCANNERS(wide, WIDE)

/* Call the version of a scanner that suits the processor. */
#define DISPATCH(name, ...) (has_wide() ? name##_wide(__VA_ARGS__) : name##_narrow(__VA_ARGS__))
#define word_edges(...) DISPATCH(word_edges, __VA_ARGS__)
#define line_ends(...) DISPATCH(line_ends, __VA_ARGS__)
#define high_runs(...) DISPATCH(high_runs, __VA_ARGS__)
