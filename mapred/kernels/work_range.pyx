# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""The items of a task that have yet to start. No method here releases the GIL, so two threads may share a range."""

cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class WorkRange:
    def __init__(self, int64_t start, int64_t stop):
        self._start = start
        self.stop = stop

    @property
    def start(self):
        if self.running:
            return self.shift + self.running[0] + 1
        return self._start

    def __len__(self):
        return self.stop - self.start

    def claim(self, item=None):
        return self.claim_next()

    def skip(self):
        self._start = self.stop

    def restart_at(self, int64_t start):
        self._start = start

    def cut(self, int64_t wanted):
        self.stop = min(self.stop, max(wanted, self.start))
        if self.running:
            self.running[1] = min(self.running[1], self.stop - self.shift)
        return self.stop
