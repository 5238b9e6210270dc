"""Some records as a table for a person to read."""

import sys
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from mapred.columns.column import Column
from mapred.errors import printable
from mapred.parsing.json_dumping import speller
from mapred.types.datatype import DataType
from mapred.types.fields import flatten

_WIDEST_CELL = 40
_WIDEST_LONE_CELL = 120


def print_escaped(text: str) -> None:
    """Print a text, with escapes for any letters that standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def as_table(datatype: DataType, rows: Column) -> str:
    """Give a line of names and one for each record. Long values are cut, and control characters are spelled out."""
    fields = flatten(datatype)
    widest = _WIDEST_CELL if len(fields) > 1 else _WIDEST_LONE_CELL
    columns = [
        _column(field.name, field.datatype, field.datatype.decode(leaf), widest)
        for field, leaf in zip(fields, rows.leaves(), strict=True)
    ]
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _column(name: str, datatype: DataType, values: Sequence[Any], widest: int) -> list[str]:
    """Give the lines of one column, all of one width: its name, a rule and its values. Numbers align to the right."""
    spell = speller(datatype)
    cells = [printable(name)]
    for value in values:
        cells.append("None" if value is None else _cut(spell(value), widest))
    width = max(map(_width, cells))
    cells.insert(1, "-" * width)

    present = [value for value in values if value is not None]
    if present and all(map(_is_number, present)):
        return [" " * (width - _width(cell)) + cell for cell in cells]
    return [cell + " " * (width - _width(cell)) for cell in cells]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool)


def _cut(text: str, widest: int) -> str:
    """Make a text printable, and shorten it to `widest` characters with an ellipsis."""
    shown = printable(text[: widest + 1])
    return shown if len(shown) <= widest else f"{shown[: widest - 3]}..."


def _width(text: str) -> int:
    """Count the cells of a terminal that a text takes."""
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    double_width = sum(unicodedata.east_asian_width(letter) in "WF" for letter in letters)
    return len(letters) + double_width
