"""Random pipelines against plain Python: types, operators, ranks, budgets and balancers, all drawn from one seed.

Each then runs again with random delays in its functions, and must give the very same on every rank.

A new operator is one function under `@operator`. New types go in harness/random_types.py.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
import pytest
from harness import full, on_ranks
from harness.delays import counting_helpers, dawdle, delayed
from harness.random_types import FREE_FORM, INT, LEAVES, Kind, list_of, optional, pair, random_kind, sort_key, spelled

from mapred import Batch, Context, Groups, mapper, pairs, reducer, reducers
from mapred import Counter as Calls
from mapred.balance import BalancerName
from mapred.comm import mpi

QUICK_SEEDS = 12
ALL_SEEDS = 600
RANKS = [1, 3, 3, 5]
BUDGETS = [None, "1M"]
SIZES = [0, 1, 7, 60, 60, 400, 400, 1500]
MOST_ROWS = 5000
BULK = Kind(str, lambda chance: "x" * chance.randrange(8000))
BULKY_ROWS = 700
"""So many values that hold BULK are a few times the small budget, which makes steps spill."""
OPERATORS = []
K, V = TypeVar("K"), TypeVar("V")


class Pairs(NamedTuple):
    """A dataset, and the rows that it must hold."""

    dataset: Any
    key: Kind
    value: Kind
    rows: list
    order: Callable | None = spelled
    """What must agree between the rows found and `rows`, position by position. None if any order is right."""
    grouped: bool = False
    """Whether any of several equal keys, such as 0.0 and -0.0, may stand for them all."""

    @property
    def has_union(self):
        """Whether its positions go side by side of a union, where `collect` goes rank by rank."""
        return len(self.dataset._pipeline._branches()) > 1


def operator(function):
    """Register a function from a Context, a random.Random and Pairs to Pairs, or to None if it does not apply."""
    OPERATORS.append(function)
    return function


def source(ctx, chance, key, value, keys, size=None):
    """Skewed pairs over these keys, held unevenly by the ranks or made lazily, perhaps by only one."""
    skew = chance.choice([0, 1.5])
    weights = [(1 + index) ** -skew for index in range(len(keys))]
    rows = [(k, value.draw(chance)) for k in chance.choices(keys, weights, k=size or chance.choice(SIZES))]
    record = pair(key, value).annotation

    @mapper
    def row(index: int) -> record:
        dawdle()
        return rows[index]

    if chance.random() < 0.7:
        count = len(rows)
        indices = ctx.range(count * chance.choice([1, 1, 2, 50])).filter(lambda index: index < count)
        return Pairs(indices.map(row), key, value, rows)
    cuts = [0, *sorted(chance.choices(range(len(rows) + 1), k=ctx.size - 1)), len(rows)]
    return Pairs(ctx.from_local(rows[cuts[ctx.rank] : cuts[ctx.rank + 1]], record), key, value, rows)


def other_side(ctx, chance, data, value):
    """Pairs that share some keys with `data`."""
    keys = [k for k, _ in data.rows[::2]] + [data.key.draw(chance) for _ in range(chance.choice([1, 50]))]
    return source(ctx, chance, data.key, value, keys)


def groups_of(rows):
    """Each key's values, under its `sort_key`."""
    groups = defaultdict(list)
    for key, value in rows:
        groups[sort_key(key)].append(value)
    return groups


def reduced(data, function, result, oracle):
    keys = {sort_key(key): key for key, _ in data.rows}
    rows = [(keys[key], oracle(values)) for key, values in groups_of(data.rows).items()]
    return Pairs(data.dataset.reduce(function), data.key, result, rows, order=None, grouped=True)


@operator
def cache(ctx, chance, data):
    return data._replace(dataset=data.dataset.cache())


@operator
def rebalance(ctx, chance, data):
    dataset = data.dataset.rebalance()
    assert abs(len(dataset.collect_local()) - len(data.rows) / ctx.size) < 1
    return data._replace(dataset=dataset)


@operator
def flat_map(ctx, chance, data):
    key, value = data.key.annotation, data.value.annotation

    @mapper
    def repeated(row: tuple[key, value]) -> Iterator[tuple[key, value]]:
        dawdle()
        yield from [row] * (len(spelled(row)) % 3)

    return data._replace(dataset=data.dataset.map(repeated), rows=[new for row in data.rows for new in repeated(row)])


@operator
def filter_(ctx, chance, data):
    def kept(row):
        dawdle()
        return len(spelled(row)) % 3

    return data._replace(dataset=data.dataset.filter(kept), rows=list(filter(kept, data.rows)))


@operator
def map_to_values(ctx, chance, data):
    value = list_of(data.value)
    dataset = data.dataset.map(lambda row: dawdle() or (row[0], [row[1]]), pair(data.key, value).annotation)
    return Pairs(dataset, data.key, value, [(k, [v]) for k, v in data.rows])


@operator
def key_a_half(ctx, chance, data):
    half = chance.randrange(2)
    dataset = (data.dataset.values() if half else data.dataset.keys()).key_by(
        lambda x: dawdle() or len(spelled(x)), int
    )
    rows = [(len(spelled(row[half])), row[half]) for row in data.rows]
    return Pairs(dataset, INT, data.value if half else data.key, rows)


@operator
def distinct(ctx, chance, data):
    # The record becomes the key, as any of several equal ones may stand for them all.
    if data.value.is_key:
        record = pair(data.key, data.value)
        dataset = data.dataset.distinct().map(lambda row: (row, 0), pair(record, INT).annotation)
        rows = [(row, 0) for row in {sort_key(row): row for row in data.rows}.values()]
        return Pairs(dataset, record, INT, rows, order=None, grouped=True)


@operator
def ready_made(ctx, chance, data):
    def distinct_count(values):
        return len({sort_key(value) for value in values if value is not None})

    if data.value.is_key and chance.random() < 0.7:
        return reduced(data, reducers.distinct_count, INT, distinct_count)
    return reduced(data, reducers.count, INT, len)


@operator
def generic_with_states(ctx, chance, data):
    def longest(values):
        dawdle()
        return sorted(values, key=lambda value: (len(spelled(value)), spelled(value)))[-2:]

    def first(state: list[V]) -> V:
        return state[0]

    @reducer(combinable=True, merge=lambda key, states: longest(v for state in states for v in state), finish=first)
    def runner_up(key: K, values: list[V]) -> list[V]:
        return longest(values)

    return reduced(data, runner_up, data.value, lambda values: longest(values)[0])


@operator
def swap_in_batches(ctx, chance, data):
    key, value = data.key.annotation, data.value.annotation

    @mapper
    def swapped(rows: Batch[tuple[key, value]]) -> Batch[tuple[value, key]]:
        dawdle()
        return pairs(*rows.unzip()[::-1])

    if data.value.is_key:
        return Pairs(data.dataset.map(swapped), data.value, data.key, [row[::-1] for row in data.rows])


@operator
def union(ctx, chance, data):
    other = other_side(ctx, chance, data, data.value)
    return data._replace(dataset=data.dataset.union(other.dataset), rows=data.rows + other.rows, order=None)


@operator
def sort(ctx, chance, data):
    reverse, whole = chance.random() < 0.5, data.value.is_key and chance.random() < 0.7
    order = sort_key if whole else lambda row: dawdle() or len(spelled(row))
    dataset = data.dataset.sort(key=None if whole else order, reverse=reverse)
    return data._replace(dataset=dataset, rows=sorted(data.rows, key=order, reverse=reverse), order=order)


@operator
def regroup(ctx, chance, data):
    @reducer
    def every(key: data.key.annotation, values: Iterator[data.value.annotation]) -> Iterator[data.value.annotation]:
        dawdle()
        yield from values

    return data._replace(dataset=data.dataset.reduce(every), order=None, grouped=True)


@operator
def first_values(ctx, chance, data):
    value = data.value.annotation

    def oracle(values):  # Values that tie in the order, as 0.0 and -0.0 do, are told apart by their spelling.
        return sorted(values, key=lambda value: (sort_key(value), spelled(value)))[:3]

    @reducer(ordered=True)
    def first(key: data.key.annotation, values: Iterator[value]) -> list[value]:
        dawdle()
        found = list(values)
        assert list(map(sort_key, found)) == sorted(map(sort_key, found))
        return oracle(found)

    if data.value.is_key:
        return reduced(data, first, list_of(data.value), oracle)


@operator
def shortest_first(ctx, chance, data):
    value = data.value.annotation

    @reducer(ordered=lambda value: dawdle() or (len(spelled(value)), spelled(value)))
    def first(key: data.key.annotation, values: Iterator[value]) -> value:
        return next(values)

    return reduced(
        data, first, data.value, lambda values: min(sorted(values, key=spelled), key=lambda v: len(spelled(v)))
    )


@operator
def several_aggregates(ctx, chance, data):
    last, oracle = chance.choice([(reducers.max, max), (reducers.distinct_count, lambda lengths: len(set(lengths)))])
    value = pair(data.value, INT)
    rows = [(k, (v, len(spelled(v)))) for k, v in data.rows]
    dataset = data.dataset.map(lambda row: (row[0], (row[1], len(spelled(row[1])))), pair(data.key, value).annotation)
    both = reducers.each(reducers.count, last)
    return reduced(
        Pairs(dataset, data.key, value, rows), both, pair(INT, INT), lambda vs: (len(vs), oracle([n for _, n in vs]))
    )


@operator
def by_position(ctx, chance, data):
    seed = chance.randrange(9)
    choose = chance.choice(
        [
            lambda dataset: dataset.sample(0.7, seed=seed),
            lambda dataset: dataset.split([1, 4, 1], seed=seed)[1],
            lambda dataset: dataset.shuffle(seed=seed),
        ]
    )
    dataset = data.dataset.cache() if data.has_union else data.dataset
    assert spelled(dataset.enumerate().collect()) == spelled(list(enumerate(data.rows)))
    positions = choose(ctx.range(len(data.rows))).collect()
    return data._replace(dataset=choose(dataset), rows=[data.rows[position] for position in positions])


@operator
def combine(ctx, chance, data):
    @reducer(combinable=True)
    def last(key: data.key.annotation, values: list[data.value.annotation]) -> data.value.annotation:
        dawdle()
        return max(values, key=spelled)

    return reduced(data, last, data.value, lambda values: max(values, key=spelled))


@operator
def count_in_pieces(ctx, chance, data):
    def add(key: data.key.annotation, counts: list[int]) -> int:
        return sum(counts)

    @reducer(merge=add)
    def count(key: data.key.annotation, values: Iterator[data.value.annotation]) -> int:
        dawdle()
        return sum(1 for _ in values)

    return reduced(data, count, INT, len)


@operator
def sum_in_groups(ctx, chance, data):
    key = data.key.annotation

    @mapper
    def ones(rows: Batch[tuple[key, data.value.annotation]]) -> Batch[tuple[key, int]]:
        return pairs(rows.unzip()[0], 1)

    @reducer(combinable=True)
    def total(groups: Groups[key, int]) -> Batch[int]:
        dawdle()
        return groups.sum()

    return reduced(data._replace(dataset=data.dataset.map(ones)), total, INT, len)


@operator
def join(ctx, chance, data):
    how, other = chance.choice(["inner", "left", "outer"]), other_side(ctx, chance, data, random_kind(chance))
    if chance.random() < 0.5:  # Unique keys on the right take another path.
        other = combine(ctx, chance, other)
    matches, unmatched = groups_of(other.rows), [] if how == "inner" else [None]
    found = [matches.get(sort_key(key), unmatched) for key, _ in data.rows]
    if sum(map(len, found)) <= MOST_ROWS:
        rows = [(k, (v, w)) for (k, v), others in zip(data.rows, found, strict=True) for w in others]
        left, right = data.value, other.value if how == "inner" else optional(other.value)
        if how == "outer":
            left, ours = optional(left), groups_of(data.rows)
            rows += [(k, (None, w)) for k, w in other.rows if sort_key(k) not in ours]
        joined = data.dataset.join(other.dataset, how=how)
        return Pairs(joined, data.key, pair(left, right), rows, order=None, grouped=True)


@operator
def semi_or_anti_join(ctx, chance, data):
    how, other = chance.choice(["semi", "anti"]), other_side(ctx, chance, data, random_kind(chance))
    theirs = groups_of(other.rows)
    rows = [(k, v) for k, v in data.rows if (sort_key(k) in theirs) == (how == "semi")]
    return Pairs(data.dataset.join(other.dataset, how=how), data.key, data.value, rows, order=None, grouped=True)


@operator
def cogroup(ctx, chance, data):
    other = other_side(ctx, chance, data, random_kind(chance))
    keys = {sort_key(key): key for key, _ in data.rows + other.rows}
    sides, value = (groups_of(data.rows), groups_of(other.rows)), pair(list_of(data.value), list_of(other.value))

    def in_order(key, lists):  # That of a key's values is not promised.
        return key, tuple(sorted(values, key=spelled) for values in lists)

    dataset = data.dataset.cogroup(other.dataset).map(lambda row: in_order(*row), pair(data.key, value).annotation)
    rows = [in_order(key, [side.get(found, []) for side in sides]) for found, key in keys.items()]
    return Pairs(dataset, data.key, value, rows, order=None, grouped=True)


def timing_shows_in(ctx, data):
    """Results that would differ if rows changed ranks or order, if sums were cut otherwise, or a call were repeated."""

    @mapper
    def weighed(rows: Batch[V], *, calls: Calls) -> Batch[tuple[int, float]]:
        dawdle()
        calls.add()
        lengths = np.array([len(spelled(row)) for row in rows])
        return pairs(Batch.of(int, lengths % 5), Batch.of(float, 10.0 ** (lengths % 19) / (len(rows) + 2)))

    @reducer(combinable=True)
    def total(key: int, values: list[float]) -> float:
        dawdle()
        return sum(values)

    weights = data.dataset.map(weighed, calls=ctx.counter("calls"))
    sums = weights.reduce(total).collect_local(), weights.values().sum()
    return spelled(data.dataset.collect_local()), sums, ctx.counter("calls").value


def checked(data):
    """The same pairs once they have proved right, with the order and the keys that they were found in."""
    found = data.dataset.collect()
    key_of = sort_key if data.grouped else spelled
    have, want = (Counter((key_of(k), spelled(v)) for k, v in rows) for rows in (found, data.rows))
    assert have == want, f"unexpected: {list(have - want)[:3]}; missing: {list(want - have)[:3]}"
    for index, (row, expected) in enumerate(zip(found, data.rows, strict=True) if data.order else []):
        assert data.order(row) == data.order(expected), f"row {index} is {row}, not {expected}"
    return Pairs(data.dataset, data.key, data.value, found)


def check_actions(data):
    assert data.dataset.count() == len(data.rows)
    assert spelled(data.dataset.take(5)) == spelled(data.rows[:5])
    if data.value.is_key:
        assert list(map(sort_key, data.dataset.top(5))) == sorted(map(sort_key, data.rows), reverse=True)[:5]


def run_pipeline(seed):
    """Check the pipeline of a seed. Gives what timing would show in after each operator, and the ranks that helped."""
    chance = random.Random(seed)
    balancer = chance.choice([*get_args(BalancerName), *["auto"] * 8])
    settings = {"balancer": balancer, "memory": chance.choice(BUDGETS)}
    key, value, history = random_kind(chance, key=True), random_kind(chance, leaves=LEAVES + FREE_FORM), ["source"]
    size = None
    if settings["memory"] and chance.random() < 0.5:
        value, size = pair(value, BULK), BULKY_ROWS
    with Context(**settings) as ctx, counting_helpers(ctx) as helpers:
        try:
            keys = [key.draw(chance) for _ in range(chance.choice([1, 10, 1000]))]
            data = checked(source(ctx, chance, key, value, keys, size))
            found = []
            for apply in chance.choices(OPERATORS, k=chance.randint(2, 5)):
                history.append(f"{apply.__name__} of {len(data.rows)} rows in {data.dataset}")
                if result := apply(ctx, chance, data):
                    data = checked(result)
                    found.append((history[-1], spelled(data.rows)))
            history.append(f"actions on {data.dataset}")
            check_actions(data)
            found.append((history[-1], timing_shows_in(ctx, data)))
        except Exception as error:
            error.add_note("\n  ".join([f"seed {seed}, {ctx.size} ranks, {settings}:", *history]))
            error.add_note(f"repeat it: make test-full ARGS='tests/ranks/test_pipelines.py -k seed_{seed}_'")
            raise
    return found, helpers


@on_ranks(1)
def run_with_and_without_delays(monkeypatch, seed):
    undelayed, _ = run_pipeline(seed)
    if RANKS[seed % len(RANKS)] > 1:
        with delayed(monkeypatch, is_slow=mpi.world().rank % 3 == seed // 4 % 3):
            found, helpers = run_pipeline(seed)
        for (operator, result), (_, expected) in zip(found, undelayed, strict=True):
            assert result == expected, f"seed {seed}: delays change {operator}"
        if helpers:
            Path("helped").touch()


@pytest.mark.parametrize(
    "seed", [*range(QUICK_SEEDS), *map(full, range(QUICK_SEEDS, ALL_SEEDS))], ids="seed_{}_".format
)
def test_a_random_pipeline_agrees_with_python(seed):
    on_ranks(RANKS[seed % len(RANKS)])(run_with_and_without_delays.__wrapped__)(monkeypatch=None, seed=seed)


def test_the_delays_make_work_move():
    """They do in about half of all pipelines on several ranks, but none is sure to."""
    for seed in range(1, 17, 2):
        test_a_random_pipeline_agrees_with_python(seed)
        if Path("helped").exists():
            return
    pytest.fail("no rank has helped another")
