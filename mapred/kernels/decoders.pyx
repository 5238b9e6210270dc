# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Making the interpreter's records and decimals, a column at a time."""

from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject_GenericSetAttr
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM
from libc.stdint cimport int64_t
from libc.string cimport memcpy

cdef extern from "Python.h":
    object PyType_GenericAlloc(type cls, Py_ssize_t items)
    object new_object "PyBaseObject_Type.tp_new"(type cls, tuple arguments, void* keywords)

cdef enum:
    DECIMAL_BYTES = 16
    RECENT = 251  # decimals that are kept for reuse; a prime, so that round amounts spread over them


cdef Py_ssize_t common_length(list fields) except -1:
    """Give the length of the lists in `fields`, which must all have the same."""
    lengths = {len(<list?>field) for field in fields}
    if len(lengths) > 1:
        raise ValueError("the fields differ in length")
    return lengths.pop() if lengths else 0


def tuples(type cls, list fields):
    cdef Py_ssize_t row
    cdef Py_ssize_t position
    cdef Py_ssize_t count = common_length(fields)
    cdef Py_ssize_t width = len(fields)
    cdef list records = [None] * count
    if not issubclass(cls, tuple):
        raise TypeError(f"{cls.__name__} is no tuple")
    for row in range(count):
        record = PyType_GenericAlloc(cls, width)
        for position in range(width):
            value = <object>PyList_GET_ITEM(fields[position], row)
            Py_INCREF(value)
            PyTuple_SET_ITEM(record, position, value)
        records[row] = record
    return records


def objects(type cls, tuple names, list fields):
    cdef Py_ssize_t row
    cdef Py_ssize_t position
    cdef Py_ssize_t count = common_length(fields)
    cdef list records = [None] * count
    if len(names) != len(fields):
        raise ValueError("each field needs a name")
    if count:
        object.__new__(cls)  # This checks that the class may be made so, and the slot below does not.
    for row in range(count):
        record = new_object(cls, (), NULL)
        for position in range(len(names)):
            PyObject_GenericSetAttr(record, names[position], <object>PyList_GET_ITEM(fields[position], row))
        records[row] = record
    return records


def decimals(bytes data, unit):
    cdef Py_ssize_t row
    cdef Py_ssize_t slot
    cdef Py_ssize_t count = len(data) // DECIMAL_BYTES
    cdef const char* start = data
    cdef int64_t halves[2]
    cdef int64_t recent_numbers[RECENT]
    cdef list recent = [None] * RECENT  # Prices, rates and quantities repeat, and a Decimal never changes.
    cdef list values = [None] * count
    cdef bytes number

    for row in range(count):
        memcpy(halves, start + DECIMAL_BYTES * row, DECIMAL_BYTES)
        if halves[1] != halves[0] >> 63:  # The number needs more than 64 bits.
            number = data[DECIMAL_BYTES * row : DECIMAL_BYTES * (row + 1)]
            values[row] = unit * int.from_bytes(number, "little", signed=True)
            continue
        slot = <size_t>halves[0] % RECENT
        if recent[slot] is None or recent_numbers[slot] != halves[0]:
            recent[slot] = unit * halves[0]
            recent_numbers[slot] = halves[0]
        values[row] = recent[slot]
    return values
