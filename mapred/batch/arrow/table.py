"""Records from the columns of an Arrow table, by name or by position. Parquet files and frames share these rules."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import fixed_width
from mapred.batch.arrow.direct import Direct, direct_for
from mapred.batch.arrow.from_arrow import from_arrow
from mapred.batch.arrow.scalars import is_scalar
from mapred.batch.bad_rows import each_field, prefixed
from mapred.columns.column import Column, array_of
from mapred.errors import BadValue, brief
from mapred.types.datatype import DataType
from mapred.types.fields import SEE_SCHEMA, Field, Header, by_position, is_named, is_vector, nested, shaped, takes_all
from mapred.types.scalars import INT
from mapred.types.spelling import nearest

Path: TypeAlias = tuple[str, ...]
"""A column's name, and then those of the fields that lead into it if it is a struct."""


class TableConverter:
    """Finds a type's fields among the columns of one schema. Raises BadValue if they are not there."""

    def __init__(
        self,
        datatype: DataType,
        fields: Sequence[Field],
        schema: pa.Schema,
        rows: int | None,
        *,
        by_name: bool = True,
        dates: str | None = None,
    ) -> None:
        """`rows` is the length of the whole table, which is needed only if it has `range_indexes`."""
        self._datatype = datatype
        self._dates = dates
        self._fields = fields
        self._ranges = {name: index for name, index in range_indexes(schema).items() if len(index) == rows}

        columns = _in_order(schema, self._ranges)
        named_paths = self._by_name(columns) if by_name else None
        self._paths = named_paths or self._by_position(columns)
        kinds = {column.name: column.type for column in columns}
        self._direct = [_direct_way(field, paths, kinds) for field, paths in zip(fields, self._paths, strict=True)]

        counts = Counter(column.name for column in columns)
        twice = [path[0] for paths in self._paths for path in paths if counts[path[0]] > 1]
        if twice:
            raise BadValue(f"more than one column is named {twice[0]!r}; rename the others")

    @property
    def paths(self) -> list[list[Path]]:
        """For each field, the stored columns that it needs."""
        return [[path for path in paths if path[0] not in self._ranges] for paths in self._paths]

    def has_values_for(self, position: int) -> bool:
        """Tell whether the table gives the field at this position, and not its default or a folder's name."""
        return bool(self._paths[position])

    def _by_name(self, columns: Sequence[pa.Field]) -> list[list[Path]] | None:
        """Find each field's columns by name. If some lack, that is an error for a named type, and gives None else."""
        paths = list(_nested_names(columns))
        header = Header([".".join(path) for path in paths])
        lacking = header.lacks(self._fields)
        if not lacking:
            return [[paths[position] for position in header.positions(field)] for field in self._fields]
        if is_named(self._datatype):
            raise BadValue(
                f"{self._datatype.name} needs {', '.join(lacking[:9])}, but the columns are {_names(columns)}; "
                "rename the fields, give them an Alias, or read a file by position with --no-header"
                + nearest(lacking, header.unused_by(self._fields))
            )
        return None

    def _by_position(self, columns: Sequence[pa.Field]) -> list[list[Path]]:
        """Give the fields the columns from left to right, without the unnamed index that pandas may have stored."""
        columns = [column for column in columns if not column.name.startswith("__index_level_")]
        fields = self._fields
        paths: list[Path] = [(column.name,) for column in columns]
        if any(pa.types.is_nested(getattr(column.type, "storage_type", column.type)) for column in columns):
            fields = [field._replace(datatype=INT) for field in fields]  # A vector is then one column of lists.

        positions = by_position(fields, len(paths))
        needed = sum(map(len, positions))
        if needed > len(paths) or (needed < len(paths) and takes_all(self._datatype)):
            raise BadValue(
                f"has the columns {_names(columns)}, which do not make a {self._datatype.name}; {SEE_SCHEMA}"
            )
        return [[paths[position] for position in each] for each in positions]

    def with_index(self, batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
        """Add the index columns that pandas only describes to a batch that starts at the table's row `first`."""
        for name, index in self._ranges.items():
            part = index[first : first + len(batch)]
            batch = batch.append_column(name, fixed_width(pa.int64(), np.arange(part.start, part.stop, part.step)))
        return batch

    def column(self, batch: pa.RecordBatch, unread: Collection[int] = ()) -> Column:
        """Convert a batch that has been through `with_index` to records. BadValue names the column, but not the row.

        The fields at the positions in `unread` get placeholders.
        """
        leaves = each_field(partial(self._leaf, _Arrays(batch), unread), range(len(self._fields)))
        return nested(self._datatype, iter(leaves))

    def _leaf(self, arrays: "_Arrays", unread: Collection[int], position: int) -> Column:
        """Make the column of the field at this position."""
        field = self._fields[position]
        paths = self._paths[position]
        if position in unread:
            return field.placeholders(arrays.rows)
        if not paths:
            return field.without_column(arrays.rows)

        direct = self._direct[position]
        if direct:
            array = arrays.at(paths[0])
            if arrays.rows and not array.null_count:
                column = direct(array)
                if column is not None:
                    return column

        if not is_vector(field.datatype):
            return self._converted(field.datatype, arrays, paths[0])
        if len(paths) == 1 and not is_scalar(arrays.at(paths[0]).type):  # One column holds the whole vector.
            return self._converted(field.datatype, arrays, paths[0])
        elements = each_field(partial(self._converted, field.cell, arrays), paths)
        return shaped(field.datatype, arrays.rows, np.stack(list(map(array_of, elements)), axis=1))

    def _converted(self, datatype: DataType, arrays: "_Arrays", path: Path) -> Column:
        try:
            return from_arrow(datatype, arrays.at(path), self._dates)
        except BadValue as error:
            raise prefixed(f"column {'.'.join(path)!r}", error) from None


class _Arrays:
    """The columns of a batch and the fields of its structs. Each struct is taken apart only once."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.rows = len(batch)
        self._batch = batch
        self._fields: dict[Path, list[pa.Array]] = {}

    def at(self, path: Path) -> pa.Array:
        if len(path) == 1:
            return self._batch.column(path[0])
        parent = path[:-1]
        struct = self.at(parent)
        if parent not in self._fields:
            self._fields[parent] = struct.flatten()
        return self._fields[parent][struct.type.get_field_index(path[-1])]


def _direct_way(field: Field, paths: Sequence[Path], kinds: dict[str, pa.DataType]) -> Direct | None:
    """Find the short way to convert a field that is one whole column. `kinds` has each column's Arrow type."""
    if len(paths) != 1 or len(paths[0]) != 1:
        return None
    name = paths[0][0]
    return direct_for(field.datatype, kinds[name])


def range_indexes(schema: pa.Schema) -> dict[str, range]:
    """Find the named indexes of evenly spaced integers. pandas describes these, and stores no column for them."""
    try:
        ranges = [index for index in _indexes(schema) if isinstance(index, dict) and index["name"] is not None]
        found = {str(index["name"]): range(index["start"], index["stop"], index["step"]) for index in ranges}
    except (KeyError, TypeError, ValueError):
        return {}
    return {name: index for name, index in found.items() if name not in schema.names}


def _indexes(schema: pa.Schema) -> list[object]:
    """Give what pandas has noted of each index: the name of its column, or a dict that describes a range."""
    try:
        return list((schema.pandas_metadata or {})["index_columns"])
    except (KeyError, TypeError, ValueError):
        return []


def _in_order(schema: pa.Schema, ranges: Iterable[str]) -> list[pa.Field]:
    """List the columns with the indexes first. pandas stores them last, but shows them first, also in a CSV file."""
    indexes = _indexes(schema)

    def place(column: pa.Field) -> int:
        return indexes.index(column.name) if column.name in indexes else len(indexes)

    stored = sorted(schema, key=place)
    return [*(pa.field(name, pa.int64()) for name in ranges), *stored]


def _names(columns: Iterable[pa.Field]) -> str:
    return brief([column.name for column in columns])


def _nested_names(columns: Iterable[pa.Field]) -> Iterator[Path]:
    """Give the path of each column, and of each field inside a struct at any depth."""
    for column in columns:
        yield (column.name,)
        if pa.types.is_struct(column.type):
            yield from ((column.name, *rest) for rest in _nested_names(column.type))
