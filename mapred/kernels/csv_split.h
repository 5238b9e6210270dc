/* Splitting one record of a table into its cells. */
#include <stdint.h>

typedef struct { int64_t start, stop, next; int quoted; } Cell; /* `next` is its separator, or the record's end. */

/* The cell whose opening quote is at `at`. It is not `quoted` if that never closes, or if text follows. */
static inline Cell quoted_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep, uint8_t quote) {
    Cell cell = {at + 1, at + 1, 0, 0};
    int doubled = 0;
    for (; cell.stop < end; cell.stop++) {
        if (data[cell.stop] != quote) continue;
        if (cell.stop + 1 == end || data[cell.stop + 1] != quote) break;
        cell.stop++, doubled = 1;
    }
    for (cell.next = cell.stop + 1; cell.next < end && data[cell.next] == ' ';) cell.next++;
    cell.quoted = cell.next == end || (cell.next < end && data[cell.next] == sep);
    if (cell.quoted && doubled) {
        int64_t stop = cell.stop;
        for (at = cell.stop = cell.start; at < stop; at += 1 + (data[at] == quote)) data[cell.stop++] = data[at];
    }
    return cell;
}

/* The cell at `at`. Doubled quotes in it are made single, in place. */
static inline Cell next_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep, int quote, int padded) {
    Cell cell;
    while (padded && at < end && data[at] == ' ') at++;
    if (at < end && data[at] == quote && (cell = quoted_cell(data, at, end, sep, quote)).quoted) return cell;
    for (cell = (Cell){at, at, at, 0}; cell.next < end && data[cell.next] != sep;) cell.next++;
    for (cell.stop = cell.next; padded && cell.stop > cell.start && data[cell.stop - 1] == ' ';) cell.stop--;
    return cell;
}
