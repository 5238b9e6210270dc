"""Exact decimals. A column holds each value times ten to its scale, as a 128-bit integer, as Arrow does."""

from dataclasses import dataclass
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation, localcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Bools, Column, Primitive, array_of
from mapred.errors import UsageError
from mapred.kernels import aggregate, decoders
from mapred.kernels.builders import Builder, DecimalBuilder
from mapred.types.datatype import DataType

MOST_DIGITS = 38
INT128 = np.dtype("V16")
_EXACT = Context(prec=MOST_DIGITS, traps=[Inexact, InvalidOperation])


@dataclass(frozen=True)
class Digits:
    """Gives a Decimal its size, which every Decimal in a record must declare.

    A value with more digits, before or after the point, is refused and never rounded.

    Args:
        precision: how many digits there are in all, from 1 to 38.
        scale: how many of those follow the point.

    Example:
        class Sale(NamedTuple):
            price: Annotated[Decimal, Digits(15, 2)]  # up to 9999999999999.99
    """

    precision: int
    scale: int

    def __post_init__(self) -> None:
        are_ints = type(self.precision) is int and type(self.scale) is int
        if not (are_ints and 0 < self.precision <= MOST_DIGITS and 0 <= self.scale <= self.precision):
            raise UsageError(f"{self} needs from 1 to {MOST_DIGITS} digits in all, and then how many follow the point")

    def __repr__(self) -> str:
        return f"Digits({self.precision!r}, {self.scale!r})"


class DecimalType(DataType):
    """`Annotated[Decimal, Digits(precision, scale)]`. A value's plain form is the 16 bytes of its row."""

    def __init__(self, digits: Digits) -> None:
        self.name = f"Annotated[Decimal, {digits}]"
        self.precision = digits.precision
        self.scale = digits.scale
        self._whole_digits = self.precision - self.scale
        self._unit = Decimal((0, (1,), -self.scale))  # 0.01, for a scale of 2

    def plain(self, value: Any) -> bytes:
        if type(value) is not Decimal:
            if isinstance(value, float):
                raise self.type_error(value, ", which is a float and so not exact; use Decimal(str(x))")
            if not isinstance(value, Decimal | int | np.integer) or isinstance(value, np.timedelta64):
                raise self.type_error(value)
            value = Decimal(value) if isinstance(value, Decimal) else Decimal(int(value))

        if not value.is_finite():
            raise self.type_error(value, ", which is not a finite number")
        if value and value.adjusted() >= self._whole_digits:
            why = f", which has over {self._whole_digits} digits before the point; declare more"
            raise self.range_error(value, why)

        try:
            unscaled = int(value.quantize(self._unit, context=_EXACT).scaleb(self.scale, _EXACT))
        except DecimalException:
            remedy = "round it with quantize, or declare more"
            raise self.type_error(value, f", which has over {self.scale} digits after the point; {remedy}") from None
        return unscaled.to_bytes(INT128.itemsize, "little", signed=True)

    def restore(self, plain: bytes) -> Decimal:
        return Decimal(int.from_bytes(plain, "little", signed=True)).scaleb(-self.scale, _EXACT)

    def builder(self) -> Builder:
        return DecimalBuilder(self.precision, self.scale, self.plain)

    def column(self, buffers: Any) -> Column:
        return Primitive(buffers.view(INT128))

    def decode(self, column: Column) -> list[Any]:
        with localcontext(_EXACT):
            return decoders.decimals(array_of(column).tobytes(), self._unit)

    def holds(self, column: Column) -> Bools:
        """Mark the rows that have no more digits than this type declares."""
        assert isinstance(column, Primitive)
        return aggregate.within_digits(column.data, self.precision)

    def to_floats(self, column: Column) -> NDArray[np.float64]:
        """Give a column's values, rounded to floats."""
        low, high = halves(column)
        # Taken as signed, the low half of a small negative number is not rounded. The high half makes up for its sign.
        signed_low = low.view(np.int64)
        floats: NDArray[np.float64] = ((high + (signed_low < 0)) * 2.0**64 + signed_low) / 10.0**self.scale
        return floats

    def cast(self, source: DataType, column: Column) -> Column:
        differs_only_in_precision = self != source and isinstance(source, DecimalType) and source.scale == self.scale
        if differs_only_in_precision and self.holds(column).all():
            return column
        return super().cast(source, column)


def halves(column: Column) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Give the low and the high 64 bits of each 128-bit integer."""
    assert isinstance(column, Primitive)
    words = column.data.view(np.uint64)
    return words[::2], words[1::2].view(np.int64)


def to_limbs(column: Column) -> NDArray[np.int64]:
    """Split each 128-bit integer into four limbs of 32 bits, from the lowest. Limbs can be added up without a carry."""
    assert isinstance(column, Primitive)
    limbs = column.data.view(np.uint32).reshape(-1, 4).astype(np.int64)
    limbs[:, 3] = limbs[:, 3].astype(np.int32)  # The highest limb holds the sign.
    return limbs
