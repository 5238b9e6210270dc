"""Where the fields of one record type are in a Parquet file, and which of its parts a pass can do without."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.table import Path, TableConverter
from mapred.columns.column import Column, Struct
from mapred.columns.nested import Nullable
from mapred.io.filesystem import arrow_file
from mapred.io.options import ReadOptions
from mapred.io.parquet.calendar import old_calendar
from mapred.io.parquet.decoding import open_reader
from mapred.io.parquet.row_group import Selection
from mapred.io.pushdown import Cases, Predicate
from mapred.io.skipped_files import cases_by_path
from mapred.metrics.skipped import COLUMN
from mapred.types.datatype import DataType
from mapred.types.fields import Field, is_vector
from mapred.types.nested import OptionalType

if TYPE_CHECKING:
    from mapred.io.parquet.statistics import FieldStatistics


class ParquetLayout:
    """What a file's footer says, for one record type. It holds nothing open."""

    def __init__(self, path: str, datatype: DataType, fields: Sequence[Field], options: ReadOptions) -> None:
        with arrow_file(path) as source:
            file = open_reader(source)
        self._path = path
        self._fields = fields
        self._schema = file.schema_arrow
        self.footer = file.metadata
        self.calendar = old_calendar(self.footer)

        by_name = options.header is not False
        self.converter = TableConverter(
            datatype, fields, self._schema, self.footer.num_rows, by_name=by_name, dates=options.dates
        )

        self._leaf_paths = list(map(tuple, file.column_paths))
        leaves_under = _leaves_under(self._leaf_paths)
        self._leaves = [[leaf for path in paths for leaf in leaves_under[path]] for paths in self.converter.paths]
        """For each field, the leaves of the schema that it is read from."""
        stored = map(self.footer.schema.column, chain.from_iterable(self._leaves))
        self.has_int96 = any(column.physical_type == "INT96" for column in stored)
        self._selections: dict[frozenset[int], tuple[Selection, list[str]]] = {}

    def selection_without(self, unread: frozenset[int]) -> tuple[Selection, list[str]]:
        """Select what is read for all fields but these. Also give the names under which those count as skipped."""
        if unread not in self._selections:
            read = [position for position in range(len(self._fields)) if position not in unread]
            leaves = {leaf for position in read for leaf in self._leaves[position]}
            datatypes = [self._fields[position].datatype for position in read]
            selection = Selection(
                footer=self.footer,
                columns={leaf: self._leaf_paths[leaf][0] for leaf in sorted(leaves)},
                least_row_bytes=sum(_fixed_bytes(datatype.empty()) for datatype in datatypes),
                pads_nulls=any(map(_pads_nulls, datatypes)),
            )
            paths = self.converter.paths
            skipped_names = [COLUMN + ".".join(paths[position][0]) for position in unread]
            self._selections[unread] = (selection, skipped_names)
        return self._selections[unread]

    def sound_among(self, group: int, positions: Iterable[int]) -> frozenset[int]:
        """Pick the fields of which a row group surely has no value that is refused."""
        known = (position for position in positions if position in self._statistics)
        return frozenset(position for position in known if self._statistics[position].is_sound(group))

    def is_needed_throughout(self, predicate: Predicate) -> bool:
        """Tell whether a pass may need values that lie in the range of every row group, so that none is ruled out."""
        have_common_values = True

        def cases(position: int) -> Cases:
            nonlocal have_common_values
            if position not in self._statistics:
                return self._cases_by_path(position)
            found = self._statistics[position].common_cases()
            have_common_values &= found is not None
            return found or []

        return predicate(cases) and have_common_values

    def rules_out(self, group: int, rows: int, predicate: Predicate) -> bool:
        """Tell whether a pass needs no row of a group. One that shows a bad value is read, so that it is reported."""

        def cases(position: int) -> Cases:
            if position in self._statistics:
                return self._statistics[position].cases(group, rows)
            return self._cases_by_path(position)

        if predicate(cases):
            return False
        return not any(each.has_bad_value(group) for each in self._statistics.values())

    def _cases_by_path(self, position: int) -> Cases:
        """Give what the file's path tells of a field's values, which is nothing if the file stores that field."""
        return [] if self.converter.has_values_for(position) else cases_by_path(self._fields, position)

    @cached_property
    def _statistics(self) -> dict[int, "FieldStatistics"]:
        """The statistics of each field that is a single leaf of the schema, by the field's position."""
        from mapred.io.parquet.statistics import StoredField, statistics_of

        stored = {}
        for position, paths in enumerate(self.converter.paths):
            leaves = self._leaves[position]
            if len(leaves) == 1:
                kind = _type_at(self._schema, paths[0])
                stored[position] = StoredField(self._fields[position].datatype, kind, column=leaves[0])
        with arrow_file(self._path) as source:
            return statistics_of(source, self.footer, stored, has_old_calendar=self.calendar is not None)


def _leaves_under(leaf_paths: Sequence[Path]) -> dict[Path, list[int]]:
    """Find the leaves of each column, and of each field inside one."""
    leaves: dict[Path, list[int]] = defaultdict(list)
    for leaf, path in enumerate(leaf_paths):
        for depth in range(1, len(path) + 1):
            leaves[path[:depth]].append(leaf)
    return leaves


def _type_at(schema: pa.Schema, path: Path) -> pa.DataType:
    """Give the Arrow type of a column, or of a field inside one."""
    kind = schema
    for name in path:
        kind = kind.field(name).type
    return kind


def _fixed_bytes(column: Column) -> int:
    """Add up what every row of a column's type takes, whatever it holds."""
    if isinstance(column, Struct | Nullable):
        return sum(map(_fixed_bytes, column.children))
    return column.width or 0


def _pads_nulls(datatype: DataType) -> bool:
    """Tell whether an array with a Shape(None) may be null, and so take room that neither file nor type shows."""
    optionals = (part for part in datatype.walk() if isinstance(part, OptionalType))
    return any(is_vector(inner) and None in inner.dims for part in optionals for inner in part.walk())
