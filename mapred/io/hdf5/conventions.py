"""The attributes by which the CF conventions say what a dataset's stored values mean."""

import codecs
from dataclasses import dataclass, replace
from math import isnan
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Bools
from mapred.errors import BadValue, brief
from mapred.io.hdf5 import netcdf

_MISSING = ("_FillValue", "missing_value")
_BOUNDS = ("valid_range", "valid_min", "valid_max")
_PACKING = ("scale_factor", "add_offset")
_ATTRIBUTES = frozenset((*_MISSING, *_BOUNDS, *_PACKING, "_Unsigned", "_Encoding", "units", "calendar"))


@dataclass(frozen=True)
class Coding:
    """How one dataset's values are stored. With the defaults, each stored value stands for itself."""

    is_unsigned: bool = False
    fills: tuple[Any, ...] = ()
    """The stored values that stand for a missing one: numbers, bytes, or elements of a compound type."""
    least: int | float | None = None
    most: int | float | None = None
    """`least` and `most` bound the valid stored numbers. Any other counts as missing."""
    scale: Any = None
    offset: Any = None
    """`scale` and `offset` are numpy's numbers, whose type decides the type of the unpacked values."""
    encoding: str = "utf-8"
    units: str = ""
    calendar: str = ""

    @property
    def is_packed(self) -> bool:
        """Whether stored numbers are to be scaled or offset."""
        return self.scale is not None or self.offset is not None

    def member(self, name: str) -> "Coding":
        """Give the coding of one member of a compound type. A member that is zero in the fill value has no fill."""
        fills = []
        for fill in self.fills:
            if not isinstance(fill, np.void):
                fills.append(fill)
            elif name in (fill.dtype.names or ()):
                values = map(_plain, _values(fill[name]))
                fills += [value for value in values if isinstance(value, np.void) or _is_not_zero(value)]
        return replace(self, fills=tuple(fills))

    def missing(self, array: NDArray[Any]) -> Bools | None:
        """Mark the stored elements that are missing, or give None if none is."""
        if not self.fills and self.least is None and self.most is None:
            return None

        missing = np.zeros(array.shape, np.bool_)
        if array.dtype.kind in "iuf":
            numbers = self._with_sign(array)
            for fill in self.fills:
                if not isinstance(fill, int | float):
                    continue
                if isnan(fill):
                    missing |= np.isnan(numbers)
                else:
                    missing |= numbers == self.as_stored(fill, numbers.dtype)
            if self.least is not None:
                missing |= numbers < self.as_stored(self.least, numbers.dtype)
            if self.most is not None:
                missing |= numbers > self.as_stored(self.most, numbers.dtype)
        elif h5py.check_string_dtype(array.dtype):
            for fill in self.fills:
                if isinstance(fill, bytes):
                    fill_dtype = object if array.dtype.hasobject else None
                    missing |= array == np.array(fill, fill_dtype)
        return missing if missing.any() else None

    def unpacked(self, array: NDArray[Any]) -> NDArray[Any]:
        """Give the numbers that stored ones stand for, with the sign, the scale and the offset applied."""
        if array.dtype.kind not in "iuf":
            return array
        array = self._with_sign(array)
        factors = [factor for factor in (self.scale, self.offset) if factor is not None]
        if factors and all(each.dtype.kind in "iu" for each in (array, *factors)):
            return self._unpacked_integers(array)
        with np.errstate(over="ignore"):
            if self.scale is not None:
                array = array * self.scale
            if self.offset is not None:
                array = array + self.offset
        return array

    def _unpacked_integers(self, array: NDArray[Any]) -> NDArray[Any]:
        """Unpack integers whose scale and offset are integers. That takes 64 bits, as their own type would overflow."""
        scale = 1 if self.scale is None else int(self.scale)
        offset = 0 if self.offset is None else int(self.offset)
        extremes = (array.min(), array.max()) if array.size else ()
        for extreme in extremes:
            if not -(2**63) <= int(extreme) * scale + offset < 2**63:
                raise BadValue(f"{extreme} is past the range of int64 once scale_factor and add_offset are applied")

        # Unsigned arithmetic wraps around, which does no harm since the result fits.
        return (array.astype(np.uint64) * np.uint64(scale % 2**64) + np.uint64(offset % 2**64)).view(np.int64)

    def _with_sign(self, array: NDArray[Any]) -> NDArray[Any]:
        """View signed integers as unsigned ones if the attribute _Unsigned says that they are."""
        if self.is_unsigned and array.dtype.kind == "i":
            return array.view(array.dtype.str.replace("i", "u"))
        return array

    def as_stored(self, number: int | float, dtype: np.dtype[Any]) -> Any:
        """Give an attribute's number as a dataset would hold it. Writers often give attributes another type."""
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                return dtype.type(number)
        if isinstance(number, float) and number.is_integer():
            number = int(number)
        if self.is_unsigned and number < 0:
            return number + 256**dtype.itemsize
        return number

    def unpacks_unlike(self, other: "Coding") -> bool:
        """Tell whether a stored number of this coding would stand for another number or time under the other."""
        if self.is_packed and (self.scale, self.offset) != (other.scale, other.offset):
            return True
        has_another_epoch = " since " in self.units and other.units not in ("", self.units)
        return has_another_epoch or (self.is_unsigned and not other.is_unsigned)


_PLAIN = Coding()


def coding_of(dataset: h5py.Dataset) -> Coding:
    """Find the coding of a dataset from its attributes, and from netCDF's default fill value."""
    attributes = {name: _values(dataset.attrs[name]) for name in _ATTRIBUTES.intersection(dataset.attrs)}
    default_fill = None if attributes.get("_FillValue") else netcdf.default_fill(dataset)
    if not attributes and default_fill is None:
        return _PLAIN
    try:
        coding = _parsed(attributes, dataset.dtype.base)
    except BadValue as error:
        raise BadValue(f"{dataset.name} {error}; correct or remove that attribute") from None
    if default_fill is None:
        return coding
    return replace(coding, fills=(*coding.fills, default_fill))


def _parsed(attributes: dict[str, list[Any]], dtype: np.dtype[Any]) -> Coding:
    """Make the coding of a dataset of this dtype from its attributes. Raises BadValue if they make no sense."""
    fills = [_plain(value) for name in _MISSING for value in attributes.get(name, ())]
    if dtype.kind in "iuf":
        fills = [_number(fill) for fill in fills]

    scale = _one_number(attributes, "scale_factor")
    offset = _one_number(attributes, "add_offset")
    if scale in (None, 1) and offset in (None, 0):  # GDAL writes these for numbers that are not packed.
        scale = offset = None
    elif dtype.names:
        raise BadValue("has a scale_factor or an add_offset, but is of a compound type")

    coding = Coding(
        is_unsigned=_text(attributes, "_Unsigned").lower() in ("true", "1"),
        fills=tuple(fill for fill in fills if fill is not None),
        scale=scale,
        offset=offset,
        encoding=_encoding(_text(attributes, "_Encoding") or "utf-8"),
        units=_text(attributes, "units"),
        calendar=_text(attributes, "calendar"),
    )
    if h5py.check_string_dtype(dtype):
        return coding

    least, most = _stored_bounds(_valid_range(attributes), coding, dtype)
    if least is not None and most is not None and coding.as_stored(least, dtype) > coding.as_stored(most, dtype):
        raise BadValue(f"has the valid range {least} to {most}, which no value lies in")
    return replace(coding, least=least, most=most)


def _valid_range(attributes: dict[str, list[Any]]) -> list[Any]:
    """Give the least and the greatest valid number, or None for either. An attribute of another form is ignored."""
    bounds = attributes.get("valid_range", [])
    if len(bounds) != 2:
        sides = [attributes.get(name, []) for name in ("valid_min", "valid_max")]
        bounds = [values[0] if len(values) == 1 else None for values in sides]
    return [_number(_plain(bound)) for bound in bounds]


def _stored_bounds(bounds: list[Any], coding: Coding, dtype: np.dtype[Any]) -> list[Any]:
    """Give the valid range in stored units, in which CF wants it given.

    Some archives, such as NCEP's, give it unpacked. That shows in floats that the packed integers can reach.
    """
    given = [bound for bound in bounds if bound is not None]
    has_packed_integers = dtype.kind in "iu" and coding.is_packed
    if not has_packed_integers or not all(isinstance(bound, float) for bound in given) or coding.scale == 0:
        return bounds

    scale = float(coding.scale or 1)
    offset = float(coding.offset or 0)
    stored = [None if bound is None else float(np.rint((bound - offset) / scale)) for bound in bounds]
    stored_dtype = f"u{dtype.itemsize}" if coding.is_unsigned else dtype.name
    reach = np.iinfo(stored_dtype)
    if not all(bound is None or reach.min - 1 <= bound <= reach.max + 1 for bound in stored):
        return bounds
    return stored if scale > 0 else stored[::-1]


def _values(attribute: Any) -> list[Any]:
    """List an attribute's elements. netCDF stores even one number as an array."""
    if isinstance(attribute, h5py.Empty):
        return []
    return list(np.ravel(attribute))


def _plain(value: Any) -> Any:
    """Give an element as one of Python's numbers or as bytes, unless it is of a compound type."""
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        value = value.item()
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _is_not_zero(value: Any) -> bool:
    return isinstance(value, int | float | bytes) and bool(value)


def _number(value: Any) -> Any:
    """Give a value as a number, which some writers spell as text. Anything else gives None."""
    if isinstance(value, int | float | np.integer | np.floating):
        return value
    if not isinstance(value, str | bytes):
        return None
    for parse in np.int64, np.float64:
        try:
            return parse(value).item()
        except (ValueError, OverflowError):
            continue
    return None


def _one_number(attributes: dict[str, list[Any]], name: str) -> Any:
    """Give the attribute of this name as a numpy scalar, or None if it is absent. It must hold just one number."""
    values = attributes.get(name)
    if not values:
        return None
    number = _number(values[0])
    if len(values) > 1 or number is None:
        raise BadValue(f"has the {name} {brief(list(map(_plain, values)))}, which is not one number")
    return np.array(number)[()]


def _text(attributes: dict[str, list[Any]], name: str) -> str:
    """Give the attribute of this name as text, which is empty if it is absent."""
    values = list(map(_plain, attributes.get(name, ())))
    texts = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
    return "".join(texts).strip()


def _encoding(name: str) -> str:
    """Give Python's name for the encoding in an _Encoding attribute."""
    if name.lower() in ("none", "bytes"):  # netCDF4's words for no encoding.
        return "utf-8"
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise BadValue(f"has the _Encoding {name!r}, which is no text encoding") from None
