"""numpy arrays of a declared shape, which lie in a column as one array with a further axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Primitive, array_of, require_shape
from mapred.errors import BadValue, UsageError
from mapred.kernels.builders import BinaryBuilder, Builder
from mapred.types.casts import EXACT_FLOATS, cast, require_plain
from mapred.types.datatype import LONGEST_VALUE, DataType


class Shape:
    """Gives an array type a fixed shape, so that a whole column of it is one numpy array.

    Each argument is the size of one dimension, a positive int. One of them may be None, for a size that is the same
    throughout a dataset but known only at run time.

    Example:
        class Particle(NamedTuple):
            position: Annotated[NDArray[np.float64], Shape(3)]
            track: Annotated[NDArray[np.float64], Shape(None, 3)]
    """

    def __init__(self, *dims: int | None) -> None:
        are_sizes = all(size is None or (type(size) is int and size > 0) for size in dims)
        if not dims or dims.count(None) > 1 or not are_sizes:
            raise UsageError(f"Shape{dims} needs positive sizes, of which at most one is None")
        self.dims = dims

    def __repr__(self) -> str:
        return f"Shape({', '.join(map(str, self.dims))})"


class FixedArrayType(DataType):
    """Arrays of one shape. With no dimensions, it is a numpy scalar that is complex, a time or a length of time."""

    fixed = True

    def __init__(self, dtype: np.dtype[Any], dims: tuple[int | None, ...]) -> None:
        self.dtype = dtype
        self.dims = dims
        scalar = f"np.{dtype.type.__name__}"
        self.name = f"Annotated[NDArray[{scalar}], {Shape(*dims)}]" if dims else scalar

    def compatible(self, other: DataType) -> bool:
        return isinstance(other, FixedArrayType) and self.dtype == other.dtype and self._allows(other.dims)

    def _allows(self, shape: tuple[int | None, ...]) -> bool:
        """Tell whether a shape matches the declared one. A size of None, on either side, matches any."""
        return len(shape) == len(self.dims) and all(
            declared is None or size is None or declared == size
            for declared, size in zip(self.dims, shape, strict=True)
        )

    def _checked(self, value: Any) -> NDArray[Any]:
        """Give a value as an array of this type's dtype. Raises BadValue if its shape or an element does not fit."""
        require_plain(value, self.name)
        try:
            array = np.asarray(value)
        except ValueError:
            raise self.type_error(value) from None
        if not self._allows(array.shape) or not 0 < array.nbytes <= LONGEST_VALUE:
            raise self.type_error(value, f" of shape {array.shape}")
        if isinstance(value, list | tuple) and array.dtype.kind in "fc" and (abs(array) >= EXACT_FLOATS).any():
            exact = np.asarray(value, object)  # Among floats, numpy rounds a long integer.
            was_rounded = (exact != array.astype(object)) & (array == array)  # A NaN differs even from itself.
            if was_rounded.any():
                raise self.type_error(value, ", which holds an integer that a float cannot hold exactly")
        return cast(array, self.dtype, self.name)

    def builder(self) -> Builder:
        return BinaryBuilder(text=False, convert=lambda value: self._checked(value).tobytes(), longest=LONGEST_VALUE)

    def column(self, buffers: Any) -> Column:
        data, spans = buffers
        if not len(spans):
            sizes = [size or 0 for size in self.dims]
            return Primitive(np.empty((0, *sizes), self.dtype))

        # All rows must have one shape, so compare the first with one of another length, if there is any.
        lengths = spans[:, 1] - spans[:, 0]
        other_row = (lengths != lengths[0]).argmax()
        first, other = (self.restore(data[start:stop]) for start, stop in spans[[0, other_row]])
        require_shape(first.shape, other.shape)
        return Primitive(data.view(self.dtype).reshape(len(spans), *first.shape))

    def decode(self, column: Column) -> list[Any]:
        return list(array_of(column).copy())

    def plain(self, value: Any) -> bytes:
        return self._checked(value).tobytes()

    def restore(self, plain: Any) -> Any:
        shape = [size or -1 for size in self.dims]
        array = np.frombuffer(plain, self.dtype).reshape(shape).copy()
        return array[()]  # With no dimensions, this gives a scalar.

    def from_array(self, array: NDArray[Any]) -> Column:
        if not len(array):
            if self._allows(array.shape[1:]):
                return Primitive(array.astype(self.dtype))
            return self.empty()
        if not self._allows(array.shape[1:]) or not array.size:
            raise BadValue(f"expected {self.name} in each row, got rows of shape {array.shape[1:]}")
        return Primitive(cast(array, self.dtype, self.name))

    def to_array(self, column: Column) -> NDArray[Any]:
        return array_of(column)

    def cast(self, source: DataType, column: Column) -> Column:
        if isinstance(source, FixedArrayType):
            return self.from_array(array_of(column))
        return super().cast(source, column)
