# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Distinct keys, numbered in order of first appearance. The probing is in hash_table.h; this owns the memory."""

import numpy as np

from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t

cdef extern from "hash_table.h":
    ctypedef struct Slot:
        pass
    ctypedef struct Keys:
        Slot* slots
        int shift
        int32_t* direct
        uint64_t first
        uint64_t span
        int64_t count
        uint8_t* heap
        int64_t* ends
    void look_up_keys(Keys* table, const uint8_t* data, int64_t size, const int64_t* spans, int64_t n, bint adding,
                      int32_t* group_ids)
    bint covers(const Keys* table, const uint8_t* words, int64_t n)
    void widen(int64_t* range, const uint8_t* words, int64_t n)
    void refill_direct(Keys* table)
    void refill(Keys* table, bint words)

cdef enum:
    STRIDE = 4096  # keys looked up between two checks for room
    EIGHTHS_FULL = 5  # At most so many eighths of the slots are in use.
    LEAST_SLOT_BITS = 4
    ID_BITS = 28  # what a slot has left for an id


cdef void* address(uint8_t[::1] view) noexcept:
    """Give the address at which an array of bytes starts."""
    return &view[0]


cdef grown(array, int64_t used, int64_t wanted):
    """Give an array of twice the `wanted` bytes, which starts with the `used` bytes of this one."""
    larger = np.empty(2 * wanted, np.uint8)
    larger[:used] = array[:used]
    return larger


cdef class Table:
    cdef Keys table
    cdef bint words
    cdef bint outgrown  # whether `slot_count` has risen since the index was built
    cdef int64_t slot_count

    # These arrays own the memory that `table` points to. They are numpy's, because it asks for huge pages.
    cdef object index
    cdef object heap
    cdef object ends

    def __init__(self, bint words):
        self.words = words
        self.heap = np.zeros(8, np.uint8)
        self.ends = np.zeros(8, np.uint8)
        self.table.ends = <int64_t*>address(self.ends)
        self.table.heap = <uint8_t*>address(self.heap)
        self.make_room(1, 0)

    def __len__(self):
        return self.table.count

    @property
    def nbytes(self):
        cdef int64_t ends_bytes = 0 if self.words else 8 * self.table.count
        return self.slot_count * sizeof(Slot) + self.heap_used() + ends_bytes

    cdef int64_t heap_used(self) noexcept:
        """Give the bytes of all keys."""
        return 8 * self.table.count if self.words else self.table.ends[self.table.count]

    cdef make_room(self, int64_t keys, int64_t size):
        """Make room for so many more keys, of `size` bytes in all. The index is left for `rebuild` to grow."""
        cdef int64_t count = self.table.count + keys
        cdef int64_t used = self.heap_used()
        cdef int bits = LEAST_SLOT_BITS
        if count >= 1 << ID_BITS:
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
            self.slot_count = <int64_t>1 << bits
            self.table.shift = 64 - bits
            self.outgrown = True

    cdef rebuild(self, const uint8_t* coming, int64_t n):
        """Index the keys anew, with room for the `n` words that are coming: directly, if that takes no more memory."""
        cdef int64_t[2] bounds = [INT64_MAX, INT64_MIN]
        if self.words:
            widen(bounds, self.table.heap, self.table.count)
            widen(bounds, coming, n)
        cdef uint64_t width = <uint64_t>bounds[1] - <uint64_t>bounds[0]

        self.index = None
        self.table.direct = NULL
        self.outgrown = False
        if bounds[0] <= bounds[1] and width < self.slot_count * sizeof(Slot) // (2 * sizeof(int32_t)):
            # Twice the width, so that rising or falling keys do not outgrow it again soon.
            self.table.first = <uint64_t>bounds[0] - width // 2
            self.table.span = 2 * width + 1
            self.index = np.zeros(self.table.span * sizeof(int32_t), np.uint8)
            self.table.direct = <int32_t*>address(self.index)
            refill_direct(&self.table)
        else:
            self.index = np.zeros(self.slot_count * sizeof(Slot), np.uint8)
            self.table.slots = <Slot*>address(self.index)
            refill(&self.table, self.words)

    def reserve(self, int64_t keys, int64_t size):
        self.make_room(keys, size)

    def intern(self, const uint8_t[::1] data, const int64_t[:, ::1] spans, bint adding):
        cdef int64_t total = data.shape[0] // 8 if self.words else spans.shape[0]
        cdef int64_t start = 0
        cdef int64_t n
        cdef int64_t size
        cdef int64_t i
        result = np.empty(total, np.int32)
        cdef int32_t[::1] group_ids = result
        cdef bint needs_rebuild
        cdef const uint8_t* words

        while start < total:
            n = min(STRIDE, total - start)
            if adding:
                if self.words:
                    size = 8 * n
                else:
                    size = 0
                    for i in range(start, start + n):
                        size += spans[i, 1] - spans[i, 0]
                self.make_room(n, size)

            words = &data[8 * start] if self.words else NULL
            if self.table.direct:
                needs_rebuild = adding and not covers(&self.table, words, n)
            else:
                needs_rebuild = self.outgrown
            if needs_rebuild:
                self.rebuild(words, n if adding else 0)

            if self.words:
                look_up_keys(&self.table, words, 8 * n, NULL, n, adding, &group_ids[start])
            else:
                look_up_keys(&self.table, &data[0], data.shape[0], &spans[start, 0], n, adding, &group_ids[start])
            start += n
        return result

    def keys(self):
        return self.heap[: self.heap_used()], self.ends[: 8 * (self.table.count + 1)].view(np.int64)
