/* Splitting one record of a table into its cells. */
#include <stdint.h>
#include <string.h>

typedef struct { int64_t start, stop, next; int quoted; } Cell; /* `next` is its separator, or the record's end. */

/* The position of the first `byte` from `at` on, or `end`. Cells are too short to repay a call of memchr. */
static inline int64_t find(const uint8_t *data, int64_t at, int64_t end, uint8_t byte) {
    const uint64_t ones = 0x0101010101010101;
    for (; at + 8 <= end; at += 8) {
        uint64_t word;
        memcpy(&word, data + at, 8);
        word ^= ones * byte;
        uint64_t zeros = (word - ones) & ~word & (ones << 7);
        if (zeros) return at + __builtin_ctzll(zeros) / 8;
    }
    while (at < end && data[at] != byte) at++;
    return at;
}

/* Whether the two bytes at `at`, inside quotes, stand for the second. Before other bytes an escape is plain text. */
static inline int is_pair(const uint8_t *data, int64_t at, int64_t end, uint8_t quote, int escape) {
    if (at + 1 == end || (data[at] != quote && data[at] != escape)) return 0;
    return data[at + 1] == quote || data[at + 1] == data[at];
}

/* The cell whose opening quote is at `at`. It is not `quoted` if that never closes, or if text follows. */
static inline __attribute__((always_inline)) Cell
quoted_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep, uint8_t quote, int escape) {
    Cell cell = {at + 1, at + 1, 0, 0};
    int has_pairs = 0;
    for (; cell.stop < end; cell.stop++) {
        if (escape < 0) cell.stop = find(data, cell.stop, end, quote);
        if (cell.stop == end) break;
        if (is_pair(data, cell.stop, end, quote, escape)) cell.stop++, has_pairs = 1;
        else if (data[cell.stop] == quote) break;
    }
    for (cell.next = cell.stop + 1; cell.next < end && data[cell.next] == ' ';) cell.next++;
    cell.quoted = cell.next == end || (cell.next < end && data[cell.next] == sep);
    if (cell.quoted && has_pairs) {
        int64_t stop = cell.stop;
        for (at = cell.stop = cell.start; at < stop; at++) {
            at += escape < 0 ? data[at] == quote : is_pair(data, at, stop, quote, escape);
            data[cell.stop++] = data[at];
        }
    }
    return cell;
}

/* The cell at `at`. Its doubled or escaped quotes are undone, in place. `escape` is -1 if there is none. */
static inline __attribute__((always_inline)) Cell
next_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep, int quote, int escape, int padded) {
    Cell cell;
    while (padded && at < end && data[at] == ' ') at++;
    if (at < end && data[at] == quote && (cell = quoted_cell(data, at, end, sep, quote, escape)).quoted) return cell;
    cell = (Cell){at, at, find(data, at, end, sep), 0};
    for (cell.stop = cell.next; padded && cell.stop > cell.start && data[cell.stop - 1] == ' ';) cell.stop--;
    return cell;
}

/* Where cells go. Column i has the slot `slots[i]`, or none if that is -1, and each slot has an entry for every row. */
typedef struct {
    const int64_t *slots;
    int64_t slot_count, rows;
    int64_t *spans;
    uint8_t *present;
} Table;

/* Put the cells of the record from `at` to `end` in a row, and count them. Empty cells past `width` do not count. */
static inline __attribute__((always_inline)) int64_t split_record(
    uint8_t *data, int64_t at, int64_t end, uint8_t sep, int quote, int escape, int padded, int64_t width, Table table,
    int64_t row
) {
    int64_t count = 0, filled = 0;
    for (; at <= end; count++) {
        Cell cell = next_cell(data, at, end, sep, quote, escape, padded || count >= width);
        at = cell.next + 1;
        if (!cell.quoted && cell.start == cell.stop) continue;
        filled = count + 1;
        if (count >= table.slot_count || table.slots[count] < 0) continue;
        int64_t entry = table.slots[count] * table.rows + row;
        table.spans[2 * entry] = cell.start;
        table.spans[2 * entry + 1] = cell.stop;
        table.present[entry] = 1;
    }
    return filled > width || count < width ? count : width;
}
