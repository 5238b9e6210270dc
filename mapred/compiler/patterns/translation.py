"""A pattern of `re` in the syntax of PCRE2, if the two are sure to match alike.

Both backtrack, and try alternatives and repeats in the same order. They differ in their tables of characters, so each
class, and each letter whose case is ignored, is written out as the characters that `re` itself finds for it. They also
differ on a repeat of what may be empty, and on which groups a failed try leaves set, so such patterns are left to `re`.
"""

import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

# These are not public, but `re` has no other parser. Any node that is not named here leaves its pattern to `re`.
_parser: Any = import_module("re._parser")
_compiler: Any = import_module("re._compiler")

ASCII, BYTES, UNICODE = 128, 256, sys.maxunicode + 1
"""The alphabets, as how many characters they have."""
_CASED = 0x20000  # No character from here on has a case.
_SURROGATES = range(0xD800, 0xE000)
_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_WORD = _parser.IN, ((_parser.CATEGORY, _parser.CATEGORY_WORD),)
_ANCHORS = {"AT_BEGINNING": r"\A", "AT_BEGINNING_STRING": r"\A", "AT_END": r"(?=\n?\z)", "AT_END_STRING": r"\z"}
_LINE_ANCHORS = _ANCHORS | {"AT_BEGINNING": r"(?<![^\n])", "AT_END": r"(?![^\n])"}


class Untranslatable(Exception):
    """PCRE2 may match this pattern otherwise than `re` does."""


@lru_cache(maxsize=512)  # Each pass of the compiler asks again, for each use of a group.
def parsed(pattern: re.Pattern[Any]) -> Any:
    """Give a pattern's syntax tree: a sequence of nodes, each of which is an operation and its argument."""
    with warnings.catch_warnings(action="ignore"):
        return _parser.parse(pattern.pattern, pattern.flags & ~re.DEBUG)


def translated(pattern: re.Pattern[Any], alphabet: int) -> str:
    """Write a pattern for texts that have only the characters of an alphabet."""
    if pattern.flags & re.LOCALE:
        raise Untranslatable
    return _Translation(alphabet).sequence(parsed(pattern), pattern.flags & ~re.DEBUG)


def closing_order(nodes: Any) -> Iterator[int]:
    """Give the numbers of the groups in these nodes, in the order of their closing parentheses."""
    for operation, argument in nodes:
        if operation is _parser.BRANCH:
            for alternative in argument[1]:
                yield from closing_order(alternative)
        elif isinstance(argument, tuple) and argument and isinstance(argument[-1], _parser.SubPattern):
            yield from closing_order(argument[-1])
        if operation is _parser.SUBPATTERN and argument[0]:
            yield argument[0]


def certain_groups(nodes: Any) -> Iterator[int]:
    """Give the numbers of the groups that take part in every match of these nodes."""
    for operation, argument in nodes:
        if operation is _parser.SUBPATTERN:
            yield argument[0] or 0
            yield from certain_groups(argument[-1])


class _Translation:
    def __init__(self, alphabet: int) -> None:
        self._alphabet = alphabet

    def sequence(self, nodes: Any, flags: int) -> str:
        return "".join(self._node(operation, argument, flags) for operation, argument in nodes)

    def _node(self, operation: Any, argument: Any, flags: int) -> str:
        if operation.name in _ONE_CHARACTER:
            hashable = tuple(argument) if isinstance(argument, list) else argument
            return _characters((operation, hashable), flags, self._alphabet)
        match operation.name, argument:
            case "BRANCH", (_, alternatives):
                return f"(?:{'|'.join(self.sequence(each, flags) for each in alternatives)})"
            case "SUBPATTERN", (group, added, removed, body) if not added & (re.ASCII | re.UNICODE | re.LOCALE):
                return f"({'' if group else '?:'}{self.sequence(body, (flags | added) & ~removed)})"
            case ("MAX_REPEAT" | "MIN_REPEAT") as name, (least, most, body):
                return self._repeat(least, most, body, flags) + ("?" if name == "MIN_REPEAT" else "")
            case ("ASSERT" | "ASSERT_NOT") as name, (direction, body) if not any(closing_order(body)):
                sign = "=" if name == "ASSERT" else "!"
                return f"(?{'<' if direction < 0 else ''}{sign}{self.sequence(body, flags)})"
            case "AT", anchor:
                return self._anchor(anchor.name, flags)
        raise Untranslatable

    def _repeat(self, least: int, most: int, body: Any, flags: int) -> str:
        groups = list(closing_order(body))
        is_one_group = len(body) == len(groups) == 1 and groups == list(certain_groups(body))
        may_be_empty = body.getwidth()[0] == 0
        if most == 0 or (most > 1 and (may_be_empty or (groups and not is_one_group))):
            raise Untranslatable
        inside = self.sequence(body, flags)
        is_atom = len(body) == 1 and body[0][0].name in (*_ONE_CHARACTER, "BRANCH", "SUBPATTERN")
        atom = inside if is_atom else f"(?:{inside})"
        return f"{atom}{{{least},{'' if most == _parser.MAXREPEAT else most}}}"

    def _anchor(self, name: str, flags: int) -> str:
        if name in _ANCHORS:
            return (_LINE_ANCHORS if flags & re.MULTILINE else _ANCHORS)[name]
        if name != "AT_BOUNDARY":  # Whether \B matches an empty text depends on the version of Python.
            raise Untranslatable
        if self._alphabet == ASCII:
            return r"\b"
        word = _characters(_WORD, flags & ~re.IGNORECASE, self._alphabet)
        return f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"


@lru_cache(maxsize=1024)
def _characters(node: tuple[Any, Any], flags: int, alphabet: int) -> str:
    """Write a node that matches one character."""
    spans = list(_outside_surrogates(_matching_spans(node, flags, alphabet)))
    if not spans:
        return f"[^{_escaped(0)}-{_escaped(max(alphabet, BYTES) - 1)}]"
    ranges = [_escaped(first) if first == last else f"{_escaped(first)}-{_escaped(last)}" for first, last in spans]
    is_single = len(spans) == 1 and spans[0][0] == spans[0][1]
    return ranges[0] if is_single else f"[{''.join(ranges)}]"


def _matching_spans(node: tuple[Any, Any], flags: int, alphabet: int) -> list[tuple[int, int]]:
    """Ask `re` for the runs of characters that a node matches. Each is its first and its last."""
    operation, argument = node
    if operation is _parser.LITERAL and (argument >= _CASED or not flags & re.IGNORECASE):
        return [(argument, argument)] if argument < alphabet else []
    state = _parser.State()
    state.flags = flags
    one = _parser.SubPattern(state, [node])
    run = _compiler.compile(_parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, one))]), flags)
    size = min(alphabet, _CASED) if operation is _parser.LITERAL else alphabet
    return [(found.start(), found.end() - 1) for found in run.finditer(_all_characters(size))]


@cache
def _all_characters(count: int) -> str:
    return str(np.arange(count, dtype=np.uint32).view(f"U{count}")[0])


def _outside_surrogates(spans: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """UTF-8 has no surrogates, and PCRE2 refuses them as the ends of a range."""
    for first, last in spans:
        first = _SURROGATES.stop if first in _SURROGATES else first
        last = _SURROGATES.start - 1 if last in _SURROGATES else last
        if first <= last:
            yield first, last


def _escaped(character: int) -> str:
    return f"\\x{{{character:x}}}"
