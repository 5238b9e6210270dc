"""A reducer whose values come in the order of a function's results."""

from collections.abc import Iterator
from fractions import Fraction

import pytest
from harness import full, on_ranks

from mapred import Batch, Context, Groups, JobError, UsageError, reducer

KEYS = {
    "a number": lambda i: -i,
    "a tuple": lambda i: (i % 7, f"{i}"),
    "one that widens": lambda i: -i if i < 100 else 0.5 - i,
    "an object": lambda i: Fraction(1, 1 + i),
}


@pytest.mark.parametrize("name", KEYS)
@on_ranks(3)
def test_each_form_gets_its_values_in_order(name):
    key = KEYS[name]

    @reducer(ordered=key)
    def listed(_: int, values: list[int]) -> list[int]:
        return values

    @reducer(ordered=key)
    def firsts(groups: Groups[int, int]) -> Batch[int]:
        return groups.values[groups.offsets[:-1]]

    expected = {rest: sorted(range(rest, 3000, 11), key=key) for rest in range(11)}
    with Context() as ctx:
        data = ctx.range(3000).key_by(lambda i: i % 11, int)
        assert dict(data.reduce(listed).collect()) == expected
        assert dict(data.reduce(firsts).collect()) == {rest: values[0] for rest, values in expected.items()}


@pytest.mark.parametrize("name", ["a tuple", full("one that widens"), full("an object")])
@on_ranks(3)
def test_a_key_that_is_larger_than_the_budget_is_sorted_on_disk(name):
    @reducer(ordered=KEYS[name])
    def every(_: int, values: Iterator[int]) -> Iterator[int]:
        yield from values

    with Context(memory="1M") as ctx:
        found = ctx.range(150_000).key_by(lambda i: 0, int).reduce(every).values().collect()
    assert found == sorted(range(150_000), key=KEYS[name])


@on_ranks(3)
def test_a_function_that_fails_is_named_with_its_value():
    def declared(order):
        @reducer(ordered=order)
        def first(_: int, values: list[int]) -> int:
            return values[0]

        return first

    with Context() as ctx:
        data = ctx.range(9).key_by(lambda i: i % 2, int)
        with pytest.raises(JobError, match=r"record 4: .*the ordered= of first.*ZeroDivisionError"):
            data.reduce(declared(lambda i: 1 / (i - 4)))
        with pytest.raises(UsageError, match="ordered= gives it one int"):
            data.reduce(declared(lambda key, i: i))
    with pytest.raises(UsageError, match="ordered is 'day'"):
        declared("day")
