"""Hashing, comparing and ordering byte strings, against plain Python."""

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


def test_strings_compare_as_bytes():
    keys, others = random_keys(1), random_keys(2)
    left, right = BINARY.encode(keys), BINARY.encode(others)
    signs = strings.compare(left.data, left.spans, right.data, right.spans)
    assert signs.tolist() == [(key > other) - (key < other) for key, other in zip(keys, others, strict=True)]


def test_strings_rank_as_bytes():
    keys = random_keys(3)
    column = BINARY.encode(keys)
    place = {key: i for i, key in enumerate(sorted(set(keys)))}
    assert strings.dense_rank(column.data, column.spans).tolist() == [place[key] for key in keys]
