"""Each record once."""

import math

import pytest
from harness import on_ranks

from mapred import Context, UsageError


@pytest.mark.parametrize("memory", ["1M", "1G"])
@on_ranks(3)
def test_each_record_comes_once(memory):
    def record(n):
        return (None, []) if n % 2 else (f"k{n % 30_000}", [n % 3])

    with Context(memory=memory) as ctx:
        found = ctx.range(70_000).map(record, tuple[str | None, list[int]]).distinct().collect()
        assert sorted(map(repr, found)) == sorted({repr(record(n)) for n in range(70_000)})


@on_ranks(3)
def test_records_are_equal_as_keys_are():
    with Context() as ctx:
        assert str(ctx.from_local([0.0, -0.0, math.nan, -math.nan], float).distinct().sort().collect()) == "[0.0, nan]"
        assert ctx.range(0).distinct().collect() == []
        with pytest.raises(UsageError, match=r"distinct compares records as keys, but set\[int\] cannot be a key"):
            ctx.from_local([], set[int]).distinct()
