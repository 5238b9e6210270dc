# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Searching with a regular expression from compiled code: by PCRE2's machine code, or else by `re`."""

from itertools import islice

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint32_t

from mapred.kernels.runtime cimport List, State, allocate, checked, failed, list_grow, list_new, word

cdef extern from *:
    """
    #pragma GCC diagnostic ignored "-Wunused-function"
    #include "runtime_index.h"
    """
    word text_length(State* state, word text, word size)
    word text_offset(State* state, word text, word size, word length, word index)
    word text_position(State* state, word text, word size, word offset)

ctypedef int (*JitMatch)(
    word code, word text, word size, word start, uint32_t options, word data, word context
) noexcept

cdef enum:
    SEARCH
    MATCH
    FULLMATCH
    MODES  # their number

cdef enum:
    NO_MATCH = -1  # PCRE2's result if there is none
    NOT_EMPTY_AT_START = 8  # an option of PCRE2's
    UNDECIDED = -2  # PCRE2 has run out of stack, or has passed its limit of work.
    LONG_TEXT = 256  # bytes

cdef enum:  # The positions of the words of a match.
    GROUP_COUNT
    LAST_CLOSED
    MATCH_START  # After this pair, each group has a pair.
    MATCH_END

ctypedef struct Subject:  # The text that is searched.
    word text
    word size  # in bytes
    word length  # in characters
    word start  # the byte at which the search starts


@cython.final
cdef class Program:
    cdef JitMatch entry
    cdef word code
    cdef word match_data
    cdef const word* offsets
    cdef object __weakref__

    def __init__(self, word entry, word code, word match_data, word offsets):
        self.entry = <JitMatch>entry
        self.code = code
        self.match_data = match_data
        self.offsets = <word*>offsets


@cython.final
cdef class Matcher:
    cdef readonly object pattern
    cdef object program_for
    cdef list programs  # for each mode, one for other text and one for ASCII; `...` until it is asked for
    cdef tuple methods
    cdef tuple closing_order
    cdef word groups
    cdef bint is_str

    def __init__(self, pattern, program_for, closing_order):
        self.pattern = pattern
        self.program_for = program_for
        self.programs = [...] * (2 * MODES)
        self.methods = pattern.search, pattern.match, pattern.fullmatch
        self.closing_order = tuple(closing_order)
        self.groups = pattern.groups
        self.is_str = isinstance(pattern.pattern, str)

    cdef Subject subject(self, State* state, word text, word size, word start) noexcept:
        """Describe a text that is to be searched from the byte `start` on."""
        cdef word length = text_length(state, text, size) if self.is_str else size
        if not size:
            text = <word><char*>""
        return Subject(text=text, size=size, length=length, start=start)

    cdef Program program(self, word mode, Subject* subject):
        """Give PCRE2's program for this mode and this kind of text, or None if `re` must search."""
        cdef bint is_ascii = subject.length == subject.size
        cdef word place = 2 * mode + is_ascii
        if self.programs[place] is ...:
            self.programs[place] = self.program_for(mode, is_ascii)
        return <Program>self.programs[place]

    cdef word* new_match(self, State* state) except NULL:
        """Allocate a match, whose spans are yet to be written."""
        cdef word* match = <word*>checked(allocate(state, MATCH_START + 2 * (1 + self.groups), 8))
        match[GROUP_COUNT] = self.groups
        match[LAST_CLOSED] = -1
        return match

    cdef word natively(self, State* state, Program program, Subject* subject, word start, uint32_t options) except -1:
        """Search with PCRE2. Give a match, 0 for none, or UNDECIDED."""
        cdef int found = program.entry(program.code, subject.text, subject.size, start, options, program.match_data, 0)
        if found <= 0:
            return 0 if found == NO_MATCH else UNDECIDED
        cdef word* match = self.new_match(state)
        cdef word i
        cdef word group
        cdef word last_end = 0
        for i in range(2 * self.groups + 2):
            match[MATCH_START + i] = program.offsets[i] if i < 2 * found else -1

        for group in self.closing_order:
            if match[MATCH_END + 2 * group] >= last_end:
                last_end = match[MATCH_END + 2 * group]
                match[LAST_CLOSED] = group
        return <word>match

    cdef word converted(self, State* state, Subject* subject, found) except -1:
        """Make a match from a match object of `re`, whose positions count characters."""
        cdef word* match = self.new_match(state)
        cdef word position
        cdef word i = MATCH_START
        if found.lastindex is not None:
            match[LAST_CLOSED] = found.lastindex
        for span in found.regs:
            for position in <tuple>span:
                if position >= 0 and subject.length != subject.size:
                    position = text_offset(state, subject.text, subject.size, subject.length, position)
                match[i] = position
                i += 1
        return <word>match

    cdef tuple arguments(self, State* state, Subject* subject):
        """Give the arguments for a method of the pattern.

        A long text is decoded once, however often a record searches it.
        """
        cdef word start = subject.start
        if subject.length != subject.size:
            start = text_position(state, subject.text, subject.size, start)
        if subject.size < LONG_TEXT:
            return self.boxed(subject), start

        runtime = <object>state.owner
        identity = subject.text, subject.size, state.row, self.is_str
        if runtime.searched is None or runtime.searched[0] != identity:
            runtime.searched = identity, self.boxed(subject)
        return runtime.searched[1], start

    cdef object boxed(self, Subject* subject):
        """Give the text as a str or as bytes."""
        if self.is_str:
            return PyUnicode_DecodeUTF8(<char*>subject.text, subject.size, NULL)
        return PyBytes_FromStringAndSize(<char*>subject.text, subject.size)

    cdef word match(self, State* state, Subject* subject, word mode) except -1:
        """Give the first match, or 0. `re` searches where PCRE2 cannot."""
        cdef Program program = self.program(mode, subject)
        cdef word match = UNDECIDED
        if program is not None:
            match = self.natively(state, program, subject, subject.start, 0)
        if match != UNDECIDED:
            return match
        found = self.methods[mode](*self.arguments(state, subject))
        return 0 if found is None else self.converted(state, subject, found)

    cdef word find_all(self, State* state, Subject* subject, word most) except -1:
        """Give a list of the first `most` matches. If PCRE2 cannot decide one, `re` finds them all again."""
        cdef Program program = self.program(SEARCH, subject)
        cdef List* matches = <List*>checked(list_new(state, 8, 1))
        cdef word match = UNDECIDED
        cdef word start = subject.start
        cdef uint32_t options = 0
        while program is not None and matches.size < most:
            match = self.natively(state, program, subject, start, options)
            if match <= 0:
                break
            append(state, matches, match)
            start = (<word*>match)[MATCH_END]
            options = NOT_EMPTY_AT_START if start == (<word*>match)[MATCH_START] else 0

        if match == UNDECIDED:
            matches.size = 0
            for found in islice(self.pattern.finditer(*self.arguments(state, subject)), most):
                append(state, matches, self.converted(state, subject, found))
        return <word>matches


cdef inline int append(State* state, List* items, word item) except -1:
    """Add a word to the end of a list in the arena."""
    if items.size == items.room:
        checked(list_grow(state, <word>items, 1))
    (<word*>items.items)[items.size] = item
    items.size += 1
    return 0


cdef word pattern_match(State* state, word matcher, word text, word size, word start, word mode) noexcept:
    """Give the first match from the byte `start` on, or 0."""
    cdef Subject subject = (<Matcher><PyObject*>matcher).subject(state, text, size, start)
    try:
        return (<Matcher><PyObject*>matcher).match(state, &subject, mode)
    except BaseException as error:
        return failed(state, error)


cdef word pattern_find_all(State* state, word matcher, word text, word size, word start, word most) noexcept:
    """Give a list of the first `most` matches that `finditer` gives."""
    cdef Subject subject = (<Matcher><PyObject*>matcher).subject(state, text, size, start)
    try:
        return (<Matcher><PyObject*>matcher).find_all(state, &subject, most)
    except BaseException as error:
        return failed(state, error)


def addresses():
    return {"pattern_match": <word>pattern_match, "pattern_find_all": <word>pattern_find_all}
