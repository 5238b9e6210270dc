"""`struct.unpack`, whose format says what its result holds. Python computes it."""

import struct

from mapred.compiler.bounds import Bounds
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.library.overloads import exact_errors, native
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.types import SCALARS, RecordType, int_type
from mapred.compiler.values import UNKNOWN, Value

_UNSIGNED_WORDS = frozenset("QLNP")
"""The letters of a format that may stand for an unsigned int of 64 bits."""


@exact_errors
@native(struct.unpack, str, bytes)
def _unpacked(e: Emitter, layout: Value, data: Value) -> Value:
    if layout.known is UNKNOWN:
        raise Unsupported("the format of unpack is computed", "make it a constant")
    try:
        sample = struct.unpack(layout.known, bytes(struct.calcsize(layout.known)))
    except struct.error:
        e.raises()

    bits = 64 if _UNSIGNED_WORDS & set(layout.known) else 63
    whole = int_type(Bounds.of_bits(bits, signed=True))
    fields = tuple(whole if type(each) is int else SCALARS[type(each)] for each in sample)
    return python_call(e, RecordType(tuple, fields), struct.unpack, layout, data)
