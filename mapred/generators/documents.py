"""Texts of made-up words, with copies and junk among them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred import Batch, Context, Dataset, job
from mapred.generators.blocks import BLOCK, Ints, generated, require

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_VOCABULARY = 50_000
_DOCUMENTS_PER_BLOCK = 1 << 10
_WORDS_PER_LINE = 12
_EDITED_SHARE = 0.01  # The share of its words that a copy replaces.


class Document(NamedTuple):
    """A row that `documents` makes."""

    id: int
    text: str


@job
def documents(
    ctx: Context, *, count: int = 10_000, words: int = 300, copies: float = 0.3, junk: float = 0.1, seed: int = 0
) -> Dataset[Document]:
    """Texts of made-up words, some of which are edited copies of others.

    Args:
        count: how many
        words: about how long each is
        copies: the share that are an earlier text with one word in a hundred replaced; a copy may be copied again
        junk: the share that are only numbers
    """
    require(1 <= words <= BLOCK, f"--words must be from 1 to {BLOCK}")
    require(min(copies, junk) >= 0 and copies + junk <= 1, "--copies and --junk are shares, and add up to at most 1")
    vocabulary = np.array([_word(number) for number in range(_VOCABULARY)], object)

    def make(chance: np.random.Generator, rows: Ints) -> Batch[Document]:
        def drawn(length: int) -> NDArray[Any]:
            """Draw so many words by Zipf's law."""
            return vocabulary[(_VOCABULARY ** chance.random(length)).astype(np.int64) - 1]

        texts: list[NDArray[Any]] = []
        for kind in chance.random(len(rows)):
            length = int(chance.integers((words + 1) // 2, words * 3 // 2 + 1))
            if kind < copies and texts:
                original = texts[chance.integers(len(texts))]
                is_edited = chance.random(len(original)) < _EDITED_SHARE
                texts.append(np.where(is_edited, drawn(len(original)), original))
            elif kind >= 1 - junk:
                texts.append(chance.integers(10**6, size=length).astype(str).astype(object))
            else:
                texts.append(drawn(length))
        return Batch.of(Document, id=rows, text=list(map(_in_lines, texts)))

    return generated(ctx, Document, count, seed, make, block=_DOCUMENTS_PER_BLOCK)


def _word(number: int) -> str:
    """Spell a number in two syllables or more."""
    rest, last = divmod(number, len(_SYLLABLES))
    start = _word(rest) if rest >= len(_SYLLABLES) else _SYLLABLES[rest]
    return start + _SYLLABLES[last]


def _in_lines(words: NDArray[Any]) -> str:
    """Lay words out in lines, each of which is a sentence with a capital letter and a full stop."""
    lines = (words[start : start + _WORDS_PER_LINE] for start in range(0, len(words), _WORDS_PER_LINE))
    return "\n".join(f"{' '.join(line).capitalize()}." for line in lines)
