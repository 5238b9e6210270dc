"""The patterns and the functions of `re`. `matches` has what they find."""

import operator
import re
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.interface import Unsupported
from mapred.compiler.ir import LARGEST
from mapred.compiler.library.list_memory import filled_by_routine
from mapred.compiler.library.matches import GROUP_COUNT, agreed, ask_pattern, bytes_of, group_or, groups_of, number_of
from mapred.compiler.library.overloads import MISSING, WHOLE, inline, intrinsic, native, require, wrap
from mapred.compiler.library.python_calls import python_call, unboxed
from mapred.compiler.library.text import TEXT, from_byte, offset_of, piece
from mapred.compiler.patterns.matchers import FULLMATCH, MATCH, SEARCH, matcher_of_text
from mapred.compiler.types import BOXED, INT, NONE, PatternType, Scalar, Static, Type
from mapred.compiler.values import UNKNOWN, Value, record

_PATTERN = (PatternType, *TEXT)
_FLAGS = (int, Static)
_REFERENCE = re.compile(r"\\(?:([1-9])(?![0-9])|g<(\w+)>)", re.ASCII)
"""A reference to a group in a template: a backslash, and then one digit or `g<name>`."""


# Patterns


@native(re.compile, _PATTERN, _FLAGS, keywords=["flags"])
def _compiled(e: Emitter, pattern: Value, flags: Value | None = None) -> Value:
    flags = flags or e.constant(0)
    if isinstance(flags.type, Static):
        flags = e.constant(int(_flag(flags)))
    if isinstance(pattern.type, PatternType):
        e.guard(flags.word.eq(0))
        return pattern
    if pattern.known is UNKNOWN or flags.known is UNKNOWN:
        matcher = python_call(e, BOXED, matcher_of_text, pattern, flags)
        return Value(PatternType(re.Pattern, pattern.type, frozenset()), matcher.words)
    try:
        return e.constant(re.compile(pattern.known, flags.known))
    except (re.error, ValueError, OverflowError):
        e.raises()


def _flag(flags: Value) -> re.RegexFlag:
    if not isinstance(flags.known, re.RegexFlag):
        raise Unsupported("these flags are not compiled", "compile the pattern outside the function")
    return flags.known


@native(operator.or_, re.RegexFlag)
def _both_flags(e: Emitter, first: Value, second: Value) -> Value:
    return e.constant(_flag(first) | _flag(second))


@native(re.Pattern.pattern, PatternType)
def _source(e: Emitter, pattern: Value) -> Value:
    return ask_pattern(e, pattern.type.text, operator.attrgetter("pattern"), pattern)


@native(re.Pattern.groups, PatternType)
def _group_count(e: Emitter, pattern: Value) -> Value:
    count = agreed(pattern, operator.attrgetter("groups"))
    if count is UNKNOWN:
        return ask_pattern(e, int, operator.attrgetter("groups"), pattern)
    return e.constant(count)


@intrinsic(PatternType, Type)
def _searchable(e: Emitter, pattern: Value, text: Value) -> Value:
    """Give a value as the text that a pattern takes."""
    if text.type is pattern.type.text:
        return text
    if text.type is BOXED:
        return unboxed(e, text, pattern.type.text)
    if isinstance(text.type, Scalar):
        e.raises()
    raise Unsupported(f"searching a {text.type} is not compiled", "pass a str or bytes")


# Searching


@intrinsic(PatternType, TEXT, int)
def _first_spans(e: Emitter, pattern: Value, text: Value, start: Value, mode: Value) -> Value:
    """Give the address of the first match from the byte `start` on, or 0. `mode` is SEARCH, MATCH or FULLMATCH."""
    return e.value(INT, e.routine("pattern_match", pattern.word, *text.words, start.word, mode.word))


@intrinsic(PatternType, TEXT, int)
def _all_spans(e: Emitter, pattern: Value, text: Value, start: Value, most: Value) -> Value:
    """List the addresses of up to `most` matches, from the byte `start` on."""
    address = e.routine("pattern_find_all", pattern.word, *text.words, start.word, most.word)
    return filled_by_routine(e, address, INT)


def _window(pattern: Any, string: Any, pos: Any, endpos: Any) -> Any:
    """Give the text up to `endpos`, and the byte of `pos`."""
    text = _searchable(pattern, string)
    if endpos is not MISSING:
        require(pos is MISSING or pos <= endpos)
        text = text[: max(0, endpos)]
    if pos is MISSING:
        return text, 0
    return text, offset_of(text, len(text), max(0, min(+pos, len(text))))


def _define_search(name: str, mode: int) -> None:
    """Register `search`, `match` or `fullmatch`, both as a pattern's method and as a function of `re`."""

    @inline(getattr(re.Pattern, name), PatternType, Type, WHOLE, keywords=["pos", "endpos"])
    def method(pattern: Any, string: Any, pos: Any = MISSING, endpos: Any = MISSING) -> Any:
        text, start = _window(pattern, string, pos, endpos)
        spans = _first_spans(pattern, text, start, mode)
        return wrap(re.Match, (pattern, text, spans)) if spans else None

    @inline(getattr(re, name), _PATTERN, Type, _FLAGS, keywords=["flags"])
    def function(pattern: Any, string: Any, flags: Any = 0) -> Any:
        return method(re.compile(pattern, flags), string)


_define_search("search", SEARCH)
_define_search("match", MATCH)
_define_search("fullmatch", FULLMATCH)


def _matches(pattern: Any, text: Any, start: Any, most: Any) -> Any:
    """Give a generator of up to `most` match objects, from the byte `start` on."""
    return (wrap(re.Match, (pattern, text, spans)) for spans in _all_spans(pattern, text, start, most))


@inline(re.Pattern.finditer, PatternType, Type, WHOLE, keywords=["pos", "endpos"])
def _each_match(pattern: Any, string: Any, pos: Any = MISSING, endpos: Any = MISSING) -> Any:
    text, start = _window(pattern, string, pos, endpos)
    return _matches(pattern, text, start, LARGEST)


@inline(re.Pattern.findall, PatternType, Type, WHOLE, keywords=["pos", "endpos"])
def _all_texts(pattern: Any, string: Any, pos: Any = MISSING, endpos: Any = MISSING) -> Any:
    return [_found(match) for match in _each_match(pattern, string, pos, endpos)]


@intrinsic(re.Match)
def _found(e: Emitter, match: Value) -> Value:
    """Give what `findall` lists for a match."""
    pattern, text, spans = match.inner.fields
    empty = e.value(text.type, text.word, 0)
    count = agreed(pattern, operator.attrgetter("groups"))
    if count is UNKNOWN:
        e.choose(spans.word[GROUP_COUNT] > 1, e.gives_up)
        return e.call(group_or, match, e.value(INT, spans.word[GROUP_COUNT]), empty)
    if count <= 1:  # That is the only group, or else the whole match.
        return e.call(group_or, match, count, empty)
    return groups_of(e, match, empty)


def _limit(count: Any) -> Any:
    """Give how many matches a `count` or a `maxsplit` allows: all for 0, and none if it is negative."""
    return LARGEST if count == 0 else max(0, count)


@inline(re.Pattern.split, PatternType, Type, int, keywords=["maxsplit"])
def _split(pattern: Any, string: Any, maxsplit: Any = 0) -> Any:
    text = _searchable(pattern, string)
    parts = []
    done = 0
    for match in _matches(pattern, text, 0, _limit(maxsplit)):
        start, stop = bytes_of(match, 0)
        parts.append(piece(text, done, start))
        _append_groups(parts, match)
        done = stop
    parts.append(from_byte(text, done))
    return parts


@intrinsic(list, re.Match)
def _append_groups(e: Emitter, parts: Value, match: Value) -> None:
    """Add the groups of a match to the parts, as `split` does."""
    groups = groups_of(e, match)
    if groups.words:
        e.call(list.extend, parts, groups)


# Replacing


@inline(re.Pattern.subn, PatternType, Type, Type, int, keywords=["count"])
def _replaced_and_counted(pattern: Any, repl: Any, string: Any, count: Any = 0) -> Any:
    text = _searchable(pattern, string)
    replacement = _template(pattern, repl)
    parts = []
    done = 0
    for match in _matches(pattern, text, 0, _limit(count)):
        start, stop = bytes_of(match, 0)
        parts.append(piece(text, done, start))
        parts.append(_expanded(replacement, match))
        done = stop
    parts.append(from_byte(text, done))
    return text[:0].join(parts), len(parts) // 2  # Each match has added two parts.


@inline(re.Pattern.sub, PatternType, Type, Type, int, keywords=["count"])
def _replaced(pattern: Any, repl: Any, string: Any, count: Any = 0) -> Any:
    if _needs_python(pattern, repl):
        return _replaced_in_python(pattern, repl, _searchable(pattern, string), count)
    return pattern.subn(repl, string, count)[0]


def _pieces(pattern: Value, template: Any) -> list[Any] | None:
    """Cut a template into its texts, with the number of a group between each two.

    Give None unless it is a str whose only escapes are references to groups that are known while compiling.
    """
    if not isinstance(template, str):
        return None
    texts = _REFERENCE.split(template)[::3]  # `split` puts the two groups of _REFERENCE between the texts.
    groups = []
    for digit, name in _REFERENCE.findall(template):
        reference = digit or name
        group = int(reference) if reference.isdigit() else reference
        groups.append(agreed(pattern, partial(number_of, group)))
    if any("\\" in text for text in texts) or any(each in (UNKNOWN, None) for each in groups):
        return None

    pieces = [texts[0]]
    for number, text in zip(groups, texts[1:], strict=True):
        pieces += [number, text]
    return pieces


def _has_escape(e: Emitter, template: Value) -> Value:
    backslash = "\\" if template.type.python is str else b"\\"
    return e.call(operator.contains, template, backslash)


@intrinsic(PatternType, Type)
def _needs_python(e: Emitter, pattern: Value, repl: Value) -> Value:
    """Whether a replacement is a template with escapes that cannot be expanded natively."""
    if repl.type.python not in TEXT or _pieces(pattern, repl.known):
        return e.constant(False)
    return _has_escape(e, repl)


@intrinsic(PatternType, TEXT, TEXT, int)
def _replaced_in_python(e: Emitter, pattern: Value, repl: Value, text: Value, count: Value) -> Value:
    return ask_pattern(e, text.type, re.Pattern.sub, pattern, repl, text, count)


@intrinsic(PatternType, Type)
def _template(e: Emitter, pattern: Value, repl: Value) -> Value:
    """Give a function as it is, and a template as a tuple of its pieces."""
    if isinstance(repl.type, Static):
        return repl
    text = _searchable(e, pattern, repl)
    pieces = _pieces(pattern, text.known)
    if pieces:
        return record(list(map(e.constant, pieces)))
    has_no_escape = _has_escape(e, text).word ^ 1
    e.guard(has_no_escape)
    return record([text])


@intrinsic(Type, re.Match)
def _expanded(e: Emitter, template: Value, match: Value) -> Value:
    """Give the replacement for one match. `template` is what `_template` gave: a function, or a tuple of pieces."""
    _, text, _ = match.inner.fields
    empty = e.value(text.type, text.word, 0)
    if isinstance(template.type, Static):
        returned = e.call(template, match)
        return e.split(returned, lambda each: empty if each.type is NONE else each)

    result, *pieces = template.fields
    for each in pieces:
        is_group = each.type is INT
        addition = e.call(group_or, match, each, empty) if is_group else each
        result = e.call(operator.add, result, addition)
    return result


# The functions of the module


@inline(re.finditer, _PATTERN, Type, _FLAGS, keywords=["flags"])
def _finditer(pattern: Any, string: Any, flags: Any = 0) -> Any:
    return re.compile(pattern, flags).finditer(string)


@inline(re.findall, _PATTERN, Type, _FLAGS, keywords=["flags"])
def _findall(pattern: Any, string: Any, flags: Any = 0) -> Any:
    return re.compile(pattern, flags).findall(string)


@inline(re.split, _PATTERN, Type, int, _FLAGS, keywords=["maxsplit", "flags"])
def _split_by(pattern: Any, string: Any, maxsplit: Any = 0, flags: Any = 0) -> Any:
    return re.compile(pattern, flags).split(string, maxsplit)


@inline(re.sub, _PATTERN, Type, Type, int, _FLAGS, keywords=["count", "flags"])
def _sub(pattern: Any, repl: Any, string: Any, count: Any = 0, flags: Any = 0) -> Any:
    return re.compile(pattern, flags).sub(repl, string, count)


@inline(re.subn, _PATTERN, Type, Type, int, _FLAGS, keywords=["count", "flags"])
def _subn(pattern: Any, repl: Any, string: Any, count: Any = 0, flags: Any = 0) -> Any:
    return re.compile(pattern, flags).subn(repl, string, count)
