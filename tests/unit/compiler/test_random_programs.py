"""Random programs give the same compiled as interpreted."""

import random
import re

import pytest
from harness.compiling import SAMPLES, differences, module, same_in_both_tiers
from harness.random_programs import GIVES, PARAMETERS, random_program
from harness.seeds import seeds
from harness.short_programs import short_program

from mapred.compiler.interface import NotCompiled

SHORT_PER_SEED = 6
WORDS = ["A" * size for size in range(1, 33)]


@pytest.mark.parametrize("seed", seeds(20))
def test_short_programs_give_the_same_in_both_tiers_as_the_program_around_them_changes(seed):
    numbers = range(SHORT_PER_SEED * seed, SHORT_PER_SEED * (seed + 1))
    reasons = [compare_tiers(number).reason for number in numbers]
    assert reasons.count(None) >= 2, reasons


def compare_tiers(number):
    program = short_program(number)
    print(f"{number}: def f{program.source.rpartition('def f')[2]}")
    chance = random.Random(number)
    pools = [SAMPLES[field][:8] + WORDS * (field == "str") for field in program.fields]
    count = 400 if set(program.fields) == {"str"} else 60  # A fault may need one length of text to follow another.
    rows = [tuple(map(chance.choice, pools)) for _ in range(count)]
    takes = f"tuple[{', '.join(program.fields)}]"
    in_stage = chance.random() < 0.5
    return same_in_both_tiers(program.source, takes, program.gives, rows, program.changes, in_stage)


# A program may yield in a bare `except`, of which Python complains if it closes the generator after an error.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("seed", seeds(6))
def test_a_random_program_gives_what_python_gives(seed):
    source, chance = random_program(seed), random.Random(seed)
    print(source)
    # Most rows keep to the mild samples, so that they get far without an overflow or a NaN.
    pools = [[SAMPLES[name][:stop] for name in PARAMETERS.values()] for stop in (None, 4, 8)]
    rows = [tuple(map(chance.choice, pools[i % 3])) for i in range(150)]
    takes = [eval(name) for name in PARAMETERS.values()]
    try:
        differences(module(source)["f"], takes, eval(GIVES), rows, many=True)
    except NotCompiled as error:
        # `max(I, B)` may be a bool, and about one program in 200 lets that reach a set.
        assert re.search("keys that may be either (int or bool|bool or int)", str(error))
        pytest.skip("outside the subset")
