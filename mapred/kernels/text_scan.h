/* Classify text 64 bytes at a time into bit masks. The vector width is chosen at run time. */
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

/* Bit i describes byte i of a block: ASCII white space, a line end (CR or LF), a byte past ASCII. */
typedef struct { uint64_t space, end, high; } Masks;

INLINE int is_space(uint8_t c) { return (uint8_t)(c - 9) <= 4 || (uint8_t)(c - 28) <= 4; }

#if defined(__x86_64__)
#define CLASSIFY(name, target, vector, width, op, load, either)                                       \
    target INLINE Masks name(const uint8_t *p) {                                                      \
        Masks m = {0, 0, 0};                                                                          \
        for (int i = 0; i < 64; i += width) {                                                         \
            vector v = load((const vector *)(p + i)), four = op##set1_epi8(4);                        \
            vector a = op##sub_epi8(v, op##set1_epi8(9)), b = op##sub_epi8(v, op##set1_epi8(28));     \
            vector low = op##min_epu8(a, b), space = op##cmpeq_epi8(op##min_epu8(low, four), low);    \
            vector end = either(op##cmpeq_epi8(v, op##set1_epi8(10)), op##cmpeq_epi8(v, op##set1_epi8(13))); \
            m.space |= (uint64_t)(uint32_t)op##movemask_epi8(space) << i;                             \
            m.end |= (uint64_t)(uint32_t)op##movemask_epi8(end) << i;                                 \
            m.high |= (uint64_t)(uint32_t)op##movemask_epi8(v) << i;                                  \
        }                                                                                             \
        return m;                                                                                     \
    }
#define WIDE __attribute__((target("avx2,bmi,popcnt")))
CLASSIFY(classify_narrow, , __m128i, 16, _mm_, _mm_loadu_si128, _mm_or_si128)
CLASSIFY(classify_wide, WIDE, __m256i, 32, _mm256_, _mm256_loadu_si256, _mm256_or_si256)
static int has_wide(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi"); }
#else
INLINE Masks classify_narrow(const uint8_t *p) {
    Masks m = {0, 0, 0};
    for (int i = 0; i < 64; i++) {
        m.space |= (uint64_t)is_space(p[i]) << i;
        m.end |= (uint64_t)(p[i] == 10 || p[i] == 13) << i;
        m.high |= (uint64_t)(p[i] >> 7) << i;
    }
    return m;
}
#define WIDE
#define classify_wide classify_narrow
static int has_wide(void) { return 0; }
#endif

/* The 64 bytes at `at`, filled up with spaces where the text ends. */
INLINE const uint8_t *block_at(const uint8_t *text, int64_t at, int64_t stop, uint8_t *spare) {
    if (stop - at >= 64) return text + at;
    memset(spare, ' ', 64);
    memcpy(spare, text + at, stop - at);
    return spare;
}

/* The length of the non-ASCII white space character at p, or 0. The list is str.isspace's. */
INLINE int wide_space(const uint8_t *p, int64_t left) {
    if (p[0] == 0xC2) return left >= 2 && (p[1] == 0x85 || p[1] == 0xA0) ? 2 : 0;
    if ((uint8_t)(p[0] - 0xE1) > 2 || left < 3) return 0;
    uint32_t c = (p[0] & 15) << 12 | (p[1] & 63) << 6 | (p[2] & 63);
    return c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F
        || c == 0x205F || c == 0x3000 ? 3 : 0;
}

/* Write the position of each set bit. Going eight at a time, past the last one, saves a mispredicted branch. */
INLINE int64_t *positions(uint64_t bits, int64_t base, int64_t *out) {
    int64_t *stop = out + __builtin_popcountll(bits);
    for (; out < stop; out += 8)
        for (int i = 0; i < 8; i++, bits &= bits - 1) out[i] = base + __builtin_ctzll(bits | 1ULL << 63);
    return stop;
}

/* Each scanner covers text[start:stop], and may write up to 8 entries past the count it returns. */
#define SCANNERS(suffix, target)                                                                      \
    target static int64_t word_edges_##suffix(const uint8_t *text, int64_t start, int64_t stop, int64_t *out) { \
        uint8_t spare[64];                                                                            \
        uint64_t before = 1, spilled = 0;                                                             \
        int64_t *next = out;                                                                          \
        for (int64_t at = start; at <= stop; at += 64) {                                              \
            Masks m = classify_##suffix(block_at(text, at, stop, spare));                             \
            m.space |= spilled;                                                                       \
            for (spilled = 0; m.high; m.high &= m.high - 1) {                                         \
                int i = __builtin_ctzll(m.high);                                                      \
                uint64_t bits = (1 << wide_space(text + at + i, stop - at - i)) - 1;                  \
                m.space |= bits << i;                                                                 \
                spilled |= bits >> 1 >> (63 - i);                                                     \
            }                                                                                         \
            next = positions(m.space ^ (m.space << 1 | before), at, next);                            \
            before = m.space >> 63;                                                                   \
        }                                                                                             \
        return next - out;                                                                            \
    }                                                                                                 \
    target static int64_t line_ends_##suffix(const uint8_t *text, int64_t start, int64_t stop, int64_t *out) { \
        uint8_t spare[64];                                                                            \
        int64_t *next = out;                                                                          \
        for (int64_t at = start; at < stop; at += 64)                                                 \
            next = positions(classify_##suffix(block_at(text, at, stop, spare)).end, at, next);       \
        return next - out;                                                                            \
    }                                                                                                 \
    target static int64_t high_runs_##suffix(const uint8_t *text, int64_t stop, uint8_t *out) {       \
        uint8_t spare[64], *next = out;                                                               \
        uint64_t before = 0;                                                                          \
        for (int64_t at = 0; at < stop; at += 64) {                                                   \
            const uint8_t *block = block_at(text, at, stop, spare);                                   \
            uint64_t high = classify_##suffix(block).high, kept = high | high << 1 | before;          \
            for (; kept; kept &= kept - 1) *next++ = block[__builtin_ctzll(kept)];                    \
            before = high >> 63;                                                                      \
        }                                                                                             \
        return next - out;                                                                            \
    }
SCANNERS(narrow, )
SCANNERS(wide, WIDE)

#define DISPATCH(name, ...) (has_wide() ? name##_wide(__VA_ARGS__) : name##_narrow(__VA_ARGS__))
#define word_edges(...) DISPATCH(word_edges, __VA_ARGS__)
#define line_ends(...) DISPATCH(line_ends, __VA_ARGS__)
#define high_runs(...) DISPATCH(high_runs, __VA_ARGS__)
