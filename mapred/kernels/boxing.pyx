# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Converting between Python's objects and the words of compiled code, and calling Python from that code."""

from datetime import date, datetime, timedelta
from decimal import Decimal

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from mapred.kernels.runtime cimport FAILED, List, State, allocate, as_bits, as_real, checked, failed, list_new, word

cdef extern from *:
    """
    #pragma GCC diagnostic ignored "-Wunused-function"
    #include "runtime_table.h"
    """
    enum: LONGEST_DECIMAL
    enum: STORED
    ctypedef struct Number "Decimal":
        pass
    ctypedef struct Table:
        word size
        word used
        word entries
        word changes
        word order
        word room
        word index
        word layout
        word width
        word in_order
        word ordered_at
    void table_index(Table* table)
    bint read_decimal(const uint8_t* text, const uint8_t* end, Number* number)
    uint8_t* write_with_exponent(uint8_t* out, const Number* number)

cdef object EPOCH = datetime(1970, 1, 1)
cdef object MICROSECOND = timedelta(microseconds=1)
cdef word EPOCH_DAY = EPOCH.toordinal()
cdef word OBJECT_BYTES = 128  # what a record is charged for an object that it keeps
cdef word OBJECT_BYTES_PER_BYTE = 8  # what it is charged for each byte of the text that the object was made from

cdef extern from *:
    """
    /* The letters of the kinds of `Scalar` in compiler/types.py. */
    enum {
        STR_LETTER = 's',
        BYTES_LETTER = 'y',
        INT_LETTER = 'i',
        FLOAT_LETTER = 'f',
        BOOL_LETTER = 'b',
        DATE_LETTER = 'd',
        DATETIME_LETTER = 't',
        TIMEDELTA_LETTER = 'e',
        DECIMAL_LETTER = 'D',
    };
    """
    enum:
        STR_LETTER
        BYTES_LETTER
        INT_LETTER
        FLOAT_LETTER
        BOOL_LETTER
        DATE_LETTER
        DATETIME_LETTER
        TIMEDELTA_LETTER
        DECIMAL_LETTER


cdef class Heap:
    """The memory that unboxed values lie in: the arena of a run or, without a run, the objects in `kept`."""

    cdef State* state
    cdef readonly list kept

    def __init__(self):
        self.kept = []

    cdef word allocate(self, word size) except -1:
        """Give the address of `size` new bytes."""
        if self.state:
            return checked(allocate(self.state, size, 1))
        block = bytearray(size + 8)
        self.kept.append(block)
        return <word><char*>block

    cdef word text(self, owner, const char* data, word size) except -1:
        """Give an address at which the text of `owner` stays: that of a copy in the arena, or its own."""
        if self.state:
            return <word>memcpy(<void*>self.allocate(size), data, size)
        self.kept.append(owner)
        return <word>data

    cdef word keep(self, value) except -1:
        """Give the address of an object, which then lives until the record has ended."""
        cdef list objects = <list>self.state.objects
        self.allocate(OBJECT_BYTES)
        if self.state.objects_row != self.state.row:
            self.state.objects_row = self.state.row
            del objects[:]
        objects.append(value)
        return <word><PyObject*>value


cdef class Boxing:
    cdef readonly word width
    cdef object cls

    cdef object box(self, const word* words):
        """Make the Python object that these words stand for."""
        raise NotImplementedError

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        """Fill in the words of a value, for which `holds` must be true."""
        raise NotImplementedError

    cdef bint holds(self, value) except -1:
        """Tell whether a value is of this type, as far as that shows without looking at its items."""
        return type(value) is self.cls

    cdef int unbox_checked(self, value, word* words, Heap heap) except -1:
        """Do as `unbox`, but raise TypeError for a value of another type."""
        if not self.holds(value):
            raise TypeError
        return self.unbox(value, words, heap)

    def words(self, value, Heap heap):
        cdef word* found = <word*>heap.allocate(8 * self.width)
        self.unbox_checked(value, found, heap)
        return [found[i] for i in range(self.width)]


@cython.final
cdef class ScalarBoxing(Boxing):
    cdef char letter

    def __init__(self, cls, str letter, word width):
        self.cls = cls
        self.letter = ord(letter)
        self.width = width

    cdef object box(self, const word* words):
        cdef uint8_t digits[LONGEST_DECIMAL]
        cdef uint8_t* end
        if self.letter == STR_LETTER:
            return PyUnicode_DecodeUTF8(<char*>words[0], words[1], NULL)
        if self.letter == BYTES_LETTER:
            return PyBytes_FromStringAndSize(<char*>words[0], words[1])
        if self.letter == INT_LETTER:
            number = <object>words[0]
            for i in range(1, self.width):
                number = number << 64 | <object><uint64_t>words[i]
            return number
        if self.letter == FLOAT_LETTER:
            return as_real(words[0])
        if self.letter == BOOL_LETTER:
            return words[0] != 0
        if self.letter == DATE_LETTER:
            return date.fromordinal(words[0] + EPOCH_DAY)
        if self.letter == DATETIME_LETTER:
            return EPOCH + words[0] * MICROSECOND
        if self.letter == TIMEDELTA_LETTER:
            return words[0] * MICROSECOND
        if self.letter == DECIMAL_LETTER:
            end = write_with_exponent(digits, <Number*>words)
            return Decimal(PyUnicode_DecodeUTF8(<char*>digits, end - digits, NULL))
        return None

    cdef bint holds(self, value) except -1:
        if type(value) is not self.cls:
            return False
        if self.letter == DATETIME_LETTER:  # Its word has no room for a fold or a time zone.
            return not value.fold and value.tzinfo is None
        return True

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        cdef const char* text
        cdef Py_ssize_t size
        cdef Py_ssize_t i
        if self.letter == STR_LETTER:
            text = PyUnicode_AsUTF8AndSize(value, &size)
            words[0] = heap.text(value, text, size)
            words[1] = size
        elif self.letter == BYTES_LETTER:
            words[0] = heap.text(value, <bytes>value, len(value))
            words[1] = len(value)
        elif self.letter == INT_LETTER or self.letter == BOOL_LETTER:
            for i in range(self.width - 1, 0, -1):
                words[i] = <word><uint64_t>(value & 0xFFFFFFFFFFFFFFFF)
                value >>= 64
            words[0] = value
        elif self.letter == FLOAT_LETTER:
            words[0] = as_bits(value)
        elif self.letter == DATE_LETTER:
            words[0] = value.toordinal() - EPOCH_DAY
        elif self.letter == DATETIME_LETTER:
            words[0] = (value - EPOCH) // MICROSECOND
        elif self.letter == TIMEDELTA_LETTER:
            words[0] = value // MICROSECOND
        elif self.letter == DECIMAL_LETTER:
            spelled = str(value)
            text = PyUnicode_AsUTF8AndSize(spelled, &size)
            if not read_decimal(<uint8_t*>text, <uint8_t*>text + size, <Number*>words):
                raise OverflowError
        return 0


@cython.final
cdef class ObjectBoxing(Boxing):
    def __init__(self):
        self.width = 1

    cdef object box(self, const word* words):
        return <object><PyObject*>words[0]

    cdef bint holds(self, value) except -1:
        return True

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        words[0] = heap.keep(value)
        return 0


@cython.final
cdef class CustomBoxing(Boxing):
    cdef object accepts
    cdef object to_words
    cdef object from_words

    def __init__(self, word width, accepts, to_words, from_words):
        self.width = width
        self.accepts = accepts
        self.to_words = to_words
        self.from_words = from_words

    cdef object box(self, const word* words):
        return self.from_words(*[words[i] for i in range(self.width)])

    cdef bint holds(self, value) except -1:
        return self.accepts(value)

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        found = self.to_words(value)
        for i in range(self.width):
            words[i] = found[i]
        return 0


@cython.final
cdef class RecordBoxing(Boxing):
    cdef tuple fields
    cdef tuple names

    def __init__(self, cls, fields, names=()):
        self.cls = cls
        self.fields = tuple(fields)
        self.names = () if issubclass(cls, tuple) else tuple(names)
        self.width = sum([field.width for field in self.fields])

    cdef object box(self, const word* words):
        cdef Boxing field
        cdef list values = []
        for field in self.fields:
            values.append(field.box(words))
            words += field.width
        if self.cls is tuple:
            return tuple(values)
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, values)
        record = object.__new__(self.cls)
        for name, value in zip(self.names, values):
            object.__setattr__(record, name, value)
        return record

    cdef bint holds(self, value) except -1:
        return type(value) is self.cls and (not isinstance(value, tuple) or len(value) == len(self.fields))

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        cdef Boxing field
        cdef Py_ssize_t i
        for i in range(len(self.fields)):
            field = self.fields[i]
            field_value = getattr(value, self.names[i]) if self.names else value[i]
            field.unbox_checked(field_value, words, heap)
            words += field.width
        return 0


@cython.final
cdef class ListBoxing(Boxing):
    cdef Boxing item

    def __init__(self, cls, Boxing item):
        self.cls = cls
        self.item = item
        self.width = 1

    cdef object box(self, const word* words):
        cdef List* items = <List*>words[0]
        cdef word i
        values = [self.item.box(<word*>items.items + i * self.item.width) for i in range(items.size)]
        return values if self.cls is list else tuple(values)

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        cdef word size = len(value)
        cdef List* items = <List*>heap.allocate(sizeof(List) + 8 * size * self.item.width)
        items[0] = List(size=size, room=size, items=<word>(items + 1), front=0)
        cdef word* at = <word*>items.items
        for item in value:
            self.item.unbox_checked(item, at, heap)
            at += self.item.width
        words[0] = <word>items
        return 0


@cython.final
cdef class TableBoxing(Boxing):
    cdef Boxing key
    cdef Boxing value
    cdef bytes layout
    cdef object factory
    cdef bint is_set

    def __init__(self, cls, Boxing key, Boxing value, bytes layout, factory):
        self.cls = cls
        self.key = key
        self.value = value
        self.layout = layout
        self.factory = factory
        self.is_set = not issubclass(cls, dict)
        self.width = 1

    cdef object box(self, const word* words):
        cdef Table* table = <Table*>words[0]
        cdef word* entry
        cdef word i
        cdef dict found = {}
        for i in range(table.used):
            entry = <word*>table.entries + i * table.width
            if entry[0] >= 0:  # It has not been removed.
                found[self.key.box(entry + 1)] = None if self.is_set else self.value.box(entry + 1 + self.key.width)
        return self.cls(found) if self.is_set else found

    cdef bint holds(self, value) except -1:
        return type(value) is self.cls and getattr(value, "default_factory", None) is self.factory

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        cdef word size = len(value)
        cdef word room = 1
        cdef word width = 1 + self.key.width + self.value.width
        while room <= size:
            room *= 2

        # One block holds the table, its index and its entries.
        cdef Table* table = <Table*>heap.allocate(sizeof(Table) + 8 * room * (2 + width))
        cdef word* index = <word*>memset(table + 1, 0, 16 * room)
        cdef word* entry = index + 2 * room
        table[0] = Table(
            size=size,
            used=size,
            entries=<word>entry,
            changes=0,
            order=STORED,
            room=room,
            index=<word>index,
            layout=<word><char*>self.layout,
            width=width,
            in_order=0,
            ordered_at=0,
        )

        for key in value:
            self.key.unbox_checked(key, entry + 1, heap)
            if not self.is_set:
                self.value.unbox_checked(value[key], entry + 1 + self.key.width, heap)
            entry += width
        table_index(table)
        words[0] = <word>table
        return 0


@cython.final
cdef class UnionBoxing(Boxing):
    """The first word says which alternative a value is.

    Each alternative has its own words, from its entry in `starts`.
    """

    cdef list alternatives
    cdef list starts
    cdef list order

    def __init__(self, alternatives, order):
        self.alternatives = list(alternatives)
        self.order = list(order)
        self.starts = []
        self.width = 1
        for alternative in self.alternatives:
            self.starts.append(self.width)
            self.width += alternative.width

    cdef object box(self, const word* words):
        cdef Boxing alternative = <Boxing>self.alternatives[words[0]]
        return alternative.box(words + <word>self.starts[words[0]])

    cdef bint holds(self, value) except -1:
        return True

    cdef int unbox(self, value, word* words, Heap heap) except -1:
        cdef Boxing alternative
        for position in self.order:
            alternative = self.alternatives[position]
            if alternative.holds(value):
                memset(words, 0, 8 * self.width)
                words[0] = position
                return alternative.unbox(value, words + <word>self.starts[position], heap)
        raise TypeError


@cython.final
cdef class PythonCall:
    cdef object function
    cdef RecordBoxing arguments
    cdef Boxing result
    cdef tuple keywords
    cdef tuple caught
    cdef Heap heap

    def __init__(self, function, RecordBoxing arguments, keywords, Boxing result, caught):
        self.function = function
        self.arguments = arguments
        self.keywords = tuple(keywords)
        self.result = result
        self.caught = tuple(caught)
        self.heap = Heap()

    cdef word run(self, State* state, const word* arguments, word* results) except -2:
        """Box the arguments, call the function, and unbox its result.

        Give 0 for a result, n + 1 for an exception of the classes `caught[n]`, and FAILED for another exception.
        """
        cdef tuple given = self.arguments.box(arguments)
        cdef Py_ssize_t positional = len(given) - len(self.keywords)
        try:
            if self.keywords:
                result = self.function(*given[:positional], **dict(zip(self.keywords, given[positional:])))
            else:
                result = self.function(*given)
        except (MemoryError, RecursionError):  # The interpreter may have more room.
            raise
        except Exception as error:
            for position, classes in enumerate(self.caught):
                if isinstance(error, classes):
                    return position + 1
            return FAILED

        self.heap.state = state
        if type(self.result) is ObjectBoxing and positional and isinstance(given[0], (str, bytes)):
            self.heap.allocate(OBJECT_BYTES_PER_BYTE * len(given[0]))
        return self.result.unbox_checked(result, results, self.heap)


cdef word call_python(State* state, word call, word arguments, word results) noexcept:
    """Run the PythonCall at the address `call`, for compiled code."""
    try:
        return (<PythonCall><PyObject*>call).run(state, <word*>arguments, <word*>results)
    except BaseException as error:
        return failed(state, error)


cdef word set_order(State* state, word address, word key_boxing) noexcept:
    """Give a list of a set's entries, in the order of a Python set to which the same keys were added one by one."""
    cdef Table* table = <Table*>address
    cdef List* order
    cdef word i
    cdef word entry
    if table.in_order and table.ordered_at == table.changes:
        return table.in_order
    try:
        order = <List*>checked(list_new(state, table.used, 1))
        entries = {}
        keys = set()
        for i in range(table.used):
            entry = table.entries + 8 * table.width * i
            key = (<Boxing><PyObject*>key_boxing).box(<word*>entry + 1)
            entries[key] = entry
            keys.add(key)
        for key in keys:
            (<word*>order.items)[order.size] = entries[key]
            order.size += 1
        table.in_order = <word>order
        table.ordered_at = table.changes
        return <word>order
    except BaseException as error:
        return failed(state, error)


def addresses():
    return {"call_python": <word>call_python, "set_order": <word>set_order}
