"""What a user can say about the input."""

import codecs
from dataclasses import dataclass, fields
from datetime import UTC, datetime

from mapred.errors import UsageError

FORMATS = ("text", "csv", "tsv", "jsonl", "mtx", "npy", "parquet", "hdf5")
WHITESPACE = " "
"""As a separator: any run of white space."""
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": WHITESPACE}


@dataclass(frozen=True)
class ReadOptions:
    """Each is a keyword of `Context.read` and a flag of the command line. None leaves it to the file."""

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
        _require("format", self.format, (None, *FORMATS))
        _require("header", self.header, (None, True, False))
        _require("errors", self.errors, ("raise", "skip", "replace"))
        _require("decimal", self.decimal, (None, ".", ","))
        _require("quote", self.quote, ('"', "'", ""))
        if not isinstance(self.group, str | None):
            raise UsageError(f"group is {self.group!r}, but must be a name in an HDF5 file, like 'PartType0'")
        object.__setattr__(self, "encoding", _canonical(self.encoding))
        if self.sep is not None:
            object.__setattr__(self, "sep", sep := _SEPARATOR_NAMES.get(self.sep, self.sep))
            if not _plain(sep) or len(sep) != 1 or sep == self.quote:
                raise UsageError(f"sep is {sep!r}, but must be one ASCII character, 'tab' or 'space'")
        if self.comment is not None and not (
            _plain(self.comment) and set(self.comment).isdisjoint(f'" \t{self.sep or ""}')
        ):
            raise UsageError(f"comment is {self.comment!r}, but must be the ASCII characters that start one, like '#%'")
        if self.dates is not None:
            try:
                whole = (
                    datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(self.dates), self.dates).year == 2001
                )
            except Exception:  # strptime also lets the errors of `re` through.
                whole = False
            if not whole:
                raise UsageError(f"dates is {self.dates!r}, but must be a strptime pattern with a year, like %d/%m/%Y")

    def departures(self) -> list[str]:
        """The options that are not at their defaults."""
        return [f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if getattr(self, f.name) != f.default]


def _require(name: str, value: object, allowed: tuple[object, ...]) -> None:
    if value not in allowed:
        choices = ", ".join(repr(choice) for choice in allowed if choice is not None)
        raise UsageError(f"{name} is {value!r}, but must be one of {choices}")


def _plain(characters: object) -> bool:
    return isinstance(characters, str) and characters.isascii() and set(characters).isdisjoint("\r\n\0")


def _canonical(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"{encoding!r} is not a text encoding; try utf-8, cp1252, latin-1 or utf-16") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")
