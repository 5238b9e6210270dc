"""A Guess as Python: the class `Row`, those inside it, and their imports."""

import json
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from mapred.errors import BadValue
from mapred.schema.guess import ANY, STR, Guess
from mapred.types.annotations import datatype_for
from mapred.types.datatype import DataType
from mapred.types.fields import Header

_TIMES = ("date", "datetime", "time", "timedelta")
_STANDARD_IMPORTS = {
    "datetime": _TIMES,
    "decimal": ("Decimal",),
    "typing": ("Annotated", "Any", "NamedTuple"),
    "uuid": ("UUID",),
}
_OWN_IMPORTS = ("Alias", "Digits", "Shape", "Zone")
_TAKEN_NAMES = {"Row", "NDArray", *_OWN_IMPORTS, *(name for names in _STANDARD_IMPORTS.values() for name in names)}
_NAME = re.compile(r'"[^"]*"|([A-Za-z]\w*)')  # Text in quotes is matched only to be passed over.
_WORD_START = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")  # in camelCase or HTTPServer


def source_code(row: Guess) -> str:
    """Give a module that defines `Row`. Names from the file appear in it only as identifiers and string literals."""
    return _Module(row, always_alias=False).text


def datatype_of(row: Guess, *, always_alias: bool = False) -> DataType:
    """Give the type that `source_code` declares. With `always_alias`, its labels are spelled as in the file."""
    names: dict[str, Any] = {}
    exec(_Module(row, always_alias=always_alias).text, names)
    return datatype_for(names["Row"])


class _Module:
    """The source of a module that declares a Guess as `Row`. Making one writes its `text`."""

    def __init__(self, row: Guess, *, always_alias: bool) -> None:
        self._always_alias = always_alias
        parts = list(_parts(row))
        self._used = {name for part in parts for name in _NAME.findall(part.annotation)}
        """The names that the annotations use, which decide the imports."""
        self._classes: list[str] = []
        self._class_names = set(_TAKEN_NAMES)

        field_names = {_snake_case(name) for part in parts for name in part.names}
        # Inside a class, a field hides the type of its name. A hidden type of times is then spelled as `dt.date`,
        # and a field that would hide any other type gets an underscore.
        self._hides_times = not self._used.intersection(_TIMES).isdisjoint(field_names)
        self._hidden_types = {"np", "dt", "str", *self._used} - set(_TIMES) - {"record"}

        if row.names:
            self._declare("Row", row)
        else:
            self._classes.append(f"Row = {self._annotation(row, 'item')}")
        self.text = "\n\n\n".join(filter(None, [self._imports(), *self._classes]))

    def _declare(self, class_name: str, record: Guess) -> None:
        """Add the class of a record, after the classes of the records inside it."""
        self._used.add("NamedTuple")
        header = Header(record.names)
        lines: dict[str, str] = {}
        fields = sorted(enumerate(record.children), key=lambda field: field[1].may_be_absent)  # Defaults come last.
        for position, child in fields:
            column = record.names[position]
            name = self._field_name(column, lines)
            annotation = self._annotation(child, name)
            if self._always_alias or not _finds(header, name, position):
                self._used |= {"Annotated", "Alias"}
                annotation = f"Annotated[{annotation}, Alias({_literal(column)})]"
            default = " = None" if child.may_be_absent else ""
            lines[name] = f"    {name}: {annotation}{default}"
        self._classes.append("\n".join([f"class {class_name}(NamedTuple):", *lines.values()]))

    def _field_name(self, column: str, taken: Collection[str]) -> str:
        """Make an identifier for a column that is no keyword, hides no type and is not taken."""
        name = _snake_case(column)
        if keyword.iskeyword(name) or name in self._hidden_types:
            name += "_"
        return _unused(name, joint="_", taken=taken)

    def _annotation(self, guess: Guess, field: str) -> str:
        """Spell a guess. A record gets a class of its own, which is named after the `field` that holds it."""
        if guess.names:
            camel_case = field.title().replace("_", "")
            text = _unused(camel_case, joint="", taken={*self._class_names, *keyword.kwlist})
            self._class_names.add(text)
            self._declare(text, guess)
        elif guess.annotation:
            text = _NAME.sub(self._qualified, guess.annotation)
            children = [child if child.annotation else ANY for child in guess.children]
            self._used.update(child.annotation for child in children)
            if children:
                text = text.format(*(self._annotation(child, field) for child in children))
        else:
            text = STR.annotation
        return f"{text} | None" if guess.is_optional else text

    def _qualified(self, name: re.Match[str]) -> str:
        """Give a name from an annotation, with `dt.` before a type of times if a field hides one of those."""
        if self._hides_times and name[0] in _TIMES:
            return f"dt.{name[0]}"
        return name[0]

    def _imports(self) -> str:
        """Write the imports in three blocks: the standard library, numpy and mapred."""
        standard = []
        for module, names in _STANDARD_IMPORTS.items():
            if module == "datetime" and self._hides_times:
                standard.append("import datetime as dt")
            else:
                standard.append(self._import(module, names))

        numpy = []
        if "np" in self._used:
            numpy.append("import numpy as np")
        numpy.append(self._import("numpy.typing", ["NDArray"]))

        own = [self._import("mapred", _OWN_IMPORTS)]
        blocks = ["\n".join(filter(None, lines)) for lines in (standard, numpy, own)]
        return "\n\n".join(filter(None, blocks))

    def _import(self, module: str, names: Collection[str]) -> str:
        """Write the import of those of a module's names that are used. It is empty if none is."""
        used = [name for name in names if name in self._used]
        return f"from {module} import {', '.join(used)}" if used else ""


def _parts(guess: Guess) -> Iterator[Guess]:
    """Yield a guess and all the guesses inside it."""
    yield guess
    for child in guess.children:
        yield from _parts(child)


def _snake_case(column: str) -> str:
    """Turn a column's name into an identifier of lower-case words with underscores between them."""
    lowered = unicodedata.normalize("NFKC", _WORD_START.sub("_", column)).lower()
    normalized = unicodedata.normalize("NFKC", lowered)
    letters = (letter if f"a{letter}".isidentifier() else " " for letter in normalized)
    words = "".join(letters).replace("_", " ").split()
    name = "_".join(words)
    if name.isidentifier():
        return name
    return f"column_{name}".rstrip("_")


def _unused(name: str, joint: str, taken: Collection[str]) -> str:
    """Give a name if it is free, and otherwise add `joint` and the first number from 2 on that makes it so."""
    if name not in taken:
        return name
    numbered = (f"{name.rstrip('_')}{joint}{number}" for number in count(2))
    return next(each for each in numbered if each not in taken)


def _finds(header: Header, name: str, position: int) -> bool:
    """Tell whether a field of this name would read the column at this position."""
    with suppress(BadValue):
        return header.position(name) == position
    return False


def _literal(text: str) -> str:
    """Spell a text as a Python string, with escapes if it cannot be printed."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)
