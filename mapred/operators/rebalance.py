"""Evening out the number of rows on each rank."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from mapred.columns.column import coalesced, offsets_of
from mapred.execution.job import Job
from mapred.shuffle.exchange import Outgoing, exchange_in_order
from mapred.storage.store import Store
from mapred.types.datatype import DataType


def rebalance(job: Job, datatype: DataType, stores: Sequence[Store]) -> Store:
    """Collective: the same rows in the same order, with as many on each rank as on any other, give or take one.

    All ranks' rows of the first store come before any of the second.
    """
    comm = job.comm
    memory = job.memory
    counts = np.array([store.rows for store in stores])
    totals = comm.allreduce(counts)
    total = int(totals.sum())
    bounds = np.array([total * rank // comm.size for rank in range(comm.size + 1)])
    firsts = offsets_of(totals)[:-1] + comm.exscan_each(counts)

    def outgoing(store: Store, first: int) -> Iterator[Outgoing]:
        for column in job.progress.through("rebalance", store.rows, coalesced(store, memory.round)):
            cuts = bounds.clip(first, first + len(column))
            first += len(column)
            yield Outgoing(column, np.diff(cuts), cuts[:-1])

    mine = chain.from_iterable(map(outgoing, stores, firsts))
    return Store(memory, exchange_in_order(comm, memory, mine, datatype.empty()))
