"""Words and lines against plain Python, on seeded random input."""

import random
import sys

import numpy as np
import pytest

from mapred import Batch
from mapred.kernels import text

SPACES = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
LETTERS = [*"aBz\0é€İßΣ😀\u200b\u2010\u3001\xa1", "word", "Long" * 20]


def random_text(chance):
    return "".join(chance.choices(chance.choice([SPACES + LETTERS * 3, [" ", "a", "B"]]), k=chance.randrange(150)))


@pytest.mark.parametrize("seed", range(20))
def test_split_and_lower_are_those_of_str(seed):
    chance = random.Random(seed)
    lines = [random_text(chance) for _ in range(40)]
    batch = Batch.of(str, lines)
    assert list(batch.split()) == [word for line in lines for word in line.split()]
    assert list(batch.lower()) == [line.lower() for line in lines]
    assert list(batch[::-3].lower().split()) == [word for line in lines[::-3] for word in line.lower().split()]


@pytest.mark.parametrize("seed", range(20))
def test_lines_end_as_in_bytes_splitlines(seed):
    chance = random.Random(seed)
    data = b"".join(chance.choices([b"\n", b"\r\n", b"\r", b"a", b"\xe9", b"b" * 70], k=chance.randrange(200)))
    assert [data[start:stop] for start, stop in text.lines(np.frombuffer(data, np.uint8))] == data.splitlines()
