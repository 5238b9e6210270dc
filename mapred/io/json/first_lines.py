"""What the start of a file shows: that it is one JSON document and not lines, or that a field's name is misspelt."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from mapred.errors import BadValue
from mapred.io.options import ReadOptions
from mapred.io.text.signatures import require_text
from mapred.io.text.streams import BOM, chunks, open_stream, stream_encoding
from mapred.parsing.json_loading import FromPath, from_json, loader, members
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import NdArrayType, SetType
from mapred.types.datatype import DataType
from mapred.types.fields import normalized
from mapred.types.nested import ListType, required
from mapred.types.records import StructType
from mapred.types.spelling import misspellings, misspelt

ONE_ON_EACH_LINE = "JSON Lines has one whole record on each line, as `jq -c '.[]'` writes those of an array"
_HEAD_BYTES = 1 << 16
_LINES = 20
_LONGEST_KEY = 1 << 10
_ITEM_START = re.compile(r"\s*[\[,]\s*")


class FirstLines:
    """The text at the start of a JSON Lines file, and the checks that are made on it."""

    def __init__(self, path: str, datatype: DataType, options: ReadOptions, from_path: FromPath) -> None:
        self._path = path
        self._datatype = datatype
        self._options = options
        self._from_path = from_path
        with open_stream(path, options.encoding) as stream:
            head = b"".join(chunks(stream, _HEAD_BYTES))
        require_text(path, options.encoding, head)
        self._text = head.removeprefix(BOM).decode(stream_encoding(options.encoding), "replace").lstrip()
        self._is_all = len(head) < _HEAD_BYTES
        """Whether the text is all of the file."""

    def require_lines(self) -> None:
        """Refuse a file that is one array or object. Skipping its bad lines would lose records, and parse them all."""
        first, *others = re.split("[\r\n]", self._text, maxsplit=1)
        if first.rstrip() == "{":
            raise BadValue(f"is one JSON object over many lines; {ONE_ON_EACH_LINE}")
        is_whole = bool(others) or self._is_all
        if first.startswith("[") and self._is_array_of_records(first.rstrip(), is_whole=is_whole):
            raise BadValue(f"is one JSON array; {ONE_ON_EACH_LINE}")

    def _is_array_of_records(self, line: str, *, is_whole: bool) -> bool:
        """Tell whether a first line that opens an array holds records, and is not one itself.

        `is_whole` says that the line's end has been read. Otherwise only its first items can be judged.
        """
        if line == "[":
            return True
        record = required(self._datatype)
        if is_whole:
            items = list(islice(_items(self._text), 1))
            return bool(items) and self._is_record(items[0]) and not self._is_record(_parsed(line))

        if isinstance(record, StructType):
            count = len(record.children)
            items = list(islice(_items(line), count + 1))
            is_first_bad = bool(items) and not _loads(record.children[0], items[0], self._options)
            return len(items) > count or (is_first_bad and self._is_record(items[0]))
        if isinstance(record, ListType | SetType):
            items = list(islice(_items(line), 1))
            return bool(items) and not self._is_record(items) and self._is_record(items[0])
        if isinstance(record, FixedArrayType | NdArrayType):
            return line[1:].lstrip().startswith("{")
        return True

    def _is_record(self, value: Any) -> bool:
        return _loads(self._datatype, value, self._options, self._from_path)

    def require_spelling(self) -> None:
        """Refuse a file that nowhere has the key of a field with a default, but has one that is nearly the same."""
        if not any(_lacking_and_unused(self._datatype, self._from_path, [])):  # No field has a default.
            return
        lines = self._text.split("\n", _LINES)[:_LINES]
        values = list(map(_parsed, lines))
        for lacking, unused in _lacking_and_unused(self._datatype, self._from_path, values):
            for field, key in misspellings(lacking, unused):
                if not self._has_key(field):
                    raise misspelt(field, key)

    def shows_key(self, name: str) -> bool:
        """Tell whether the start of the file has this key, or is a row by position."""
        return self._text.startswith("[") or bool(_key_pattern(name).search(self._text))

    def _has_key(self, name: str) -> bool:
        """Whether this name is a key anywhere in the file, which is read until that is known."""
        key = _key_pattern(name)
        text = ""
        with open_stream(self._path, self._options.encoding) as stream:
            for data in chunks(stream, sys.maxsize):
                text = text[-_LONGEST_KEY:] + data.decode(stream_encoding(self._options.encoding), "replace")
                if key.search(text):
                    return True
        return False


def _key_pattern(name: str) -> re.Pattern[str]:
    """Give a pattern for a key that stands for this name, whatever its case, spaces, dashes and underscores."""
    letters = map(re.escape, normalized(name).replace("_", ""))
    return re.compile(r'"[\s_-]*' + r"[\s_-]*".join(letters) + r'\s*"\s*:', re.IGNORECASE)


def _lacking_and_unused(
    datatype: DataType, from_path: FromPath, values: list[Any]
) -> Iterator[tuple[list[str], list[str]]]:
    """Give two lists for each record in a type that has fields with defaults that all these values lack.

    The first list names those fields, and the second has the keys in the values that no field takes.
    """
    datatype = required(datatype)
    if isinstance(datatype, ListType):
        items = [item for value in values if isinstance(value, list) for item in value]
        yield from _lacking_and_unused(datatype.item, FromPath(), items)
    if not isinstance(datatype, StructType):
        return

    objects = [value for value in values if isinstance(value, dict)]
    by_name: dict[str, list[str]] = {}
    for key in {key: None for each in objects for key in each}:
        by_name.setdefault(normalized(key), []).append(key)

    lacking = []
    for member in members(datatype, from_path):
        spellings = by_name.pop(normalized(member.name), [])
        if member.default and not spellings and from_path.prefix + member.name not in from_path.values:
            lacking.append(member.name)
        inside = [each[key] for each in objects for key in spellings if key in each]
        yield from _lacking_and_unused(member.datatype, member.from_path, inside)
    if lacking:
        yield lacking, [key for spellings in by_name.values() for key in spellings]


def _items(text: str) -> Iterator[Any]:
    """The items of the array that this text opens, as far as they are whole."""
    decoder = json.JSONDecoder()
    position = 0
    with suppress(ValueError, RecursionError):
        while True:
            start = _ITEM_START.match(text, position)
            if not start:
                return
            _, position = decoder.raw_decode(text, start.end())
            yield from_json(text[start.end() : position])


def _parsed(line: str) -> Any:
    """The line's value, or something that no type takes if it is not JSON."""
    try:
        return from_json(line)
    except BadValue:
        return NotImplemented


def _loads(datatype: DataType, value: Any, options: ReadOptions, from_path: FromPath | None = None) -> bool:
    """Tell whether a parsed value is one of this type."""
    try:
        loader(datatype, options.dates, from_path)(value)
    except BadValue:
        return False
    return True
