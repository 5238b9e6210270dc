/* Definitions that the parsers (parse_cells.h) and the writers (render_cells.h) of text cells share. */
#pragma once
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* The kinds of cell. parse.pyx and render.pyx name these in the same order. */
enum {
    INTEGER,
    REAL,
    JSON_REAL,
    DECIMAL,
    DATE,
    DATETIME,
    INSTANT,
    TIME,
    DURATION,
    UUID
};

enum {
    MOST_DIGITS = 38 /* of a decimal, whose coefficient has 128 bits */
};

enum {
    UUID_BYTES = 16
};

/* Times are counted in microseconds. */
#define SECOND 1000000LL
#define DAY (86400 * SECOND)

#define ASCII_ZEROS 0x3030303030303030 /* the character '0' in each byte of a word */
#define LOWER_CASE_BIT 32              /* An ASCII letter with this bit set is in lower case. */

/* Tell whether a hyphen comes before this byte of a UUID in its text. */
static inline int follows_uuid_hyphen(int byte) {
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}
