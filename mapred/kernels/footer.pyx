# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""The statistics in a Parquet file's footer. They are read here because Arrow ends the process on damaged ones."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t

cdef enum:  # The types of Thrift's compact protocol.
    TRUE = 1
    FALSE
    BYTE
    I16
    I32
    I64
    DOUBLE
    BINARY
    LIST
    SET
    MAP
    STRUCT

cdef enum:  # The structs of parquet.thrift that lead to the statistics.
    FILE_METADATA
    ROW_GROUP
    COLUMN_CHUNK
    COLUMN_METADATA
    STATISTICS
    OTHER

cdef enum:
    TYPE_MASK = 15  # The low four bits of the byte that starts a field or a list are a type.
    LONG_LIST = 15  # In the high four bits of a list's, this says that its length follows.

cdef int[4] FIELD_TO_NEXT = [4, 1, 3, 12]  # the id of the field that leads from each of those structs to the next
cdef int DEEPEST = 64  # levels of nesting
cdef int LAST_FIELD = 6  # of the statistics that are wanted


cdef class Walk:
    """One pass through a footer. It is at the byte `at`, in a column chunk of the row group `group`."""

    cdef const uint8_t[::1] data
    cdef const int64_t[::1] places
    cdef int64_t[:, :, :, ::1] found
    cdef int64_t at
    cdef int64_t group
    cdef int64_t column

    cdef int byte(self) except -1:
        """Read one byte."""
        self.skip(1)
        return self.data[self.at - 1]

    cdef int skip(self, uint64_t size) except -1:
        if size > <uint64_t>(self.data.shape[0] - self.at):
            raise ValueError("the footer ends too soon")
        self.at += size
        return 0

    cdef uint64_t varint(self) except? 0:
        """Read an unsigned number, which has seven bits in each byte."""
        cdef uint64_t number = 0
        cdef int byte
        cdef int shift
        for shift in range(0, 64, 7):
            byte = self.byte()
            number |= <uint64_t>(byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a number has over 64 bits")

    cdef int64_t integer(self) except? 0:
        """Read a signed number."""
        cdef uint64_t zigzag = self.varint()
        return <int64_t>(zigzag >> 1) ^ -<int64_t>(zigzag & 1)

    cdef int fields(self, int level, int depth) except -1:
        """Read the fields of a struct. `level` says which struct of parquet.thrift it is."""
        cdef int head
        cdef int kind
        cdef int id_step
        cdef int inner_level
        cdef int64_t field = 0
        if level == ROW_GROUP:
            self.group += 1
            self.column = -1
        elif level == COLUMN_CHUNK:
            self.column += 1

        while True:
            head = self.byte()
            if not head:
                return 0
            kind = head & TYPE_MASK
            id_step = head >> 4
            if id_step:
                field += id_step
            else:
                field = self.integer()

            if level == STATISTICS and 0 < field <= LAST_FIELD and (kind == I64 or kind == BINARY):
                self.note(field, kind)
            elif kind > FALSE:  # A bool is its type alone.
                inner_level = OTHER
                if level < STATISTICS and field == FIELD_TO_NEXT[level]:
                    inner_level = level + 1
                self.value(kind, inner_level, depth + 1)

    cdef int note(self, int64_t field, int kind) except -1:
        """Read a field of the statistics, and put it in `found` if its column is wanted."""
        cdef int64_t value_or_start
        cdef int64_t length = -1
        if kind == I64:
            value_or_start = self.integer()
        else:
            length = self.varint()
            value_or_start = self.at
            self.skip(length)

        if self.group < self.found.shape[0] and self.column < self.places.shape[0] and self.places[self.column] >= 0:
            self.found[self.group, self.places[self.column], field - 1, 0] = value_or_start
            self.found[self.group, self.places[self.column], field - 1, 1] = length
        return 0

    cdef int value(self, int kind, int level, int depth) except -1:
        """Read a value of the type `kind`. `level` says which struct it is, or its items are."""
        cdef uint64_t count
        cdef uint64_t _
        cdef int head
        if depth > DEEPEST:
            raise ValueError("the footer is nested too deeply")
        if kind == STRUCT:
            self.fields(level, depth)
        elif kind == LIST or kind == SET:
            head = self.byte()
            count = head >> 4
            if count == LONG_LIST:
                count = self.varint()
            for _ in range(count):
                self.value(head & TYPE_MASK, level, depth + 1)
        elif kind == BINARY:
            self.skip(self.varint())
        elif I16 <= kind <= I64:
            self.varint()
        elif kind <= DOUBLE:
            self.skip(8 if kind == DOUBLE else 1)
        else:
            raise ValueError("the footer has a type that Parquet does not use")
        return 0


def statistics(const uint8_t[::1] data, int64_t groups, const int64_t[::1] places):
    found = np.full((groups, np.max(places, initial=-1) + 1, LAST_FIELD, 2), -1, np.int64)
    cdef Walk walk = Walk()
    walk.data = data
    walk.places = places
    walk.found = found
    walk.group = -1
    walk.fields(FILE_METADATA, 0)
    return found
