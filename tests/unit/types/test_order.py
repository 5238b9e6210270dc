"""Sorting and searching encoded keys, against sorted() and bisect."""

import random
from bisect import bisect_left

import numpy as np
import pytest
from harness import full

from mapred.types.order import Order, compare, dense_rank
from mapred.types.scalars import INT
from mapred.types.strings import BINARY


def random_keys(chance):
    """Many tie on their first bits or bytes, or differ only in trailing zeros."""
    count = chance.choice([0, 1, 2, 20, 700])
    if chance.random() < 0.3:
        spread = chance.choice([1, 2**40, 2**62])
        return INT, [chance.randrange(-2, 2) * spread + chance.randrange(9) for _ in range(count)]
    letters, heads = chance.choice([b"\0", b"\0a\xff", bytes(range(256))]), [b"", b"a" * 8, b"a" * 41, bytes(30)]
    heads, longest = chance.sample(heads, chance.randrange(1, 4)), chance.choice([1, 3, 20])
    return BINARY, [
        chance.choice(heads) + bytes(chance.choices(letters, k=chance.randrange(longest))) for _ in range(count)
    ]


@pytest.mark.parametrize("seeds", [range(150), full(range(150, 5000))])
def test_keys_are_sorted_stably_and_found(seeds):
    for seed in seeds:
        datatype, values = random_keys(random.Random(seed))
        column, distinct = datatype.encode(values), sorted(set(values))
        assert dense_rank(datatype, column).tolist() == [bisect_left(distinct, value) for value in values], seed
        signs = [(a > b) - (a < b) for a, b in zip(values, values[::-1], strict=True)]
        assert compare(datatype, column, column[::-1]).tolist() == signs, seed
        for reverse in False, True:
            order, bounds = Order.of(datatype, reverse), sorted(values[:9], reverse=reverse)
            expected = sorted(range(len(values)), key=values.__getitem__, reverse=reverse)
            assert order.sorted_rows(column).tolist() == expected, seed
            slots = [2 * sum(b > v if reverse else b < v for b in bounds) + (v in bounds) for v in values]
            assert order.search(order.keys(datatype.encode(bounds)), order.keys(column)).tolist() == slots, seed


def test_keys_that_part_one_by_one_do_not_overflow_the_stack():
    column = BINARY.encode([b"a" * 8 * 1500])[np.zeros(1500, np.int64)]
    column.spans[:, 1] = 8 * np.arange(1500)[::-1]
    assert Order.of(BINARY).sorted_rows(column).tolist() == list(range(1500))[::-1]
