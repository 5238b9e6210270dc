# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Rows as byte strings in the same order, and back. The encoding is in row_format.h; this owns the memory."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from "row_format.h":
    enum:
        _INTEGER "INTEGER"
        _FLOAT "FLOAT"
        _BYTES "BYTES"
        _NULLABLE "NULLABLE"
        _LIST "LIST"
        _STRUCT "STRUCT"
    ctypedef struct Node:
        int kind
        int64_t size
        void* rows
        const uint8_t* data
        const uint8_t* limit
        int64_t count
    uint8_t* put_rows(const Node* tree, int64_t count, uint8_t* first, int64_t* spans)
    uint8_t* get(Node* node, uint8_t* text)
    uint64_t ordered_float(double value)

INTEGER, FLOAT, BYTES, NULLABLE, LIST, STRUCT = _INTEGER, _FLOAT, _BYTES, _NULLABLE, _LIST, _STRUCT

cdef enum:
    SPARE = 16


cdef uint8_t* address(array) except? NULL:
    cdef const uint8_t[::1] view = array.reshape(-1).view(np.uint8)
    return <uint8_t*>&view[0]


def encode(list columns, Py_ssize_t count, Py_ssize_t most_bytes):
    tree = np.zeros(len(columns) * sizeof(Node), np.uint8)
    cdef Node* nodes = <Node*>address(tree)
    cdef Py_ssize_t i
    for i, (kind, size, rows, data) in enumerate(columns):
        nodes[i].kind, nodes[i].size = kind, size
        if rows is not None:
            nodes[i].rows = address(rows)
        if data is not None:
            nodes[i].data = address(data)
            nodes[i].limit = nodes[i].data + len(data)
    out_data, out_spans = np.empty(most_bytes + SPARE, np.uint8), np.empty((count, 2), np.int64)
    cdef uint8_t* first = address(out_data)
    return out_data[: put_rows(nodes, count, first, <int64_t*>address(out_spans)) - first], out_spans


def decode(list layout, const uint8_t[::1] data, const int64_t[:, ::1] spans):
    cdef Py_ssize_t i, count = spans.shape[0], total = 0
    for i in range(count):
        total += spans[i, 1] - spans[i, 0]
    tree, text = np.zeros(len(layout) * sizeof(Node), np.uint8), np.empty(total + SPARE, np.uint8)
    cdef Node* nodes = <Node*>address(tree)
    cdef uint8_t* first = address(text)
    cdef uint8_t* at = first
    for i in range(count):
        memcpy(at, &data[spans[i, 0]], spans[i, 1] - spans[i, 0])
        at += spans[i, 1] - spans[i, 0]
    for i, (kind, size) in enumerate(layout):
        nodes[i].kind, nodes[i].size, nodes[i].data = kind, size, first
    cdef bint uneven = any([kind in (NULLABLE, LIST) for kind, _ in layout])
    if uneven:  # A first pass finds how many rows each column has.
        get_all(nodes, first, count)
    arrays = []
    for i, (kind, _) in enumerate(layout):
        rows = nodes[i].count if uneven else count
        shape = [rows, 2] if kind in (BYTES, LIST) else [0 if kind == STRUCT else rows]
        arrays.append(np.empty(shape, {FLOAT: np.float64, NULLABLE: np.bool_}.get(kind, np.int64)))
        nodes[i].rows, nodes[i].count = address(arrays[i]), 0
    get_all(nodes, first, count)
    return text[:total], arrays


cdef void get_all(Node* nodes, uint8_t* text, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i
    for i in range(count):
        text = get(nodes, text)


def ordered_floats(const double[:] values):
    result = np.empty(values.shape[0], np.uint64)
    cdef uint64_t[::1] words = result
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        words[i] = ordered_float(values[i])
    return result
