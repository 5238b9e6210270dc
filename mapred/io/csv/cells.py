"""Converting the text of a table's cells. `parser` defines what a cell means, and kernels speed up the plain cases."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from math import isinf
from typing import Any, TypeAlias

from mapred.columns.column import Binary, Bools, Column
from mapred.columns.nested import Nullable
from mapred.errors import BadValue
from mapred.io.json.columns import JsonConverter
from mapred.io.options import ReadOptions
from mapred.parsing.cells import Partial, plain_scalars
from mapred.parsing.json_dumping import is_bare, to_text
from mapred.parsing.json_loading import from_json, loader
from mapred.types.casts import past_the_range
from mapred.types.datatype import DataType
from mapred.types.decimals import DecimalType
from mapred.types.enums import LiteralType
from mapred.types.fields import is_text, is_vector
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType
from mapred.types.scalars import BooleanType, FloatType, IntegerType
from mapred.types.strings import TEXT

Parser: TypeAlias = Callable[[str | None], Any]

MISSING = frozenset(["", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"])
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # Like 1,234, where the mark may be of either kind.
_THOUSANDS_MARKS = " '’\xa0\u202f"  # Beside the point or the comma.
_PAST_ANY_INTEGER = 2**65
_LONGEST_EXPONENT = 5  # characters
_WHICH_MARK = (
    ", which may have a decimal mark or a thousands mark; name the decimal mark with --decimal , or --decimal ."
)


class CellConverter:
    """Converts cells a column at a time, to the values that `parser` would give."""

    def __init__(self, datatype: DataType, options: ReadOptions, gap: str = "") -> None:
        self._datatype = datatype
        self._inner = required(datatype)
        self._options = options
        self._rule = parser(datatype, options, gap)
        is_json = isinstance(self._inner, ListType | StructType) or is_vector(self._inner)
        self._json = JsonConverter(self._inner, options) if is_json else None

    def convert(self, cells: Binary, present: Bools) -> tuple[Column, dict[int, str]]:
        """Give a column of the good cells' values, and what is wrong with each other cell, by its index."""
        is_optional = self._inner is not self._datatype
        if self._inner == TEXT:
            column = Nullable(present, cells) if is_optional else cells
            return column, {}

        if self._json:
            plain = self._json.convert(cells)
        else:
            plain = plain_scalars(self._inner, cells, " ", self._options.decimal, self._options.dates)
        if is_optional:
            done = plain.done | ~present
            plain = Partial(done, Nullable.of_present(plain.done[done], plain.column))
        return plain.completed(self._datatype, cells, self._rule)


def parser(datatype: DataType, options: ReadOptions, gap: str = "") -> Parser:
    """A function from a cell to its value, which raises BadValue. An empty cell with no quotes is given as None.

    `gap` is the remedy for a missing value, if that is not to declare the type as optional.
    """
    if isinstance(datatype, OptionalType):
        return _optional(parser(datatype.inner, options))
    load = loader(datatype, options.dates)
    if is_text(datatype):
        return lambda cell: load(cell or "")

    literals = set(map(to_text, datatype.members)) if isinstance(datatype, LiteralType) else set()

    def value_of(text: str) -> Any:
        """Turn a cell's text into the kind of value that JSON would give, for `load` to check."""
        if isinstance(datatype, IntegerType):
            return _integer(datatype, text, options.decimal)
        if isinstance(datatype, FloatType):
            return _real(datatype, text, options.decimal)
        if isinstance(datatype, DecimalType):
            return _exact(datatype, text, options.decimal)
        if isinstance(datatype, BooleanType):
            return _TRUTHS.get(text.lower(), text)
        if isinstance(datatype, LiteralType) and not is_bare(datatype):
            text = text.lower()
        found = text if is_bare(datatype) else from_json(text)
        if is_vector(datatype) and not isinstance(found, list):
            return [found]
        return found

    def parse(cell: str | None) -> Any:
        text = cell or ""
        if text not in literals:  # A literal may have spaces of its own.
            text = text.strip()
        try:
            return load(value_of(text))
        except BadValue:
            if text.lower() in MISSING:
                remedy = gap or f"if a value may be missing, declare it as {datatype.name} | None"
                raise datatype.type_error(text, f"; {remedy}") from None
            raise

    return parse


def _optional(parse: Parser) -> Parser:
    """Wrap a parser so that it gives None for an empty cell, and for a word like NA that it cannot parse."""

    def parse_optional(cell: str | None) -> Any:
        if cell is None:
            return None
        try:
            return parse(cell)
        except BadValue:
            if cell.strip().lower() in MISSING:
                return None
            raise

    return parse_optional


@cache
def _number_syntax(decimal: str | None) -> tuple[re.Pattern[str], dict[int, Any]]:
    """How numbers are spelled with this decimal mark, and the translation to how Python spells them."""
    point = "," if decimal == "," else "."
    other_mark = "." if point == "," else ","
    groups = other_mark + _THOUSANDS_MARKS
    # Before the point come plain digits, or digits in groups of three, or nothing.
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|(?=[{point}]\d)"
    pattern = re.compile(rf"[+−-]?(?:{whole})(?:[{point}]\d*)?(?:[eE][+-]?\d+)?", re.ASCII)
    return pattern, str.maketrans(f"{point}−", ".-", groups)


def _standard(datatype: DataType, text: str, decimal: str | None) -> str:
    """Respell a number as Python spells it. Raises BadValue if it is no number, or could be read in two ways."""
    pattern, translation = _number_syntax(decimal)
    if not pattern.fullmatch(text):
        other = "." if decimal == "," else ","
        other_pattern, _ = _number_syntax(other)
        if other_pattern.fullmatch(text):
            raise datatype.type_error(text, f"; if the decimal mark is {other!r}, say so with --decimal {other}")
        raise datatype.type_error(text, ", which is not a plain number; take out any unit, note or bracket")
    if not decimal and ("," in text or isinstance(datatype, IntegerType)) and _ONE_GROUP.fullmatch(text):
        raise datatype.type_error(text, _WHICH_MARK)
    return text.translate(translation)


def _real(datatype: FloatType, text: str, decimal: str | None) -> float:
    if _NOT_FINITE.fullmatch(text):
        return float(text)
    number = float(_standard(datatype, text, decimal))
    if isinf(number):
        raise datatype.type_error(text, ", which is past the range of a float")
    return number


def _integer(datatype: IntegerType, text: str, decimal: str | None) -> int:
    """Parse a whole number. It may be spelled 1.0 or 1e+05, as pandas, numpy and R do."""
    standard = _standard(datatype, text, decimal)
    if abs(float(standard)) > _PAST_ANY_INTEGER:
        raise datatype.type_error(text, past_the_range(float(standard), datatype.dtype))
    number = _exact(datatype, text, decimal)
    if number != int(number):
        raise datatype.type_error(text, ", which is not a whole number; declare it as float")
    return int(number)


def _exact(datatype: DataType, text: str, decimal: str | None) -> Decimal:
    """Parse a number with no rounding. Refuse one like 1.23E+15, whose last digits a spreadsheet has dropped."""
    standard = _standard(datatype, text, decimal)
    _, _, exponent = standard.lower().partition("e")
    if len(exponent) > _LONGEST_EXPONENT:
        raise datatype.type_error(text, ", whose exponent is out of range")
    number = Decimal(standard)
    if "E" in text and number.adjusted() >= len(number.as_tuple().digits):
        raise datatype.type_error(text, ", which a spreadsheet has rounded; save the column with all its digits")
    return number
