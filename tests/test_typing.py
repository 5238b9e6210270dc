"""Under mypy --strict a right app passes, and each kind of wrong one fails on its own line."""

import re

from harness import python, write

APP = """\
from collections.abc import Iterator
from pathlib import Path
from typing import assert_type

from mapred import Batch, Context, Counter, Dataset, Groups, Part, job, mapper, pairs, reducer

@mapper
def words(line: str, *, seen: Counter) -> Iterator[tuple[str, int]]:
    yield line, 1

@mapper
def halves(lines: Batch[str]) -> Iterator[Batch[tuple[str, float]]]:
    yield pairs(lines, 0.5)

@mapper
def numbered(line: str) -> tuple[int, int]:
    return len(line), 1

@reducer(combinable=True)
def total(groups: Groups[str, int]) -> Batch[int]:
    return groups.sum()

def add(key: str, results: list[float]) -> float:
    return sum(results)

@reducer(cost=lambda n: n**2, merge=add)
def spread(key: str, values: Part[float]) -> float:
    return float(values.mine.array.sum())

@reducer(combinable=True)  # wrong
def mean(key: str, values: list[int]) -> str:
    return ""

@job
def main(ctx: Context, inputs: list[Path]) -> Dataset[tuple[str, int]]:
    lines, seen = ctx.read(inputs, str), ctx.counter("seen")
    counts, spreads = lines.map(words, seen=seen).reduce(total), lines.map(halves).reduce(spread.using(balancer="fine"))
    assert_type(counts.join(spreads, how="left").collect(), list[tuple[str, tuple[int, float | None]]])
    assert_type(counts.join(spreads, how="left", default=0.0).top(1), list[tuple[str, tuple[int, float]]])
    assert_type(ctx.iterate(lambda state, round: (state, True), counts, max_rounds=2), Dataset[tuple[str, int]])
    assert_type(numbered("a"), tuple[int, int])
    lines.map(numbered).reduce(total)  # wrong
    lines.map(halves).reduce(total)  # wrong
    lines.map(words, seen=1)  # wrong
    lines.map(words)  # wrong
    ctx.range(3).map(numbered)  # wrong
    counts.join(lines.map(numbered))  # wrong
    total.using(balancer="best")  # wrong
    return counts
"""


def test_mypy_flags_exactly_the_wrong_lines():
    said = python("-m", "mypy", "--strict", write("app.py", APP), ranks=None, timeout=300).stdout
    flagged = {(file, int(line)) for file, line in re.findall(r"^(\S+):(\d+): error", said, re.MULTILINE)}
    wrong = {("app.py", number) for number, line in enumerate(APP.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, said
