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
from mapred.types.nested import required
from mapred.types.records import StructType
from mapred.types.strings import BinaryType, StringType

NO_DEFAULT: Any = dataclasses.MISSING
SEE_SCHEMA = "`python -m mapred schema FILE` prints a type that reads it"
_DEFAULTS_PER_CHUNK = 4 * BATCH_BYTES
_LONGEST_NAME = 1000  # Any row may be tried as a header, however long its cells.
_JOINTS = re.compile(r"[\s_-]+")  # what may stand between the words of a name
# The underscores that a name can lose. The others count: _id is not id, and x1_2 is not x12.
_INNER_JOINT = re.compile(r"(?<=[^\W\d])_(?=.)|(?<=\d)_(?=\D)")


class Field(NamedTuple):
    """A part of a record that is not itself a record. It takes one column or, as a vector, one for each element."""

    name: str
    datatype: DataType
    default: Any = NO_DEFAULT
    from_path: Callable[[], Any] | None = None
    """Gives its value in a `name=value` folder that the file lies in, if there is one."""
    outer_folder: str = ""
    """The name of that folder, if it is not inside what the user named, and so may be no partition at all."""

    @property
    def needs_column(self) -> bool:
        """Whether a file must have a column for this field, as neither a default nor a folder gives its value."""
        return self.default is NO_DEFAULT and not self.from_path

    def without_column(self, rows: int) -> Column:
        """Give the field's values where a file has no column for it. All rows share the memory of one."""
        value = self.from_path() if self.from_path else self.default
        return _repeated(self.datatype.encode([value]), rows)

    def placeholders(self, rows: int) -> Column:
        """Give the field's column where it is not read. It holds zeros, empty text or None, in little memory."""
        return _repeated(_zero_of(self.datatype), rows)

    @property
    def width(self) -> int | None:
        """How many columns the field takes, or None if the data decides."""
        dims = self.datatype.dims if isinstance(self.datatype, FixedArrayType) else ()
        if None in dims:
            return None
        return prod(size or 1 for size in dims)

    @property
    def cell(self) -> DataType:
        """The type of one cell in the field's columns. For a vector, it is the type of an element."""
        if is_vector(self.datatype):
            return datatype_for(self.datatype.dtype.type)
        return self.datatype

    def columns(self, width: int) -> list[str]:
        """Name the field's columns. A vector has `width` of them, numbered from 0."""
        if is_vector(self.datatype):
            return [f"{self.name}.{index}" for index in range(width)]
        return [self.name]


@lru_cache(maxsize=256)
def _zero_of(datatype: DataType) -> Column:
    """Give a column with one placeholder: what the slot of a null holds for this type."""
    return Nullable.of_present(np.zeros(1, np.bool_), datatype.empty()).values


def _repeated(row: Column, rows: int) -> Column:
    """Repeat the only row of a column `rows` times. Picking the row again and again would copy an array each time."""
    if isinstance(row, Primitive):
        return row.repeated(rows)
    if isinstance(row, Binary):
        codes = Primitive(np.zeros(1, np.int32)).repeated(rows)
        return Dictionary(row, codes.array)
    if isinstance(row, Nullable):
        return Nullable(row.valid.repeat(rows), _repeated(row.values, rows))
    if isinstance(row, Struct):
        return Struct(*(_repeated(field, rows) for field in row.fields))
    return row[np.zeros(rows, np.int64)]


def rows_per_chunk(fields: Sequence[Field]) -> int:
    """Give the most rows that a chunk may have, as defaults and folder names add bytes to each that the file lacks."""
    row_bytes = 1
    for field in fields:
        if not field.needs_column:
            with suppress(BadValue, JobError):  # The value is at fault only in a file that lacks the column.
                row_bytes += field.without_column(1).nbytes
    return max(1, _DEFAULTS_PER_CHUNK // row_bytes)


def is_vector(datatype: DataType) -> TypeGuard[FixedArrayType]:
    """Tell whether a type is an array with a Shape."""
    return isinstance(datatype, FixedArrayType) and bool(datatype.dims)


def is_text(datatype: DataType) -> bool:
    """Tell whether a type is text or bytes, optional or not, so that any cell at all is one of its values."""
    return isinstance(required(datatype), StringType | BinaryType)


def is_named(datatype: DataType) -> bool:
    """Tell whether a type is a NamedTuple or a dataclass."""
    return isinstance(datatype, StructType) and bool(datatype.names)


def flatten(datatype: DataType) -> list[Field]:
    """List a type's fields, in the order of a column's leaves. Dots join the names of nested ones."""
    if not isinstance(datatype, StructType):
        return [Field("value", datatype)]
    return list(_inside(datatype, column_names(datatype), NO_DEFAULT))


def column_names(record: StructType) -> Sequence[str]:
    """Give the names that a table has for the fields of its records."""
    if record.labels:
        return record.labels
    if record.is_pair:
        return ("key", "value")
    return [f"f{index}" for index in range(len(record.children))]


def inner_names(record: StructType) -> Sequence[str]:
    """Give the names that follow the dot for the fields of a record inside another."""
    return record.labels or [str(index) for index in range(len(record.children))]


def _inside(record: StructType, names: Sequence[str], default: Any) -> Iterator[Field]:
    """Yield the fields inside a record, at any depth. A `default` for the whole record overrules its fields' own."""
    defaults = defaults_of(record) if default is NO_DEFAULT else record.fields(default)
    for name, child, value in zip(names, record.children, defaults, strict=True):
        if isinstance(child, StructType):
            yield from _inside(child, [f"{name}.{part}" for part in inner_names(child)], value)
        else:
            yield Field(name, child, value)


def defaults_of(record: StructType) -> Sequence[Any]:
    """Give the default of each field of a record, or NO_DEFAULT where it has none."""
    if dataclasses.is_dataclass(record.cls):
        fields = dataclasses.fields(record.cls)
        return [field.default_factory() if callable(field.default_factory) else field.default for field in fields]
    if not record.names:
        return [NO_DEFAULT] * len(record.children)
    defaults = getattr(record.cls, "_field_defaults", {})
    return [defaults.get(name, NO_DEFAULT) for name in record.names]


def nested(datatype: DataType, leaves: Iterator[Column]) -> Column:
    """Build a column of records from the columns of their fields, which come in the order of `flatten`."""
    if isinstance(datatype, StructType):
        return Struct(*[nested(child, leaves) for child in datatype.children])
    return next(leaves)


def _words(name: str) -> str:
    """Give a name in lower case, with one underscore between its words."""
    return _JOINTS.sub("_", name.strip()[:_LONGEST_NAME].casefold())


def normalized(name: str) -> str:
    """Give what is left of a name when case, padding and the way its words are joined are ignored."""
    return _INNER_JOINT.sub("", _words(name))


def _positions_by(key: Callable[[str], str], names: Sequence[str]) -> dict[str, list[int]]:
    """Group the positions of some names by what `key` gives for each name."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(key(name), []).append(position)
    return positions


class Header:
    """Finds columns by name. A look-up takes the same time however many there are."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._alike = _positions_by(normalized, names)

    @cached_property
    def _same_words(self) -> dict[str, list[int]]:
        return _positions_by(_words, self.names)

    @cached_property
    def _same_spelling(self) -> dict[str, list[int]]:
        return _positions_by(str.strip, self.names)

    def holds(self, field: Field) -> bool:
        """Tell whether a column has the field's name or, for a vector, the name of its first element."""
        return any(normalized(name) in self._alike for name in (field.name, *field.columns(1)))

    def position(self, name: str) -> int | None:
        """Find the column with this name. Of several that are alike, it is the one spelled most nearly the same."""
        found = self._alike.get(normalized(name))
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
        """Find a field's columns: the one with its name or, for a vector, the numbered ones. There may be none."""
        numbered = self._numbered(field.name) if is_vector(field.datatype) else []
        whole = self.position(field.name)
        if numbered:
            return numbered
        return [] if whole is None else [whole]

    def _numbered(self, name: str) -> list[int]:
        """Find the columns `name.0`, `name.1` and so on, up to the first that is missing."""
        positions = []
        for index in range(len(self.names)):
            position = self.position(f"{name}.{index}")
            if position is None:
                break
            positions.append(position)
        return positions

    def unused_by(self, fields: Sequence[Field]) -> list[str]:
        """List the header's names that none of these fields has."""
        taken = {normalized(field.name) for field in fields}
        return [name for name in self.names if normalized(name) not in taken]

    def lacks(self, fields: Sequence[Field]) -> list[str]:
        """List the fields that this header lacks and needs. If it holds none, that includes those with a default."""
        missing = [field for field in fields if not (field.from_path or self.holds(field))]
        nothing_fits = not any(map(self.holds, fields))
        return [field.name for field in missing if field.needs_column or nothing_fits]


def by_position(fields: Sequence[Field], available: int, first: int = 0) -> list[list[int]]:
    """Give each field's columns, taken in order from `first`, in a row that has `available` columns.

    A vector with no declared width takes what the others leave. Fields that the path gives take no column, unless
    there is exactly one for every field.
    """
    widths = [field.width for field in fields]
    has_column_for_every_field = None not in widths and first + sum(filter(None, widths)) == available
    if not has_column_for_every_field:
        _require_no_column_for_outer_folder(fields, available - first)
        widths = [0 if field.from_path else field.width for field in fields]
    if widths.count(None) > 1:
        raise BadValue("has no header to tell where one Shape(None) ends and the next begins; give the shapes sizes")

    spare = max(1, available - first - sum(width or 0 for width in widths))
    positions = []
    for field, wanted in zip(fields, widths, strict=True):
        if first >= available > 0 and not field.needs_column:  # The row has ended, and the field can do without.
            width = 0
        elif wanted is None:
            width = spare
        else:
            width = wanted
        positions.append(list(range(first, first + width)))
        first += width
    return positions


def _require_no_column_for_outer_folder(fields: Sequence[Field], available: int) -> None:
    """Refuse to let an `outer_folder` give a field that may as well be one of the `available` columns."""
    outer = [field for field in fields if field.outer_folder]
    if not outer:
        return

    # The columns that it would take to read those fields, and all that need a column, from the file.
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
    """Tell whether a column to spare is a fault. A record ignores it, but a number or a vector would be cut short."""
    last = datatype
    while isinstance(last, StructType):
        last = last.children[-1]
    return last is datatype or is_vector(last)


def shapes_of(column: Column) -> list[tuple[int, ...]]:
    """Give the shape of one row in each leaf of a column. It is () for all but arrays."""
    return [leaf.array.shape[1:] if isinstance(leaf, Primitive) else () for leaf in column.leaves()]


def shaped(vector: FixedArrayType, rows: int, elements: Any) -> Column:
    """Make a column of `rows` vectors from an array of all their elements."""
    width = elements.size // rows
    declared_width = prod(size or 1 for size in vector.dims)
    has_open_size = None in vector.dims
    fits = width == declared_width or (has_open_size and width % declared_width == 0)
    if not width or not fits:
        raise BadValue(f"expected {vector.name}, got {width} numbers in a row")
    shape = [size or -1 for size in vector.dims]
    return vector.from_array(elements.reshape(rows, *shape))
