"""Telling a frame from other data, without loading Arrow."""

from collections.abc import Iterator
from typing import Protocol, TypeGuard

import numpy as np

from mapred.columns.column import Column
from mapred.types.datatype import DataType


class Frame(Protocol):
    """A table of pandas, Polars, DuckDB, Arrow or any other library that has the Arrow C stream interface."""

    def __arrow_c_stream__(self) -> object: ...


def is_frame(data: object) -> TypeGuard[Frame]:
    """Tell whether `data` is to be read through Arrow.

    A pandas Series over a numpy array is not, because Arrow would turn its NaNs into nulls. It counts as its items.
    """
    return hasattr(type(data), "__arrow_c_stream__") and not isinstance(getattr(data, "dtype", None), np.dtype)


def columns_of_frame(datatype: DataType, frame: Frame) -> Iterator[Column]:
    """Copy a frame's rows into columns of a type. This loads Arrow."""
    from mapred.batch.arrow.stream import from_stream

    return from_stream(datatype, frame)
