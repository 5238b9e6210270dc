"""What the text of one cell means. This is the rule; `arrow.cast` only hurries through the plain cases."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from math import isinf
from typing import Any, TypeAlias

from mapred.errors import BadValue
from mapred.io.fields import is_text, is_vector
from mapred.io.json.values import from_json, is_bare, loader
from mapred.io.options import ReadOptions
from mapred.types.datatype import Codec
from mapred.types.nested import Nullable
from mapred.types.scalars import Boolean, Integer, Real

Parser: TypeAlias = Callable[[str | None], Any]

MISSING = frozenset(["", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"])
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WHICH_MARK = (
    ", which may have a decimal mark or a thousands mark; name the decimal mark with --decimal , or --decimal ."
)


def parser(codec: Codec, options: ReadOptions, gap: str = "") -> Parser:
    """A function from a cell to its value, which raises BadValue. An empty cell with no quotes is given as None.

    `gap` is the remedy for a missing value, if that is not to declare the type as optional.
    """
    if isinstance(codec, Nullable):
        return _optional(parser(codec.inner, options))
    load = loader(codec, options.dates)
    if is_text(codec):
        return lambda cell: load(cell or "")

    def value_of(text: str) -> Any:
        if isinstance(codec, Integer):
            return _integer(codec, text, options.decimal)
        if isinstance(codec, Real):
            return _real(codec, text, options.decimal)
        if isinstance(codec, Boolean):
            return _TRUTHS.get(text.lower(), text)
        found = text if is_bare(codec) else from_json(text)
        return [found] if is_vector(codec) and not isinstance(found, list) else found

    def parse(cell: str | None) -> Any:
        text = (cell or "").strip()
        try:
            return load(value_of(text))
        except BadValue:
            if text.lower() in MISSING:
                raise codec.refuse(
                    text, f"; {gap or f'if a value may be missing, declare it as {codec.name} | None'}"
                ) from None
            raise

    return parse


def _optional(parse: Parser) -> Parser:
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
def _number(decimal: str | None) -> tuple[re.Pattern[str], dict[int, Any]]:
    """How numbers are spelled with this decimal mark, and the translation to how Python spells them."""
    point, groups = (",", ". '’\xa0\u202f") if decimal == "," else (".", ", '’\xa0\u202f")
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|(?=[{point}]\d)"
    pattern = re.compile(rf"[+−-]?(?:{whole})(?:[{point}]\d*)?(?:[eE][+-]?\d+)?", re.ASCII)
    return pattern, str.maketrans(f"{point}−", ".-", groups)


def _standard(codec: Codec, text: str, decimal: str | None) -> str:
    pattern, translation = _number(decimal)
    if not pattern.fullmatch(text):
        other = "." if decimal == "," else ","
        if _number(other)[0].fullmatch(text):
            raise codec.refuse(text, f"; if the decimal mark is {other!r}, say so with --decimal {other}")
        raise codec.refuse(text, ", which is not a plain number; take out any unit, note or bracket")
    if not decimal and ("," in text or isinstance(codec, Integer)) and _ONE_GROUP.fullmatch(text):
        raise codec.refuse(text, _WHICH_MARK)
    return text.translate(translation)


def _real(codec: Real, text: str, decimal: str | None) -> float:
    if _NOT_FINITE.fullmatch(text):
        return float(text)
    if isinf(number := float(_standard(codec, text, decimal))):
        raise codec.refuse(text, ", which is past the range of a float")
    return number


def _integer(codec: Integer, text: str, decimal: str | None) -> int:
    """Also 1.0 and 1e+05, as pandas, numpy and R write whole numbers."""
    standard = _standard(codec, text, decimal)
    if abs(float(standard)) > 2 * codec.most or len(standard.lower().partition("e")[2]) > 5:
        raise codec.refuse(text, f", which is past the range of {codec.dtype}")
    number = Decimal(standard)
    if number != int(number):
        raise codec.refuse(text, ", which is not a whole number; declare it as float")
    if "E" in text and number.adjusted() >= len(number.as_tuple().digits):
        raise codec.refuse(text, ", which a spreadsheet has rounded; save the column with all its digits")
    return int(number)
