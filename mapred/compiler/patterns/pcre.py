"""The system's PCRE2, which compiles a pattern to machine code."""

import ctypes
import sys
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache

from mapred.kernels.patterns import Program

_FILE = "libpcre2-8.0.dylib" if sys.platform == "darwin" else "libpcre2-8.so.0"
_UTF = 0x80000
_NO_AUTO_POSSESS = 0x4000
_NO_START_OPTIMIZE = 0x10000
_PLAIN_BACKTRACKING = _NO_AUTO_POSSESS | _NO_START_OPTIMIZE
"""The options that turn PCRE2's shortcuts off. It is still fast without them.

With them, version 10.37 misses some matches, such as that of `[Aa]{2,}` in "bbaa".
"""
_JIT_COMPLETE = 1
_CONFIG_VERSION = 11
_OLDEST = (10, 35)  # The tests have not been run on any earlier version.
_SIGNATURES = {
    "pcre2_compile_8": (c_void_p, [c_char_p, c_size_t, c_uint32, POINTER(c_int), POINTER(c_size_t), c_void_p]),
    "pcre2_jit_compile_8": (c_int, [c_void_p, c_uint32]),
    "pcre2_match_data_create_from_pattern_8": (c_void_p, [c_void_p, c_void_p]),
    "pcre2_get_ovector_pointer_8": (c_void_p, [c_void_p]),
    "pcre2_match_data_free_8": (None, [c_void_p]),
    "pcre2_code_free_8": (None, [c_void_p]),
}


@cache
def library() -> ctypes.CDLL | None:
    """Load PCRE2. It gives None if the system has none, or too old a one."""
    try:
        pcre = ctypes.CDLL(_FILE)
    except OSError:
        return None

    version = ctypes.create_string_buffer(64)
    pcre.pcre2_config_8(_CONFIG_VERSION, version)
    major, minor = version.value.split(b".")[:2]
    if (int(major), int(minor[:2])) < _OLDEST:
        return None

    for name, (result, arguments) in _SIGNATURES.items():
        getattr(pcre, name).restype = result
        getattr(pcre, name).argtypes = arguments
    return pcre


def compiled(pcre: ctypes.CDLL, pattern: str, *, is_utf: bool) -> Program | None:
    """Compile a pattern. It gives None if that is too large for PCRE2, or if there is no JIT for this processor."""
    options = _PLAIN_BACKTRACKING
    if is_utf:
        options |= _UTF
    error_code = c_int()
    error_offset = c_size_t()
    code = pcre.pcre2_compile_8(pattern.encode(), len(pattern), options, byref(error_code), byref(error_offset), None)
    if not code:
        return None
    if pcre.pcre2_jit_compile_8(code, _JIT_COMPLETE):
        pcre.pcre2_code_free_8(code)
        return None

    match_data = pcre.pcre2_match_data_create_from_pattern_8(code, None)
    if not match_data:
        raise MemoryError
    entry = ctypes.cast(pcre.pcre2_jit_match_8, c_void_p).value
    offsets = pcre.pcre2_get_ovector_pointer_8(match_data)
    program = Program(entry or 0, code, match_data, offsets)
    weakref.finalize(program, pcre.pcre2_match_data_free_8, match_data).atexit = False
    weakref.finalize(program, pcre.pcre2_code_free_8, code).atexit = False
    return program
