"""The types of the values in numpy's arrays, which are also those of HDF5."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mapred.io import npy
from mapred.schema import guess
from mapred.schema.guess import FileGuess, Guess

_MOST_COLUMNS = 8  # A row of a wider array is one vector, and no record with a field for each column.
_BY_KIND = {"b": guess.BOOL, "i": guess.INT, "u": guess.INT, "f": guess.FLOAT, "U": guess.STR, "S": Guess("bytes")}
_COARSE_TIMES = {"M": guess.DATETIME, "m": guess.TIMEDELTA}


def of_npy(path: str) -> FileGuess:
    """Guess the type of the rows of a .npy file, from its dtype and its shape."""
    array = npy.outline(path)
    dtype = array.dtype
    if array.ndim == 2 and 1 < array.shape[1] <= _MOST_COLUMNS and not dtype.names:
        return FileGuess(guess.unnamed_record([of_dtype(dtype)] * array.shape[1]))
    row = of_dtype(dtype, array.shape[1:])
    if not row.names:
        row = guess.record({"value": row})
    return FileGuess(row)


def of_dtype(dtype: np.dtype[Any], shape: Sequence[int] = ()) -> Guess:
    """Guess the type of the rows of an array, each of which has this shape."""
    shape = [*shape, *dtype.shape]
    dtype = dtype.base
    if shape and dtype.kind in "biufcmM":
        return guess.array_of(dtype.type.__name__, shape)
    if shape:
        return guess.list_of(of_dtype(dtype, shape[1:]))
    if dtype.names:
        return guess.record({name: of_dtype(dtype[name]) for name in dtype.names})
    if dtype.kind in "mM":
        unit, _ = np.datetime_data(dtype)
        if unit == "ns":
            return Guess(f"np.{dtype.type.__name__}")
        if dtype.kind == "M" and unit in "YMWD":
            return guess.DATE
        return _COARSE_TIMES[dtype.kind]
    if dtype.kind == "c":
        return Guess(f"np.{dtype.name}")
    if dtype.kind == "u" and dtype.itemsize == 8:
        return guess.UINT64
    return _BY_KIND.get(dtype.kind, Guess("bytes"))
