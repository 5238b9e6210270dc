"""An inverted index."""

import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from mapred import Context, Dataset, JobError, job, mapper, reducer


@mapper
def postings(file: Path, *, encoding: str) -> Iterator[tuple[str, str]]:
    try:
        with file.open(encoding=encoding) as lines:
            words = {word for line in lines for word in re.findall(r"\w+", line.lower())}
    except UnicodeDecodeError:
        raise JobError(f"{file} is not {encoding}; name its encoding with --encoding") from None
    for word in words:
        yield word, str(file)


@reducer(ordered=True)
def listed(word: str, files: list[str]) -> list[str]:
    return files


@job
def main(ctx: Context, texts: list[Path], *, encoding: str = "utf-8") -> Dataset[tuple[str, list[str]]]:
    """Find the files that each word is in. Gives a word in lower case and its files in order.

    Args:
        texts: files, folders or globs; by default, the source of Python's standard library
        encoding: that of the files
    """
    if not texts and ctx.rank == 0:
        print("No input, so indexing Python's standard library.", file=sys.stderr)
    files = ctx.read(texts or Path(sysconfig.get_path("stdlib"), "*.py"), Path)
    return files.map(postings, encoding=encoding).reduce(listed)
