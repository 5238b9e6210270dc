"""The hash functions of hashlib, xxhash and zlib. A hash object is its algorithm, its options and its data so far.

The usual ones are called in the very libraries that Python's modules are linked with. Python computes the rest, and
any whose library does not show its functions.
"""

import ctypes
import hashlib
import operator
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import xxhash

from mapred.compiler.bounds import Bounds
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.library.integers import within
from mapred.compiler.library.list_memory import WORD_BYTES
from mapred.compiler.library.overloads import ANY_KEYWORDS, INTEGER, PLAIN, inline, native, overloads_of, unwrap
from mapred.compiler.library.python_calls import python_call, require_plain_data
from mapred.compiler.library.text import TEXT, size_in_bytes
from mapred.compiler.types import BYTES, INT, STR, Static, Wrapper, int_type
from mapred.compiler.values import UNKNOWN, Value, record, static

_OF_HASHLIB = "md5 sha1 sha224 sha256 sha384 sha512 sha3_224 sha3_256 sha3_384 sha3_512 blake2b blake2s"
_OF_XXHASH = {"xxh32": "XXH32", "xxh64": "XXH64", "xxh3_64": "XXH3_64bits_withSeed", "xxh3_128": None}
"""Each algorithm's function in C, if that gives one word."""
_OPTIONS_THAT_MAY_VARY = {"seed", "key", "salt", "person"}
_NAMES_FOR_DATA = {"data", "string", "input"}
_LARGEST_CHECKSUMMED = 2**31  # bytes, as zlib counts them in 32 bits


@cache
def _library(module: str) -> ctypes.CDLL:
    """Open an extension module, in which the functions of the libraries that it needs are found too."""
    return ctypes.CDLL(getattr(sys.modules.get(module), "__file__", None))


def _address(module: str, name: str | None) -> int | None:
    """Give the address of a C function that an extension module has or is linked with, or None if there is none."""
    if not name:
        return None
    function = getattr(_library(module), name, None)
    return ctypes.cast(function, ctypes.c_void_p).value if function else None


def _call(e: Emitter, address: int, *arguments: Word | int) -> Word:
    """Write a call of the C function at an address."""
    return e.code.call_at(e.address(None, address), *arguments)


@dataclass(frozen=True)
class _Algorithm:
    """What is known of a hash object while compiling."""

    constructor: Callable[..., Any]
    keywords: tuple[str, ...]
    """The names of its options."""
    name: str
    size: int
    """The bytes of a digest."""

    def of(self, method: str, data: bytes, options: tuple[Any, ...]) -> Any:
        """Hash some data in Python, and give the result of a method such as `digest`."""
        named = dict(zip(self.keywords, options, strict=True))
        hasher = self.constructor(data, **named)
        return getattr(hasher, method)()


_algorithm = cache(_Algorithm)  # Each pass must find the same object.


def _new(constructor: Any, e: Emitter, data: Value | None = None, /, *seed: Value, **options: Value) -> Value:
    """Make a hash object, which is held as its algorithm, a tuple of its options, and a list that holds its data."""
    if seed:
        options["seed"] = seed[0]
    data = data or e.constant(b"")
    if data.type is not BYTES or len(seed) > 1:
        return _of_other_data(constructor, e, data, *seed[1:], **options)

    require_plain_data(e, constructor, *options.values())
    known = {name: each.known for name, each in options.items() if each.known is not UNKNOWN}
    computed = options.keys() - known.keys()
    if computed - _OPTIONS_THAT_MAY_VARY or options.keys() & _NAMES_FOR_DATA:
        raise Unsupported("these arguments of a hash are not compiled", "pass its data by position, and constants")
    try:
        sample = constructor(**known)
    except (TypeError, ValueError, OverflowError):
        e.raises()
    if "seed" in computed and options["seed"].type.python is int and hasattr(sample, "seed"):
        seed_bits = min(64, 8 * sample.digest_size)
        options["seed"] = within(e, options["seed"], Bounds.of_bits(seed_bits))
    elif computed:
        python_call(e, int, lambda **named: constructor(**named).digest_size, **options)  # It may refuse them.

    algorithm = _algorithm(constructor, tuple(options), sample.name.lower(), sample.digest_size)
    parts = e.call(list)
    e.call(list.append, parts, data)
    state = record([static(algorithm), record(list(options.values())), parts])
    return Value(Wrapper(type(sample), state.type), state.words)


def _of_other_data(constructor: Any, e: Emitter, data: Value, /, *others: Value, **options: Value) -> Value:
    """Make a hash object of a str, if the constructor takes one. For any other such call, Python raises."""
    if data.type is STR and not others and _takes_text(constructor):
        return _new(constructor, e, Value(BYTES, data.words), **options)
    e.raises()


def _takes_text(constructor: Any) -> bool:
    """Whether a hash's constructor takes a str. Before version 4, xxhash takes one for its UTF-8."""
    try:
        constructor("")
    except TypeError:
        return False
    return True


def _named(e: Emitter, name: Value, /, *data: Value, **options: Value) -> Value:
    """Define `hashlib.new`, for a constant name."""
    if name.known not in _OF_HASHLIB.split():
        raise Unsupported("the name of this hash is not a usual constant", "call hashlib.sha256 or the like")
    return _new(getattr(hashlib, name.known), e, *data, **options)


def _update(hasher: Any, data: Any) -> None:
    _, _, parts = unwrap(hasher)
    parts[0] += data


class _HasherState(NamedTuple):
    """What a hash object holds."""

    algorithm: _Algorithm
    options: Value
    data: Value
    """All the bytes that it has been given so far."""


def _state_of(e: Emitter, hasher: Value) -> _HasherState:
    algorithm, options, parts = hasher.inner.fields
    if not isinstance(algorithm.type, Static):
        raise Unsupported("the hash may have one of several algorithms", "take its digest where it is made")
    return _HasherState(algorithm.type.target, options, data=e.call(operator.getitem, parts, 0))


def _in_python(e: Emitter, result: Any, method: str, hasher: Value) -> Value:
    """Have Python hash the object's data, and call the method of this name."""
    algorithm, options, data = _state_of(e, hasher)
    return python_call(e, result, partial(algorithm.of, method), data, options)


def _int_digest(e: Emitter, hasher: Value) -> Value:
    """Define `intdigest` of an xxhash object."""
    algorithm, options, data = _state_of(e, hasher)
    limits = Bounds.of_bits(8 * algorithm.size)
    function = _address("xxhash._xxhash", _OF_XXHASH.get(algorithm.name))
    seed = options.fields[0] if options.fields else e.constant(0)
    if function is None or seed.type.python is not int:
        return _in_python(e, int_type(limits), "intdigest", hasher)

    seed_word = within(e, seed, limits).words[-1]
    digest = _call(e, function, *data.words, seed_word)
    if algorithm.size == 4:  # XXH32 leaves the high half of the word undefined.
        return e.ranges.note(e.value(INT, digest & limits.most), limits)
    return e.value(int_type(limits), 0, digest)


def _digest(e: Emitter, hasher: Value) -> Value:
    """Define `digest`: through xxHash or OpenSSL where those serve, and else in Python."""
    algorithm, _, data = _state_of(e, hasher)
    if _OF_XXHASH.get(algorithm.name):
        return _xxhash_digest(e, hasher, algorithm.size)
    has_no_options = set(algorithm.keywords) <= {"usedforsecurity"}
    openssl = _openssl(algorithm.name) if has_no_options else None
    if openssl:
        return _openssl_digest(e, openssl, data, algorithm.size)
    return e.value(BYTES, _in_python(e, bytes, "digest", hasher).word, algorithm.size)


def _xxhash_digest(e: Emitter, hasher: Value, size: int) -> Value:
    """Give the lowest `size` bytes of the int digest, in big-endian order."""
    digest = e.routine("allocate", 1, WORD_BYTES)
    number = _int_digest(e, hasher).words[-1]
    digest[0] = Word(e.code, e.code.call("llvm.bswap.i64", "i64", f"i64 {number}"))
    return e.value(BYTES, digest + (WORD_BYTES - size), size)


@dataclass(frozen=True)
class _OpenSSL:
    """The addresses of an EVP_MD and of an EVP_MD_CTX for it. Compiled code holds the GIL, so one of each serves."""

    method: int
    context: int


@cache
def _openssl(name: str) -> _OpenSSL | None:
    """Give OpenSSL's objects for an algorithm, or None if it cannot be called directly."""
    if not (name.startswith(("md5", "sha")) and _address("_hashlib", "EVP_MD_fetch")):
        return None
    library = _library("_hashlib")
    library.EVP_MD_fetch.restype = ctypes.c_void_p
    library.EVP_MD_CTX_new.restype = ctypes.c_void_p
    method = library.EVP_MD_fetch(None, name.replace("_", "-").encode(), None)
    return _OpenSSL(method, library.EVP_MD_CTX_new()) if method else None


def _openssl_digest(e: Emitter, openssl: _OpenSSL, data: Value, size: int) -> Value:
    """Write the calls of OpenSSL that hash some data into a digest of `size` bytes."""
    digest = e.routine("allocate", 1, size)
    context = e.address(None, openssl.context)

    def succeed(function: str, *arguments: Word | int) -> None:
        address = _address("_hashlib", function) or 0
        e.guard(_call(e, address, context, *arguments) & 1)

    succeed("EVP_DigestInit_ex", e.address(None, openssl.method), 0)
    succeed("EVP_DigestUpdate", *data.words)
    succeed("EVP_DigestFinal_ex", digest, 0)
    return e.value(BYTES, digest, size)


def _hex_digest(e: Emitter, hasher: Value) -> Value:
    return e.call(bytes.hex, _digest(e, hasher))


_METHODS = {"digest": _digest, "hexdigest": _hex_digest, "intdigest": _int_digest}


def _at_once(constructor: Any, method: Any, e: Emitter, data: Value, /, *seed: Value, **options: Value) -> Value:
    """Define a function such as `xxhash.xxh64_digest`, which makes a hash object and calls one method."""
    result: Value = method(e, _new(constructor, e, data, *seed, **options))
    return result


def _register(constructor: Any) -> None:
    """Register a hash's constructor, and the methods of the class of its objects."""
    native(constructor, TEXT, PLAIN, keywords=ANY_KEYWORDS)(partial(_new, constructor))
    native(constructor)(lambda e: _new(constructor, e))

    sample = constructor() if constructor.__module__ == "xxhash" else constructor(usedforsecurity=False)
    cls = type(sample)
    if overloads_of(cls.update):  # Several algorithms share a class.
        return
    inline(cls.update, cls, bytes)(_update)
    for name, definition in _METHODS.items():
        if hasattr(cls, name):
            native(getattr(cls, name), cls)(definition)


for _name in _OF_HASHLIB.split():
    _register(getattr(hashlib, _name))
native(hashlib.new, str, TEXT, keywords=ANY_KEYWORDS)(_named)
for _name in _OF_XXHASH:
    _register(getattr(xxhash, _name))
    for _method in _METHODS:
        _definition = partial(_at_once, getattr(xxhash, _name), _METHODS[_method])
        native(getattr(xxhash, f"{_name}_{_method}"), TEXT, INTEGER, keywords=ANY_KEYWORDS)(_definition)


def _checksum(function: Any, first: int, e: Emitter, data: Value, value: Value | None = None) -> Value:
    """Define `zlib.crc32` or `zlib.adler32`. It continues from `value`, whose default is `first`."""
    address = _address("zlib", function.__name__)
    limits = Bounds.of_bits(32)
    start = within(e, value or e.constant(first), limits)  # Python 3.15 warns of any other.
    if address is None:
        return python_call(e, int, function, data, start)

    size = size_in_bytes(data)
    e.guard(size < _LARGEST_CHECKSUMMED)
    buffer = size.select(data.word, e.constant(b"").word)  # zlib starts anew if it is given NULL.
    checksum = _call(e, address, start.word, buffer, size)
    return e.ranges.note(e.value(INT, checksum & limits.most), limits)


for _function, _first in (zlib.crc32, 0), (zlib.adler32, 1):
    native(_function, bytes, int)(partial(_checksum, _function, _first))


@native(hash, (str, bytes, *INTEGER, tuple))
def _builtin_hash(e: Emitter, value: Value) -> Value:
    if not all(each.python in (str, bytes, int, bool, tuple) for each in value.type.walk()):
        raise Unsupported(f"the hash of a {value.type} is not compiled", "hash text or ints")
    return python_call(e, int, hash, value)
