"""What a look at some values suggests as their type."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple


class Guess(NamedTuple):
    annotation: str
    """As Python spells it, with `{}` in the place of each child. It is empty if no value has been seen."""
    children: tuple["Guess", ...] = ()
    names: tuple[str, ...] = ()
    """For a record, what the file calls each child."""
    is_optional: bool = False
    may_be_absent: bool = False
    """Whether some files have no column for it, so that it needs a default."""

    def optional(self, is_optional: bool = True) -> "Guess":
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
_SPELLED_AS_TEXT = {each.annotation for each in (STR, DATE, DATETIME, INSTANT, TIME, TIMEDELTA, UUID)}


class FileGuess(NamedTuple):
    """What one file shows."""

    row: Guess
    sampled_rows: int | None = None
    """How many rows the guess goes by, unless metadata has settled it."""
    is_whole: bool = True
    """Whether no further row could change it."""
    notes: tuple[str, ...] = ()
    mixed: Guess = ANY
    """The type that reads a column whose values are of several kinds."""


def record(fields: Mapping[str, Guess]) -> Guess:
    return Guess(_RECORD, tuple(fields.values()), tuple(fields))


def unnamed_record(fields: Iterable[Guess]) -> Guess:
    return record({f"f{position}": field for position, field in enumerate(fields)})


def list_of(item: Guess) -> Guess:
    return Guess("list[{}]", (item,))


def array_of(scalar: str, shape: Iterable[int]) -> Guess:
    """`scalar` is the name of one of numpy's types."""
    sizes = list(shape)
    if not all(sizes):
        return Guess(f"NDArray[np.{scalar}]")
    return Guess(f"Annotated[NDArray[np.{scalar}], Shape({', '.join(map(str, sizes))})]")


def merged(guesses: Iterable[Guess], mixed: Guess) -> Guess:
    """Give a type for the values of all. `mixed` is the one for values that have nothing in common."""
    return reduce(lambda first, second: _either(first, second, mixed), guesses, UNSEEN)


def _either(first: Guess, second: Guess, mixed: Guess) -> Guess:
    return _common(first, second, mixed)._replace(
        is_optional=first.is_optional or second.is_optional,
        may_be_absent=first.may_be_absent or second.may_be_absent,
    )


def _common(first: Guess, second: Guess, mixed: Guess) -> Guess:
    annotations = {first.annotation, second.annotation}
    if not (first.annotation and second.annotation):
        return first if first.annotation else second
    if first.names and second.names:
        absent = UNSEEN._replace(is_optional=True, may_be_absent=True)
        sides = first.fields, second.fields
        names = dict.fromkeys([*first.names, *second.names])
        return record({name: merged((side.get(name, absent) for side in sides), mixed) for name in names})
    if len(annotations) == 1:
        pairs = zip(first.children, second.children, strict=True)
        return first._replace(children=tuple(merged(pair, mixed) for pair in pairs))
    for narrow, wide in _WIDER:
        if annotations == {narrow.annotation, wide.annotation}:
            return wide
    return STR if annotations <= _SPELLED_AS_TEXT else mixed
