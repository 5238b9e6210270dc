"""Count words."""

import sys
import sysconfig
from pathlib import Path

from mapred import Batch, Context, Dataset, Groups, job, mapper, pairs, reducer


@mapper
def words(lines: Batch[str], *, lower: bool = False) -> Batch[tuple[str, int]]:
    return pairs((lines.lower() if lower else lines).split(), 1)


@reducer(combinable=True)
def total(groups: Groups[str, int]) -> Batch[int]:
    return groups.sum()


@job
def main(ctx: Context, texts: list[Path], *, lower: bool = False) -> Dataset[tuple[str, int]]:
    """Count the words of a text, as str.split() finds them. Gives a word and its count.

    Args:
        texts: files, folders or globs; by default, the source of Python's standard library
        lower: count words in lower case
    """
    if not texts and ctx.rank == 0:
        print("No input, so counting the words in Python's standard library.", file=sys.stderr)
    lines = ctx.read(texts or Path(sysconfig.get_path("stdlib"), "*.py"), str)
    return lines.map(words, lower=lower).reduce(total)
