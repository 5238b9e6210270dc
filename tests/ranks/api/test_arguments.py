"""An argument of the wrong type is refused, and not taken for true or for something else."""

import os

import numpy as np
import pytest
from harness import on_ranks

from mapred import Context, UsageError, reducer, reducers


@on_ranks(1)
def test_wrong_types_are_refused_by_name():
    with Context() as ctx:
        pairs = ctx.from_local([(1, 2)], tuple[int, int])
        calls = {
            "combinable": lambda: reducer(combinable="no"),
            "ordered": lambda: reducer(ordered=None),
            "distinct": lambda: reducer(distinct="false"),
            "partition=": lambda: reducers.sum.using(partition=0),
            "balancer False": lambda: reducers.sum.using(balancer=False),
            "reverse": lambda: pairs.sort(reverse="no"),
            "sort needs a function": lambda: pairs.sort(key="value"),
            "top needs a function": lambda: pairs.top(1, key=0),
            "nulls_match": lambda: pairs.join(pairs, nulls_match="no"),
            "local": lambda: pairs.to_batch(local="no"),
            "take needs": lambda: pairs.take(True),
            "range needs": lambda: ctx.range(2.0),
            "partition_by": lambda: pairs.write("out/", partition_by={"key"}),
            "mode": lambda: pairs.write("out/", mode=True),
            "write needs a path": lambda: pairs.write(None),
            "read needs a path": lambda: ctx.read(b"in.txt", str),
            "counter needs": lambda: ctx.counter(1),
            "iterate needs": lambda: ctx.iterate(0, print, max_rounds=1),
            "checkpoint needs": lambda: Context(checkpoint=True),
            "scratch needs": lambda: Context(scratch=0),
            "exchange False": lambda: Context(exchange=False),
            "amount of memory": lambda: Context(memory=True),
        }
        for complaint, call in calls.items():
            with pytest.raises(UsageError, match=complaint):
                call()
        assert pairs.sort(reverse=np.True_).collect() == [(1, 2)] and not os.listdir()
