"""The calls of a case of `benchmarks.skewed`, handed out one by one by mpi4py.futures. It has no shuffle to do."""

import sys
import time

from mpi4py import MPI
from mpi4py.futures import MPICommExecutor

from benchmarks import skewed

name = sys.argv[1]
case = skewed.CASES[name]
if case.has_slow_rank:
    skewed.slow_down(MPI.COMM_WORLD.rank)
with MPICommExecutor() as queue:  # Rank 0 is the queue, and does none of the work.
    if queue is not None:
        phases = case.phases(case.ranks)
        list(queue.map(skewed.sleep, [0.01] * 64))
        start = time.perf_counter()
        if case.computed:
            phases = [list(queue.map(case.computed, range(len(costs)))) for costs in phases]
        else:
            for costs in phases:
                list(queue.map(skewed.sleep, costs))
        print((time.perf_counter() - start) / skewed.best_seconds(case, phases))
