"""Booleans and numbers: one numpy scalar each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Primitive, array_of
from mapred.errors import BadValue
from mapred.kernels.builders import Builder, PrimitiveBuilder
from mapred.types.casts import cast, past_the_range
from mapred.types.datatype import DataType

_MOST_FLOAT_BITS = 1023  # A longer integer may overflow a float.
_NOT_EXACT = ", which a float cannot hold exactly"


class ScalarType(DataType):
    """A type that is stored as one number: what `plain` gives for it."""

    fixed = True
    _trusted: type | None = None
    """The class whose values the builder may copy without a check by `plain`, if the dtype has 8 bytes."""

    def __init__(self, name: str, dtype: Any, *, native: bool = True) -> None:
        self.name = name
        self.dtype = np.dtype(dtype)
        self._native = native  # Values come back as Python's types, not numpy's.
        self.comes_back_plain = native

    def builder(self) -> Builder:
        trusted = self._trusted if self.dtype.itemsize == 8 else None
        return PrimitiveBuilder(trusted, self.plain)

    def column(self, buffers: Any) -> Column:
        built_as = np.float64 if self.dtype.kind == "f" else np.int64  # The builder gives every number 8 bytes.
        return Primitive(buffers.view(built_as).astype(self.dtype, copy=False))

    def decode(self, column: Column) -> list[Any]:
        array = array_of(column)
        if column.constant and len(array) > 1:
            return self.decode(column[:1]) * len(array)
        values: list[Any] = array.tolist() if self._native else list(array)
        return values

    def restore(self, plain: Any) -> Any:
        return plain if self._native else self.dtype.type(plain)

    def from_array(self, array: NDArray[Any]) -> Column:
        if array.ndim != 1:
            raise BadValue(f"expected one {self.name} in each row, got an array of shape {array.shape}")
        if array.dtype.kind == "O":
            return self.encode(array)
        return Primitive(cast(array, self.dtype, self.name))

    def to_array(self, column: Column) -> NDArray[Any]:
        return array_of(column)

    def cast(self, source: DataType, column: Column) -> Column:
        if source is not self and isinstance(source, ScalarType):
            return self.from_array(array_of(column))
        return super().cast(source, column)


class BooleanType(ScalarType):
    """`bool` or `np.bool_`. It takes no other value, not even 0 or 1."""

    def plain(self, value: Any) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise self.type_error(value)
        return bool(value)


class TruthType(BooleanType):
    """The result of a filter: any value, taken as `if` takes it."""

    def plain(self, value: Any) -> bool:
        return bool(value)

    def builder(self) -> Builder:
        return PrimitiveBuilder(trusted=bool, check=bool)


class IntegerType(ScalarType):
    """`int` or a numpy integer, whose values lie from `least` to `most`."""

    def __init__(self, name: str, dtype: Any, *, native: bool = True) -> None:
        super().__init__(name, dtype, native=native)
        self.least = int(np.iinfo(dtype).min)
        self.most = int(np.iinfo(dtype).max)
        is_signed = self.least < 0
        self._trusted = int if is_signed else None

    def plain(self, value: Any) -> int:
        if type(value) is not int:
            if not isinstance(value, int | np.integer | np.bool_) or isinstance(value, np.timedelta64):
                raise self.type_error(value)
            value = int(value)
        if not self.least <= value <= self.most:
            raise self.range_error(value, past_the_range(value, self.dtype))
        return int(value)


class FloatType(ScalarType):
    """`float` or a numpy float. It takes an integer only if a 64-bit float holds that exactly."""

    _trusted = float

    def plain(self, value: Any) -> float:
        if isinstance(value, float | np.floating):
            real = float(value)
        else:
            if not isinstance(value, int | np.integer | np.bool_) or isinstance(value, np.timedelta64):
                raise self.type_error(value)
            whole = int(value)
            if whole.bit_length() > _MOST_FLOAT_BITS:
                raise self.type_error(value, _NOT_EXACT)
            real = float(value)
            if real != whole:
                raise self.type_error(value, _NOT_EXACT)

        if self.dtype.itemsize == 8:
            return real
        return float(cast(np.array([real]), self.dtype, self.name)[0])


BOOL = BooleanType("bool", np.bool_)
INT = IntegerType("int", np.int64)
FLOAT = FloatType("float", np.float64)
TRUTH = TruthType("bool", np.bool_)
