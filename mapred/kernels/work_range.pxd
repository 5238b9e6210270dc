cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class WorkRange:
    cdef int64_t _start
    cdef readonly int64_t stop
    cdef int64_t* running  # While machine code claims the items: the row that it is at, and the one it stops before.
    cdef int64_t shift  # The item that is its row 0.

    cdef inline bint claim_next(self) noexcept:
        if self._start >= self.stop:
            return False
        self._start += 1
        return True
