"""Every type as a key, as a value and in a sort, across ranks."""

from collections.abc import Iterator

import numpy as np
from harness import on_ranks
from harness.samples import KEYS, ORDERED, VALUES, some

from mapred import Context, reducer


@on_ranks(3)
def test_every_type_crosses_ranks_as_a_key_and_as_a_value():
    with Context() as ctx:
        for t in VALUES:
            key = t if t in KEYS else int

            @reducer
            def every(key: key, values: list[t]) -> Iterator[t]:
                yield from values

            rows = list(zip(some(key), some(t)[::-1], strict=True))
            mine = rows[ctx.rank - 1 :: 2] if ctx.rank else []
            found = ctx.from_local(mine, tuple[key, t]).reduce(every).collect()
            assert sorted(map(repr, found)) == sorted(map(repr, rows)), t


@on_ranks(3)
def test_every_type_sorts_as_in_python():
    with Context() as ctx:
        for t in ORDERED:
            data = ctx.from_local(some(t)[ctx.rank :: 3], t)
            assert data.sort().collect() == sorted(some(t)), t
            assert data.top(5) == sorted(some(t), reverse=True)[:5], t


@on_ranks(3)
def test_equal_floats_are_one_key():
    floats = [0.0, -0.0, 1, 1.0, np.float32(1), float("nan"), -float("nan")]
    with Context() as ctx:
        for t, wrap in (float, lambda x: x), (tuple[str, float], lambda x: ("", x)), (list[float], lambda x: [x]):

            @reducer
            def size(key: t, values: list[int]) -> int:
                return len(values)

            found = ctx.from_local([(wrap(x), 1) for x in floats], tuple[t, int]).reduce(size).collect()
            assert sorted(size for _, size in found) == [6, 6, 9]
