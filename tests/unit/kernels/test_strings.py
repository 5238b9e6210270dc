"""Hashing, ordering and joining byte strings, against plain Python."""

import random

from mapred.columns.column import Binary
from mapred.kernels import strings
from mapred.types.strings import BINARY


def test_strings_hash_as_xxh3_and_sort_as_bytes():
    chance = random.Random(0)
    keys = [bytes(chance.choices(b"\0a\xff", k=chance.choice([0, 1, 3, 8, 9, 12, 300]))) for _ in range(2000)]
    column = BINARY.encode(keys)
    assert strings.hash_spans(column.data, column.spans).tolist() == list(map(xxhash.xxh3_64_intdigest, keys))
    place = {key: i for i, key in enumerate(sorted(set(keys)))}
    assert strings.dense_rank(column.data, column.spans).tolist() == [place[key] for key in keys]


def test_joined_fields_come_apart_again():
    fields = [[b"", b"a" * 200, b"ab", b"c" * 70_000], [b"x", b"", b"\x80", b"d"]]
    data, joined = strings.join([(column.data, column.spans) for column in map(BINARY.encode, fields)])
    assert [BINARY.decode(Binary(data, field)) for field in strings.unjoin(data, joined, 2)] == fields
