# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""Checking quickly that a value is exactly of its declared type, so that msgpack can take it as it is."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from cpython.unicode cimport PyUnicode_AsUTF8AndSize


cdef class Form:
    cdef object cls
    cdef tuple inner
    cdef bint repeated
    cdef bint optional

    def __init__(self, cls, inner=(), bint repeated=False, bint optional=False):
        self.cls = cls
        self.inner = tuple(inner)
        self.repeated = repeated
        self.optional = optional

    cdef inline Form part(self, Py_ssize_t i):
        """Give inner form i."""
        return <Form>PyTuple_GET_ITEM(self.inner, i)

    cpdef bint holds(self, value) except -1:
        cdef int overflow = 0
        cdef Py_ssize_t i
        if self.optional:
            return value is None or self.part(0).holds(value)
        if type(value) is not self.cls:
            return False
        if self.cls is int:
            PyLong_AsLongLongAndOverflow(value, &overflow)
            return not overflow
        if self.cls is str:
            return is_unicode(value)

        if self.cls is dict:
            for key, item in (<dict>value).items():
                if not (self.part(0).holds(key) and self.part(1).holds(item)):
                    return False
        elif self.repeated:
            for item in value:
                if not self.part(0).holds(item):
                    return False
        elif self.inner:
            if PyTuple_GET_SIZE(value) != PyTuple_GET_SIZE(self.inner):
                return False
            for i in range(PyTuple_GET_SIZE(value)):
                if not self.part(i).holds(<object>PyTuple_GET_ITEM(value, i)):
                    return False
        return True


cdef bint is_unicode(text) except -1:
    """Tell whether a str can be encoded as UTF-8, which one with a surrogate cannot."""
    cdef Py_ssize_t size
    try:
        PyUnicode_AsUTF8AndSize(text, &size)
    except UnicodeEncodeError:
        return False
    return True


cdef bint is_json(value, int levels) except -1:
    """Tell whether a value is of exactly the classes that `json.loads` gives, with up to so many levels."""
    cls = type(value)
    if cls is str:
        return is_unicode(value)
    if cls is not list and cls is not dict:
        return cls is int or cls is float or cls is bool or value is None
    if not levels:
        return False
    if cls is list:
        for item in <list>value:
            if not is_json(item, levels - 1):
                return False
        return True
    for key, item in (<dict>value).items():
        if not (type(key) is str and is_unicode(key) and is_json(item, levels - 1)):
            return False
    return True


cdef class JsonForm(Form):
    cdef int levels

    def __init__(self, int levels):
        self.levels = levels

    cpdef bint holds(self, value) except -1:
        return is_json(value, self.levels)


cdef class ObjectForm(Form):
    cdef dict declared
    cdef tuple required
    cdef Form others

    def __init__(self, declared, required, Form others):
        self.declared = dict(declared)
        self.required = tuple(required)
        self.others = others

    cpdef bint holds(self, value) except -1:
        cdef Form form
        if type(value) is not dict:
            return False
        for key in self.required:
            if key not in <dict>value:
                return False
        for key, item in (<dict>value).items():
            if not (type(key) is str and is_unicode(key)):
                return False
            form = self.declared.get(key, self.others)
            if not form.holds(item):
                return False
        return True


cdef class Packing:
    cdef Form form
    cdef object pack
    cdef object otherwise
    cdef Py_ssize_t longest

    def __init__(self, Form form, pack, otherwise, Py_ssize_t longest):
        self.form = form
        self.pack = pack
        self.otherwise = otherwise
        self.longest = longest

    def __call__(self, value):
        cdef bytes data = None
        if self.form.holds(value):
            data = self.pack(value)
        if data is None or len(data) > self.longest:
            return self.otherwise(value)
        return data
