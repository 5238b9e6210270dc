"""Near-duplicate removal for a text corpus: quality filters, MinHash, bands and connected components."""

import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import xxhash

from apps.components import components
from mapred import Context, Dataset, JobError, job, mapper, reducer, reducers

WORD = re.compile(r"\w+")
PRIME = 2**61 - 1

Band = tuple[int, tuple[int, ...]]
"""The number of a band, and its part of a signature."""


class Document(NamedTuple):
    id: int
    text: str


def is_prose(document: Document) -> bool:
    """Tell whether a text has enough words of a usual length, mostly with letters, and few lines that repeat."""
    words = document.text.split()
    if len(words) < 20:
        return False
    mean_length = sum(map(len, words)) / len(words)
    with_letters = sum(any(character.isalpha() for character in word) for word in words)
    lines = [line for line in document.text.split("\n") if line.strip()]
    has_usual_words = 3 <= mean_length <= 10 and with_letters >= 0.8 * len(words)
    has_few_repeats = len(set(lines)) >= 0.7 * len(lines)
    return has_usual_words and has_few_repeats


def shingles(text: str, width: int) -> set[int]:
    """Hash each run of so many words."""
    words = WORD.findall(text.lower())
    runs = (" ".join(words[start : start + width]) for start in range(max(1, len(words) - width + 1)))
    return {xxhash.xxh3_64_intdigest(run.encode()) % PRIME for run in runs}


@mapper
def banded(
    document: Document, *, permutations: list[tuple[int, int]], rows: int, width: int
) -> Iterator[tuple[Band, int]]:
    """Cut a document's MinHash signature into bands. Similar documents are likely to agree in a whole one."""
    hashes = shingles(document.text, width)
    signature = [min((a * shingle + b) % PRIME for shingle in hashes) for a, b in permutations]
    for start in range(0, len(signature), rows):
        yield (start // rows, tuple(signature[start : start + rows])), document.id


@reducer
def linked(band: Band, ids: list[int]) -> Iterator[tuple[int, int]]:
    """Give edges that connect the documents of one band."""
    first = min(ids)
    for other in ids:
        if other != first:
            yield first, other


@mapper
def made_up(number: int) -> Document:
    """Give one of 30 texts, with an ending of its own."""
    words = [f"word{(number % 30 + 1) * place % 101}" for place in range(100)]
    return Document(number, f"{' '.join(words)} copy {number}")


@job
def main(
    ctx: Context, corpus: list[Path], *, bands: int = 14, rows: int = 8, width: int = 5, seed: int = 0
) -> Dataset[Document]:
    """Keep the documents that read as prose, and of each set of similar ones that with the least id.

    Args:
        corpus: tables with the fields id and text, such as JSON Lines; by default, a made-up corpus
        bands: how many parts a signature has
        rows: the hashes in each; texts that share about (1 / bands) ** (1 / rows) of their shingles count as similar
        width: the words in a shingle
    """
    if min(bands, rows, width) < 1:
        raise JobError("--bands, --rows and --width must be at least 1")
    if not corpus and ctx.rank == 0:
        print("No input, so using a made-up corpus. `mapred generate documents` makes a larger one.", file=sys.stderr)
    documents = ctx.read(corpus, Document) if corpus else ctx.range(100).map(made_up)
    by_id = documents.filter(is_prose).key_by(lambda document: document.id, int).cache()
    repeats = by_id.reduce(reducers.count).filter(lambda pair: pair[1] > 1).take(1)
    if repeats:
        repeated, count = repeats[0]
        raise JobError(f"{count} documents have the id {repeated}; give each its own")

    chance = random.Random(seed)
    permutations = [(chance.randrange(1, PRIME), chance.randrange(PRIME)) for _ in range(bands * rows)]
    in_bands = by_id.values().map(banded, permutations=permutations, rows=rows, width=width)
    edges = in_bands.reduce(linked).values().distinct()
    duplicates = components(ctx, edges).filter(lambda pair: pair[0] != pair[1])
    return by_id.join(duplicates, how="anti").values()
