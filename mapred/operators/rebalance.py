"""Evening out the number of rows on each rank."""

from collections.abc import Iterator

import numpy as np

from mapred.columns.column import coalesced
from mapred.execution.job import Job
from mapred.shuffle.exchange import Outgoing, exchange_in_order
from mapred.storage.store import Store
from mapred.types.datatype import DataType


def rebalance(job: Job, datatype: DataType, store: Store) -> Store:
    """Collective: the same rows in the same order, with as many on each rank as on any other, give or take one."""
    comm, memory = job.comm, job.memory
    total = comm.allreduce_sum(store.rows)
    bounds = np.array([total * rank // comm.size for rank in range(comm.size + 1)])

    def outgoing(first: int) -> Iterator[Outgoing]:
        for column in job.progress.through("rebalance", store.rows, coalesced(store, memory.round)):
            cuts = bounds.clip(first, first := first + len(column))
            yield Outgoing(column, np.diff(cuts), cuts[:-1])

    return Store(memory, exchange_in_order(comm, memory, outgoing(int(comm.exscan(store.rows))), datatype.empty()))
