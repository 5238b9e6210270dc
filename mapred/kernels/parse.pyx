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
        int kind, nullable, required, member_count, key_count
        Node* members
        Key* keys
        int64_t* spans
        int64_t count, committed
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
    MOST_KEYS = 1024

# In the order of the headers' enums.
_CELLS = ("integer", "real", "json real", "decimal", "date", "datetime", "instant", "time", "duration", "uuid")
_NODES = ("record", "list", "string", "token")
ABSENT = -2


def cells(str kind, const uint8_t[::1] data, const int64_t[:, ::1] spans, uint8_t padding, uint8_t point, int scale):
    cdef int64_t i, start, stop
    cdef int code = _CELLS.index(kind), width = 16 if kind in ("decimal", "uuid") else 8
    cdef bint integers = kind == "integer"
    values, parsed = np.zeros(spans.shape[0] * width, np.uint8), np.empty(spans.shape[0], np.uint8)
    cdef uint8_t[::1] out = values, ok = parsed
    for i in range(spans.shape[0]):
        start, stop = spans[i, 0], spans[i, 1]
        if integers and 0 < stop - start <= 8 <= stop and parse_short_integer(&data[stop], stop - start, &out[8 * i]):
            ok[i] = True
            continue
        while start < stop and data[start] == padding:
            start += 1
        while start < stop and data[stop - 1] == padding:
            stop -= 1
        ok[i] = parse_cell(code, &data[start], &data[stop], point, scale, &out[i * width])
    return values, parsed.view(bool)


def unescaped(uint8_t[::1] data, int64_t[:, ::1] spans):
    cdef int64_t i, backslash = -1
    cdef uint8_t* found
    for i in range(spans.shape[0]):
        if backslash < spans[i, 0]:
            found = <uint8_t*>memchr(&data[spans[i, 0]], BACKSLASH, data.shape[0] - spans[i, 0])
            backslash = found - &data[0] if found else data.shape[0]
        if backslash < spans[i, 1]:
            found = unescape(&data[backslash], &data[spans[i, 1]])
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
        self.nodes, self.member_of, self.keys = <Node*>calloc(len(nodes), sizeof(Node)), member_of, []
        if not self.nodes:
            raise MemoryError
        for description in nodes:
            node = &self.nodes[self.count]
            kind, node.nullable, node.required, first, node.member_count = description
            node.kind, node.members = _NODES.index(kind), &self.nodes[first]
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
        parser.base, parser.end = &data[0], &data[0] + data.shape[0]
        parsed, found = np.empty(offsets.shape[0] - 1, np.uint8), []
        cdef uint8_t[::1] ok = parsed
        for i in range(self.count):
            self.nodes[i].count = self.nodes[i].committed = 0
        while row < ok.shape[0]:
            parser.new_key_node = NULL
            ok[row] = parse_text(&parser, self.nodes, self.count, &data[offsets[row]], &data[offsets[row + 1] - 1])
            if not (parser.new_key_node and self.learn(&parser)):
                row += 1
        for i in range(self.count):
            out = spans = np.empty(16 * self.nodes[i].count, np.uint8)
            memcpy(&out[0], self.nodes[i].spans, out.shape[0])
            found.append(spans.view(np.int64).reshape(-1, 2))
        return found, parsed.view(bool)

    cdef bint learn(self, Parser* parser) except -1:
        cdef Node* node = parser.new_key_node
        cdef bytes key = parser.new_key[: parser.new_key_end - parser.new_key]
        member = self.member_of(node - self.nodes, key) if node.key_count < MOST_KEYS else None
        cdef Key* keys = NULL if member is None else <Key*>realloc(node.keys, (node.key_count + 1) * sizeof(Key))
        if keys:
            self.keys.append(key)
            node.keys = keys
            keys[node.key_count] = Key(key, len(key), member)
            node.key_count += 1
        return keys != NULL
