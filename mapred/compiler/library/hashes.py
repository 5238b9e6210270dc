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
from typing import Any

import xxhash

from mapred.compiler.bounds import Bounds
from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import Word
from mapred.compiler.library.integers import within
from mapred.compiler.library.overloads import INTEGER, PLAIN, Overload, inline, native, overloads_of, register, unwrap
from mapred.compiler.library.python_calls import python_call, require_plain_data
from mapred.compiler.library.text import TEXT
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
    function = name and getattr(_library(module), name, None)
    return ctypes.cast(function, ctypes.c_void_p).value if function else None


def _call(e: Emitter, address: int, *arguments: Word | int) -> Word:
    return e.code.call_at(e.address(None, address), *arguments)


@dataclass(frozen=True)
class _Algorithm:
    constructor: Callable[..., Any]
    keywords: tuple[str, ...]
    """The names of its options."""
    name: str
    size: int
    """The bytes of a digest."""

    def of(self, method: str, data: bytes, options: tuple[Any, ...]) -> Any:
        return getattr(self.constructor(data, **dict(zip(self.keywords, options, strict=True))), method)()


_algorithm = cache(_Algorithm)  # Each pass must find the same object.


def _new(constructor: Any, e: Emitter, data: Value | None = None, /, *seed: Value, **options: Value) -> Value:
    options |= zip(["seed"], seed, strict=False)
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
        options["seed"] = within(e, options["seed"], Bounds.of_bits(min(64, 8 * sample.digest_size)))
    elif computed:
        python_call(e, int, lambda **named: constructor(**named).digest_size, **options)  # It may refuse them.
    algorithm = _algorithm(constructor, tuple(options), sample.name.lower(), sample.digest_size)
    parts = e.call(list)
    e.call(list.append, parts, data)
    state = record([static(algorithm), record(list(options.values())), parts])
    return Value(Wrapper(type(sample), state.type), state.words)


def _of_other_data(constructor: Any, e: Emitter, data: Value, /, *others: Value, **options: Value) -> Value:
    if data.type is STR and not others and _takes_text(constructor):
        return _new(constructor, e, Value(BYTES, data.words), **options)
    e.raises()


def _takes_text(constructor: Any) -> bool:
    """Before version 4, xxhash takes a str for its UTF-8."""
    try:
        constructor("")
    except TypeError:
        return False
    return True


def _named(e: Emitter, name: Value, /, *data: Value, **options: Value) -> Value:
    if name.known not in _OF_HASHLIB.split():
        raise Unsupported("the name of this hash is not a usual constant", "call hashlib.sha256 or the like")
    return _new(getattr(hashlib, name.known), e, *data, **options)


def _update(hasher: Any, data: Any) -> None:
    unwrap(hasher)[2][0] += data


def _parts(e: Emitter, hasher: Value) -> tuple[_Algorithm, Value, Value]:
    algorithm, options, parts = hasher.inner.fields
    if not isinstance(algorithm.type, Static):
        raise Unsupported("the hash may have one of several algorithms", "take its digest where it is made")
    return algorithm.type.target, options, e.call(operator.getitem, parts, 0)


def _in_python(e: Emitter, result: Any, method: str, hasher: Value) -> Value:
    algorithm, options, data = _parts(e, hasher)
    return python_call(e, result, partial(algorithm.of, method), data, options)


def _int_digest(e: Emitter, hasher: Value) -> Value:
    algorithm, options, data = _parts(e, hasher)
    limits = Bounds.of_bits(8 * algorithm.size)
    function = _address("xxhash._xxhash", _OF_XXHASH.get(algorithm.name))
    seed = options.fields[0] if options.fields else e.constant(0)
    if function is None or seed.type.python is not int:
        return _in_python(e, int_type(limits), "intdigest", hasher)
    digest = _call(e, function, *data.words, within(e, seed, limits).words[-1])
    if algorithm.size == 4:
        return e.ranges.note(e.value(INT, digest & limits.most), limits)
    return e.value(int_type(limits), 0, digest)


def _digest(e: Emitter, hasher: Value) -> Value:
    algorithm, _, data = _parts(e, hasher)
    if _OF_XXHASH.get(algorithm.name):
        digest = e.routine("allocate", 1, 8)
        digest[0] = Word(e.code, e.code.call("llvm.bswap.i64", "i64", f"i64 {_int_digest(e, hasher).words[-1]}"))
        return e.value(BYTES, digest + (8 - algorithm.size), algorithm.size)
    openssl = set(algorithm.keywords) <= {"usedforsecurity"} and _openssl(algorithm.name)
    if not openssl:
        return e.value(BYTES, _in_python(e, bytes, "digest", hasher).word, algorithm.size)
    digest = e.routine("allocate", 1, algorithm.size)
    context = e.address(None, openssl.context)

    def succeed(function: str, *arguments: Word | int) -> None:
        e.guard(_call(e, _address("_hashlib", function) or 0, context, *arguments) & 1)

    succeed("EVP_DigestInit_ex", e.address(None, openssl.method), 0)
    succeed("EVP_DigestUpdate", *data.words)
    succeed("EVP_DigestFinal_ex", digest, 0)
    return e.value(BYTES, digest, algorithm.size)


@dataclass(frozen=True)
class _OpenSSL:
    """The addresses of an EVP_MD and of an EVP_MD_CTX for it. Compiled code holds the GIL, so one of each serves."""

    method: int
    context: int


@cache
def _openssl(name: str) -> _OpenSSL | None:
    if not (name.startswith(("md5", "sha")) and _address("_hashlib", "EVP_MD_fetch")):
        return None
    library = _library("_hashlib")
    library.EVP_MD_fetch.restype = library.EVP_MD_CTX_new.restype = ctypes.c_void_p
    method = library.EVP_MD_fetch(None, name.replace("_", "-").encode(), None)
    return _OpenSSL(method, library.EVP_MD_CTX_new()) if method else None


def _hex_digest(e: Emitter, hasher: Value) -> Value:
    return e.call(bytes.hex, _digest(e, hasher))


_METHODS = {"digest": _digest, "hexdigest": _hex_digest, "intdigest": _int_digest}


def _at_once(constructor: Any, method: Any, e: Emitter, data: Value, /, *seed: Value, **options: Value) -> Value:
    result: Value = method(e, _new(constructor, e, data, *seed, **options))
    return result


def _register(constructor: Any) -> None:
    register(constructor, Overload(partial(_new, constructor), True, (TEXT, PLAIN), None))
    native(constructor)(lambda e: _new(constructor, e))
    cls = type(constructor(usedforsecurity=False) if constructor.__module__ != "xxhash" else constructor())
    if not overloads_of(cls.update):
        inline(cls.update, cls, bytes)(_update)
        for name in filter(partial(hasattr, cls), _METHODS):
            native(getattr(cls, name), cls)(_METHODS[name])


for _name in _OF_HASHLIB.split():
    _register(getattr(hashlib, _name))
register(hashlib.new, Overload(_named, True, (str, TEXT), None))
for _name in _OF_XXHASH:
    _register(getattr(xxhash, _name))
    for _method in _METHODS:
        _definition = partial(_at_once, getattr(xxhash, _name), _METHODS[_method])
        register(getattr(xxhash, f"{_name}_{_method}"), Overload(_definition, True, (TEXT, INTEGER), None))


def _checksum(function: Any, first: int, e: Emitter, data: Value, value: Value | None = None) -> Value:
    address = _address("zlib", function.__name__)
    limits = Bounds.of_bits(32)
    start = within(e, value or e.constant(first), limits)  # Python 3.15 warns of any other.
    if address is None:
        return python_call(e, int, function, data, start)
    e.guard(data.words[1] < _LARGEST_CHECKSUMMED)
    buffer = data.words[1].select(data.word, e.constant(b"").word)  # zlib starts anew if it is given NULL.
    checksum = _call(e, address, start.word, buffer, data.words[1])
    return e.ranges.note(e.value(INT, checksum & limits.most), limits)


for _function, _first in (zlib.crc32, 0), (zlib.adler32, 1):
    native(_function, bytes, int)(partial(_checksum, _function, _first))


@native(hash, (str, bytes, *INTEGER, tuple))
def _builtin_hash(e: Emitter, value: Value) -> Value:
    if not all(each.python in (str, bytes, int, bool, tuple) for each in value.type.walk()):
        raise Unsupported(f"the hash of a {value.type} is not compiled", "hash text or ints")
    return python_call(e, int, hash, value)
