# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Distinct keys, numbered in order of first appearance. The probing is in hash_table.h; this owns the memory."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef extern from "hash_table.h":
    ctypedef struct Slot:
        pass
    ctypedef struct Keys:
        Slot* slots
        int shift
        int64_t count
        uint8_t* heap
        int64_t* ends
    void look_up_keys(Keys* t, const uint8_t* data, int64_t size, const int64_t* spans, int64_t n, bint adding,
                      int32_t* group_ids)
    void refill(Keys* t, bint words)

cdef enum:
    STRIDE = 4096  # keys looked up between two checks for room
    EIGHTHS_FULL = 5  # at most


cdef void* address(uint8_t[::1] view) noexcept:
    return &view[0]


cdef grown(array, int64_t used, int64_t wanted):
    larger = np.empty(2 * wanted, np.uint8)
    larger[:used] = array[:used]
    return larger


cdef class Table:
    cdef Keys table
    cdef bint words
    cdef int64_t slot_count
    cdef object slots, heap, ends  # numpy's memory, because it asks for huge pages

    def __init__(self, bint words):
        self.words = words
        self.heap, self.ends = np.zeros(8, np.uint8), np.zeros(8, np.uint8)
        self.table.ends = <int64_t*>address(self.ends)
        self.table.heap = <uint8_t*>address(self.heap)
        self.make_room(1, 0)

    def __len__(self):
        return self.table.count

    @property
    def nbytes(self):
        return len(self.slots) + self.heap_used() + (0 if self.words else 8 * self.table.count)

    cdef int64_t heap_used(self) noexcept:
        return 8 * self.table.count if self.words else self.table.ends[self.table.count]

    cdef make_room(self, int64_t keys, int64_t size):
        cdef int64_t count = self.table.count + keys, used = self.heap_used()
        cdef int bits = 4
        if count >= 1 << 28:
            raise OverflowError("more than 2**28 keys in one table")
        if used + size > len(self.heap):
            self.heap = grown(self.heap, used, used + size)
            self.table.heap = <uint8_t*>address(self.heap)
        if not self.words and 8 * (count + 1) > len(self.ends):
            self.ends = grown(self.ends, 8 * (self.table.count + 1), 8 * (count + 1))
            self.table.ends = <int64_t*>address(self.ends)
        if 8 * count > EIGHTHS_FULL * self.slot_count:
            while (<int64_t>EIGHTHS_FULL << bits) < 8 * count:
                bits += 1
            self.slot_count, self.table.shift = <int64_t>1 << bits, 64 - bits
            self.slots = None
            self.slots = np.zeros(self.slot_count * sizeof(Slot), np.uint8)
            self.table.slots = <Slot*>address(self.slots)
            refill(&self.table, self.words)

    def reserve(self, int64_t keys, int64_t size):
        self.make_room(keys, size)

    def intern(self, const uint8_t[::1] data, const int64_t[:, ::1] spans, bint adding):
        cdef int64_t total = data.shape[0] // 8 if self.words else spans.shape[0], start = 0, n, size, i
        result = np.empty(total, np.int32)
        cdef int32_t[::1] group_ids = result
        while start < total:
            n = min(STRIDE, total - start)
            if adding:
                size = 8 * n if self.words else 0
                for i in range(start, start if self.words else start + n):
                    size += spans[i, 1] - spans[i, 0]
                self.make_room(n, size)
            if self.words:
                look_up_keys(&self.table, &data[8 * start], 8 * n, NULL, n, adding, &group_ids[start])
            else:
                look_up_keys(&self.table, &data[0], data.shape[0], &spans[start, 0], n, adding, &group_ids[start])
            start += n
        return result

    def keys(self):
        return self.heap[: self.heap_used()], self.ends[: 8 * (self.table.count + 1)].view(np.int64)
