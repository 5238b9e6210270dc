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


CLOSE_WORDS = {
    "rising": [range(step * 3000, step * 3000 + 5000) for step in range(8)],
    "falling": [range(-step * 3000, -step * 3000 - 5000, -1) for step in range(8)],
    "at the top": [range(2**63 - 9000, 2**63), range(-(2**63), -(2**63) + 9)],
    "at the bottom": [range(-(2**63), -(2**63) + 9000), range(2**63 - 9, 2**63)],
    "with an outlier": [range(5000), [10**15], range(20_000)],
    "filling in": [range(0, 90_000, 1000), range(90_000), [7]],
}


@pytest.mark.parametrize("batches", CLOSE_WORDS.values(), ids=CLOSE_WORDS)
def test_words_that_lie_close_together(batches):
    table, oracle = KeyTable(Primitive(np.empty(0, np.uint64))), {}
    for batch in batches:
        column = Primitive(np.array([*batch, *batch], np.int64).view(np.uint64))
        words = column.array.tolist()
        assert table.intern(column, adding=False).tolist() == [oracle.get(word, -1) for word in words]
        assert table.intern(column).tolist() == [oracle.setdefault(word, len(oracle)) for word in words]
    assert table.keys.array.tolist() == list(oracle)
