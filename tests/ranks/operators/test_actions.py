"""Actions whose answer is put together from all ranks' parts."""

from typing import Annotated

import numpy as np
from harness import on_ranks
from numpy.typing import NDArray

from mapred import Context, Shape
from mapred.operators import actions


@on_ranks(7)
def test_arrays_are_summed_along_a_tree(monkeypatch):
    monkeypatch.setattr(actions, "_GATHERED_BYTES", 0)
    monkeypatch.setattr(actions, "_FEWEST_GATHERED", 2)
    with Context() as ctx:
        for holders in range(7), [2, 3, 6], [5]:
            rows = [(1, np.arange(5) << ctx.rank)] * (ctx.rank in holders)
            count, total = ctx.from_local(rows, tuple[int, Annotated[NDArray[np.int64], Shape(None)]]).sum()
            assert count == len(holders)
            assert total.tolist() == [i * sum(1 << rank for rank in holders) for i in range(5)]
