"""Reducers whose results are states: merge, finish and distinct."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pytest
from harness import full, on_ranks

from mapred import Batch, Context, Counter, Groups, JobError, mapper, reducer


@mapper
def keyed(numbers: Batch[int]) -> Batch[tuple[int, int]]:
    n = numbers.array
    return Batch.of(tuple[int, int], np.stack([np.where(n % 3, n // 7, -1), n % 11], axis=1))


def oracle(count, fold):
    groups = defaultdict(list)
    for n in range(count):
        groups[n // 7 if n % 3 else -1].append(n % 11)
    return {key: fold(values) for key, values in groups.items()}


def added(key: int, states: list[tuple[int, int]]) -> tuple[int, int]:
    return sum(total for total, _ in states), sum(count for _, count in states)


def all_added(groups: Groups[int, tuple[int, int]]) -> Batch[tuple[int, int]]:
    return groups.sum()


def divided(state: tuple[int, int]) -> float:
    return state[0] / state[1]


def all_divided(states: Batch[tuple[int, int]]) -> Batch[float]:
    totals, counts = states.unzip()
    return Batch.of(float, totals.array / counts.array)


def of_list(key: int, values: list[int]) -> tuple[int, int]:
    return sum(values), len(values)


def of_iterator(key: int, values: Iterator[int]) -> tuple[int, int]:
    return of_list(key, list(values))


def of_groups(groups: Groups[int, int]) -> Batch[tuple[int, int]]:
    return Batch.of(tuple[int, int], np.stack([groups.sum().array, groups.count().array], axis=1))


@pytest.mark.parametrize(
    ("memory", "balancer", "count"), [("1G", "steal", 3000), ("1M", "auto", 90_000), full("1G", "auto", 5_000_000)]
)
@on_ranks(3)
def test_every_form_makes_and_merges_states(memory, balancer, count):
    expected = oracle(count, lambda values: sum(values) / len(values))
    forms = [(of_list, all_added, divided), (of_iterator, added, all_divided), (of_groups, added, divided)]
    with Context(memory=memory, balancer=balancer) as ctx:
        for function, merge, finish in [*forms, (of_groups, all_added, all_divided)]:
            mean = reducer(combinable=True, merge=merge, finish=finish)(function)
            assert dict(ctx.range(count).map(keyed).reduce(mean).collect()) == expected


@on_ranks(3)
def test_a_state_of_the_values_type_never_goes_back_to_the_reducer():
    @reducer(combinable=True, merge=lambda key, counts: sum(counts))
    def count(key: int, values: list[int], *, seen: Counter) -> int:
        seen.add(len(values))
        return len(values)

    with Context() as ctx:
        seen = ctx.counter("seen")
        assert dict(ctx.range(200).map(keyed).reduce(count, seen=seen).collect()) == oracle(200, len)
        assert seen.value == 200


@on_ranks(3)
def test_a_split_key_is_finished_once_it_is_merged():
    with Context() as ctx:
        for merge in added, all_added:
            mean = reducer(merge=merge, finish=divided, cost=lambda n: n**2)(of_list)
            assert dict(ctx.range(900).map(keyed).reduce(mean).collect()) == oracle(900, lambda v: sum(v) / len(v))


@on_ranks(3)
def test_distinct_values_come_once():
    with Context() as ctx:
        found = ctx.range(900).map(keyed).reduce(reducer(distinct=True)(of_list)).collect()
        assert dict(found) == oracle(900, lambda values: of_list(0, set(values)))


@on_ranks(1)
def test_a_merge_or_a_finish_of_the_wrong_type_is_refused_at_the_call():
    def binary(first: tuple[int, int], second: tuple[int, int]) -> int: ...
    def of_counts(key: int, counts: list[int]) -> int: ...
    def of_count(count: int) -> int: ...

    with Context() as ctx:
        for options, complaint in [
            ({"merge": binary}, r"binary returns int, but as the merge= of of_list it must take a key and a list\["),
            ({"merge": of_counts}, r"of_counts takes list\[int\], but as the merge= of of_list"),
            ({"merge": added, "finish": of_count}, r"of_count takes int, but of_list gives tuple\[int, int\]"),
            ({"merge": added, "finish": lambda state: 0}, "needs a finish= with annotations"),
        ]:
            with pytest.raises(JobError, match=complaint):
                ctx.range(0).map(keyed).reduce(reducer(combinable=True, **options)(of_list))


@on_ranks(1)
def test_a_failure_in_finish_names_the_key():
    def inverse(state: tuple[int, int]) -> float:
        return 1 / state[0]

    with Context() as ctx, pytest.raises(JobError, match="key -1: the finish= of of_list raised ZeroDivisionError"):
        ctx.range(2).map(keyed).reduce(reducer(finish=inverse)(of_list))
