"""Keys that all ranks send to one."""

import numpy as np
from harness import on_ranks

from mapred import Context, mapper, reducer
from mapred.api.context import job_of
from mapred.shuffle.reader import ShuffleReader


@on_ranks(7)
def test_a_rank_takes_in_the_keys_of_many_senders_in_rounds():
    @mapper
    def emit(i: int) -> tuple[str, int]:
        return f"{i % 70:05}" * 1000, i

    @reducer
    def total(key: str, values: list[int]) -> int:
        return sum(values)

    on_rank_0 = total.using(partition=lambda keys, ranks: np.zeros(len(keys), int))
    add_runs, sizes = ShuffleReader.add_runs, []
    ShuffleReader.add_runs = lambda reader, runs: sizes.append(runs.keys.nbytes) or add_runs(reader, runs)
    try:
        with Context(memory="1M") as ctx:
            found = ctx.range(700).map(emit).reduce(on_rank_0).collect()
    finally:
        ShuffleReader.add_runs = add_runs
    assert max(sizes) <= 4 * job_of(ctx).memory.round
    assert ctx.rank or dict(found) == {f"{k:05}" * 1000: sum(range(k, 700, 70)) for k in range(70)}
