"""Taking numpy arrays as another dtype, only where no value changes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.errors import BadValue, brief

EXACT_FLOATS = 2**53
"""A float holds every integer up to this."""
_SOURCES = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc", "M": "M", "m": "m"}
"""For each kind of dtype, in numpy's letters, the kinds that may be cast to it."""
_NO_FIXED_LENGTH = ("Y", "M", "generic")  # units of timedelta64: years, months, and none at all


def cast(array: NDArray[Any], dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Convert an array to another dtype, or raise BadValue if a value would change. Only a narrower float may round.

    `name` is what the error calls the wanted type.
    """
    if array.dtype.kind == "b":  # A view of other bytes may hold a True that is not 1, which would be another key.
        array = np.asarray(array.view(np.uint8) != 0)
    if array.dtype == dtype:
        return array
    if not array.size:
        return np.empty(array.shape, dtype)

    if array.dtype.kind not in _SOURCES[dtype.kind]:
        raise BadValue(f"expected {name}, got {_first(array)} of dtype {array.dtype}")
    if dtype.kind == "m" and np.datetime_data(array.dtype)[0] in _NO_FIXED_LENGTH and not np.isnat(array).all():
        raise BadValue(f"expected {name}, got {_first(array)}, which has no fixed length; give it in days or less")

    try:
        with np.errstate(all="ignore"):
            result = array.astype(dtype)
            changed = _changed(array, result)
    except OverflowError:
        raise BadValue(f"expected {name}, got values of dtype {array.dtype} that it cannot hold") from None
    if changed.any():
        first = array[changed][0]
        remedy = f"; declare it as {_type_that_holds(int(first))}" if dtype.kind in "iu" else ""
        raise BadValue(f"expected {name}, got {first}, which {name} cannot hold{remedy}")
    return result


def _changed(array: NDArray[Any], result: NDArray[Any]) -> Any:
    """Mark the elements that a cast from `array` to `result` has changed. A float counts only if it overflowed."""
    if array.dtype.kind in "fc":
        return np.isinf(result) & ~np.isinf(array)
    if result.dtype.kind in "iu":
        return result != array
    return (result.real.astype(array.dtype) != array) & (array == array)  # NaT stays NaT.


def _first(array: NDArray[Any]) -> str:
    """Show an array's first element, for a message."""
    first = array.reshape(-1)[:1]
    if array.dtype.kind in "mM":
        return brief(first[0])
    return brief(first.tolist()[0])


def require_plain(value: object, name: str) -> None:
    """Refuse an array, or a list that holds one, whose class adds a meaning: a mask, a unit or algebra."""
    if isinstance(value, list | tuple):
        for item in value:
            require_plain(item, name)
    elif isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        if isinstance(value, np.ma.MaskedArray):
            lost = "mask"
            remedy = ".filled(x) or .compressed()"
        else:
            lost = "class"
            remedy = "np.asarray(x)"
        raise BadValue(f"expected {name}, got a {type(value).__name__}, whose {lost} would be lost; use {remedy}")


def past_the_range(number: float, dtype: np.dtype[Any]) -> str:
    """Give the end of a message about a whole number that an integer type cannot hold."""
    return f", which is past the range of {dtype}; declare it as {_type_that_holds(number)}"


def _type_that_holds(number: float) -> str:
    """Name a type that can hold a whole number, for a message."""
    if -(2**63) <= number < 2**63:
        return "int"
    if 0 <= number < 2**64:
        return "np.uint64"
    return "str, or as a Decimal with up to 38 Digits"
