/* Splitting one record of a table into its cells. */
#include <stdint.h>

typedef struct { int64_t start, stop, next; int quoted; } Cell; /* `next` is its separator, or the record's end. */

/* Whether the two bytes at `at`, inside quotes, stand for the second. Before other bytes an escape is plain text. */
static inline int is_pair(const uint8_t *data, int64_t at, int64_t end, uint8_t quote, int escape) {
    if (at + 1 == end || (data[at] != quote && data[at] != escape)) return 0;
    return data[at + 1] == quote || data[at + 1] == data[at];
}

/* The cell whose opening quote is at `at`. It is not `quoted` if that never closes, or if text follows. */
static inline Cell quoted_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep, uint8_t quote, int escape) {
    Cell cell = {at + 1, at + 1, 0, 0};
    int has_pairs = 0;
    for (; cell.stop < end; cell.stop++) {
        if (data[cell.stop] != quote && (escape < 0 || data[cell.stop] != escape)) continue;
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
static inline Cell next_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep, int quote, int escape, int padded) {
    Cell cell;
    while (padded && at < end && data[at] == ' ') at++;
    if (at < end && data[at] == quote) {
        /* With a constant, the compiler makes a copy of the loop that does not look for an escape. */
        if (escape < 0) cell = quoted_cell(data, at, end, sep, quote, -1);
        else cell = quoted_cell(data, at, end, sep, quote, escape);
        if (cell.quoted) return cell;
    }
    for (cell = (Cell){at, at, at, 0}; cell.next < end && data[cell.next] != sep;) cell.next++;
    for (cell.stop = cell.next; padded && cell.stop > cell.start && data[cell.stop - 1] == ' ';) cell.stop--;
    return cell;
}
