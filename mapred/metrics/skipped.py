"""The parts of its input that a step has not read."""

from collections.abc import Mapping
from typing import NamedTuple

ROW_GROUPS = "row groups"
FILES = "files"
COLUMN = "column "
"""A source counts what it leaves out under these names. That of a column follows COLUMN."""


class Skipped(NamedTuple):
    """What a step has not read, as the stats file and the summary show it."""

    columns: list[str]
    """The columns that were left out of at least one row group or file."""
    row_groups: int
    files: int

    @staticmethod
    def of(counts: Mapping[str, int]) -> "Skipped":
        columns = sorted(name.removeprefix(COLUMN) for name in counts if name.startswith(COLUMN))
        return Skipped(columns, counts.get(ROW_GROUPS, 0), counts.get(FILES, 0))
