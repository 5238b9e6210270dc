# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Running compiled functions, and the routines that they call. They hold the GIL, so a routine may use Python."""

import mmap

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memcmp, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from mapred.kernels.work_range cimport WorkRange

cdef extern from *:
    """
    #include <math.h>
    #pragma GCC diagnostic ignored "-Wunused-function"  /* Not all of text_scan.h is used. */
    #include "runtime_convert.h"
    #include "runtime_sort.h"
    #include "runtime_table.h"
    #define NAMED(routine) {#routine, (void *)routine}

    /* A C function that compiled code may call by its name. */
    typedef struct {
        const char *name;
        void *address;
    } Routine;

    static Routine routines[] = {
        NAMED(allocate),

        NAMED(list_new), NAMED(list_grow), NAMED(list_grow_front), NAMED(list_slice), NAMED(list_sort),

        NAMED(table_new), NAMED(table_find), NAMED(table_insert), NAMED(table_trim),

        NAMED(text_is_ascii), NAMED(text_length), NAMED(text_offset), NAMED(text_position), NAMED(text_first),
        NAMED(text_compare), NAMED(text_find), NAMED(text_concat), NAMED(text_join), NAMED(text_flip_case),
        NAMED(text_consists_of), NAMED(text_has_one_case), NAMED(text_strip), NAMED(text_words), NAMED(text_split),
        NAMED(text_reverse), NAMED(text_translate),

        NAMED(text_of_int), NAMED(text_of_date), NAMED(text_of_datetime), NAMED(text_of_bytes_in_hex),
        NAMED(text_to_int), NAMED(text_to_float), NAMED(text_to_date), NAMED(text_to_datetime),
        NAMED(digits_to_int), NAMED(reciprocal),

        NAMED(decimal_order), NAMED(decimal_shift), NAMED(decimal_multiply), NAMED(decimal_of_text),
        NAMED(decimal_to_text), NAMED(decimal_to_float),

        NAMED(pow), NAMED(fmod), NAMED(exp), NAMED(log), NAMED(log2), NAMED(log10), NAMED(sin), NAMED(cos),
        NAMED(tan), NAMED(asin), NAMED(acos), NAMED(atan), NAMED(atan2), NAMED(sinh), NAMED(cosh), NAMED(tanh),
        {NULL, NULL},
    };
    """
    ctypedef struct Routine:
        const char* name
        void* address
    Routine* routines

ctypedef word (*Entry)(State* state, word parameters, word start) noexcept

cdef double POLL_SECONDS = 0.002
cdef word RESIDENT_BYTES = 1 << 20  # Of the arena. What a large record touched beyond this goes back to the system.


cdef inline double now() noexcept:
    """Give the time in seconds."""
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


@cython.final
cdef class Runtime:
    cdef State state
    cdef object arena
    cdef object poll
    cdef public object error  # The exception that `run` raises once the machine code has returned.
    cdef public object searched  # The long text that `re` has last searched in this run, and where it came from.
    cdef word base
    cdef double next_poll
    cdef double deadline
    cdef bint breaks_off

    def __init__(self, word arena_bytes, poll):
        self.arena = mmap.mmap(-1, RESIDENT_BYTES + arena_bytes, mmap.MAP_PRIVATE)
        self.poll = poll
        self.base = address_of(self.arena)

    @property
    def row(self):
        return self.state.row

    def run(
        self, word entry, word[::1] parameters, word start, word stop, WorkRange unstarted, double seconds, *,
        bint breaks_off,
    ):
        cdef State* state = &self.state
        cdef list objects = []
        memset(state, 0, sizeof(State))
        state.base = self.base
        state.end = self.base + len(self.arena)
        state.owner = <void*>self
        state.objects = <void*>objects
        self.deadline = now() + seconds
        self.breaks_off = breaks_off

        # While the code runs, the range reads its progress from the state's `row`, and can lower its `stop`.
        unstarted.shift = unstarted._start - 1 - start
        state.row = start
        state.stop = min(stop, unstarted.stop - unstarted.shift)
        unstarted.running = &state.row
        stop = (<Entry>entry)(state, <word>&parameters[0], start)
        unstarted.running = NULL

        self.searched = None
        unstarted._start = unstarted.shift + max(stop, start + 1)
        self.arena.madvise(mmap.MADV_DONTNEED, RESIDENT_BYTES)
        error = self.error
        self.error = None
        if error is not None:
            raise error
        return stop, state.fallback_rows, state.place


def address_of(data):
    cdef Py_buffer view
    PyObject_GetBuffer(data, &view, PyBUF_STRIDES)  # Asked for no format, numpy gives the buffer of any dtype.
    address = <word>view.buf
    PyBuffer_Release(&view)
    return address


def items_of(container):
    if isinstance(container, dict):
        return [part for pair in dict.items(container) for part in pair]
    return list(container)


def have_same_items(containers):
    for container, items in containers:
        if not has_items(container, items):
            return False
    return True


cdef bint has_items(container, list items) except -1:
    """Tell whether a container holds these very objects.

    Only addresses are compared, so the items of a list or a dict are not even fetched from memory.
    """
    cdef Py_ssize_t position = 0
    cdef Py_ssize_t i = 0
    cdef PyObject* key
    cdef PyObject* value
    if isinstance(container, dict):
        if 2 * len(container) != len(items):
            return False
        while PyDict_Next(container, &position, &key, &value):
            if key != PyList_GET_ITEM(items, i) or value != PyList_GET_ITEM(items, i + 1):
                return False
            i += 2
        return True
    if len(container) != len(items):
        return False
    if not items:
        return True
    if type(container) is list:
        return not memcmp(PySequence_Fast_ITEMS(container), PySequence_Fast_ITEMS(items), len(items) * sizeof(void*))
    for item in container:
        if <PyObject*>item != PyList_GET_ITEM(items, i):
            return False
        i += 1
    return True


cdef word poll(State* state) noexcept:
    """Call the runtime's `poll` if that is due, for compiled code.

    It fails if the run must end before the record at hand: for an exception, to break off, or because the interpreter
    has records waiting, one of which may end the job.
    """
    cdef Runtime runtime = <Runtime>state.owner
    cdef double time = now()
    if runtime.error is not None:
        return FAILED
    if time < runtime.next_poll:
        return 0

    runtime.next_poll = time + POLL_SECONDS
    if time >= runtime.deadline:
        if runtime.breaks_off:
            return FAILED
        state.stop = min(state.stop, state.row + 1)
    try:
        PyErr_CheckSignals()
        runtime.poll()
    except BaseException as error:
        runtime.error = error
        return FAILED
    return FAILED if state.fallback_rows else 0


cdef word pass_over_rows(State* state, word parameters, word start) noexcept:
    """Stand in for a compiled function: claim all rows, and do nothing with them."""
    return max(state.stop, start + 1)


PROJECTION = <word>pass_over_rows


def addresses():
    found = {"poll": <word>poll}
    cdef Routine* routine = routines
    while routine.name:
        found[routine.name.decode()] = <word>routine.address
        routine += 1
    return found
