"""Random programs give the same compiled as interpreted. Set SEEDS to try more, as in SEEDS=1000-5000."""

import os
import random
import re

import pytest
from harness import full
from harness.compiling import SAMPLES, differences, module
from harness.random_programs import GIVES, PARAMETERS, random_program

from mapred.udf.compiler.interface import Unsupported

FIRST, LAST = map(int, os.environ.get("SEEDS", "0-400").split("-"))


@pytest.mark.parametrize("seed", [seed if seed < 6 else full(seed) for seed in range(FIRST, LAST)])
def test_a_random_program_gives_what_python_gives(seed):
    source, chance = random_program(seed), random.Random(seed)
    print(source)
    # Most rows keep to the mild samples, so that they get far without an overflow or a NaN.
    pools = [[SAMPLES[name][:stop] for name in PARAMETERS.values()] for stop in (None, 4, 8)]
    rows = [tuple(map(chance.choice, pools[i % 3])) for i in range(150)]
    takes = [eval(name) for name in PARAMETERS.values()]
    try:
        differences(module(source)["f"], takes, eval(GIVES), rows, many=True)
    except Unsupported as error:
        # `max(I, B)` may be a bool, and about one program in 200 lets that reach a set.
        assert re.search("keys that may be either (int or bool|bool or int)", str(error))
        pytest.skip("outside the subset")
