"""reducers.each gives what its members give alone."""

import random
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, NamedTuple

import pytest
from harness import full, on_ranks

from mapred import Context, Digits, JobError, UsageError, reducer, reducers
from mapred.api.context import job_of

COMBINABLE = [reducers.sum, reducers.min, reducers.max, reducers.count, reducers.mean]
NUMBERS = [*COMBINABLE, reducers.distinct_count, reducers.quantile(0.3)]
ANY = [reducers.min, reducers.max, reducers.count, reducers.distinct_count]
FIELDS = [
    (int, lambda chance: chance.randrange(-50, 50), NUMBERS),
    (float | None, lambda chance: chance.choice([None, 0.0, -0.0, chance.randrange(99) / 4]), NUMBERS),
    (bool, lambda chance: chance.random() < 0.5, COMBINABLE),
    (Annotated[Decimal, Digits(18, 2)], lambda chance: Decimal(chance.randrange(999)) / 100, NUMBERS),
    (timedelta, lambda chance: timedelta(chance.randrange(9)), NUMBERS),
    (str | None, lambda chance: chance.choice([None, "x" * chance.randrange(30)]), ANY),
    (tuple[int, int], lambda chance: (chance.randrange(3), chance.randrange(3)), [*ANY, reducers.sum]),
]


def check(ctx, chance, size, members_of):
    fields = chance.choices(FIELDS, k=chance.randint(1, 5))
    members = [chance.choice(members_of(allowed)) for _, _, allowed in fields]
    keys = chance.choice([1, 5, size])
    rows = [(chance.randrange(keys), tuple(draw(chance) for _, draw, _ in fields)) for _ in range(size)]
    data = ctx.from_local(rows[ctx.rank :: ctx.size], tuple[int, tuple[*(t for t, _, _ in fields)]])
    alone = [
        dict(data.map(lambda row, i=i: (row[0], row[1][i]), tuple[int, t]).reduce(member).collect())
        for i, ((t, _, _), member) in enumerate(zip(fields, members, strict=True))
    ]
    expected = [(key, tuple(results[key] for results in alone)) for key in sorted(alone[0])]
    assert data.reduce(reducers.each(*members)).sort().collect() == expected


@pytest.mark.parametrize("seeds", [range(12), full(range(12, 150))])
@on_ranks(3)
def test_it_agrees_with_its_members(seeds):
    def only_combinable(allowed):
        return [member for member in allowed if member in COMBINABLE]

    with Context() as ctx:
        for seed in seeds:
            check(ctx, random.Random(seed), [1, 40, 3000][seed % 3], only_combinable if seed % 2 else list)


@on_ranks(3)
def test_a_key_that_is_larger_than_the_budget_is_reduced_from_disk():
    count = 300_000
    with Context(memory="1M") as ctx:
        rows = ctx.range(count).map(
            lambda i: (0, (i, f"{i % 70_001}" if i % 7 else None, i / 2, None, i)),
            tuple[int, tuple[int, str | None, float, int | None, int]],
        )
        median = reducers.quantile(0.5)
        found = rows.reduce(reducers.each(reducers.sum, reducers.distinct_count, median, median, reducers.mean))
        texts = len({i % 70_001 for i in range(count) if i % 7})
        assert found.collect() == [(0, (sum(range(count)), texts, (count - 1) / 4, None, (count - 1) / 2))]


@on_ranks(3)
def test_it_combines_before_the_exchange():
    class Sale(NamedTuple):
        units: int
        shop: str

    with Context() as ctx:
        sales = ctx.range(90_000).map(lambda i: (i % 2, Sale(i, f"{i}")), tuple[int, Sale])
        for last, expected in (reducers.count, 45_000), (reducers.max, "9998"):
            assert min(sales.reduce(reducers.each(reducers.mean, last)).collect()) == (0, (44_999, expected))
            assert job_of(ctx).comm.bytes_sent < 1 << 19


@on_ranks(3)
def test_only_a_whole_sum_has_to_fit():
    both = reducers.each(reducers.sum, reducers.count)
    with Context() as ctx:
        values = [[2**62, 2**62, 5], [-(2**62)], [-(2**62)]][ctx.rank]
        data = ctx.from_local([("a", (value, 0)) for value in values], tuple[str, tuple[int, int]])
        assert data.reduce(both).collect() == [("a", (5, 5))]
        with pytest.raises(JobError, match=r"key 'a'.*overflows"):
            data.filter(lambda row: row[1][0] > 0).reduce(both)


@on_ranks(1)
def test_what_does_not_fit_is_refused():
    @reducer
    def first(key: int, values: list[int]) -> int:
        return values[0]

    for members in [], [first], [sum], [reducers.quantile]:
        with pytest.raises(UsageError, match="ready-made reducer"):
            reducers.each(*members)
    with Context() as ctx:
        with pytest.raises(UsageError, match=r"each\(sum, max\) .* tuples of 2"):
            ctx.range(3).key_by(abs, int).reduce(reducers.each(reducers.sum, reducers.max))
        with pytest.raises(UsageError, match="a mean needs numbers"):
            ctx.from_local([], tuple[int, tuple[int, str]]).reduce(reducers.each(reducers.sum, reducers.mean))
