# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Sums, minima and maxima by group id, a block at a time. The loops are in folds.h."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t

cdef extern from "folds.h":
    ctypedef struct Fold:
        int operation
        int64_t offset
        double limit
        double bound
        const char* values
        int64_t stride
    ctypedef struct States:
        char* rows
        int64_t width
        bint is_cached
    int64_t fold_all(States states, Fold* folds, int count, const int32_t* ids, int64_t n)

cdef int64_t CACHED_BYTES = 1 << 18  # States of up to so many bytes in all are not prefetched.

# In the order of the enum in folds.h.
OPERATIONS = (
    "sum int", "min int", "max int", "sum wide", "min wide", "max wide",
    "sum float", "sum compensated", "min float", "max float",
)


cdef class Folds:
    cdef Fold* folds
    cdef int count

    def __cinit__(self, columns):
        self.count = len(columns)
        self.folds = <Fold*>PyMem_Calloc(self.count + 1, sizeof(Fold))
        if not self.folds:
            raise MemoryError
        for i, (operation, offset, limit) in enumerate(columns):
            self.folds[i].operation = OPERATIONS.index(operation)
            self.folds[i].offset = offset
            self.folds[i].limit = limit

    def __dealloc__(self):
        PyMem_Free(self.folds)

    def set_bound(self, int column, double bound):
        self.folds[column].bound = bound

    def update(self, rows, const int32_t[::1] group_ids, list columns):
        cdef States states
        cdef Py_buffer view
        cdef int i
        for i in range(self.count):
            PyObject_GetBuffer(columns[i], &view, PyBUF_STRIDES)  # Asked for no format, numpy gives that of any dtype.
            self.folds[i].values = <const char*>view.buf
            self.folds[i].stride = view.strides[0]
            PyBuffer_Release(&view)

        PyObject_GetBuffer(rows, &view, PyBUF_STRIDES)
        states = States(rows=<char*>view.buf, width=view.itemsize, is_cached=view.len <= CACHED_BYTES)
        PyBuffer_Release(&view)
        return fold_all(states, self.folds, self.count, &group_ids[0], group_ids.shape[0])
