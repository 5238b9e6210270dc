"""Misspelt names of fields: suggesting the column that was meant, and finding slips that a default would hide."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from mapred.errors import BadValue
from mapred.types.fields import normalized

_LONGEST_NAME = 64
_MOST_LOOKED_UP = 9
_SHORTEST_NAME = 4
_SHORTEST_WITH_ANOTHER_LETTER = 6  # Among shorter names, one letter mostly makes another word: score and store.


def nearest(lacking: Iterable[str], names: Iterable[str]) -> str:
    """Give the end of a message about lacking fields. It suggests the closest name for the first field that has one."""
    from difflib import get_close_matches

    by_spelling = {normalized(name): name for name in names if len(name) <= _LONGEST_NAME}
    for field in islice(lacking, _MOST_LOOKED_UP):
        matches = get_close_matches(normalized(field), by_spelling, n=1)
        if matches:
            return f"; for {field!r}, did you mean {by_spelling[matches[0]]!r}?"
    return ""


def misspellings(lacking: Sequence[str], unused: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pair each field that a file lacks with one of the file's unused names that is one slip away, if any is."""
    if not lacking:
        return

    by_remainder: dict[str, list[str]] = {}
    for name in unused:
        for remainder in _remainders(normalized(name)):
            by_remainder.setdefault(remainder, []).append(name)

    for field in lacking:
        near = (name for remainder in _remainders(normalized(field)) for name in by_remainder.get(remainder, ()))
        found = next((name for name in near if _is_slip(normalized(field), normalized(name))), None)
        if found is not None:
            yield field, found


def misspelt(field: str, name: str) -> BadValue:
    """Make the error for a file that lacks a field, but has a name that is one slip away from it."""
    return BadValue(
        f"has no {field!r}, but has {name!r}, which no field takes; if one of them is misspelt, correct it or "
        f"give the field an Alias, and if not, declare a field for {name!r} too"
    )


def require_no_misspelling(lacking: Sequence[str], unused: Iterable[str]) -> None:
    """Raise BadValue for the first of the `misspellings`, if there is any."""
    first = next(misspellings(lacking, unused), None)
    if first is not None:
        raise misspelt(*first)


def _remainders(name: str) -> list[str]:
    """List a name, and what is left of it without each letter. Two names that are a slip apart share one of these."""
    if not _SHORTEST_NAME <= len(name) <= _LONGEST_NAME:
        return []
    shortened = [name[:index] + name[index + 1 :] for index, letter in enumerate(name) if letter.isalpha()]
    return [name, *shortened]


def _is_slip(one: str, other: str) -> bool:
    """Tell whether two names that share a remainder differ as a slip does, and not as x_speed and y_speed do."""
    if len(one) != len(other) or sorted(one) == sorted(other):  # A letter was added, dropped or moved.
        return one[0] == other[0] and one != other
    return len(one) >= _SHORTEST_WITH_ANOTHER_LETTER and one[0] == other[0] and one[-1] == other[-1]
