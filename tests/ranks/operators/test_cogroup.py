"""Cogroup against dicts of lists."""

import random

import pytest
from harness import on_ranks

from mapred import Context, JobError
from mapred.api.context import job_of


def oracle(left, right):
    groups = {}
    for side, pairs in enumerate([left, right]):
        for key, value in pairs:
            groups.setdefault(key, ([], []))[side].append(value)
    return {key: (sorted(lefts), sorted(rights)) for key, (lefts, rights) in groups.items()}


@pytest.mark.parametrize("memory", ["1M", "1G"])
@on_ranks(3)
def test_each_key_of_either_side_has_two_lists(memory):
    chance = random.Random(0)
    many = [chance.randrange(5000) for _ in range(12_000)]
    with Context(memory=memory) as ctx:
        for left_keys, right_keys in [
            ([], []),
            ([None, 1, 1], []),
            ([None, *many[:6000], *[-1] * 30_000], [-1, *many[6000:], *[-2] * 12_000]),
        ]:
            left, right = (
                [(key, i) for i, key in enumerate(left_keys)],
                [(key, f"v{i}") for i, key in enumerate(right_keys)],
            )
            lefts = ctx.from_local(left[ctx.rank :: ctx.size], tuple[int | None, int])
            grouped = lefts.cogroup(ctx.from_local(right[ctx.rank :: ctx.size], tuple[int, str]))
            assert repr(grouped) == "<Dataset[tuple[int | None, tuple[list[int], list[str]]]]>"
            found, expected = grouped.collect(), oracle(left, right)
            assert {key: (sorted(ours), sorted(theirs)) for key, (ours, theirs) in found} == expected
            assert len(found) == len(expected)
        assert all(step.name == "cogroup" for step in job_of(ctx).steps)


@on_ranks(1)
def test_a_key_that_cannot_be_one_record_is_refused():
    with Context(memory="1M") as ctx:
        giant = ctx.range(600).map(lambda i: ("giant", bytes(100_000)), tuple[str, bytes])
        with pytest.raises(JobError, match=r"key 'giant': its 601 values .* more than --memory allows; .* use a join"):
            giant.cogroup(ctx.from_local([("giant", 1)], tuple[str, int]))
