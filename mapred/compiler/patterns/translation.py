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

# An alphabet is given as the number of its characters.
ASCII = 128
BYTES = 256
UNICODE = sys.maxunicode + 1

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
            _, alternatives = argument
            for alternative in alternatives:
                yield from closing_order(alternative)
        elif isinstance(argument, tuple) and argument and isinstance(argument[-1], _parser.SubPattern):
            yield from closing_order(argument[-1])  # The body of a group, a repeat or a look-around comes last.
        if operation is _parser.SUBPATTERN:
            group = argument[0]
            if group:
                yield group


def certain_groups(nodes: Any) -> Iterator[int]:
    """Give the numbers of the groups that take part in every match of these nodes."""
    for operation, argument in nodes:
        if operation is _parser.SUBPATTERN:
            group, *_, body = argument
            yield group or 0  # A group that does not capture has no number.
            yield from certain_groups(body)


class _Translation:
    """Writes the nodes of `re`'s syntax tree in PCRE2's syntax, for one alphabet, or raises Untranslatable."""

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
                choices = "|".join(self.sequence(each, flags) for each in alternatives)
                return f"(?:{choices})"
            case "SUBPATTERN", (group, added, removed, body) if not added & (re.ASCII | re.UNICODE | re.LOCALE):
                inside = self.sequence(body, (flags | added) & ~removed)
                return f"({inside})" if group else f"(?:{inside})"
            case "MAX_REPEAT", (least, most, body):
                return self._repeat(least, most, body, flags)
            case "MIN_REPEAT", (least, most, body):
                return self._repeat(least, most, body, flags) + "?"
            case ("ASSERT" | "ASSERT_NOT") as name, (direction, body) if not any(closing_order(body)):
                sign = "=" if name == "ASSERT" else "!"
                behind = "<" if direction < 0 else ""
                return f"(?{behind}{sign}{self.sequence(body, flags)})"
            case "AT", anchor:
                return self._anchor(anchor.name, flags)
        raise Untranslatable

    def _repeat(self, least: int, most: int, body: Any, flags: int) -> str:
        """Write a greedy repeat of `body`, from `least` to `most` times."""
        groups = list(closing_order(body))
        is_one_group = len(body) == len(groups) == 1 and groups == list(certain_groups(body))
        has_inner_groups = bool(groups) and not is_one_group
        shortest, _ = body.getwidth()
        may_be_empty = shortest == 0
        if most == 0 or (most > 1 and (may_be_empty or has_inner_groups)):
            raise Untranslatable

        inside = self.sequence(body, flags)
        operations = [operation.name for operation, _ in body]
        is_atom = len(operations) == 1 and operations[0] in (*_ONE_CHARACTER, "BRANCH", "SUBPATTERN")
        atom = inside if is_atom else f"(?:{inside})"
        limit = "" if most == _parser.MAXREPEAT else most
        return f"{atom}{{{least},{limit}}}"

    def _anchor(self, name: str, flags: int) -> str:
        if name in _ANCHORS:
            anchors = _LINE_ANCHORS if flags & re.MULTILINE else _ANCHORS
            return anchors[name]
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
    if not spans:  # This class matches no character of the alphabet.
        return f"[^{_escaped(0)}-{_escaped(max(alphabet, BYTES) - 1)}]"
    first, last = spans[0]
    if len(spans) == 1 and first == last:
        return _escaped(first)
    ranges = "".join(_escaped_range(first, last) for first, last in spans)
    return f"[{ranges}]"


def _matching_spans(node: tuple[Any, Any], flags: int, alphabet: int) -> list[tuple[int, int]]:
    """Ask `re` for the runs of characters that a node matches, and give the first and the last of each."""
    operation, argument = node
    if operation is _parser.LITERAL and (argument >= _CASED or not flags & re.IGNORECASE):
        return [(argument, argument)] if argument < alphabet else []

    state = _parser.State()
    state.flags = flags
    one = _parser.SubPattern(state, [node])
    one_or_more = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, one))])
    run = _compiler.compile(one_or_more, flags)
    size = min(alphabet, _CASED) if operation is _parser.LITERAL else alphabet
    return [(found.start(), found.end() - 1) for found in run.finditer(_all_characters(size))]


@cache
def _all_characters(count: int) -> str:
    """Give a str of the first `count` code points, in order."""
    return str(np.arange(count, dtype=np.uint32).view(f"U{count}")[0])


def _outside_surrogates(spans: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Move the ends of spans out of the surrogates, which UTF-8 lacks and PCRE2 refuses as ends of a range."""
    for first, last in spans:
        if first in _SURROGATES:
            first = _SURROGATES.stop
        if last in _SURROGATES:
            last = _SURROGATES.start - 1
        if first <= last:
            yield first, last


def _escaped_range(first: int, last: int) -> str:
    if first == last:
        return _escaped(first)
    return f"{_escaped(first)}-{_escaped(last)}"


def _escaped(character: int) -> str:
    return f"\\x{{{character:x}}}"
