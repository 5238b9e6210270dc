"""Random arithmetic on wide ints and on decimals gives what Python gives."""

import decimal
import random

import numpy as np
import pytest
from harness.compiling import differences, module
from harness.random_numbers import DIGITS, ROUNDINGS, decimal_program, edge_decimal, edge_int, int_program
from harness.seeds import seeds


@pytest.mark.parametrize("seed", seeds(12, stop=200))
def test_ints_around_the_sizes_of_words(seed):
    print(source := int_program(seed))
    chance = random.Random(seed)
    rows = [(edge_int(chance, 2**63), edge_int(chance, 2**63), abs(edge_int(chance, 2**64))) for _ in range(200)]
    differences(module(source)["f"], [int, int, np.uint64], str, [*rows, (-(2**63), -1, 0), (-1, -(2**63), 2**63)])


@pytest.mark.parametrize("seed", seeds(12, stop=200))
def test_decimals_at_the_edges_of_their_digits_and_of_the_context(seed):
    source, gives = decimal_program(seed)
    print(source)
    chance = random.Random(seed)
    digits = chance.choices(DIGITS, [6, 2, 1, 1, 1, 1, 1, 2], k=3)
    scope = module(source)
    a, b, item = (eval(f"Annotated[Decimal, Digits{each}]", scope) for each in digits)

    def row():
        items = [edge_decimal(chance, *digits[2]) for _ in range(chance.randint(1, 3))]
        number = chance.choice([0, 1, -3, 7, 10**18, edge_int(chance, 2**63)])
        return edge_decimal(chance, *digits[0]), edge_decimal(chance, *digits[1]), items, number

    rounding = chance.choice([each for each in ROUNDINGS if each != "FLOOR"] + ["HALF_EVEN"] * 9)
    with decimal.localcontext(prec=chance.choice([28, 28, 28, 3, 38, 50]), rounding=f"ROUND_{rounding}"):
        differences(scope["f"], [a, b, list[item], int], eval(gives, scope), [row() for _ in range(200)])
