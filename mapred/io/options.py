"""What a user can say about the input."""

import codecs
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from numbers import Integral

from mapred.errors import UsageError, brief, require_flag

FORMATS = ("text", "csv", "tsv", "jsonl", "mtx", "npy", "parquet", "hdf5")
WHITESPACE = " "
"""The separator that stands for any run of white space."""
LONGEST_FOOTER = 1 << 20
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": WHITESPACE}


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input.

    Each option is a keyword of `Context.read` and a flag of the command line. None leaves it to the file.
    """

    format: str | None = None
    sep: str | None = None
    header: bool | None = None
    comment: str | None = None
    encoding: str = "utf-8"
    errors: str = "raise"
    decimal: str | None = None
    dates: str | None = None
    quote: str = '"'
    group: str | None = None
    footer: int | None = None
    escape: str | None = None

    def __post_init__(self) -> None:
        _require_choice("format", self.format, (None, *FORMATS))
        _require_choice("errors", self.errors, ("raise", "skip", "replace"))
        _require_choice("decimal", self.decimal, (None, ".", ","))
        _require_choice("quote", self.quote, ('"', "'", ""))
        object.__setattr__(self, "encoding", _canonical_encoding(self.encoding))
        if self.header is not None:
            object.__setattr__(self, "header", require_flag("header", self.header))
        if self.footer is not None:
            object.__setattr__(self, "footer", _checked_footer(self.footer))
        if self.sep is not None:
            object.__setattr__(self, "sep", _checked_separator(self.sep, self.quote))
        if self.comment is not None:
            _require_comment(self.comment, self.sep)
        if self.escape is not None:
            _require_escape(self.escape, self.sep, self.quote)
        if self.dates is not None:
            _require_date_pattern(self.dates)
        if not isinstance(self.group, str | None):
            raise UsageError(f"group is {brief(self.group)}, but must be a name in an HDF5 file, like 'PartType0'")

    def departures(self) -> list[str]:
        """The options that are not at their defaults."""
        changed = (option.name for option in fields(self) if getattr(self, option.name) != option.default)
        return [f"{name}={getattr(self, name)!r}" for name in changed]


def _require_choice(name: str, value: object, allowed: tuple[object, ...]) -> None:
    if not isinstance(value, str | None) or value not in allowed:
        choices = ", ".join(repr(choice) for choice in allowed if choice is not None)
        raise UsageError(f"{name} is {brief(value)}, but must be one of {choices}")


def _checked_footer(rows: object) -> int:
    if isinstance(rows, bool) or not isinstance(rows, Integral) or not 0 <= int(rows) <= LONGEST_FOOTER:
        raise UsageError(f"footer is {brief(rows)}, but must be a number of rows from 0 to {LONGEST_FOOTER:,}")
    return int(rows)


def _checked_separator(sep: str, quote: str) -> str:
    if isinstance(sep, str):
        sep = _SEPARATOR_NAMES.get(sep, sep)
    if not _is_plain_ascii(sep) or len(sep) != 1 or sep == quote:
        raise UsageError(f"sep is {brief(sep)}, but must be one ASCII character, 'tab' or 'space'")
    return sep


def _require_comment(comment: str, sep: str | None) -> None:
    forbidden = '" \t' + (sep or "")
    if not _is_plain_ascii(comment) or not set(comment).isdisjoint(forbidden):
        raise UsageError(f"comment is {brief(comment)}, but must be the ASCII characters that start one, like '#%'")


def _require_escape(escape: str, sep: str | None, quote: str) -> None:
    if not _is_plain_ascii(escape) or len(escape) != 1 or escape.isspace() or escape == sep:
        raise UsageError(f"escape is {brief(escape)}, but must be one ASCII character, such as a backslash")
    if not quote:
        raise UsageError(f"escape is {escape!r}, but counts only inside quotes, and quote is ''; leave one of them out")


def _require_date_pattern(dates: str) -> None:
    """Refuse a strptime pattern under which a date's year is not written and read back."""
    try:
        written = datetime(2001, 2, 3, tzinfo=UTC).strftime(dates)
        has_year = datetime.strptime(written, dates).year == 2001
    except Exception:  # strptime also lets the errors of `re` through.
        has_year = False
    if not has_year:
        raise UsageError(f"dates is {brief(dates)}, but must be a strptime pattern with a year, like %d/%m/%Y")


def _is_plain_ascii(characters: object) -> bool:
    """Tell whether a value is a string of ASCII with no line end and no NUL."""
    return isinstance(characters, str) and characters.isascii() and set(characters).isdisjoint("\r\n\0")


def _canonical_encoding(encoding: str) -> str:
    """Give Python's own name for a text encoding, without any `-sig`."""
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"encoding is {brief(encoding)}, but must be one such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")
