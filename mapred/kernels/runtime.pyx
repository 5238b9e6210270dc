# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""What compiled functions call, and the call of one. They hold the GIL, so a routine may use Python."""

import mmap
from datetime import date, datetime, timedelta

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memcpy, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from mapred.kernels.work_range cimport WorkRange

ctypedef int64_t word

cdef extern from "runtime.h":
    enum: FAILED
    ctypedef struct State:
        word top, end, base, row, stop, odd_rows, place
        word results[2]
        void* owner
    ctypedef struct List:
        word size, room, items
    ctypedef struct Table:
        word size, used, entries, width
    double as_real(word bits)
    word as_bits(double real)
    word allocate(State* state, word count, word width)
    word list_new(State* state, word room, word width)

cdef extern from *:
    """
    #include <math.h>
    #pragma GCC diagnostic ignored "-Wunused-function"  /* Of text_scan.h. */
    #include "runtime_sort.h"
    #include "runtime_table.h"
    #define NAMED(routine) {#routine, (void *)routine}
    typedef struct { const char *name; void *address; } Routine;
    static Routine routines[] = {
        NAMED(list_new), NAMED(list_grow), NAMED(list_slice), NAMED(list_sort),
        NAMED(table_new), NAMED(table_find), NAMED(table_insert),
        NAMED(text_is_ascii), NAMED(text_length), NAMED(text_offset), NAMED(text_first),
        NAMED(text_compare), NAMED(text_find), NAMED(text_concat), NAMED(text_join), NAMED(text_flip_case),
        NAMED(text_consists_of), NAMED(text_strip), NAMED(text_words), NAMED(text_split), NAMED(text_of_int),
        NAMED(text_to_int), NAMED(text_to_float),
        NAMED(pow), NAMED(fmod), NAMED(exp), NAMED(log), NAMED(log2), NAMED(log10), NAMED(sin), NAMED(cos),
        NAMED(tan), NAMED(asin), NAMED(acos), NAMED(atan), NAMED(atan2), NAMED(sinh), NAMED(cosh), NAMED(tanh),
        {NULL, NULL},
    };
    """
    ctypedef struct Routine:
        const char* name
        void* address
    Routine* routines
    void table_index(Table* table)

ctypedef word (*Entry)(State* state, word parameters, word start) noexcept

cdef double POLL_SECONDS = 0.002
cdef word RESIDENT_BYTES = 1 << 20  # Of the arena. What a large record touched beyond this goes back to the system.
cdef object EPOCH = datetime(1970, 1, 1), MICROSECOND = timedelta(microseconds=1)
cdef word EPOCH_DAY = EPOCH.toordinal()


cdef inline double now() noexcept:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


@cython.final
cdef class Runtime:
    cdef State state
    cdef object arena, poll, error
    cdef list calls
    cdef word base
    cdef double next_poll, deadline

    def __init__(self, word arena_bytes, poll):
        self.arena, self.poll = mmap.mmap(-1, RESIDENT_BYTES + arena_bytes, mmap.MAP_PRIVATE), poll
        self.base = address_of(self.arena)

    @property
    def row(self):
        return self.state.row

    def run(
        self, word entry, word[::1] parameters, word start, word stop, list calls, WorkRange unstarted, double seconds
    ):
        cdef State* state = &self.state
        memset(state, 0, sizeof(State))
        state.base, state.end, state.owner = self.base, self.base + len(self.arena), <void*>self
        self.calls = calls
        self.deadline = now() + seconds
        unstarted.shift = unstarted._start - 1 - start
        state.row = start
        state.stop = min(stop, unstarted.stop - unstarted.shift)
        unstarted.running = &state.row
        stop = (<Entry>entry)(state, <word>&parameters[0], start)
        unstarted.running = NULL
        unstarted._start = unstarted.shift + max(stop, start + 1)
        self.arena.madvise(mmap.MADV_DONTNEED, RESIDENT_BYTES)
        error, self.error = self.error, None
        if error is not None:
            raise error
        return stop, state.odd_rows, state.place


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
    """Only addresses are compared, so the items of a list or a dict are not even fetched from memory."""
    cdef Py_ssize_t position = 0, i = 0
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


def add_compensated(double[::1] totals, double[::1] errors, const int32_t[::1] group_ids, const double[:] values):
    cdef Py_ssize_t i
    cdef double before, value, after
    for i in range(group_ids.shape[0]):
        before, value = totals[group_ids[i]], values[i]
        totals[group_ids[i]] = after = before + value
        errors[group_ids[i]] += (before - after) + value if fabs(before) >= fabs(value) else (value - after) + before


def index_table(word table):
    table_index(<Table*>table)


cdef word poll(State* state) noexcept:
    """Fails if the run must end before the record at hand: for an exception, or because the interpreter has records
    waiting, one of which may end the job."""
    cdef Runtime runtime = <Runtime>state.owner
    cdef double time = now()
    if runtime.error is not None:
        return FAILED
    if time < runtime.next_poll:
        return 0
    runtime.next_poll = time + POLL_SECONDS
    if time >= runtime.deadline:
        state.stop = min(state.stop, state.row + 1)
    try:
        PyErr_CheckSignals()
        runtime.poll()
    except BaseException as error:
        runtime.error = error
        return FAILED
    return FAILED if state.odd_rows else 0


cdef list boxed(bytes letters, const word* words):
    """Python objects for values whose types have these letters."""
    cdef list values = []
    cdef char letter
    for letter in letters:
        if letter == b"s":
            values.append(PyUnicode_DecodeUTF8(<char*>words[0], words[1], NULL))
        elif letter == b"y":
            values.append(PyBytes_FromStringAndSize(<char*>words[0], words[1]))
        elif letter == b"i":
            values.append(words[0])
        elif letter == b"f":
            values.append(as_real(words[0]))
        elif letter == b"b":
            values.append(words[0] != 0)
        elif letter == b"d":
            values.append(date.fromordinal(words[0] + EPOCH_DAY))
        elif letter == b"t":
            values.append(EPOCH + words[0] * MICROSECOND)
        elif letter == b"e":
            values.append(words[0] * MICROSECOND)
        else:
            values.append(None)
        if letter != b"n":
            words += 2 if letter in b"sy" else 1
    return values


cdef int unbox(State* state, char letter, value, word* words) except -1:
    """The inverse, for one value. "S" is a list of str."""
    cdef const char* text
    cdef Py_ssize_t size
    cdef List* items
    if letter == b"s" and type(value) is str:
        text = PyUnicode_AsUTF8AndSize(value, &size)
        words[0], words[1] = <word>memcpy(<void*>checked(allocate(state, size, 1)), text, size), size
    elif letter == b"y" and type(value) is bytes:
        size = len(value)
        words[0], words[1] = <word>memcpy(<void*>checked(allocate(state, size, 1)), <char*>value, size), size
    elif (letter == b"i" and type(value) is int) or (letter == b"b" and type(value) is bool):
        words[0] = value
    elif letter == b"f" and type(value) is float:
        words[0] = as_bits(value)
    elif letter == b"d" and type(value) is date:
        words[0] = value.toordinal() - EPOCH_DAY
    elif letter == b"t" and type(value) is datetime and not value.fold:
        words[0] = (value - EPOCH) // MICROSECOND
    elif letter == b"e" and type(value) is timedelta:
        words[0] = value // MICROSECOND
    elif letter == b"S" and type(value) is list:
        items = <List*>checked(list_new(state, len(value), 2))
        for item in value:
            unbox(state, b"s", item, <word*>items.items + 2 * items.size)
            items.size += 1
        words[0] = <word>items
    else:
        raise TypeError
    return 0


cdef word checked(word address) except -1:
    if address < 0:
        raise MemoryError
    return address


cdef word failed(State* state, error) noexcept:
    """The interpreter will meet an ordinary exception again. One from a signal must be kept."""
    if not isinstance(error, Exception):
        (<Runtime>state.owner).error = error
    return FAILED


cdef word call_python(State* state, word number, word arguments) noexcept:
    try:
        function, letters, result = (<Runtime>state.owner).calls[number]
        return unbox(state, (<bytes>result)[0], function(*boxed(letters, <word*>arguments)), state.results)
    except BaseException as error:
        return failed(state, error)


cdef word set_order(State* state, word address, word letters, word as_tuples) noexcept:
    """A list of a set's entries, in the order of a Python set to which the same keys were added one by one."""
    cdef Table* table = <Table*>address
    cdef List* order
    cdef word i, entry
    cdef bytes kinds = <char*>letters
    try:
        order, entries, keys = <List*>checked(list_new(state, table.used, 1)), {}, set()
        for i in range(table.used):
            entry = table.entries + 8 * table.width * i
            fields = boxed(kinds, <word*>entry + 1)
            key = tuple(fields) if as_tuples else fields[0]
            entries[key] = entry
            keys.add(key)
        for key in keys:
            (<word*>order.items)[order.size] = entries[key]
            order.size += 1
        return <word>order
    except BaseException as error:
        return failed(state, error)


def addresses():
    found = {"poll": <word>poll, "call_python": <word>call_python, "set_order": <word>set_order}
    cdef Routine* routine = routines
    while routine.name:
        found[routine.name.decode()] = <word>routine.address
        routine += 1
    return found
