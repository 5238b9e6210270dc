"""Arrow's arrays as columns of a declared type. A value comes over unchanged, or is refused.

Each step is told which rows are `wanted`, with None for all. The others are null, or lie under a null, or are unused
entries of a dictionary. They may hold anything, are not checked, and come out as zeros.
"""

from collections.abc import Callable
from functools import partial
from itertools import compress
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow import buffers
from mapred.batch.arrow.buffers import BINARIES, STRINGS, is_list, list_parts, validity
from mapred.batch.arrow.scalars import INTERVALS, from_intervals, from_scalars, is_scalar
from mapred.batch.arrow.to_arrow import stored_members
from mapred.batch.bad_rows import BadRows, among, each_field, encoded, lists_with, prefixed, rows_mapped
from mapred.columns.column import Binary, Bools, Column, Dictionary, Primitive, Struct, array_of, binary_of, concat
from mapred.columns.group_ids import KeyTable
from mapred.columns.nested import List, Nullable, list_of
from mapred.errors import BadValue, brief
from mapred.types.annotations import datatype_for
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import MapType, NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.documents import JSON, TypedDictType
from mapred.types.enums import CategoricalType, FlagType, LiteralType
from mapred.types.fields import NO_DEFAULT, Field, Header, defaults_of, is_vector, shaped
from mapred.types.keys import KeyEncoder
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType, pair_of
from mapred.types.scalars import BOOL, FLOAT, INT, BooleanType, FloatType, IntegerType
from mapred.types.spelling import nearest
from mapred.types.strings import BINARY, TEXT, BinaryType, UuidType
from mapred.types.temporal import DURATION

_NO_PADDING = "\xff"  # UTF-8 has no such byte.
_DECODED_BYTES = 1 << 17
_VALIDATED_BYTES = 1 << 28  # Well under the 2 GiB that Arrow's 32-bit offsets reach.
_FIRST_NON_ASCII = 0x80
_SUGGESTIONS = [
    (pa.types.is_timestamp, "datetime"),
    (pa.types.is_date, "date"),
    (pa.types.is_time, "time"),
    (pa.types.is_duration, "timedelta"),
    (pa.types.is_map, "a dict"),
    (pa.types.is_struct, "a NamedTuple"),
    (pa.types.is_fixed_size_binary, "bytes"),
    (pa.types.is_integer, "int"),
]
"""Tests of an Arrow type, each with what an error message suggests to declare for it."""


def from_arrow(datatype: DataType, array: pa.Array, dates: str | None = None) -> Column:
    """Convert an Arrow array to a column, which may share its memory. `dates` is a strptime pattern for text.

    Raises BadValue, which names one value that does not fit but not its row. Mostly that is a BadRows.
    """
    return _Converter(dates).column(datatype, array, wanted=None)


class _Converter:
    """Converts arrays to any depth. A method that gives None has found no way from that array to that type."""

    def __init__(self, dates: str | None) -> None:
        self._dates = dates

    def column(self, datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column:
        """Convert an array that may have nulls. A null becomes None or NaT if the type has that, or is refused."""
        if required(datatype) == JSON:
            return self._any_values(datatype, array, wanted)

        array = _unwrapped(array)
        valid = validity(array)
        present = _both(wanted, valid)
        if isinstance(datatype, OptionalType):
            values = self._values(datatype.inner, array, present)
            return Nullable.of_all(values) if present is None else Nullable(present, values)
        if valid is None:
            return self._values(datatype, array, wanted)

        missing = ~valid if wanted is None else wanted & ~valid
        if not missing.any():
            return self._values(datatype, array, wanted)
        if isinstance(datatype, FixedArrayType) and not datatype.dims and datatype.dtype.kind in "mM":
            times = array_of(self._values(datatype, array, present))
            return Primitive(np.where(missing, np.array("NaT", datatype.dtype), times))
        raise BadRows(datatype.null_error(), missing)

    def _values(self, datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column:
        """Convert an array in which no wanted row is null, by the method for its Arrow type."""
        if not len(array) or (wanted is not None and not wanted.any()):
            return _spread(datatype.empty(), np.zeros(len(array), np.bool_))

        kind = array.type
        column = None
        if isinstance(datatype, TypedDictType) and (pa.types.is_struct(kind) or pa.types.is_map(kind)):
            column = self._through_python(datatype, array, wanted, _loader(datatype, self._dates))
        elif pa.types.is_dictionary(kind):
            column = self._from_dictionary(datatype, array, wanted)
        elif pa.types.is_struct(kind):
            column = self._from_struct(datatype, array, wanted)
        elif is_list(kind):
            column = self._from_list(datatype, array, wanted)
        elif isinstance(datatype, CategoricalType | FlagType):
            column = self._members(datatype, array, wanted)
        elif datatype == DURATION and kind in INTERVALS:
            column = from_intervals(array, wanted)
        elif kind in STRINGS or kind in BINARIES or pa.types.is_fixed_size_binary(kind):
            column = self._from_bytes(datatype, array, wanted)
        elif is_scalar(kind) and not is_vector(datatype):
            column = from_scalars(datatype, array, wanted)

        if column is None:
            complaint = f"expected {datatype.name}, got a column of {kind}; declare it as {_suggestion(kind)}"
            bad = np.ones(len(array), np.bool_) if wanted is None else wanted
            raise BadRows(complaint, bad)
        return column

    def _any_values(self, datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column:
        """Convert any array to free-form JSON values. Text is parsed only in a column whose type says it is JSON."""
        from mapred.parsing.json_loading import from_json

        load = _loader(datatype, self._dates)
        is_json = isinstance(array.type, pa.JsonType)

        def parsed(value: Any) -> Any:
            if is_json and value is not None:
                value = from_json(value)
            return load(value)

        return self._through_python(datatype, array, wanted, parsed)

    def _through_python(
        self, datatype: DataType, array: pa.Array, wanted: Bools | None, load: Callable[[Any], Any]
    ) -> Column:
        """Convert an array by way of Python's objects, each of which passes through `load`."""
        try:
            values = array.to_pylist(maps_as_pydicts="strict")
        except (KeyError, ValueError, OverflowError) as error:
            raise BadValue(f"expected {datatype.name}, got a column of {array.type} ({error})") from None
        with among(wanted):
            present = values if wanted is None else list(compress(values, wanted))
            return _spread(encoded(datatype, present, load), wanted)

    def _from_dictionary(self, datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column:
        """Convert a dictionary array. Each entry is converted once, and text is not copied."""
        entries = array.dictionary
        count = len(entries)
        indices = buffers.numbers(array.indices)
        if wanted is not None:
            indices = indices * wanted  # The other rows may hold any index, and now hold 0.
        if indices.view(f"u{indices.itemsize}").max() >= count:  # As unsigned, a negative index is too large.
            raise BadValue("a value is not in the column's dictionary, so the data is damaged; get a whole copy")
        indices = indices.astype(np.int32, copy=False)

        try:
            values = self.column(datatype, entries, wanted=None)
        except BadValue:  # An entry that no row uses need not fit.
            used = np.zeros(count, np.bool_)
            used[indices if wanted is None else indices[wanted]] = True
            with rows_mapped(lambda bad: bad[indices] if wanted is None else bad[indices] & wanted):
                values = self.column(datatype, entries, used)

        if wanted is not None:  # The other rows get a further entry, of zeros.
            values = _spread(values, np.arange(count + 1) < count)
            indices = np.where(wanted, indices, count)
        if type(values) is Binary:
            return Dictionary(values, indices)
        return values[indices]

    def _from_bytes(self, datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column | None:
        """Convert strings or bytes: as they are, by parsing them, or as the 16 bytes of a UUID."""
        column = buffers.binary(array)
        if wanted is not None and (column.lengths * ~wanted).any():  # The other rows must come out empty.
            column = binary_of(Nullable.masked(wanted, column).values)
        if isinstance(datatype, BinaryType):
            return column
        if datatype == TEXT:
            _require_utf8(column)
            return column

        present = binary_of(_present(column, wanted))
        if array.type in STRINGS and not isinstance(datatype, BooleanType | IntegerType | FloatType):
            with among(wanted):
                _require_utf8(present)
                return _spread(self._parsed(datatype, present), wanted)
        if isinstance(datatype, UuidType):
            odd = present.lengths != 16
            if odd.any():
                (first,) = BINARY.decode(present[odd.nonzero()[0][:1]])
                with among(wanted):
                    raise BadRows(datatype.type_error(first, ", which is not 16 bytes"), odd)
            return column
        return None

    def _parsed(self, datatype: DataType, text: Binary) -> Column:
        """Parse text as the cells of a CSV file are parsed: plain values in bulk, and the rest one by one."""
        from mapred.parsing.cells import plain_scalars
        from mapred.parsing.json_dumping import is_bare
        from mapred.parsing.json_loading import from_json, loader

        load = loader(datatype, self._dates)
        rule = load if is_bare(datatype) else lambda cell: load(from_json(cell))
        parsed = plain_scalars(datatype, text, _NO_PADDING, None, self._dates)
        column, complaints = parsed.completed(datatype, text, rule)
        if complaints:
            refused = np.zeros(len(text), np.bool_)
            refused[list(complaints)] = True
            raise BadRows(next(iter(complaints.values())), refused)
        return column

    def _members(self, datatype: CategoricalType | FlagType, array: pa.Array, wanted: Bools | None) -> Column | None:
        """Convert numbers, text or bytes to the members of an Enum, a Flag or a Literal."""
        source = _natural_type(array.type)
        if source is None:
            return None
        column = _present(self._values(source, array, wanted), wanted)
        if not isinstance(datatype, LiteralType):
            with among(wanted):
                return _spread(_by_value(datatype, source, column, _loader(datatype, None)), wanted)

        stored, spellings = stored_members(datatype)
        alike = stored == source or (stored == INT and source == FLOAT)
        members = dict(zip(spellings, datatype.members, strict=True)) if alike else {}
        with among(wanted):
            return _spread(_by_value(datatype, source, column, lambda value: members.get(value, value)), wanted)

    def _from_struct(self, datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column | None:
        """Convert structs to dicts, to plain tuples by position, or to named records by name."""
        names = [field.name for field in array.type]

        def field(child: DataType, position: int) -> Column:
            try:
                return self.column(child, array.field(position), wanted)
            except BadValue as error:
                raise prefixed(repr(names[position]), error) from None

        if isinstance(datatype, MapType) and names:  # As pandas saves a column of dicts.
            load_keys = _loader(MapType(datatype.key, INT), self._dates)
            keys = load_keys(dict.fromkeys(names, 0))
            if len(keys) < len(names):
                raise datatype.type_error(names, ", two of which are one key; declare the keys as str")
            fields = (_present(field(datatype.value, position), wanted) for position in range(len(names)))
            rows = zip(*map(datatype.value.decode, fields), strict=True)
            dicts = (dict(zip(keys, row, strict=True)) for row in rows)
            return _spread(datatype.encode(dicts), wanted)

        if not isinstance(datatype, StructType):
            return None
        if not datatype.labels:
            if len(names) != len(datatype.children):
                return None
            order = [1, 0] if names == ["value", "key"] else range(len(names))
            return Struct(*each_field(field, datatype.children, order))

        header = Header(names)

        def named(label: str, child: DataType, default: Any) -> Column:
            position = header.position(label)
            if position is not None:
                return field(child, position)
            if default is NO_DEFAULT:
                if not isinstance(child, OptionalType):
                    hint = nearest([label], (name for name in names if name not in datatype.labels))
                    raise BadValue(f"{datatype.name} needs {label!r}, but the struct has only {brief(names)}{hint}")
                default = None
            count = len(array) if wanted is None else int(wanted.sum())
            return _spread(Field(label, child, default).without_column(count), wanted)

        return Struct(*each_field(named, datatype.labels, datatype.children, defaults_of(datatype)))

    def _from_list(self, datatype: DataType, array: pa.Array, wanted: Bools | None) -> Column | None:
        """Convert lists to lists, records, arrays, sets or dicts."""
        if isinstance(datatype, ListType):
            offsets, items = list_parts(array)
            with rows_mapped(lambda bad: lists_with(bad, offsets)):
                if wanted is None or not (np.diff(offsets) * ~wanted).any():  # All items are in wanted rows.
                    return List.from_offsets(offsets, self.column(datatype.item, items, wanted=None))
                column = self.column(datatype.item, items, np.repeat(wanted, np.diff(offsets)))
            return Nullable.masked(wanted, List.from_offsets(offsets, column)).values
        if isinstance(datatype, StructType):
            return _spread(self._record_of_items(datatype, array, wanted), wanted)

        lists = _as_lists(datatype, array.type)
        if lists is None:
            return None
        column = _present(self._values(lists, array, wanted), wanted)
        with among(wanted):
            if isinstance(datatype, FixedArrayType):
                return _spread(_stacked(datatype, column), wanted)
            return _spread(_containers(datatype, lists, column), wanted)

    def _record_of_items(self, datatype: StructType, array: pa.Array, wanted: Bools | None) -> Column:
        """Convert lists that have an item for each field to records. It gives only the wanted rows."""
        offsets, items = list_parts(array)
        rows = slice(None) if wanted is None else wanted
        lengths = np.diff(offsets)[rows]
        odd = lengths != len(datatype.children)

        def field(child: DataType, position: int) -> Column:
            picks = offsets[:-1][rows] + position
            is_of_field = np.zeros(len(items), np.bool_)
            is_of_field[picks] = True
            with rows_mapped(lambda bad: bad[picks]):
                return self.column(child, items, is_of_field)[picks]

        with among(wanted):
            if odd.any():
                raise BadRows(f"expected {datatype.name}, got a list of length {lengths[odd][0]}", odd)
            return Struct(*each_field(field, datatype.children, range(len(datatype.children))))


def _loader(datatype: DataType, dates: str | None) -> Callable[[Any], Any]:
    """Give the function that turns a JSON value into one of this type. The parser is imported only when needed."""
    from mapred.parsing.json_loading import loader

    return loader(datatype, dates)


def _unwrapped(array: pa.Array) -> pa.Array:
    """Turn an array of an extension type, or one that is run-end encoded, into a plain array of its values."""
    if isinstance(array.type, pa.FixedShapeTensorType):
        return _tensors_as_lists(array)
    if isinstance(array.type, pa.BaseExtensionType):
        if array.type == pa.bool8():
            return array.storage.cast(pa.bool_())
        return _unwrapped(array.storage)
    if pa.types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc  # type: ignore[import-untyped]

        return _unwrapped(pc.run_end_decode(array))
    return array


def _tensors_as_lists(array: pa.Array) -> pa.Array:
    """Give tensors as nested lists, with a level for each axis. Arrow stores just one level."""
    shape = array.type.shape
    axes = array.type.permutation or []
    if axes != sorted(axes):
        raise BadValue("the tensors are stored with their axes in another order; save them with np.ascontiguousarray")

    _, items = list_parts(array.storage)
    for size in reversed(shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, size)
    outer_size = shape[0] if shape else 1
    kind = pa.list_(items.type, outer_size)
    return pa.Array.from_buffers(kind, len(array), [buffers.bitmap(validity(array))], children=[items])


def _both(first: Bools | None, second: Bools | None) -> Bools | None:
    """Give the rows that are in both of two masks, where None stands for all rows."""
    if second is None:
        return first
    if first is None:
        return second
    return first & second


def _present(column: Column, wanted: Bools | None) -> Column:
    """Give only the wanted rows of a column."""
    return column if wanted is None else Nullable(wanted, column).present()


def _spread(present: Column, wanted: Bools | None) -> Column:
    """Put rows in the wanted places of a longer column, with zeros in the others. This undoes `_present`."""
    return present if wanted is None else Nullable.of_present(wanted, present).values


def _by_value(datatype: DataType, source: DataType, column: Column, load: Callable[[Any], Any]) -> Column:
    """Convert a column of the type `source` by calling `load` in Python, but only once for each distinct value."""
    encoder = KeyEncoder(source)
    keys = encoder.encode(column)
    table = KeyTable(keys)
    rows = table.intern(keys)
    with rows_mapped(lambda bad: bad[rows]):
        return encoded(datatype, encoder.values(table.keys), load)[rows]


def _require_utf8(column: Binary) -> None:
    """Refuse the rows that are not UTF-8."""
    if column.data.max(initial=0) < _FIRST_NON_ASCII:
        return
    try:
        for piece in column.pieces(_VALIDATED_BYTES):
            buffers.variable_width(pa.string(), piece).validate(full=True)
    except pa.ArrowInvalid:
        values = BINARY.decode(column)
        bad = np.array([value.decode(errors="ignore").encode() != value for value in values])
        complaint = TEXT.type_error(values[bad.argmax()], ", which is not UTF-8; declare it as bytes")
        raise BadRows(complaint, bad) from None


def _natural_type(kind: pa.DataType) -> DataType | None:
    """Give the plain Python type for Arrow's numbers, booleans, text and bytes, and None for all else."""
    if pa.types.is_integer(kind):
        return datatype_for(np.uint64) if kind == pa.uint64() else INT
    if pa.types.is_floating(kind):
        return FLOAT
    if kind in STRINGS:
        return TEXT
    if kind in BINARIES:
        return BINARY
    if kind == pa.bool_():
        return BOOL
    return None


def _suggestion(kind: pa.DataType) -> str:
    """Name the annotation that would fit an Arrow type, for an error message."""
    if pa.types.is_decimal(kind):
        return f"Annotated[Decimal, Digits({kind.precision}, {kind.scale})]"
    for matches, name in _SUGGESTIONS:
        if matches(kind):
            return name
    natural = _natural_type(kind)
    if natural:
        return natural.name
    if is_list(kind):
        return "a list"
    return "another type, once the column has been cast"


def _as_lists(datatype: DataType, kind: pa.DataType) -> DataType | None:
    """Give the type of the lists from which a set, a dict or an array is made, or None if there is none."""
    if isinstance(datatype, SetType):
        return ListType(list, datatype.item)
    if isinstance(datatype, MapType):
        return ListType(list, pair_of(datatype.key, datatype.value))
    if not is_vector(datatype) and not isinstance(datatype, NdArrayType):
        return None
    if is_list(kind):
        inner = _as_lists(datatype, kind.field(0).type)
        return ListType(list, inner) if inner else None
    if datatype.dtype is None:
        return _natural_type(kind)
    return datatype_for(datatype.dtype.type)


def _containers(datatype: DataType, lists: DataType, column: Column) -> Column:
    """Turn lists into sets, dicts or arrays. That takes Python objects, which are made for a few rows at a time."""
    converted = [datatype.empty()]
    bad = np.zeros(len(column), np.bool_)
    complaints = []
    start = 0
    for piece in column.pieces(_DECODED_BYTES):
        try:
            converted.append(encoded(datatype, lists.decode(piece), partial(_container, datatype)))
        except BadRows as error:
            bad[start : start + len(piece)] = error.rows
            complaints.append(str(error))
        start += len(piece)
    if complaints:
        raise BadRows(complaints[0], bad)
    return concat(converted)


def _container(datatype: DataType, items: list[Any]) -> Any:
    """Make one set, array or dict from a list of its items."""
    if isinstance(datatype, SetType):
        return datatype.cls(items)
    if isinstance(datatype, NdArrayType):
        try:
            return np.array(items, datatype.dtype)
        except ValueError:
            raise datatype.type_error(items, ", whose lists differ in length; declare it as a list") from None
    entries = dict(items)
    if len(entries) < len(items):
        raise datatype.type_error(items, ", which has a key twice; declare it as a list of pairs")
    return entries


def _stacked(datatype: FixedArrayType, column: Column) -> Column:
    """Convert lists, or lists of lists, to arrays of one shape. A single level of lists holds an array row by row."""
    shape = [len(column)]
    _require_length(datatype, list_of(column))
    while isinstance(column, List):
        lengths = column.lengths
        if len(lengths):
            odd = lengths != lengths[0]
            if odd.any():
                raise BadValue(f"expected {datatype.name}, got lists of {lengths[0]} and of {lengths[odd][0]} items")
        shape.append(int(lengths.max(initial=0)))
        column = list_of(column).dense().items

    elements = array_of(column)
    if len(shape) == 2:
        return shaped(datatype, shape[0], elements)
    return datatype.from_array(elements.reshape(shape))


def _require_length(datatype: FixedArrayType, column: List) -> None:
    """Refuse the lists whose length the type rules out, whatever the other rows hold."""
    sizes = datatype.dims[:1] if isinstance(column.items, List) else datatype.dims
    lengths = column.lengths
    is_any_size = None in sizes
    odd = (lengths == 0) if is_any_size else (lengths != prod(filter(None, sizes)))
    if odd.any():
        raise BadRows(f"expected {datatype.name}, got a list of length {lengths[odd][0]}, not of that shape", odd)
