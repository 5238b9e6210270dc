/* Splitting one record of a table into its cells. */
#include <stdint.h>
#include <string.h>

/* Where one cell lies in the data. Its text is data[start:stop]. */
typedef struct {
    int64_t start;
    int64_t stop;
    int64_t next; /* the position of the separator after it, or the record's end */
    int quoted;
} Cell;

/* Give the position of the first `byte` from `at` on, or `end`. Cells are too short to repay a call of memchr. */
static inline int64_t find(const uint8_t *data, int64_t at, int64_t end, uint8_t byte) {
    const uint64_t ones = 0x0101010101010101;
    for (; at + 8 <= end; at += 8) {
        uint64_t word;
        memcpy(&word, data + at, 8);
        word ^= ones * byte; /* The bytes that match become 0. */
        uint64_t zero_marks = (word - ones) & ~word & (ones << 7);
        if (zero_marks) {
            return at + __builtin_ctzll(zero_marks) / 8;
        }
    }
    while (at < end && data[at] != byte) {
        at++;
    }
    return at;
}

/* Tell whether the two bytes at `at`, inside quotes, stand for the second of them. Before any other byte, an escape is
   plain text. */
static inline int is_pair(const uint8_t *data, int64_t at, int64_t end, uint8_t quote, int escape) {
    if (at + 1 == end || (data[at] != quote && data[at] != escape)) {
        return 0;
    }
    return data[at + 1] == quote || data[at + 1] == data[at];
}

/* Read the cell whose opening quote is at `at`. The result is not `quoted` if that quote never closes, or if text
   follows the closing quote. */
static inline __attribute__((always_inline)) Cell quoted_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep,
                                                              uint8_t quote, int escape) {
    Cell cell = {.start = at + 1, .stop = at + 1};

    /* Find the closing quote. */
    int has_pairs = 0;
    for (; cell.stop < end; cell.stop++) {
        if (escape < 0) {
            cell.stop = find(data, cell.stop, end, quote);
        }
        if (cell.stop == end) {
            break;
        }
        if (is_pair(data, cell.stop, end, quote, escape)) {
            cell.stop++;
            has_pairs = 1;
        } else if (data[cell.stop] == quote) {
            break;
        }
    }

    /* Only spaces may lie between that quote and the separator. */
    cell.next = cell.stop + 1;
    while (cell.next < end && data[cell.next] == ' ') {
        cell.next++;
    }
    cell.quoted = cell.next == end || (cell.next < end && data[cell.next] == sep);

    /* Replace each pair by its second byte, in place. */
    if (cell.quoted && has_pairs) {
        int64_t stop = cell.stop;
        cell.stop = cell.start;
        for (at = cell.start; at < stop; at++) {
            int starts_pair = escape < 0 ? data[at] == quote : is_pair(data, at, stop, quote, escape);
            at += starts_pair;
            data[cell.stop++] = data[at];
        }
    }
    return cell;
}

/* Read the cell at `at`, and undo its doubled or escaped quotes in place. `escape` is -1 if there is none. If `padded`,
   the spaces around the cell are left out. */
static inline __attribute__((always_inline)) Cell next_cell(uint8_t *data, int64_t at, int64_t end, uint8_t sep,
                                                            int quote, int escape, int padded) {
    Cell cell;
    while (padded && at < end && data[at] == ' ') {
        at++;
    }
    if (at < end && data[at] == quote) {
        cell = quoted_cell(data, at, end, sep, quote, escape);
        if (cell.quoted) {
            return cell;
        }
    }

    cell = (Cell){.start = at, .next = find(data, at, end, sep)};
    cell.stop = cell.next;
    while (padded && cell.stop > cell.start && data[cell.stop - 1] == ' ') {
        cell.stop--;
    }
    return cell;
}

/* The arrays that cells are written to. Each wanted column has a slot, and each slot has an entry for every row. */
typedef struct {
    const int64_t *slots; /* the slot of each column, or -1 for one that is not wanted */
    int64_t slot_count;   /* the length of `slots` */
    int64_t rows;
    int64_t *spans;   /* each entry's start and stop */
    uint8_t *present; /* for each entry, whether it is not null */
} Table;

/* Put the cells of the record from `at` to `end` in a row, and count them. Empty cells past `width` do not count. */
static inline __attribute__((always_inline)) int64_t split_record(uint8_t *data, int64_t at, int64_t end, uint8_t sep,
                                                                  int quote, int escape, int padded, int64_t width,
                                                                  Table table, int64_t row) {
    int64_t count = 0;
    int64_t filled = 0; /* the cells up to the last that is not empty */
    for (; at <= end; count++) {
        Cell cell = next_cell(data, at, end, sep, quote, escape, padded || count >= width);
        at = cell.next + 1;
        if (!cell.quoted && cell.start == cell.stop) {
            continue;
        }
        filled = count + 1;
        if (count >= table.slot_count || table.slots[count] < 0) {
            continue;
        }

        int64_t entry = table.slots[count] * table.rows + row;
        table.spans[2 * entry] = cell.start;
        table.spans[2 * entry + 1] = cell.stop;
        table.present[entry] = 1;
    }

    int has_other_width = filled > width || count < width;
    return has_other_width ? count : width;
}
