"""The key table against a dict."""

import random

import numpy as np
import pytest

from mapred.columns.column import Primitive
from mapred.columns.group_ids import KeyTable
from mapred.types.strings import BINARY


@pytest.mark.parametrize("seed", range(5))
def test_a_table_numbers_keys_as_a_dict_does(seed):
    chance, oracle, table = random.Random(seed), {}, KeyTable(BINARY.empty())
    stems = [b"", b"\0", b"12345678", b"x" * 15, b"x" * 40]
    for _ in range(10):
        keys = [
            chance.choice(stems) + chance.randbytes(chance.randrange(3)) + chance.choice(stems) for _ in range(3000)
        ]
        column = BINARY.encode(keys)
        assert table.intern(column, adding=False).tolist() == [oracle.get(key, -1) for key in keys]
        assert table.intern(column).tolist() == [oracle.setdefault(key, len(oracle)) for key in keys]
    assert BINARY.decode(table.keys) == list(oracle)


def test_a_table_of_words():
    words, oracle = np.random.default_rng(0).integers(0, 9000, 50_000).astype(np.uint64) << np.uint64(40), {}
    table = KeyTable(Primitive(words))
    assert table.intern(Primitive(words)).tolist() == [oracle.setdefault(word, len(oracle)) for word in words.tolist()]
    assert table.keys.array.tolist() == list(oracle)
