"""What a look at some values suggests as their type."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple


class Guess(NamedTuple):
    """A type that is suggested for some values, as a tree of annotations."""

    annotation: str
    """The type as Python spells it, with `{}` in the place of each child. It is empty if no value has been seen."""
    children: tuple["Guess", ...] = ()
    names: tuple[str, ...] = ()
    """For a record, what the file calls each child."""
    is_optional: bool = False
    may_be_absent: bool = False
    """Whether some files have no column for this field, so that it needs a default."""

    def optional(self, is_optional: bool = True) -> "Guess":
        """Give this guess with `| None` if `is_optional`, and otherwise as it is."""
        return self._replace(is_optional=self.is_optional or is_optional)

    @property
    def fields(self) -> dict[str, "Guess"]:
        return dict(zip(self.names, self.children, strict=False))


UNSEEN = Guess("")
ANY = Guess("Any")
BOOL = Guess("bool")
INT = Guess("int")
UINT64 = Guess("np.uint64")
FLOAT = Guess("float")
STR = Guess("str")
DATE = Guess("date")
DATETIME = Guess("datetime")
INSTANT = Guess('Annotated[datetime, Zone("UTC")]')
TIME = Guess("time")
TIMEDELTA = Guess("timedelta")
UUID = Guess("UUID")
DOCUMENT = Guess("dict[str, Any]")

_RECORD = "record"
_WIDER = [(INT, FLOAT), (INT, UINT64), (DATE, DATETIME), (TIME, TIMEDELTA)]
"""Pairs of a narrow and a wide type. A column that has values of both gets the wide one."""
_SPELLED_AS_TEXT = {each.annotation for each in (STR, DATE, DATETIME, INSTANT, TIME, TIMEDELTA, UUID)}


class FileGuess(NamedTuple):
    """The type that one file suggests for its rows, and how sure that is."""

    row: Guess
    sampled_rows: int | None = None
    """How many rows the guess goes by, unless metadata has settled it."""
    is_whole: bool = True
    """Whether no further row could change the guess."""
    notes: tuple[str, ...] = ()
    mixed: Guess = ANY
    """The type that reads a column whose values are of several kinds."""


def record(fields: Mapping[str, Guess]) -> Guess:
    return Guess(_RECORD, tuple(fields.values()), tuple(fields))


def unnamed_record(fields: Iterable[Guess]) -> Guess:
    """Make a record whose fields are named f0, f1 and so on."""
    return record({f"f{position}": field for position, field in enumerate(fields)})


def list_of(item: Guess) -> Guess:
    return Guess("list[{}]", (item,))


def array_of(scalar: str, shape: Iterable[int]) -> Guess:
    """Make the guess for numpy arrays of one shape. `scalar` is the name of one of numpy's types."""
    sizes = list(shape)
    if not all(sizes):
        return Guess(f"NDArray[np.{scalar}]")
    return Guess(f"Annotated[NDArray[np.{scalar}], Shape({', '.join(map(str, sizes))})]")


def merged(guesses: Iterable[Guess], mixed: Guess) -> Guess:
    """Give a type for the values of all these guesses. `mixed` is the type for values that have nothing in common."""
    return reduce(lambda first, second: _either(first, second, mixed), guesses, UNSEEN)


def _either(first: Guess, second: Guess, mixed: Guess) -> Guess:
    """Merge two guesses. The result is optional, or may be absent, if either of them is."""
    return _common(first, second, mixed)._replace(
        is_optional=first.is_optional or second.is_optional,
        may_be_absent=first.may_be_absent or second.may_be_absent,
    )


def _common(first: Guess, second: Guess, mixed: Guess) -> Guess:
    """Find a type for the values of two guesses, and leave it to the caller whether that is optional."""
    if not first.annotation:
        return second
    if not second.annotation:
        return first
    if first.names and second.names:
        return _common_record(first, second, mixed)

    annotations = {first.annotation, second.annotation}
    if len(annotations) == 1:
        pairs = zip(first.children, second.children, strict=True)
        return first._replace(children=tuple(merged(pair, mixed) for pair in pairs))
    for narrow, wide in _WIDER:
        if annotations == {narrow.annotation, wide.annotation}:
            return wide
    return STR if annotations <= _SPELLED_AS_TEXT else mixed


def _common_record(first: Guess, second: Guess, mixed: Guess) -> Guess:
    """Merge two records field by field. A field that only one of them has may be absent."""
    absent = UNSEEN._replace(is_optional=True, may_be_absent=True)
    sides = (first.fields, second.fields)
    fields = {}
    for name in dict.fromkeys([*first.names, *second.names]):
        fields[name] = merged([side.get(name, absent) for side in sides], mixed)
    return record(fields)
