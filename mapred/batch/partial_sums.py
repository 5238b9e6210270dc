"""Partial sums of numbers or of arrays of them, which may pass the range of their type.

A partial sum is a remainder in that type and a carry, and stands for `remainder + carry * unit`. For whole numbers,
durations and decimals, the unit is one more than the type's greatest value. For floats it is 2**64. The carry is 0 just
when the sum fits. A column in which all do has carries of width 0, which take no memory and are not sent.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Column, Primitive, Struct, array_of, fields_of, require_shape
from mapred.columns.group_ids import TaggedValues
from mapred.kernels import aggregate
from mapred.types.arrays import FixedArrayType
from mapred.types.decimals import INT128, DecimalType, to_limbs
from mapred.types.records import StructType
from mapred.types.scalars import ScalarType

NumberType: TypeAlias = ScalarType | FixedArrayType | DecimalType
Matrix: TypeAlias = NDArray[Any]
"""A matrix has a row for each value or key, and a column for each element of an array."""

FLOAT_UNIT = 2.0**64
WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128, "m": np.int64}
"""For each kind of dtype, the one in which the kernels work on it."""
_SLAB_ELEMENTS = 1 << 18
_NARROWEST_SLAB = 16
_LIMB_BITS = 32
_LIMB_MASK = (1 << _LIMB_BITS) - 1
_NAT = np.iinfo(np.int64).min


class _CarryType(FixedArrayType):
    """The type of a partial sum's carries. A row has one for each element of the sum, or none at all."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(np.dtype(dtype), (None,))

    def _checked(self, value: Any) -> NDArray[Any]:
        return np.asarray(value, self.dtype)

    def column(self, buffers: Any) -> Column:
        data, spans = buffers
        width = len(data) // self.dtype.itemsize // max(1, len(spans))
        return Primitive(data.view(self.dtype).reshape(len(spans), width))

    def from_array(self, array: NDArray[Any]) -> Column:
        return Primitive(array)


class PartialSumType(StructType):
    """A partial sum whose total is to be of the type `total`."""

    def __init__(self, total: NumberType) -> None:
        self.total = total
        self.dtype = INT128 if isinstance(total, DecimalType) else total.dtype
        self.is_float = self.dtype.kind in "fc"
        super().__init__([total, _CarryType(np.float64 if self.is_float else np.int64)])

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest total that fits. It is not for floats."""
        if isinstance(self.total, DecimalType):
            return 1 - 10**self.total.precision, 10**self.total.precision - 1
        if self.dtype.kind == "m":
            return _NAT + 1, -(_NAT + 1)
        return int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)

    def exact(self, column: Column) -> Matrix:
        """Give what partial sums of anything but floats stand for, as Python's integers."""
        remainders, carries = map(array_of, fields_of(column))
        integers: Matrix = _integers(_limbs(as_matrix(remainders)))
        if carries.size:
            unit = self.limits[1] + 1
            integers = integers + carries.astype(object) * unit
        return integers


class _Terms(NamedTuple):
    """Values or remainders, with their keys' group ids."""

    group_ids: NDArray[np.int32]
    matrix: Matrix


class _Sums(NamedTuple):
    """The partial sums of some keys. `carries` may be None if all sums fit."""

    remainders: Matrix
    carries: Matrix | None = None


def partial_sums(datatype: PartialSumType, parts: Sequence[TaggedValues], count: int) -> Column:
    """Add up the values of each of `count` keys. They are either plain values or partial sums of this type."""
    terms = []
    carries = []
    shape = None
    for part in parts:
        if isinstance(part.values, Struct):
            remainders, carried = fields_of(part.values)
            if array_of(carried).any():
                carries.append(_Terms(part.group_ids, as_matrix(array_of(carried))))
            part = part._replace(values=remainders)
        array = array_of(part.values)

        if array.size:  # Otherwise it has no rows, or only nulls that do not show the width of a Shape(None).
            if shape is None:
                shape = array.shape[1:]
            require_shape(shape, array.shape[1:])
            if datatype.dtype.kind in "iu":
                part = part.multiplied()
            terms.append(_Terms(part.group_ids, as_matrix(array_of(part.values))))
    if shape is None:
        zeros = np.zeros((count, *array.shape[1:]), datatype.dtype)
        return _column(datatype, _Sums(zeros))
    sums = _in_slabs(datatype, terms, carries, count)
    remainders_in_shape = sums.remainders.view(datatype.dtype).reshape(count, *shape)
    return _column(datatype, _Sums(remainders_in_shape, sums.carries))


def _column(datatype: PartialSumType, sums: _Sums) -> Column:
    """Make the column of some partial sums. If all carries are 0, they get the width 0."""
    carries = sums.carries
    if carries is None or not carries.any():
        carry_dtype = np.float64 if datatype.is_float else np.int64
        carries = np.empty((len(sums.remainders), 0), carry_dtype)
    return Struct(Primitive(sums.remainders), Primitive(carries))


def as_matrix(array: NDArray[Any]) -> Matrix:
    """Flatten each row of an array, whatever its shape. A complex number becomes two real ones."""
    matrix = array.reshape(len(array), prod(array.shape[1:]))
    if array.dtype.kind == "c":
        return np.ascontiguousarray(matrix).view(array.real.dtype)
    return matrix


def slabs(matrix: Matrix, rows: int) -> list[slice]:
    """Cut the columns of a matrix of narrow numbers, so that so many rows of a slab stay small once widened."""
    width = matrix.shape[1]
    if width and matrix.itemsize >= 8:
        return [slice(None)]
    step = max(_NARROWEST_SLAB, _SLAB_ELEMENTS // max(1, rows))
    return [slice(start, start + step) for start in range(0, width, step)]


def _in_slabs(datatype: PartialSumType, terms: list[_Terms], carries: list[_Terms], count: int) -> _Sums:
    """Add up terms and carries by key, a slab of columns at a time."""
    add = _ADDERS.get(datatype.dtype.kind, _add_integers)
    width = terms[0].matrix.shape[1]
    longest_part = max(len(each.matrix) for each in terms)
    cuts = slabs(terms[0].matrix, count + longest_part)
    if len(cuts) == 1:
        return add(datatype, terms, carries, count)

    remainders = np.empty((count, width), _real(datatype.dtype))
    carried = None
    for cut in cuts:
        columns = itemgetter((slice(None), cut))
        sums = add(datatype, list(_each(terms, columns)), list(_each(carries, columns)), count)
        remainders[:, cut] = sums.remainders
        if sums.carries is None:
            continue
        if carried is None:
            carried = np.zeros((count, width), sums.carries.dtype)
        carried[:, cut] = sums.carries
    return _Sums(remainders, carried)


def _add_floats(datatype: PartialSumType, terms: list[_Terms], carries: list[_Terms], count: int) -> _Sums:
    """Add up real or complex floats by key.

    A sum that is not finite is added up again in units of 2**64, which tells an overflow from an infinite term.
    """
    dtype = _real(datatype.dtype)
    with np.errstate(all="ignore"):
        sums = _added(terms, count, np.float64).sums.astype(dtype, copy=False)
        is_settled = np.isfinite(sums)
        if not carries and is_settled.all():
            return _Sums(sums)

        scaled_terms = _each(terms, lambda matrix: matrix.astype(np.float64) / FLOAT_UNIT)
        scaled = _added(scaled_terms, count, np.float64).sums
        if carries:
            carried = _added(carries, count, np.float64).sums
            is_settled &= carried == 0
            scaled += carried
        sums = np.where(is_settled, sums, (scaled * FLOAT_UNIT).astype(dtype))

    overflows = np.isfinite(scaled) & ~np.isfinite(sums)
    return _Sums(np.where(overflows, 0, sums), np.where(overflows, scaled, 0))


def _add_integers(datatype: PartialSumType, terms: list[_Terms], carries: list[_Terms], count: int) -> _Sums:
    """Add up integers by key: in 64 bits if every sum fits its type, and otherwise exactly."""
    least, most = datatype.limits
    if not carries:
        sums, has_wrapped = _added(terms, count, WIDEST[datatype.dtype.kind])
        if not has_wrapped and sums.dtype == datatype.dtype:
            return _Sums(sums)
        if not has_wrapped and least <= sums.min() and sums.max() <= most:
            return _Sums(sums.astype(datatype.dtype))
    remainders, carried = _add_exactly(datatype, terms, carries, count)
    return _Sums(remainders.astype(WIDEST[datatype.dtype.kind]).astype(datatype.dtype), carried)


def _add_durations(datatype: PartialSumType, terms: list[_Terms], carries: list[_Terms], count: int) -> _Sums:
    """Add up durations by key. As in numpy, a sum that holds a NaT is NaT."""
    has_nat = _added(_each(terms, np.isnat), count, np.int64).sums > 0
    ticks = list(_each(terms, lambda matrix: matrix.view(np.int64) * ~np.isnat(matrix)))
    remainders, carried = _add_integers(datatype, ticks, carries, count)
    remainders[has_nat] = np.timedelta64("NaT", "ns").astype(datatype.dtype)
    if carried is not None:
        carried = np.where(has_nat, 0, carried)
    return _Sums(remainders, carried)


def _add_decimals(datatype: PartialSumType, terms: list[_Terms], carries: list[_Terms], count: int) -> _Sums:
    """Add up decimals by key: in 128 bits if every sum fits its type, and otherwise exactly."""
    assert isinstance(datatype.total, DecimalType)
    if not carries:
        sums = np.zeros(count, INT128)
        wrapped = [aggregate.add_wide(sums.view(np.uint8), ids, matrix.view(np.uint8)) for ids, matrix in terms]
        if not any(wrapped) and datatype.total.holds(Primitive(sums)).all():
            return _Sums(sums)
    remainders, carried = _add_exactly(datatype, terms, carries, count)
    data = b"".join(number.to_bytes(INT128.itemsize, "little", signed=True) for number in remainders.flat)
    return _Sums(np.frombuffer(data, INT128), carried)


_ADDERS = {"f": _add_floats, "c": _add_floats, "m": _add_durations, "V": _add_decimals}


def _add_exactly(datatype: PartialSumType, terms: list[_Terms], carries: list[_Terms], count: int) -> _Sums:
    """Add up limbs of 32 bits, which cannot overflow. The remainders come as Python's integers."""
    least, most = datatype.limits
    unit = most + 1
    limb_sums = _added(_each(terms, _flat_limbs), count, np.int64).sums
    sums = _integers(limb_sums.reshape(count, terms[0].matrix.shape[1], -1))
    if carries:
        sums += _added(carries, count, np.int64).sums.astype(object) * unit
    carried = np.where((sums < least) | (sums > most), sums // unit, 0)
    return _Sums(sums - carried * unit, carried.astype(np.int64))


def _limbs(matrix: Matrix) -> NDArray[np.int64]:
    """Cut each number into limbs of 32 bits, from the lowest, on a third axis. Only the highest has a sign."""
    if matrix.dtype == INT128:
        return to_limbs(Primitive(matrix))[:, None]
    wide: Matrix = matrix.astype(WIDEST[matrix.dtype.kind], copy=False)
    return np.stack([wide & _LIMB_MASK, wide >> _LIMB_BITS], axis=2).astype(np.int64, copy=False)


def _flat_limbs(matrix: Matrix) -> Matrix:
    """Cut each number into limbs, and put all limbs of a row side by side."""
    return _limbs(matrix).reshape(len(matrix), -1)


def _integers(limbs: NDArray[np.int64]) -> Matrix:
    """Join limbs, which lie on the third axis, into Python's integers."""
    integers: Matrix = limbs[:, :, 0].astype(object)
    for position in range(1, limbs.shape[2]):
        integers += limbs[:, :, position].astype(object) << (_LIMB_BITS * position)
    return integers


class _WrappingSums(NamedTuple):
    """Sums in machine numbers, and whether an integer wrapped around on the way to them."""

    sums: Matrix
    has_wrapped: bool


def _added(terms: Iterable[_Terms], count: int, dtype: Any) -> _WrappingSums:
    """Add up one or more matrices by group id, in this dtype."""
    sums = None
    has_wrapped = False
    for group_ids, matrix in terms:
        if sums is None:
            sums = np.zeros((count, matrix.shape[1]), dtype)
        has_wrapped |= aggregate.add(sums, group_ids, matrix.astype(dtype, copy=False))
    assert sums is not None
    return _WrappingSums(sums, has_wrapped)


def _each(terms: Iterable[_Terms], change: Callable[[Matrix], Matrix]) -> Iterator[_Terms]:
    """Apply a function to the matrix of each of the terms, lazily."""
    return (_Terms(group_ids, change(matrix)) for group_ids, matrix in terms)


def _real(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Give the dtype of a complex number's parts. Any other dtype stays as it is."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype
