"""Showing quickly that functions are the very same on two ranks, where all that they read is plain data.

One rank's examination of them then holds for the other, which need not load the code that examines. Only an equal
digest means anything.
"""

import marshal
import os
from collections.abc import Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_128

from mapred.metrics.counters import Counter
from mapred.udf.closure import Closure
from mapred.udf.code_names import names_in
from mapred.udf.user_modules import is_users
from mapred.udf.variables import outside_uses_of

_ATOMS = {type(None), bool, int, float, str, bytes}
_MOST_ITEMS = 1 << 14
_MARSHAL_VERSION = 2  # Later versions depend on which objects are shared.
_REVEALING_NAMES = {"environ", "getenv", "random", "globals", "vars", "eval", "exec", "__import__", "modules"}
"""Code that uses one of these names may read things that none of its variables shows."""


class _NotPlain(Exception):
    """A value may differ between ranks in a way that a digest would miss, or is large."""


def plain_digest(closure: Closure) -> str | None:
    """Give a digest of a function and all that it reads, or None if that is not plain.

    Plain are small tables of numbers and text, libraries, and functions that read only those.
    """
    state = xxh3_128(os.fsencode(os.getcwd()))
    try:
        for part in _parts(closure):
            state.update(marshal.dumps(part, _MARSHAL_VERSION))
    except (_NotPlain, RuntimeError):  # A function that is running may change the size of a dict.
        return None
    return state.hexdigest()


def _parts(closure: Closure) -> Iterator[Any]:
    """Yield what goes into the digest: the code, the bound arguments and the variables. It may raise _NotPlain."""
    function = closure.function
    outside = outside_uses_of([function])
    if closure.bindings or closure.borrowed or "random" in outside.packages:
        raise _NotPlain

    for code in outside.codes:
        names = names_in(code)
        if names.imports or not _REVEALING_NAMES.isdisjoint(names.loaded_globals | names.attributes):
            raise _NotPlain
        yield _code(code)

    if type(function) is partial:
        arguments = [*enumerate(function.args), *function.keywords.items()]
        yield [(name, _plain(value)) for name, value in arguments]
        function = function.func
    yield _plain(function)
    for variable in outside.read:
        yield variable.name, _plain(variable.get())


def _plain(value: object) -> object:
    """Give something that `marshal` can take in a value's place, or raise _NotPlain."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind in (list, tuple, dict):
        return _table(value)
    if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.size <= _MOST_ITEMS:
        return value.dtype.str, value.shape, value.tobytes()
    if type(value) is ModuleType and not is_users(value.__name__):
        return "module", value.__name__
    if type(value) is BuiltinFunctionType and type(value.__self__) is ModuleType:
        return "builtin", value.__self__.__name__, value.__name__
    if type(value) is FunctionType and not vars(value) and _is_followed(value):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return "function", _code(value.__code__), list(map(_plain, defaults))
    if kind is Counter:
        return kind.__name__, None
    if isinstance(value, type) and not is_users(value.__module__):
        return "class", value.__module__, value.__qualname__
    raise _NotPlain


def _code(code: CodeType) -> object:
    """Give what sets a code object apart, in a form that `marshal` writes alike on every rank."""
    constants = [_code(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return code.co_filename, code.co_firstlineno, code.co_code, code.co_names, constants


def _is_followed(function: FunctionType) -> bool:
    """Tell whether `outside_uses_of` lists what a function reads, or it holds nothing that could differ."""
    return is_users(function.__globals__.get("__name__", "")) or function.__closure__ is None


def _table(table: object) -> object:
    """Give back a list, a tuple or a dict if it is small and holds only `_ATOMS`, and else raise _NotPlain."""
    assert isinstance(table, list | tuple | dict)
    if len(table) > _MOST_ITEMS:
        raise _NotPlain
    items = [*table, *table.values()] if isinstance(table, dict) else table
    if not _ATOMS.issuperset(map(type, items)):
        raise _NotPlain
    return table
