# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Where the records of a table begin and end, and the cells in them."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr

cdef extern from "csv_split.h":
    ctypedef struct Table:
        const int64_t* slots
        int64_t slot_count
        int64_t rows
        int64_t* spans
        uint8_t* present
    int64_t split_record(uint8_t* data, int64_t at, int64_t end, uint8_t sep, int quote, int escape, bint padded,
                         int64_t width, Table table, int64_t row)

# A state is the position of its six bits in a row of the table, so a step is one shift.
cdef enum:
    RECORD = 0   # At the start of a record.
    FIELD = 6    # At the start of a later field.
    PLAIN = 12   # In a field, where a quote is an ordinary character.
    QUOTED = 18  # Inside quotes.
    CLOSED = 24  # After a quote that either closes the field or is the first of two.
    PADDED = 30  # In spaces after a closing quote.
    COMMENT = 36  # In a line that starts with a comment character.
    ESCAPED = 42  # In quotes, after the escape character.
    BROKEN = 48  # Text came after a closing quote. Only the strict table leads here, and it never leaves.

cdef enum:
    STATE_BITS = 6
    STATE_MASK = 63
    CR = 13
    LF = 10
    SPACE = 32
    STRIDE = 4096  # bytes that `after` takes from all distinct states before it looks which have become the same

cdef enum:  # What `filled` takes a byte for.
    BLANK_BYTE = 0
    COMMENT_BYTE = 1
    TEXT_BYTE = 2

STATES = (RECORD, FIELD, PLAIN, QUOTED, CLOSED, PADDED, COMMENT, ESCAPED)
IN_QUOTES = (QUOTED, ESCAPED)


cdef inline int run(const uint64_t* table, uint64_t state, const uint8_t* text, int64_t size) noexcept:
    """Give the state that a text leads to from this one, by a table that has a row for each byte."""
    cdef int64_t i
    for i in range(size):
        state = table[text[i]] >> (state & STATE_MASK)
    return state & STATE_MASK


cdef class Quoting:
    # The two tables differ in text after a closing quote, which is PLAIN in the first and BROKEN in the second.
    cdef uint64_t lenient[256]
    cdef uint64_t strict[256]
    cdef readonly uint8_t sep
    cdef readonly uint8_t quote
    cdef int escape
    cdef bytes comment

    def __init__(self, uint8_t sep, uint8_t quote, int escape, bytes comment):
        cdef int byte
        cdef int state
        cdef uint64_t following
        self.sep = sep
        self.quote = quote
        self.escape = escape
        self.comment = comment

        for byte in range(256):
            self.lenient[byte] = self.strict[byte] = <uint64_t>BROKEN << BROKEN
            for state in range(RECORD, BROKEN, STATE_BITS):
                following = self.step(state, byte)
                self.lenient[byte] |= following << state
                if following == PLAIN and state in (CLOSED, PADDED):
                    following = BROKEN
                self.strict[byte] |= following << state

    cdef int step(self, int state, uint8_t byte):
        """Give the state that one byte leads to from this one."""
        if state == ESCAPED:
            return QUOTED
        if state == QUOTED and byte == self.escape:
            return ESCAPED
        if state == QUOTED:
            return CLOSED if byte == self.quote else QUOTED
        if byte == CR or byte == LF:
            return RECORD
        if state == COMMENT or (state == RECORD and byte in self.comment):
            return COMMENT
        if byte == self.sep:
            return FIELD
        if byte == self.quote and state in (RECORD, FIELD, CLOSED):
            return QUOTED
        if byte == SPACE and state in (CLOSED, PADDED):
            return PADDED
        return PLAIN

    cdef int skim(self, int state, const uint8_t* text, int64_t size) noexcept:
        """Do as `run` with the lenient table. Of a text with no quote, only the last line needs to be run."""
        cdef int64_t last_line = size
        if memchr(text, self.quote, size) or text[size - 1] == self.escape:
            return run(self.lenient, state, text, size)
        if state == QUOTED or state == ESCAPED:
            return QUOTED
        while last_line and text[last_line - 1] != LF and text[last_line - 1] != CR:
            last_line -= 1
        if last_line:
            state = RECORD
        return run(self.lenient, state, text + last_line, size - last_line)

    def after(self, const uint8_t[::1] data, states):
        cdef int64_t at
        for at in range(0, data.shape[0], STRIDE):
            # All but two of the states soon become the same.
            moves = {state: self.skim(state, &data[at], min(STRIDE, data.shape[0] - at)) for state in set(states)}
            states = [moves[state] for state in states]
        return states

    def records(self, const uint8_t[::1] data, const int64_t[:, ::1] lines, int state):
        cdef int64_t count = 0
        cdef int64_t i
        cdef int64_t start
        cdef int64_t stop
        cdef int64_t next_quote = -1
        cdef const uint8_t* found
        cdef bint starts_record = True
        cdef int reached
        result = np.empty((lines.shape[0], 2), np.int64)
        faults = np.zeros(lines.shape[0], np.uint8)
        cdef int64_t[:, ::1] spans = result
        cdef uint8_t[::1] broken = faults

        if state == ESCAPED and not (data.shape[0] and memchr(&data[0], self.quote, lines[0, 1])):
            state = QUOTED  # The loop passes over a line with no quote.
        for i in range(lines.shape[0]):
            start = lines[i, 0]
            stop = lines[i, 1]
            if starts_record:
                spans[count, 0] = start
                count += 1
            spans[count - 1, 1] = stop

            if next_quote < start:
                found = <const uint8_t*>memchr(&data[start], self.quote, data.shape[0] - start)
                next_quote = found - &data[0] if found else data.shape[0]
            if next_quote < stop:
                reached = run(self.strict, state, &data[start], stop - start)
                if reached == BROKEN:
                    broken[count - 1] = True
                    reached = run(self.lenient, state, &data[start], stop - start)
                state = QUOTED if reached == ESCAPED else reached  # There the escape applies to the line end.

            starts_record = state != QUOTED
            if starts_record:
                state = RECORD
        return result[:count], faults[:count].view(bool), not starts_record


def filled(const uint8_t[::1] data, const int64_t[:, ::1] spans, bytes blank, bytes comment, bint indents):
    cdef uint8_t[::1] kinds = np.full(256, TEXT_BYTE, np.uint8)
    cdef bint is_plain_indent
    cdef int64_t count = 0
    cdef int64_t i
    cdef int64_t at
    for i in comment:
        kinds[i] = COMMENT_BYTE
    for i in blank:
        kinds[i] = BLANK_BYTE

    result = np.empty(spans.shape[0], np.int64)
    cdef int64_t[::1] rows = result
    for i in range(spans.shape[0]):
        at = spans[i, 0]
        while at < spans[i, 1] and kinds[data[at]] == BLANK_BYTE:
            at += 1
        rows[count] = i
        if at < spans[i, 1]:
            is_plain_indent = at > spans[i, 0] and not indents  # No comment can start after it.
            count += kinds[data[at]] == TEXT_BYTE or is_plain_indent
    return result[:count]


def first_words(const int64_t[:, ::1] lines, const int64_t[:, ::1] words):
    cdef int64_t i
    cdef int64_t word = 0
    result = np.empty(lines.shape[0] + 1, np.int64)
    cdef int64_t[::1] firsts = result
    for i in range(lines.shape[0]):
        while word < words.shape[0] and words[word, 0] < lines[i, 0]:
            word += 1
        firsts[i] = word
    firsts[lines.shape[0]] = words.shape[0]
    return result


def split(uint8_t[::1] data, const int64_t[:, ::1] records, uint8_t sep, int quote, int escape, bint padded,
          int64_t width, const int64_t[::1] slots):
    cdef int64_t rows = records.shape[0]
    cdef int64_t row
    shape = np.max(slots, initial=-1) + 1, rows
    out_spans = np.zeros((*shape, 2), np.int64)
    out_present = np.zeros(shape, np.uint8)
    out_widths = np.empty(rows, np.int64)
    cdef int64_t[:, :, ::1] spans = out_spans
    cdef uint8_t[:, ::1] present = out_present
    cdef int64_t[::1] widths = out_widths
    cdef Table table = Table(
        slots=&slots[0], slot_count=slots.shape[0], rows=rows, spans=&spans[0, 0, 0], present=&present[0, 0]
    )
    cdef uint8_t* text = &data[0]

    if escape < 0:  # Given a constant, the compiler leaves the search for escapes out of this copy of the loop.
        for row in range(rows):
            widths[row] = split_record(
                text, records[row, 0], records[row, 1], sep, quote, -1, padded, width, table, row
            )
    else:
        for row in range(rows):
            widths[row] = split_record(
                text, records[row, 0], records[row, 1], sep, quote, escape, padded, width, table, row
            )
    return out_spans, out_present.view(bool), out_widths
