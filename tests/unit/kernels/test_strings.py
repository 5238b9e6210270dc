"""Hashing byte strings."""

import random

from mapred.kernels import strings
from mapred.types.strings import BINARY


def random_keys(seed):
    chance = random.Random(seed)
    return [bytes(chance.choices(b"\0a\xff", k=chance.choice([0, 1, 3, 8, 9, 12, 300]))) for _ in range(2000)]


def test_a_hash_depends_on_the_string_alone():
    keys = random_keys(0)
    column = BINARY.encode(keys)
    hashes = strings.hash_spans(column.data, column.spans).tolist()
    alone = (BINARY.encode([key]).compact() for key in keys)
    assert hashes == [strings.hash_spans(each.data, each.spans)[0] for each in alone]
    assert len(set(hashes)) == len(set(keys))
