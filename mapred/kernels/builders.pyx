# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Builders, which turn Python values into column buffers, and the loop that feeds them from a user function."""

from decimal import Decimal

import numpy as np

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from posix.time cimport clock_gettime, timespec

from mapred.kernels.work_range cimport WorkRange

cdef extern from *:
    """
    #ifdef CLOCK_MONOTONIC_COARSE  /* Good to a few milliseconds, and several times cheaper. */
    #define POLL_CLOCK CLOCK_MONOTONIC_COARSE
    #else
    #define POLL_CLOCK CLOCK_MONOTONIC
    #endif
    """
    int POLL_CLOCK
    bint is_ascii "PyUnicode_IS_COMPACT_ASCII"(object)

cdef extern from "parse_cells.h":
    ctypedef long long Signed "__int128"
    bint parse_decimal(const uint8_t* start, const uint8_t* end, uint8_t point, int scale, void* out)

cdef double POLL_SECONDS = 0.002

cdef enum:
    WORD_BYTES = 8
    SPAN_BYTES = 16
    DECIMAL_BYTES = 16
    SLACK = 64  # bytes by which a buffer grows, beyond what a write needs


@cython.final
cdef class Buffer:
    """Bytes that grow at their end."""

    cdef char* data
    cdef Py_ssize_t size
    cdef Py_ssize_t room

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef int grow(self, Py_ssize_t size) except -1:
        """Make room for twice `size` bytes in all."""
        cdef char* data = <char*>PyMem_Realloc(self.data, 2 * size)
        if data == NULL:
            raise MemoryError
        self.data = data
        self.room = 2 * size
        return 0

    cdef inline int write(self, const void* data, Py_ssize_t size) except -1:
        if self.size + size >= self.room:
            self.grow(self.size + size + SLACK)
        memcpy(self.data + self.size, data, size)
        self.size += size
        return 0

    cdef inline int write_word(self, int64_t word) except -1:
        if self.size + WORD_BYTES >= self.room:
            self.grow(self.size + WORD_BYTES + SLACK)
        cdef Py_ssize_t size = self.size
        memcpy(self.data + size, &word, WORD_BYTES)
        self.size = size + WORD_BYTES
        return 0

    cdef int64_t last_word(self) noexcept:
        return (<int64_t*>(self.data + self.size - WORD_BYTES))[0]

    cdef take(self):
        """Give a copy of the bytes as an array, and empty the buffer."""
        result = np.empty(self.size, np.uint8)
        cdef uint8_t[::1] out = result
        memcpy(&out[0], self.data, self.size)
        self.size = 0
        return result


cdef class Builder:
    cdef Py_ssize_t add(self, value) except -1:
        """Append a value and return the bytes it took."""
        raise NotImplementedError

    cdef void truncate(self, Py_ssize_t rows) noexcept:
        """Drop all values after the first `rows`, and any part of a value that was refused."""

    def extend(self, values):
        for value in values:
            self.add(value)


cdef class PrimitiveBuilder(Builder):
    cdef Buffer words
    cdef object trusted
    cdef object check

    def __init__(self, trusted, check):
        self.words = Buffer()
        self.trusted = trusted
        self.check = check

    cdef Py_ssize_t add(self, value) except -1:
        cdef int64_t whole
        cdef double real
        cdef int overflow = 0
        if type(value) is not self.trusted:
            value = self.check(value)
        if type(value) is float:
            real = PyFloat_AS_DOUBLE(value)
            self.words.write(&real, WORD_BYTES)
        else:
            whole = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow:
                whole = self.check(value) - (1 << 64)  # Only a uint64 passes the check.
            self.words.write_word(whole)
        return WORD_BYTES

    cdef void truncate(self, Py_ssize_t rows) noexcept:
        self.words.size = WORD_BYTES * rows

    def take(self):
        return self.words.take()


@cython.final
cdef class BinaryBuilder(Builder):
    cdef Buffer data
    cdef Buffer spans
    cdef object convert
    cdef bint text
    cdef Py_ssize_t longest

    def __init__(self, bint text, convert, Py_ssize_t longest):
        self.data = Buffer()
        self.spans = Buffer()
        self.text = text
        self.convert = convert
        self.longest = longest

    cdef Py_ssize_t add(self, value) except -1:
        cdef const char* data = NULL
        cdef Py_ssize_t size = 0
        cdef bytes converted
        cdef uint64_t word
        if self.text and type(value) is str:
            if is_ascii(value) and 0 < PyUnicode_GET_LENGTH(value) <= 8:
                # The characters follow the object's header, so the 8 bytes that end with them are safe to read.
                size = PyUnicode_GET_LENGTH(value)
                memcpy(&word, <char*>PyUnicode_DATA(value) + size - 8, 8)
                word >>= 64 - 8 * size
                self.data.write_word(word)
                self.data.size -= WORD_BYTES - size
                return self.note_span(size)
            try:
                data = PyUnicode_AsUTF8AndSize(value, &size)
            except UnicodeEncodeError:
                pass  # `convert` has the message.

        if data == NULL or size > self.longest:
            converted = self.convert(value)
            data = converted
            size = len(converted)
        self.data.write(data, size)
        return self.note_span(size)

    cdef inline Py_ssize_t note_span(self, Py_ssize_t size) except -1:
        """Record the span of the `size` bytes just written, and return the bytes that the value took in all."""
        cdef int64_t start = self.data.size - size
        cdef int64_t stop = self.data.size
        self.spans.write_word(start)
        self.spans.write_word(stop)
        return size + SPAN_BYTES

    cdef void truncate(self, Py_ssize_t rows) noexcept:
        self.spans.size = SPAN_BYTES * rows
        self.data.size = self.spans.last_word() if rows else 0

    def take(self):
        return self.data.take(), self.spans.take().view(np.int64).reshape(-1, 2)


@cython.final
cdef class DecimalBuilder(Builder):
    cdef Buffer numbers
    cdef object convert
    cdef int scale
    cdef Signed limit

    def __init__(self, int precision, int scale, convert):
        self.numbers = Buffer()
        self.convert = convert
        self.scale = scale
        self.limit = 1
        for _ in range(precision):
            self.limit *= 10

    cdef Py_ssize_t add(self, value) except -1:
        cdef Signed number = 0
        cdef Py_ssize_t size
        cdef const uint8_t* digits
        cdef bint is_read = False
        if type(value) is Decimal:
            text = str(value)  # That is the quickest way to its digits.
            digits = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &size)
            is_read = parse_decimal(digits, digits + size, b".", self.scale, &number)
        if not (is_read and -self.limit < number < self.limit):
            converted = self.convert(value)
            memcpy(&number, <const char*>converted, DECIMAL_BYTES)
        self.numbers.write(&number, DECIMAL_BYTES)
        return DECIMAL_BYTES

    cdef void truncate(self, Py_ssize_t rows) noexcept:
        self.numbers.size = DECIMAL_BYTES * rows

    def take(self):
        return self.numbers.take()


cdef class StructBuilder(Builder):
    cdef tuple builders
    cdef object trusted
    cdef object unpack

    def __init__(self, builders, trusted, unpack):
        self.builders = tuple(builders)
        self.trusted = trusted
        self.unpack = unpack

    cdef Py_ssize_t add(self, value) except -1:
        cdef Py_ssize_t i
        cdef Py_ssize_t size = 0
        cdef Py_ssize_t count = PyTuple_GET_SIZE(self.builders)
        if type(value) is not self.trusted or PyTuple_GET_SIZE(value) != count:
            value = self.unpack(value)
        for i in range(count):
            size += (<Builder>PyTuple_GET_ITEM(self.builders, i)).add(<object>PyTuple_GET_ITEM(value, i))
        return size

    cdef void truncate(self, Py_ssize_t rows) noexcept:
        for builder in self.builders:
            (<Builder>builder).truncate(rows)

    def take(self):
        return [builder.take() for builder in self.builders]


cdef class NullableBuilder(Builder):
    cdef Buffer valid
    cdef Builder present

    def __init__(self, Builder present):
        self.valid = Buffer()
        self.present = present

    cdef Py_ssize_t add(self, value) except -1:
        cdef uint8_t valid = value is not None
        self.valid.write(&valid, 1)
        if valid:
            return 1 + self.present.add(value)
        return 1 + WORD_BYTES

    cdef void truncate(self, Py_ssize_t rows) noexcept:
        cdef Py_ssize_t row
        cdef Py_ssize_t present = 0
        for row in range(rows):
            present += self.valid.data[row]
        self.valid.size = rows
        self.present.truncate(present)

    def take(self):
        return self.valid.take().view(np.bool_), self.present.take()


cdef class ListBuilder(Builder):
    cdef Buffer stops
    cdef Builder items
    cdef object trusted
    cdef object check
    cdef object too_long
    cdef Py_ssize_t count
    cdef Py_ssize_t longest

    def __init__(self, Builder items, trusted, check, too_long, Py_ssize_t longest):
        self.stops = Buffer()
        self.items = items
        self.trusted = trusted
        self.check = check
        self.too_long = too_long
        self.longest = longest
        self.stops.write_word(0)

    cdef Py_ssize_t add(self, value) except -1:
        cdef Py_ssize_t size = 0
        if type(value) is not self.trusted:
            self.check(value)
        for item in value:
            size += self.items.add(item)
            self.count += 1
        if size > self.longest:
            raise self.too_long(size)
        self.stops.write_word(self.count)
        return size + SPAN_BYTES

    cdef void truncate(self, Py_ssize_t rows) noexcept:
        self.stops.size = WORD_BYTES * (rows + 1)
        self.count = self.stops.last_word()
        self.items.truncate(self.count)

    def take(self):
        offsets = self.stops.take().view(np.int64)
        self.count = 0
        self.stops.write_word(0)
        return offsets, self.items.take()


cdef inline double now() noexcept:
    """Give the time in seconds, from a clock that is cheap to read."""
    cdef timespec time
    clock_gettime(POLL_CLOCK, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


@cython.final
cdef class RowLoop:
    cdef object results
    cdef object pending  # if `many`, the iterator over the result at hand, or None
    cdef object poll
    cdef Builder builder
    cdef Buffer sources  # if traced, the position that each value came from
    cdef bint many
    cdef double next_poll
    cdef WorkRange unstarted
    cdef int64_t most
    cdef readonly int64_t position
    cdef readonly int64_t ended
    cdef readonly bint ran_out

    def __init__(
        self, results, bint many, Builder builder, poll, bint traced, WorkRange unstarted=None, int64_t most=0
    ):
        self.unstarted = unstarted
        self.most = most
        self.results = results
        self.many = many
        self.builder = builder
        self.poll = poll
        self.sources = Buffer() if traced else None
        self.position = -1

    cdef inline Py_ssize_t add(self, value) except -1:
        """Give a value to the builder, and return the bytes it took."""
        if self.sources is not None:
            self.sources.write_word(self.position)
        return self.builder.add(value)

    def fill(self, Py_ssize_t limit, double seconds=INFINITY):
        cdef Py_ssize_t size = 0
        cdef double time
        cdef double deadline = now() + seconds
        while size < limit:
            if self.pending is not None:
                for value in self.pending:
                    size += self.add(value)
                    if size >= limit:
                        return True
                self.pending = None
                self.ended += 1

            time = now()
            if time >= deadline:
                return True
            self.position += 1
            if self.unstarted is not None:
                if self.position >= self.most or not self.unstarted.claim_next():
                    return False
            if time >= self.next_poll:
                self.next_poll = time + POLL_SECONDS
                if self.poll():
                    return False
            try:
                result = next(self.results)
            except StopIteration:
                self.ran_out = True
                return False
            if self.many:
                self.pending = iter(result)
            else:
                size += self.add(result)
                self.ended += 1
        return True

    def drop_call(self, bint has_ended):
        while self.sources.size and self.sources.last_word() == self.position:
            self.sources.size -= WORD_BYTES
        self.builder.truncate(self.sources.size // WORD_BYTES)
        self.pending = None
        self.ran_out = False
        if has_ended:
            self.ended += 1

    def take_sources(self):
        return self.sources.take().view(np.int64)
