"""A record type as the named columns of a flat table."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from mapred.columns.column import BATCH_BYTES, Binary, Column, Dictionary, Primitive, Struct
from mapred.columns.nested import Nullable
from mapred.errors import BadValue, JobError
from mapred.types.annotations import datatype_for
from mapred.types.arrays import FixedArrayType
from mapred.types.datatype import DataType
from mapred.types.nested import OptionalType
from mapred.types.records import StructType
from mapred.types.strings import BinaryType, StringType

NO_DEFAULT: Any = dataclasses.MISSING
SEE_SCHEMA = "`python -m mapred schema FILE` prints a type that reads it"
_DEFAULTS_PER_CHUNK = 4 * BATCH_BYTES
_LONGEST_NAME = 1000  # Any row may be tried as a header, however long its cells.
_JOINTS = re.compile(r"[\s_-]+")
_INNER_JOINT = re.compile(r"(?<=[^\W\d])_(?=.)|(?<=\d)_(?=\D)")  # _id is not id, and x1_2 is not x12.


class Field(NamedTuple):
    """A value that is not a record: one column or, for a vector, a column for each element."""

    name: str
    datatype: DataType
    default: Any = NO_DEFAULT
    from_path: Callable[[], Any] | None = None
    """Gives its value in a `name=value` folder that the file lies in, if there is one."""
    outer_folder: str = ""
    """The name of that folder, if it is not inside what the user named, and so may be no partition at all."""

    @property
    def needs_column(self) -> bool:
        return self.default is NO_DEFAULT and not self.from_path

    def without_column(self, rows: int) -> Column:
        """The field's values where a file has no column for it. They all share the memory of one."""
        value = self.from_path() if self.from_path else self.default
        return _repeated(self.datatype.encode([value]), rows)

    def placeholders(self, rows: int) -> Column:
        """The field's column where it is not read. It holds zeros, empty text or None, and takes little memory."""
        return _repeated(_zero_of(self.datatype), rows)

    @property
    def width(self) -> int | None:
        """How many columns it takes. None if the data decides."""
        dims = self.datatype.dims if isinstance(self.datatype, FixedArrayType) else ()
        return None if None in dims else prod(size or 1 for size in dims)

    @property
    def cell(self) -> DataType:
        """The type of each of those columns."""
        return datatype_for(self.datatype.dtype.type) if is_vector(self.datatype) else self.datatype

    def columns(self, width: int) -> list[str]:
        return [f"{self.name}.{index}" for index in range(width)] if is_vector(self.datatype) else [self.name]


@lru_cache(maxsize=256)
def _zero_of(datatype: DataType) -> Column:
    return Nullable.of_present(np.zeros(1, np.bool_), datatype.empty()).values


def _repeated(row: Column, rows: int) -> Column:
    """A column of one row, so many times. Picking the row again and again would copy an array each time."""
    if isinstance(row, Primitive):
        return row.repeated(rows)
    if isinstance(row, Binary):
        return Dictionary(row, Primitive(np.zeros(1, np.int32)).repeated(rows).array)
    if isinstance(row, Nullable):
        return Nullable(row.valid.repeat(rows), _repeated(row.values, rows))
    if isinstance(row, Struct):
        return Struct(*(_repeated(field, rows) for field in row.fields))
    return row[np.zeros(rows, np.int64)]


def rows_per_chunk(fields: Sequence[Field]) -> int:
    """The most rows that a chunk may have, given that defaults and folder names add to each what is not in the file."""
    row_bytes = 1
    for field in fields:
        if not field.needs_column:
            with suppress(BadValue, JobError):  # The value is at fault only in a file that lacks the column.
                row_bytes += field.without_column(1).nbytes
    return max(1, _DEFAULTS_PER_CHUNK // row_bytes)


def is_vector(datatype: DataType) -> TypeGuard[FixedArrayType]:
    return isinstance(datatype, FixedArrayType) and bool(datatype.dims)


def is_text(datatype: DataType) -> bool:
    """Whether any cell at all is a value of this type."""
    return isinstance(datatype.inner if isinstance(datatype, OptionalType) else datatype, StringType | BinaryType)


def is_named(datatype: DataType) -> bool:
    return isinstance(datatype, StructType) and bool(datatype.names)


def flatten(datatype: DataType) -> list[Field]:
    """The fields, in the order of a column's leaves. Dots join the names of nested ones."""
    if not isinstance(datatype, StructType):
        return [Field("value", datatype)]
    return list(_inside(datatype, column_names(datatype), NO_DEFAULT))


def column_names(record: StructType) -> Sequence[str]:
    """What a table calls the fields of its records."""
    return record.labels or (("key", "value") if record.is_pair else [f"f{i}" for i in range(len(record.children))])


def inner_names(record: StructType) -> Sequence[str]:
    """What follows the dot for the fields of a record inside another."""
    return record.labels or [str(index) for index in range(len(record.children))]


def _inside(record: StructType, names: Sequence[str], default: Any) -> Iterator[Field]:
    defaults = defaults_of(record) if default is NO_DEFAULT else record.fields(default)
    for name, child, value in zip(names, record.children, defaults, strict=True):
        if isinstance(child, StructType):
            yield from _inside(child, [f"{name}.{part}" for part in inner_names(child)], value)
        else:
            yield Field(name, child, value)


def defaults_of(record: StructType) -> Sequence[Any]:
    if dataclasses.is_dataclass(record.cls):
        fields = dataclasses.fields(record.cls)
        return [field.default_factory() if callable(field.default_factory) else field.default for field in fields]
    defaults = getattr(record.cls, "_field_defaults", {})
    return [defaults.get(name, NO_DEFAULT) for name in record.names] or [NO_DEFAULT] * len(record.children)


def nested(datatype: DataType, leaves: Iterator[Column]) -> Column:
    """The column of records that has these leaves."""
    return (
        Struct(*[nested(child, leaves) for child in datatype.children])
        if isinstance(datatype, StructType)
        else next(leaves)
    )


def _words(name: str) -> str:
    """A name in lower case, with one underscore between its words."""
    return _JOINTS.sub("_", name.strip()[:_LONGEST_NAME].casefold())


def folded(name: str) -> str:
    """What is left of a name when case, padding and the way its words are joined are ignored."""
    return _INNER_JOINT.sub("", _words(name))


def _positions_by(key: Callable[[str], str], names: Sequence[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(key(name), []).append(position)
    return positions


class Header:
    """Finds columns by name. A look-up takes the same time however many there are."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._alike = _positions_by(folded, names)

    @cached_property
    def _same_words(self) -> dict[str, list[int]]:
        return _positions_by(_words, self.names)

    @cached_property
    def _same_spelling(self) -> dict[str, list[int]]:
        return _positions_by(str.strip, self.names)

    def holds(self, field: Field) -> bool:
        return any(folded(name) in self._alike for name in (field.name, *field.columns(1)))

    def position(self, name: str) -> int | None:
        """The column with this name. Of several that are alike, the one that is spelled most nearly the same."""
        found = self._alike.get(folded(name))
        if found is None:
            return None
        if len(found) > 1:
            found = self._same_words.get(_words(name), found)
        if len(found) > 1:
            found = self._same_spelling.get(name.strip(), found)
        if len(found) > 1:
            raise BadValue(f"more than one column is named {name!r}; rename the others")
        return found[0]

    def positions(self, field: Field) -> list[int]:
        """A field's columns: the one with its name or, for a vector, the numbered ones. Empty if there are none."""
        numbered = []
        for index in range(len(self.names) if is_vector(field.datatype) else 0):
            position = self.position(f"{field.name}.{index}")
            if position is None:
                break
            numbered.append(position)
        whole = self.position(field.name)
        return numbered or ([] if whole is None else [whole])

    def unused_by(self, fields: Sequence[Field]) -> list[str]:
        """The names that none of these fields has."""
        taken = {folded(field.name) for field in fields}
        return [name for name in self.names if folded(name) not in taken]

    def lacks(self, fields: Sequence[Field]) -> list[str]:
        """The names that it would need to be the header of these fields."""
        missing = [field for field in fields if not (field.from_path or self.holds(field))]
        nothing_fits = not any(map(self.holds, fields))
        return [field.name for field in missing if field.needs_column or nothing_fits]


def by_position(fields: Sequence[Field], available: int, first: int = 0) -> list[list[int]]:
    """Each field's columns, in order from `first`. A vector with no declared width takes what the others leave.

    Fields that the path gives take none, unless there is exactly one for every field.
    """
    widths = [field.width for field in fields]
    if None in widths or first + sum(filter(None, widths)) != available:
        _require_no_column_for_outer_folder(fields, available - first)
        widths = [0 if field.from_path else field.width for field in fields]
    if widths.count(None) > 1:
        raise BadValue("has no header to tell where one Shape(None) ends and the next begins; give the shapes sizes")
    spare = max(1, available - first - sum(width or 0 for width in widths))
    positions = []
    for field, wanted in zip(fields, widths, strict=True):
        width = 0 if first >= available > 0 and not field.needs_column else spare if wanted is None else wanted
        positions.append(list(range(first, first + width)))
        first += width
    return positions


def _require_no_column_for_outer_folder(fields: Sequence[Field], available: int) -> None:
    """Refuse to let such a folder give a field that may as well be one of these columns."""
    outer = [field for field in fields if field.outer_folder]
    if not outer:
        return
    last = max(index for index, field in enumerate(fields) if field.needs_column or field.outer_folder)
    needed = sum(field.width or 1 for field in fields[: last + 1] if field.outer_folder or not field.from_path)
    if available >= needed:
        field = outer[0]
        raise BadValue(
            f"is read by position, so {field.name!r} may be one of its columns or come from the folder "
            f"{field.outer_folder}; for the column, give the field another name, and for the folder, name the one "
            "above it or match it with a glob"
        )


def takes_all(datatype: DataType) -> bool:
    """Whether a column to spare is a fault. A record ignores them, but a number or a vector would be cut short."""
    last = datatype
    while isinstance(last, StructType):
        last = last.children[-1]
    return last is datatype or is_vector(last)


def shapes_of(column: Column) -> list[tuple[int, ...]]:
    return [leaf.array.shape[1:] if isinstance(leaf, Primitive) else () for leaf in column.leaves()]


def shaped(vector: FixedArrayType, rows: int, elements: Any) -> Column:
    """A column of vectors from an array of all their elements."""
    width = elements.size // rows
    known = prod(size or 1 for size in vector.dims)
    if not width or (width % known if None in vector.dims else width != known):
        raise BadValue(f"expected {vector.name}, got {width} numbers in a row")
    return vector.from_array(elements.reshape(rows, *(size or -1 for size in vector.dims)))
