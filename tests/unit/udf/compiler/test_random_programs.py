"""Random programs give the same compiled as interpreted. Set SEEDS to try more, as in SEEDS=1000-5000."""

import os
import random

import pytest
from harness import full
from harness.compiling import SAMPLES, differences, module
from harness.random_programs import GIVES, PARAMETERS, random_program

FIRST, LAST = map(int, os.environ.get("SEEDS", "0-400").split("-"))


@pytest.mark.parametrize("seed", [seed if seed < 6 else full(seed) for seed in range(FIRST, LAST)])
def test_a_random_program_gives_what_python_gives(seed):
    source, chance = random_program(seed), random.Random(seed)
    print(source)
    # Most rows keep to the mild samples, so that they get far without an overflow or a NaN.
    pools = [[SAMPLES[name][:stop] for name in PARAMETERS.values()] for stop in (None, 4, 8)]
    rows = [tuple(map(chance.choice, pools[i % 3])) for i in range(150)]
    takes = [eval(name) for name in PARAMETERS.values()]
    differences(module(source)["f"], takes, eval(GIVES), rows, many=True)
