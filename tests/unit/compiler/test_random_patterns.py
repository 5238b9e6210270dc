"""Random patterns find what `re` finds, whichever engine runs them."""

import random
import re

import pytest
from harness.compiling import differences, module
from harness.random_patterns import random_pattern, random_text
from harness.seeds import seeds

from mapred.compiler.patterns import pcre
from mapred.compiler.patterns.matchers import MATCH, SEARCH, program_for

SOURCE = """
def spans(match):
    if match:
        groups = range(len(match.groups()) + 1)
        return [match.lastindex or 0, *[at for group in groups for at in match.span(group)]]

def f(number, text, start):
    pattern = PATTERNS[number]
    first = [pattern.search(text, start), pattern.match(text, start), pattern.fullmatch(text)]
    return [spans(match) for match in first + list(pattern.finditer(text))]
"""
USUAL = [
    r'^(\S+) .*?"GET /p/(\d+) [^"]*" (\d{3})',
    r"\w+",
    r"(?i)\b(?:error|warn(?:ing)?)\b",
    r"[\w.+-]+@[\w-]+\.[\w.]+",
    r"(?m)^\s*#.*$",
    r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d))?",
    r"(?:\d{1,3}\.){3}\d{1,3}",
    r"(?<![a-z])\$\d+(?=\s)",
]


@pytest.mark.parametrize("seed", seeds(2, stop=40))
def test_random_patterns_on_random_texts(seed):
    chance = random.Random(seed)
    cls = bytes if seed % 5 == 2 else str
    scope = module(SOURCE)
    scope["PATTERNS"] = patterns = [random_pattern(chance, of_bytes=cls is bytes) for _ in range(100)]
    rows = [(number, random_text(chance), chance.choice([0, 0, 1, 3])) for number in range(100) for _ in range(30)]
    if cls is bytes:
        rows = [(number, text.encode(), start) for number, text, start in rows]
    print(*enumerate(patterns), sep="\n")
    assert differences(scope["f"], [int, cls, int], list[list[int] | None], rows) == []


@pytest.mark.skipif(pcre.library() is None, reason="this system has no PCRE2")
@pytest.mark.parametrize("pattern", USUAL)
def test_a_usual_pattern_is_native_for_any_text(pattern):
    assert program_for(re.compile(pattern), SEARCH, True) and program_for(re.compile(pattern), MATCH, False)


def test_re_takes_over_where_pcre_runs_out_of_stack():
    function = module("def f(text):\n    return [m.end() for m in re.finditer('(?:aé|b)+', text)]")["f"]
    assert differences(function, [str], list[int], [("b " + "aéb" * 20_000 + " b",)]) == []
