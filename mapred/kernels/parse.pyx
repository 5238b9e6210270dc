# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Text as columns: cells in their plainest spellings, and JSON of a known schema."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memchr, memcpy

cdef extern from "parse_json.h":
    ctypedef struct Key:
        const uint8_t* text
        int64_t size
        int member
    ctypedef struct Node:
        int kind
        int nullable
        int required
        int member_count
        int key_count
        Node* members
        Key* keys
        int64_t* spans
        int64_t count
        int64_t committed
    ctypedef struct Parser:
        const uint8_t* base
        const uint8_t* end
        const uint8_t* new_key
        const uint8_t* new_key_end
        Node* new_key_node
    bint parse_cell(int kind, const uint8_t* text, const uint8_t* end, uint8_t point, int scale, void* out)
    bint parse_short_integer(const uint8_t* end, int count, void* out)
    bint parse_text(Parser* parser, Node* nodes, int count, const uint8_t* text, const uint8_t* stop)
    uint8_t* unescape(uint8_t* text, uint8_t* end)

cdef enum:
    BACKSLASH = 92
    MOST_KEYS = 1024  # that a node learns

# In the order of the headers' enums.
_CELLS = ("integer", "real", "json real", "decimal", "date", "datetime", "instant", "time", "duration", "uuid")
_NODES = ("record", "list", "string", "token")
ABSENT = -2


def cells(str kind, const uint8_t[::1] data, const int64_t[:, ::1] spans, uint8_t padding, uint8_t point, int scale):
    cdef int64_t i
    cdef int64_t start
    cdef int64_t stop
    cdef int code = _CELLS.index(kind)
    cdef int width = 16 if kind in ("decimal", "uuid") else 8
    cdef bint integers = kind == "integer"
    cdef bint is_short
    values = np.zeros(spans.shape[0] * width, np.uint8)
    parsed = np.empty(spans.shape[0], np.uint8)
    cdef uint8_t[::1] out = values
    cdef uint8_t[::1] ok = parsed
    for i in range(spans.shape[0]):
        start = spans[i, 0]
        stop = spans[i, 1]
        is_short = integers and 0 < stop - start <= 8 and stop >= 8  # The 8 bytes that end with the cell are read.
        if is_short and parse_short_integer(&data[stop], stop - start, &out[8 * i]):
            ok[i] = True
            continue

        while start < stop and data[start] == padding:
            start += 1
        while start < stop and data[stop - 1] == padding:
            stop -= 1
        ok[i] = parse_cell(code, &data[start], &data[stop], point, scale, &out[i * width])
    return values, parsed.view(bool)


def unescaped(uint8_t[::1] data, int64_t[:, ::1] spans):
    cdef int64_t i
    cdef int64_t next_backslash = -1
    cdef uint8_t* found
    for i in range(spans.shape[0]):
        if next_backslash < spans[i, 0]:
            found = <uint8_t*>memchr(&data[spans[i, 0]], BACKSLASH, data.shape[0] - spans[i, 0])
            next_backslash = found - &data[0] if found else data.shape[0]
        if next_backslash < spans[i, 1]:
            found = unescape(&data[next_backslash], &data[spans[i, 1]])
            if not found:
                return False
            spans[i, 1] = found - &data[0]
    return True


cdef class JsonSchema:
    cdef Node* nodes
    cdef int count
    cdef object member_of
    cdef list keys  # It owns the bytes that the nodes point to.

    def __cinit__(self, list nodes, member_of):
        cdef int first
        cdef Node* node
        self.nodes = <Node*>calloc(len(nodes), sizeof(Node))
        self.member_of = member_of
        self.keys = []
        if not self.nodes:
            raise MemoryError

        for description in nodes:
            node = &self.nodes[self.count]
            kind, node.nullable, node.required, first, node.member_count = description
            node.kind = _NODES.index(kind)
            node.members = &self.nodes[first]
            self.count += 1

    def __dealloc__(self):
        for i in range(self.count):
            free(self.nodes[i].keys)
            free(self.nodes[i].spans)
        free(self.nodes)

    def scan(self, const uint8_t[::1] data, const int64_t[::1] offsets):
        cdef Parser parser
        cdef int64_t row = 0
        cdef uint8_t[::1] out
        parser.base = &data[0]
        parser.end = &data[0] + data.shape[0]
        parsed = np.empty(offsets.shape[0] - 1, np.uint8)
        found = []
        cdef uint8_t[::1] ok = parsed
        for i in range(self.count):
            self.nodes[i].count = self.nodes[i].committed = 0

        while row < ok.shape[0]:
            parser.new_key_node = NULL
            ok[row] = parse_text(&parser, self.nodes, self.count, &data[offsets[row]], &data[offsets[row + 1] - 1])
            if parser.new_key_node and self.learn(&parser):
                continue  # Parse the same text again, now that its key is known.
            row += 1

        for i in range(self.count):
            spans = np.empty(16 * self.nodes[i].count, np.uint8)
            out = spans
            memcpy(&out[0], self.nodes[i].spans, out.shape[0])
            found.append(spans.view(np.int64).reshape(-1, 2))
        return found, parsed.view(bool)

    cdef bint learn(self, Parser* parser) except -1:
        """Add the key at which the parser has stopped to its node's keys, and tell whether that could be done."""
        cdef Node* node = parser.new_key_node
        cdef bytes key = parser.new_key[: parser.new_key_end - parser.new_key]
        if node.key_count >= MOST_KEYS:
            return False
        member = self.member_of(node - self.nodes, key)
        if member is None:
            return False

        cdef Key* keys = <Key*>realloc(node.keys, (node.key_count + 1) * sizeof(Key))
        if not keys:
            return False
        self.keys.append(key)
        node.keys = keys
        keys[node.key_count] = Key(text=key, size=len(key), member=member)
        node.key_count += 1
        return True
