"""A driver's parameters as command-line arguments."""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from mapred.cli.options import Parser
from mapred.io.urls import as_path
from mapred.types.annotations import spelled, unaliased
from mapred.udf.signatures import Signature

_PARSED = int, float, str, Path, date, datetime
_PREFIX = "app:"  # Keeps the app's names apart from the engine's.


class _ArgumentType(NamedTuple):
    """What a parameter's annotation asks of the command line."""

    item: Any
    """The type of one word."""
    container: type | None
    """`list` or `tuple`, if the parameter takes several words."""


class Parameters:
    """A driver's parameters after its Context. Those before a * are positional, and those after it are flags."""

    def __init__(self, signature: Signature) -> None:
        if not signature.positional:
            raise signature.error("must take a Context first")
        self._signature = signature
        self._parameters = [*signature.positional[1:], *signature.keywords]
        names = [parameter.name for parameter in self._parameters]
        self.description, self._help = _documented(signature, names)

    def add_to(self, parser: Parser) -> list[str]:
        """Add the parameters to a parser, and give the flags that they take."""
        group = parser.add_argument_group("app arguments")
        flags: list[str] = []
        for parameter in self._parameters:
            if parameter.kind is parameter.KEYWORD_ONLY:
                flags += self._add_flag(group, parameter).option_strings
            else:
                self._add_positional(group, parameter)
        return flags

    def _add_positional(self, group: argparse._ArgumentGroup, parameter: inspect.Parameter) -> None:
        item, container = self._type(parameter)
        convert, _ = self._converter(parameter.name, item)
        nargs = None
        if container:
            nargs = "*"
        elif parameter.default is not parameter.empty:
            nargs = "?"
        action = group.add_argument(
            _PREFIX + parameter.name,
            type=convert,
            nargs=nargs,
            default=None,
            metavar=parameter.name.upper(),
            help=self._help_for(parameter),
        )
        action.required = nargs is None

    def _add_flag(self, group: argparse._ArgumentGroup, parameter: inspect.Parameter) -> argparse.Action:
        item, container = self._type(parameter)
        how: dict[str, Any] = {}
        if item is bool and not container:
            how["action"] = argparse.BooleanOptionalAction if parameter.default else "store_true"
        else:
            how["type"], how["metavar"] = self._converter(parameter.name, item)
        if container:
            how |= {"action": "extend", "nargs": "+"}
        spelling = parameter.name.rstrip("_").replace("_", "-")
        return group.add_argument(
            f"--{spelling}",
            dest=_PREFIX + parameter.name,
            required=parameter.default is parameter.empty and item is not bool,
            default=None,
            help=self._help_for(parameter),
            **how,
        )

    def _help_for(self, parameter: inspect.Parameter) -> str:
        """Give a parameter's line of help, with its default unless that is None, False or empty."""
        text = self._help.get(parameter.name, "")
        default = parameter.default
        is_zero = default == 0 and default is not False
        if is_zero or default not in (parameter.empty, None, False, [], ()):
            text += f" (default {getattr(default, 'name', default)})"
        return text.strip().replace("%", "%%")

    def _type(self, parameter: inspect.Parameter) -> _ArgumentType:
        hint = _bare(self._signature.hint(parameter.name))
        origin = get_origin(hint)
        arguments = get_args(hint)
        if parameter.kind is parameter.VAR_POSITIONAL:
            return _ArgumentType(hint, tuple)
        if origin in (list, Sequence):
            return _ArgumentType(_bare(arguments[0]), list)
        if origin is tuple and arguments[1:] == (...,):
            return _ArgumentType(_bare(arguments[0]), tuple)
        return _ArgumentType(hint, None)

    def _converter(self, name: str, hint: Any) -> tuple[Callable[[str], Any], str]:
        """Give the function that turns a word into a value of this type, and what the help calls such a word."""
        choices = {}
        if get_origin(hint) is Literal:
            choices = {str(choice): choice for choice in get_args(hint)}
        elif isinstance(hint, type) and issubclass(hint, Enum):
            choices = dict(hint.__members__)
        if not choices and hint not in _PARSED:
            raise self._signature.error(
                f"takes {name} as {spelled(hint)}, which a command line cannot give; use int, float, str, Path, date, "
                "datetime, a Literal, an Enum or a list of those, or after a *, bool"
            )

        def convert(word: str) -> Any:
            try:
                return choices[word] if choices else _parsed(hint, word)
            except (KeyError, ValueError):
                expected = f"one of {', '.join(choices)}" if choices else spelled(hint)
                raise argparse.ArgumentTypeError(f"expected {expected}, got {word!r}") from None

        metavar = "{" + ",".join(choices) + "}" if choices else name.upper()
        return convert, metavar

    def values(self, parsed: argparse.Namespace) -> dict[str, Any]:
        """Give the driver's arguments by name, with its defaults for those that the command line lacks."""
        found = {}
        for parameter in self._parameters:
            value = getattr(parsed, _PREFIX + parameter.name)
            item, container = self._type(parameter)
            if value in (None, []) and parameter.default is not parameter.empty:
                value = parameter.default
            elif container:
                value = container(value or ())
            elif item is bool:
                value = bool(value)
            found[parameter.name] = value
        return found


def _bare(hint: Any) -> Any:
    """Strip `Annotated` and `| None` from an annotation."""
    hint = unaliased(hint)
    arguments = get_args(hint)
    if get_origin(hint) in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        first, second = arguments
        return _bare(second if first is NoneType else first)
    if get_origin(hint) is Annotated:
        return _bare(arguments[0])
    return hint


def _documented(signature: Signature, names: list[str]) -> tuple[str, dict[str, str]]:
    """Split a driver's docstring, or else its module's, into its description and its "name: meaning" entries."""
    text = inspect.getdoc(signature.function) or inspect.getdoc(inspect.getmodule(signature.function)) or ""
    any_name = "|".join(names) or "(?!)"
    # An entry goes on in the lines that are indented further.
    entry = re.compile(rf"^(?P<indent> *)(?P<name>{any_name}): +(?P<meaning>.*(?:\n(?P=indent) +\S.*)*)\n?", re.M)
    meanings = {match["name"]: " ".join(match["meaning"].split()) for match in entry.finditer(text)}
    description = re.sub(r"(?m)^ *Args:$", "", entry.sub("", text))
    return description.strip(), meanings


def _parsed(hint: Any, word: str) -> Any:
    if hint is Path:
        return as_path(word)
    if hint not in (date, datetime):
        return hint(word)
    from mapred.parsing.times import parse_iso_date, parse_iso_datetime

    return parse_iso_date(word) if hint is date else parse_iso_datetime(word)
