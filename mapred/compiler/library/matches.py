"""The match objects of `re`. One is its pattern, its text, and the address of what kernels/patterns.pyi describes."""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from mapred.compiler.emitter import Emitter
from mapred.compiler.library.list_memory import WORD_BYTES
from mapred.compiler.library.overloads import ANY, WHOLE, inline, intrinsic, native, unwrap
from mapred.compiler.library.python_calls import python_call
from mapred.compiler.library.text import piece, position_of
from mapred.compiler.patterns import translation
from mapred.compiler.ranges import known_int
from mapred.compiler.types import BOXED, INT
from mapred.compiler.values import NO_VALUE, UNKNOWN, Value, record

GROUP_COUNT, _LAST_GROUP, _SPANS = range(3)
"""The words of a match. From _SPANS on, the whole match and then each group have a start and a stop."""
_SPAN_WORDS = 2
_GROUP = (*WHOLE, str)


def agreed(pattern: Value, fact: Callable[[re.Pattern[Any]], Any]) -> Any:
    """Give what a function gives for each pattern that this may be, or UNKNOWN if those differ."""
    answers = [fact(each) for each in pattern.type.patterns]
    if answers and answers.count(answers[0]) == len(answers):
        return answers[0]
    return UNKNOWN


def ask_pattern(e: Emitter, result: Any, function: Any, pattern: Value, *arguments: Value) -> Value:
    """Call a function in Python, with the pattern and then the arguments."""
    return python_call(e, result, partial(_with_pattern, function), Value(BOXED, pattern.words), *arguments)


def _with_pattern(function: Any, matcher: Any, *arguments: object) -> Any:
    return function(matcher.pattern, *arguments)


def number_of(group: int | str, pattern: re.Pattern[Any]) -> int | None:
    """Give the number of a group, or None if the pattern has no such group."""
    if isinstance(group, str):
        return pattern.groupindex.get(group)
    return int(group) if 0 <= group <= pattern.groups else None


def _number(e: Emitter, match: Value, group: Value) -> Value:
    """Give the number of a match's group, which is given by its name or its number. It is a constant if it can be."""
    pattern, _, spans = match.inner.fields
    is_name = group.type.python is str
    known = group.known if is_name else known_int(group)
    if known not in (UNKNOWN, None):
        number = agreed(pattern, partial(number_of, known))
        if number not in (UNKNOWN, None):
            return e.constant(number)

    if is_name:
        return ask_pattern(e, int, lambda compiled, name: compiled.groupindex[name], pattern, group)
    e.guard(group.word.below(spans.word[GROUP_COUNT] + 1))
    return e.value(INT, group.word)


@intrinsic(re.Match, _GROUP)
def bytes_of(e: Emitter, match: Value, group: Value) -> Value:
    """Give the first byte of a group and the one past its last, or -1 twice."""
    _, _, spans = match.inner.fields
    first_span = spans.word + WORD_BYTES * _SPANS
    span = first_span + _number(e, match, group).word * (WORD_BYTES * _SPAN_WORDS)
    return record([e.value(INT, word) for word in span.load(_SPAN_WORDS)])


@intrinsic(re.Match, _GROUP, ANY)
def group_or(e: Emitter, match: Value, group: Value, default: Value = NO_VALUE) -> Value:
    """Give the text of a group, or the default if it took no part."""
    pattern, text, _ = match.inner.fields
    number = _number(e, match, group)
    start, stop = bytes_of(e, match, number).fields
    found = partial(e.call, piece, text, start, stop)

    def is_certain(each: re.Pattern[Any]) -> bool:
        return number.known in translation.certain_groups(translation.parsed(each))

    always_takes_part = agreed(pattern, is_certain)
    if number.known == 0 or always_takes_part is True:
        return found()
    return e.choose(start.word >= 0, found, lambda: default)


@native((re.Match.group, operator.getitem), re.Match, _GROUP)
def _group(e: Emitter, match: Value, *groups: Value) -> Value:
    if not groups:
        groups = (e.constant(0),)
    texts = [e.call(group_or, match, group) for group in groups]
    return texts[0] if len(texts) == 1 else record(texts)


@native(re.Match.groups, re.Match, ANY, keywords=["default"])
def groups_of(e: Emitter, match: Value, default: Value = NO_VALUE) -> Value:
    """Give the texts of all groups, as a tuple. Its length is fixed if the pattern's is known while compiling."""
    pattern, _, spans = match.inner.fields
    count = agreed(pattern, operator.attrgetter("groups"))
    if count is UNKNOWN:
        return e.call(_any_number_of_groups, match, e.value(INT, spans.word[GROUP_COUNT]), default)
    return record([group_or(e, match, e.constant(number), default) for number in range(1, count + 1)])


def _any_number_of_groups(match: Any, count: Any, default: Any) -> Any:
    return tuple([group_or(match, number, default) for number in range(1, count + 1)])


@native(re.Match.groupdict, re.Match, ANY, keywords=["default"])
def _named_groups(e: Emitter, match: Value, default: Value = NO_VALUE) -> Value:
    pattern, _, _ = match.inner.fields
    names = agreed(pattern, lambda each: list(each.groupindex.items()))
    if names is UNKNOWN:
        listed = ask_pattern(e, list[tuple[str, int]], lambda each: list(each.groupindex.items()), pattern)
        return e.call(_by_name, match, listed, default)
    found = e.call(dict)
    for name, number in names:
        e.call(operator.setitem, found, name, group_or(e, match, e.constant(number), default))
    return found


def _by_name(match: Any, names: Any, default: Any) -> Any:
    return {name: group_or(match, number, default) for name, number in names}


def _position(match: Any, byte: Any) -> Any:
    """Convert a byte's offset in the matched text to a character's. The -1 of an absent group stays."""
    _, text, _ = unwrap(match)
    return byte if byte < 0 else position_of(text, byte)


@inline(re.Match.start, re.Match, _GROUP)
def _start(match: Any, group: Any = 0) -> Any:
    return _position(match, bytes_of(match, group)[0])


@inline(re.Match.end, re.Match, _GROUP)
def _end(match: Any, group: Any = 0) -> Any:
    return _position(match, bytes_of(match, group)[1])


@inline(re.Match.span, re.Match, _GROUP)
def _span(match: Any, group: Any = 0) -> Any:
    return match.start(group), match.end(group)


@native(re.Match.lastindex, re.Match)
def _last_index(e: Emitter, match: Value) -> Value:
    _, _, spans = match.inner.fields
    number = spans.word[_LAST_GROUP]
    return e.choose(number >= 0, lambda: e.value(INT, number))


@native(re.Match.lastgroup, re.Match)
def _last_name(e: Emitter, match: Value) -> Value:
    pattern, _, spans = match.inner.fields
    number = e.value(INT, spans.word[_LAST_GROUP])
    names = agreed(pattern, _names_by_number)
    if names is UNKNOWN:
        return ask_pattern(e, str | None, lambda each, index: _names_by_number(each).get(index), pattern, number)
    return e.call(dict.get, names, number)


def _names_by_number(pattern: re.Pattern[Any]) -> dict[int, str]:
    return {number: name for name, number in pattern.groupindex.items()}


inline(re.Match.re, re.Match)(lambda match: unwrap(match)[0])


@inline(bool, (re.Match, re.Pattern))
def _truth(anything: Any) -> Any:
    return True
