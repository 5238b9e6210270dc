"""The type that the first values of a JSON Lines file suggest."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mapred.io.options import ReadOptions
from mapred.schema import guess
from mapred.schema.cells import of_strings
from mapred.schema.guess import FileGuess, Guess
from mapred.schema.sampling import Sampler
from mapred.types.casts import EXACT_FLOATS
from mapred.types.documents import JSON

_MOST_KEYS = 1000  # With more, the keys are data and no names of fields.
_MOST_INNER_KEYS = 100
_DEEPEST = 8  # A level may take three of the 32 that a type can have.


def of_json_lines(sampler: Sampler) -> FileGuess:
    """Guess the type of a file's lines. Arrays that all have the same small length become records."""
    rows = sampler.read(JSON)
    values = JSON.decode(rows.column)
    lengths = {len(value) if isinstance(value, list) else 0 for value in values}
    if len(lengths) == 1 and 0 < min(lengths) <= _MOST_INNER_KEYS:
        columns = zip(*values, strict=True)
        row = guess.unnamed_record(_of_values(items, sampler.options, depth=1) for items in columns)
    else:
        row = _of_values(values, sampler.options, depth=0)
    if row == guess.STR:  # That would be the text of a line, with its quotes.
        row = guess.ANY
    return FileGuess(row, sampled_rows=len(values), is_whole=rows.is_whole)


def _of_values(values: Sequence[Any], options: ReadOptions, depth: int) -> Guess:
    """Guess the type of some JSON values, which lie `depth` levels inside their lines."""
    present = [value for value in values if value is not None]
    return _of_present(present, options, depth).optional(len(present) < len(values))


def _of_present(values: Sequence[Any], options: ReadOptions, depth: int) -> Guess:
    """Guess the type of some JSON values, none of which is null."""
    classes = set(map(type, values))
    if not classes:
        return guess.UNSEEN
    if classes <= {int, float}:
        return _of_numbers(values, has_floats=float in classes)
    if classes == {bool}:
        return guess.BOOL
    if classes == {str}:
        return of_strings(values, options)
    if classes == {list} and depth < _DEEPEST:
        items = [item for value in values for item in value]
        return guess.list_of(_of_values(items, options, depth + 1))
    if classes == {dict} and depth < _DEEPEST:
        return _of_objects(values, options, depth)
    return guess.ANY


def _of_numbers(numbers: Sequence[float], *, has_floats: bool) -> Guess:
    """Guess a type that holds all these numbers exactly, or Any if there is none."""
    integers = [number for number in numbers if isinstance(number, int)]
    least = min(integers, default=0)
    most = max(integers, default=0)
    if has_floats:
        return guess.FLOAT if max(-least, most) <= EXACT_FLOATS else guess.ANY
    if least >= -(2**63) and most < 2**63:
        return guess.INT
    return guess.UINT64 if least >= 0 and most < 2**64 else guess.ANY


def _of_objects(objects: Sequence[dict[str, Any]], options: ReadOptions, depth: int) -> Guess:
    """Guess a record for JSON objects whose keys can name fields, and a plain dict for any others."""
    by_key = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            by_key[key].append(value)

    stripped = set(map(str.strip, by_key))
    are_names = len(stripped) == len(by_key) and "" not in stripped
    most_keys = _MOST_INNER_KEYS if depth else _MOST_KEYS
    if not (are_names and 0 < len(by_key) <= most_keys):
        return guess.DOCUMENT

    fields = {}
    for key, values in by_key.items():
        is_sometimes_absent = len(values) < len(objects)
        fields[key] = _of_values(values, options, depth + 1).optional(is_sometimes_absent)
    return guess.record(fields)
