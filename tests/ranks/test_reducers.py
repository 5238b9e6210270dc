"""The ready-made reducers, against the standard library and numpy."""

import random
from collections import defaultdict
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated

import numpy as np
import pytest
from harness import app, full, mapred, on_ranks, rows, succeeded

from mapred import Context, Digits, JobError, UsageError, reducers

VALUES = {
    "int": (int, lambda n: n),
    "float": (float, lambda n: n / 4),
    "bool": (bool, lambda n: n > 0),
    "money": (Annotated[Decimal, Digits(15, 2)], lambda n: Decimal(n) / 100),
    "duration": (timedelta, lambda n: timedelta(seconds=n)),
    "text": (str, str),
    "date": (date, lambda n: date.fromordinal(700_000 + n)),
}


def total(values):
    return sum(values[1:], values[0] * 1)


def mean(values):
    return total(values) / len(values) if isinstance(values[0], timedelta) else float(total(values)) / len(values)


def third_quartile(values):
    values = sorted(value if isinstance(value, timedelta) else float(value) for value in values)
    low, rest = divmod(3 * (len(values) - 1), 4)
    return values[low] + (values[low + 1] - values[low]) * rest / 4 if rest else values[low]


@pytest.mark.parametrize(
    ("name", "optional", "memory", "count"),
    [
        *((name, position % 2 == 1, None, 300) for position, name in enumerate(VALUES)),
        *(full(name, optional, "1M", 60_000) for name in VALUES for optional in (False, True)),
    ],
)
@on_ranks(3)
def test_they_agree_with_python(name, optional, memory, count):
    (kind, make), chance = VALUES[name], random.Random(0)
    rows = [(chance.randrange(1 + n % (count // 2)), make(chance.randrange(-20, 20))) for n in range(count)]
    if optional:
        kind, rows = kind | None, [(k, None if chance.random() < 0.4 else v) for k, v in rows] + [(-1, None)] * 4
    groups = defaultdict(list)
    for key, value in rows:
        groups[key].append(value)

    def of_present(oracle):
        return lambda values: oracle(found) if (found := [v for v in values if v is not None]) else None

    oracles = {reducers.count: len, reducers.distinct_count: lambda values: len(set(values) - {None})}
    oracles |= {reducers.min: of_present(min), reducers.max: of_present(max)}
    if name not in ("text", "date"):
        oracles |= {reducers.sum: of_present(total), reducers.mean: of_present(mean)}
        oracles |= {reducers.quantile(0.75): of_present(third_quartile)}
    with Context(memory=memory) as ctx:
        data = ctx.from_local(rows[ctx.rank :: ctx.size], tuple[int, kind])
        for reducer, oracle in oracles.items():
            found = dict(data.reduce(reducer).collect())
            assert found.keys() == groups.keys()
            for key, values in groups.items():
                want = oracle(values)
                if isinstance(want, timedelta):
                    assert abs(found[key] - want) <= timedelta.resolution
                else:
                    assert found[key] == (pytest.approx(want) if isinstance(want, float) else want), reducer.__name__
                assert type(found[key]) is type(want), reducer.__name__
            assert data.filter(lambda pair: False).reduce(reducer).collect() == []


@on_ranks(3)
def test_a_mean_does_not_overflow_where_a_sum_does():
    with Context() as ctx:
        for value, kind in (2**62, int), (Decimal("0.99"), Annotated[Decimal, Digits(2, 2)]), (np.int8(100), np.int8):
            data = ctx.from_local([("k", value)] * 2, tuple[str, kind])
            assert data.reduce(reducers.mean).collect() == [("k", pytest.approx(float(value)))]
            with pytest.raises(JobError, match="sum"):
                data.reduce(reducers.sum)


@pytest.mark.parametrize("options", [{}, full({"memory": "1M"}), full({"exchange": "grid"})])
@on_ranks(3)
def test_a_sum_that_fits_may_overflow_on_a_rank(options):
    cases = [
        (int, 2**62),
        (np.int8, np.int8(100)),
        (float, 2.0**1023),
        (Annotated[Decimal, Digits(4, 2)], Decimal(60)),
        (timedelta, timedelta(microseconds=2**62)),
    ]
    copies = 30_000 if "memory" in options else 300
    with Context(**options) as ctx:
        for kind, large in cases:
            heavy = [("heavy", value) for value in [[large], [-large], []][ctx.rank] * copies]
            light = [(str(key), large - large) for key in range(copies)]
            data = ctx.from_local([*heavy, *light], tuple[str, kind])
            for reducer in reducers.sum, reducers.mean:
                assert {value for _, value in data.reduce(reducer).collect()} == {large - large}
            assert data.values().sum() == large - large
            too_much = ctx.from_local([("k", large)], tuple[str, kind])
            (mean,) = too_much.reduce(reducers.mean).values().collect()
            assert mean == large
            if kind is not float:
                with pytest.raises(JobError, match="key 'k': sum: the sum"):
                    too_much.union(data).reduce(reducers.sum)
                with pytest.raises(JobError, match="the sum"):
                    too_much.values().sum()


@pytest.mark.parametrize("q", [0.3, full(0), full(1)])
@on_ranks(3)
def test_a_quantile_of_keys_that_outgrow_the_budget(q):
    values = np.random.default_rng(0).random(60_000)
    with_nan, with_none = [*values, np.nan], [None if value > 0.9 else value for value in values]
    columns = [values, with_nan, with_none, [None] * len(values)]
    with Context(memory="1M") as ctx:
        rows = ((key, value) for key, column in enumerate(columns) for value in column[ctx.rank :: ctx.size])
        found = ctx.from_local(rows, tuple[int, float | None]).reduce(reducers.quantile(q)).collect()
    expected = [np.quantile(values, q), np.nan, np.quantile(values[values <= 0.9], q), None]
    assert dict(found) == pytest.approx(dict(enumerate(expected)), nan_ok=True)


@pytest.mark.parametrize("copies", [1, 40_001])
@on_ranks(3)
def test_a_median_beside_infinities(copies):
    columns = [[1.0, 2.0, np.inf], [1.0, np.inf], [np.inf, np.inf], [-np.inf, 1.0], [-np.inf, np.inf], [-1e308, 1e308]]
    with Context(memory="1M") as ctx:
        rows = [(key, value) for key, column in enumerate(columns) for value in column * copies]
        found = ctx.from_local(rows[ctx.rank :: ctx.size], tuple[int, float]).reduce(reducers.quantile(0.5)).collect()
    assert dict(found) == pytest.approx({0: 2.0, 1: np.inf, 2: np.inf, 3: -np.inf, 4: np.nan, 5: 0.0}, nan_ok=True)


@on_ranks(1)
def test_records_datetimes_and_nan():
    with Context() as ctx:
        records = ctx.from_local(
            [(0, (1, None, None)), (0, (2, 0.5, None))], tuple[int, tuple[int, *[float | None] * 2]]
        )
        assert records.reduce(reducers.sum).collect() == [(0, (3, 0.5, None))]
        times = ctx.from_local([(0, datetime(9000, 1, day, microsecond=1)) for day in (1, 2)], tuple[int, datetime])
        assert times.reduce(reducers.quantile(0.5)).collect() == [(0, datetime(9000, 1, 1, 12, microsecond=1))]
        floats = ctx.from_local([(0, 1.0), (0, np.nan), (0, None), (0, 2.0)], tuple[int, float | None])
        for reducer in reducers.sum, reducers.min, reducers.max, reducers.mean, reducers.quantile(0):
            assert str(floats.reduce(reducer).collect()) == "[(0, nan)]"


@on_ranks(1)
def test_values_that_make_no_sense_are_refused_at_the_call():
    with Context() as ctx:
        texts = ctx.range(1).map(lambda n: 1 / n, tuple[int, str])
        for reducer in reducers.sum, reducers.mean, reducers.quantile(1):
            with pytest.raises(UsageError, match=r"^\S+ cannot be used where .* needs numbers.*, not str"):
                texts.reduce(reducer)
        with pytest.raises(UsageError, match=r"quantile is not a reducer.*quantile\(0.5\)"):
            texts.reduce(reducers.quantile)
    with pytest.raises(UsageError, match="from 0 to 1"):
        reducers.quantile(50)


@pytest.mark.full
@pytest.mark.parametrize("balancer", ["auto", "online", "steal"])
@on_ranks(3)
def test_partial_sums_with_and_without_carries_are_spilled_together(balancer):
    count = 60_000
    with Context(memory="1M", balancer=balancer) as ctx:
        large = [2**62, -(2**62), 0][ctx.rank]
        keys = range(count) if ctx.rank else range(count - 1, -1, -1)
        rows = [(key, value) for key in keys for value in ([large] * 3 + [key] if key % 20_000 < 50 else [key])]
        data = ctx.from_local(rows, tuple[int, int])
        assert dict(data.reduce(reducers.sum).collect()) == {key: 3 * key for key in range(count)}


@pytest.mark.parametrize("flags", [["--no-combine"], full(["--no-combine", "--balancer", "steal"])])
def test_the_pieces_of_a_split_key_may_overflow(flags):
    source = app("""
    from mapred import reducers

    @job
    def main(ctx: Context) -> Dataset[tuple[int, np.int8]]:
        values = ctx.range(60_000).map(lambda n: (0, 100 if n % 3 else -100 if n % 2 else 0), tuple[int, np.int8])
        return values.union(ctx.range(30_000).map(lambda n: (0, -100), tuple[int, np.int8])).reduce(reducers.sum)
    """)
    assert rows(source, *flags) == [{"key": 0, "value": 0}]


def test_they_pass_check_and_explain():
    source = app("""
    from mapred import reducers

    @job
    def main(ctx: Context) -> Dataset[int]:
        data = ctx.range(500).filter(lambda n: n % 7).map(lambda n: (n % 3, n % 5 or None), tuple[int, int | None])
        for name in sorted(set(reducers.__all__) - {"each", "quantile"}):
            data.reduce(getattr(reducers, name))
        twice = data.map(lambda row: (row[0], (row[1], row[1])), tuple[int, tuple[int | None, int | None]])
        twice.shuffle(seed=1).reduce(reducers.each(reducers.min, reducers.mean))
        return data.reduce(reducers.quantile(0.5)).keys().distinct()
    """)
    assert "mean: merge held" in succeeded(mapred("check", source, ranks=None)).stdout
    explained = succeeded(mapred("explain", source, "--ranks", 8)).stdout
    assert all(name in explained for name in ("mean", "quantile(0.5)", "distinct_count: distinct", "each(min, mean)"))
