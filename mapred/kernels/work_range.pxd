cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class WorkRange:
    cdef int64_t _start
    cdef readonly int64_t stop
    # While machine code claims the items, this points to the row that it is at, and then the one it stops before.
    cdef int64_t* running
    cdef int64_t shift  # The item that is the machine code's row 0.

    cdef inline bint claim_next(self) noexcept:
        """Start on the next item, and tell whether there was one."""
        if self._start >= self.stop:
            return False
        self._start += 1
        return True
