"""Checking the arguments of the API's methods, and saying what to write instead."""

import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from numbers import Real
from typing import Any, SupportsIndex, TypeGuard, cast, get_origin

from mapred.errors import UsageError, brief
from mapred.io.urls import public_name
from mapred.types.annotations import datatype_for
from mapred.types.datatype import DataType
from mapred.types.keys import KeyEncoder
from mapred.udf.functions import Function

# What stands in for the methods of Spark's RDDs whose names are no guide.
_INSTEAD = {
    "aggregatebykey": "reduce, with @reducer(combinable=True, merge=...)",
    "combinebykey": "reduce, with @reducer(combinable=True, merge=...)",
    "countbykey": "reduce(reducers.count)",
    "flatmap": "map, with a @mapper that yields",
    "groupby": "key_by and then reduce",
    "groupbykey": "reduce, with a @reducer that takes a list of values",
    "mappartitions": "map, with a @mapper that takes a Batch",
    "mapvalues": "map(lambda pair: (pair[0], f(pair[1])), tuple[K, U])",
    "randomsplit": "split(weights, seed=1)",
    "reducebykey": "reduce, with one of mapred.reducers or @reducer(combinable=True)",
    "saveastextfile": "write",
    "zipwithindex": "enumerate, which gives (position, record)",
}


def no_such_method(name: str) -> str:
    """Word the error for an attribute that a Dataset lacks, with our method if the name is one of Spark's."""
    message = f"'Dataset' object has no attribute {name!r}"
    instead = _INSTEAD.get(name.replace("_", "").lower())
    if instead:
        message += f"; use {instead}"
    return message


def result_type(method: str, t: object, *, key: bool = False) -> DataType:
    """Check the type that follows a plain function in a call of this method. With `key`, it must be fit for a key."""
    if t is None:
        raise UsageError(f"{method} takes a function and then its result's type, as in {method}(f, int)")
    if get_origin(t) in (Iterator, Iterable):
        raise UsageError(f"{method} gives one result for each record; for more or fewer, map a @mapper that yields")
    try:
        datatype = datatype_for(t)
        return KeyEncoder(datatype).datatype if key else datatype
    except UsageError as error:
        raise UsageError(f"{method} takes a function and then its result's type, but {error}") from None


def require_keywords(function: Function[Any], positional: tuple[object, ...]) -> None:
    if positional:
        raise function.signature.error("takes its side inputs by keyword only")


def require_count(n: SupportsIndex, method: str, *, least: int = 0) -> int:
    if not (_is_whole_number(n) and least <= operator.index(n) < 1 << 63):
        limit = f"is at least {least}" if least else "is not negative"
        raise UsageError(f"{method} needs a whole number that {limit}, not {brief(n)}")
    return operator.index(n)


def require_seed(seed: object) -> int:
    if not _is_whole_number(seed):
        raise UsageError(f"a seed is a whole number, as in seed=1, not {brief(seed)}")
    return operator.index(seed)


def require_fraction(fraction: object) -> float:
    if not (_is_number(fraction) and 0 <= float(fraction) <= 1):
        raise UsageError(
            f"sample needs a fraction from 0 to 1, not {brief(fraction)}; for n records, use shuffle(seed=1).take(n)"
        )
    return float(fraction)


def require_weights(weights: object) -> list[float]:
    is_listed = isinstance(weights, Iterable) and not isinstance(weights, Set | Mapping | bytes)
    given = list(cast("Iterable[object]", weights)) if is_listed else []
    found = [float(weight) for weight in given if _is_number(weight) and 0 <= float(weight) < math.inf]
    if len(found) < len(given) or not any(found):
        raise UsageError(
            f"split needs a list of weights that are not negative or all 0, as in [0.8, 0.2], not {brief(weights)}"
        )
    return found


def _is_whole_number(value: object) -> TypeGuard[SupportsIndex]:
    return isinstance(value, SupportsIndex) and not isinstance(value, bool)


def _is_number(value: object) -> TypeGuard[Real]:
    return isinstance(value, Real) and not isinstance(value, bool)


def require_path(name: str, path: object) -> str:
    """Give a path as text, or a URL without its secrets. `name` is the method or the option that was given it."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise UsageError(f"{name} needs a path, as a str or a Path, not {brief(path)}")
    return public_name(text)


def require_inputs(paths: object) -> list[str]:
    """List the paths that `read` was given, which are one alone or several."""
    are_several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
    listed = cast("Iterable[object]", paths) if are_several else [paths]
    names = [require_path("read", path) for path in listed]
    if not names:
        raise UsageError("there is no input; name files, folders or globs")
    return names


def require_names(option: str, names: object) -> tuple[str, ...]:
    """List the names that an option was given, which are one alone or several in order."""
    listed = [names] if isinstance(names, str) else names
    if isinstance(listed, Iterable) and not isinstance(listed, Set):
        found = tuple(listed)
        if all(isinstance(name, str) for name in found):
            return found
    raise UsageError(f"{option} is {brief(names)}, but must be a name or a list of names")
