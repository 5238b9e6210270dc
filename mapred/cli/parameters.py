"""A driver's parameters as command-line arguments."""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from mapred.cli.options import Parser
from mapred.io.urls import as_path
from mapred.types.annotations import spelled, unaliased
from mapred.udf.signatures import Signature

_PARSED = int, float, str, Path, date, datetime
_PREFIX = "app:"  # Keeps the app's names apart from the engine's.


class Parameters:
    """Those before a * are positional, and those after it are flags."""

    def __init__(self, signature: Signature) -> None:
        if not signature.positional:
            raise signature.error("must take a Context first")
        self._signature = signature
        self._parameters = [*signature.positional[1:], *signature.keywords]
        self.description, self._help = _documented(signature, [parameter.name for parameter in self._parameters])

    def add_to(self, parser: Parser) -> list[str]:
        """Add them to a parser, and give the flags that they take."""
        group = parser.add_argument_group("app arguments")
        return [flag for parameter in self._parameters for flag in self._add(group, parameter).option_strings]

    def _add(self, group: argparse._ArgumentGroup, parameter: inspect.Parameter) -> argparse.Action:
        name, default = parameter.name, parameter.default
        optional, flag = default is not parameter.empty, parameter.kind is parameter.KEYWORD_ONLY
        item, container = self._type(parameter)
        shown = (optional and default not in (None, False, [], ())) or (default == 0 and default is not False)
        text = self._help.get(name, "") + (f" (default {getattr(default, 'name', default)})" if shown else "")
        how: dict[str, Any] = {"help": text.strip().replace("%", "%%"), "default": None}
        if item is bool and flag and not container:
            how["action"] = argparse.BooleanOptionalAction if default else "store_true"
        else:
            how["type"], how["metavar"] = self._converter(name, item)
            how["nargs"] = ("+" if flag else "*") if container else "?" if optional and not flag else None
        if not flag:
            how["metavar"] = name.upper()
            action = group.add_argument(_PREFIX + name, **how)
            action.required = not optional and not container
            return action
        if container:
            how["action"] = "extend"
        spelling, required = f"--{name.rstrip('_').replace('_', '-')}", not optional and item is not bool
        return group.add_argument(spelling, dest=_PREFIX + name, required=required, **how)

    def _type(self, parameter: inspect.Parameter) -> tuple[Any, type | None]:
        """The type of one word, and the container if the parameter takes several."""
        hint = _bare(self._signature.hint(parameter.name))
        origin, arguments = get_origin(hint), get_args(hint)
        if parameter.kind is parameter.VAR_POSITIONAL:
            return hint, tuple
        if origin in (list, Sequence) or (origin is tuple and arguments[1:] == (...,)):
            return _bare(arguments[0]), tuple if origin is tuple else list
        return hint, None

    def _converter(self, name: str, hint: Any) -> tuple[Callable[[str], Any], str]:
        choices = {str(choice): choice for choice in get_args(hint)} if get_origin(hint) is Literal else {}
        if isinstance(hint, type) and issubclass(hint, Enum):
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

        return convert, f"{{{','.join(choices)}}}" if choices else name.upper()

    def values(self, parsed: argparse.Namespace) -> dict[str, Any]:
        found = {}
        for parameter in self._parameters:
            value, (item, container) = getattr(parsed, _PREFIX + parameter.name), self._type(parameter)
            if value in (None, []) and parameter.default is not parameter.empty:
                value = parameter.default
            elif container or item is bool:
                value = (container or bool)(value or ())
            found[parameter.name] = value
        return found


def _bare(hint: Any) -> Any:
    """Without Annotated and without `| None`."""
    hint = unaliased(hint)
    arguments = get_args(hint)
    if get_origin(hint) in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        return _bare(arguments[arguments[0] is NoneType])
    return _bare(arguments[0]) if get_origin(hint) is Annotated else hint


def _documented(signature: Signature, names: list[str]) -> tuple[str, dict[str, str]]:
    """The docstring without its "name: meaning" entries, and those by name."""
    text = inspect.getdoc(signature.function) or inspect.getdoc(inspect.getmodule(signature.function)) or ""
    entry = re.compile(rf"^( *)({'|'.join(names) or '(?!)'}): +(.*(?:\n\1 +\S.*)*)\n?", re.MULTILINE)
    meanings = {match[2]: " ".join(match[3].split()) for match in entry.finditer(text)}
    return re.sub(r"(?m)^ *Args:$", "", entry.sub("", text)).strip(), meanings


def _parsed(hint: Any, word: str) -> Any:
    if hint is Path:
        return as_path(word)
    if hint not in (date, datetime):
        return hint(word)
    from mapred.parsing.times import parse_iso_date, parse_iso_datetime

    return parse_iso_date(word) if hint is date else parse_iso_datetime(word)
