from libc.stdint cimport int64_t

ctypedef int64_t word

cdef extern from "runtime.h":
    enum: FAILED
    ctypedef struct State:
        word top
        word end
        word base
        word row
        word stop
        word fallback_rows
        word place
        word results[4]
        void* owner
        void* objects
        word objects_row
    ctypedef struct List:
        word size
        word room
        word items
        word front
    double as_real(word bits)
    word as_bits(double real)
    word allocate(State* state, word count, word width)
    word list_new(State* state, word room, word width)
    word list_grow(State* state, word address, word width)


cdef inline word checked(word address) except -1:
    """Give the address that a routine has returned, or raise MemoryError if the routine has failed."""
    if address < 0:
        raise MemoryError
    return address


cdef inline word failed(State* state, error) noexcept:
    """Give FAILED for an exception in a routine.

    The interpreter will meet an ordinary exception again. One from a signal must be kept, for `Runtime.run` to raise.
    """
    if not isinstance(error, Exception):
        (<object>state.owner).error = error
    return FAILED
