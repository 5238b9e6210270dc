"""`valid`, `fill` and comparisons on a batch, against Python."""

import math
import operator
import random
from decimal import Decimal
from typing import Annotated

import numpy as np
import pytest
from harness.random_types import optional, random_kind, sort_key, spelled

from mapred import Batch, Digits

COMPARISONS = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge


def test_any_type_compares_in_the_order_of_sort_and_its_gaps_are_filled():
    for seed in range(100):
        chance = random.Random(seed)
        plain = random_kind(chance, key=True, depth=2)
        kind, filler = optional(plain), plain.draw(chance)
        left, right = [kind.draw(chance) for _ in range(12)], [plain.draw(chance) for _ in range(12)]
        batch, others = Batch.of(kind.annotation, left), Batch.of(plain.annotation, right)
        for compare in COMPARISONS:
            assert compare(batch, others).tolist() == list(map(compare, map(sort_key, left), map(sort_key, right)))
            for value in None, left[0]:
                assert compare(batch, value).tolist() == [compare(sort_key(own), sort_key(value)) for own in left], seed
        assert batch.valid.tolist() == [value is not None for value in left]
        if filler is not None:
            assert spelled(list(batch.fill(filler))) == spelled([filler if value is None else value for value in left])


@pytest.mark.parametrize("t", [int, np.uint8, float, Annotated[Decimal, Digits(4, 1)]])
@pytest.mark.parametrize("number", [2, 2.0, 2.55, np.float64(2.5), -300, 10**30 + 1, math.inf, Decimal("1.999")])
def test_a_number_that_the_type_cannot_hold_is_compared_exactly(t, number):
    for compare in COMPARISONS:
        assert compare(Batch.of(t, [1, 2, 3]), number).tolist() == [compare(own, number) for own in (1, 2, 3)]


def test_batches_of_other_numbers_compare_and_unrelated_types_do_not():
    assert (Batch.of(int, [1, 2]) < Batch.of(float, [1.5, 1.5])).tolist() == [True, False]
    for other in 5, Batch.of(int, [5]), np.array(["5"]):
        with pytest.raises(TypeError, match="compare"):
            _ = Batch.of(str, ["5"]) == other
