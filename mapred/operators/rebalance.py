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
    """Collective: move rows so that each rank has as many as any other, give or take one. They keep their order.

    All ranks' rows of the first store come before any of the second.
    """
    comm = job.comm
    memory = job.memory
    counts = np.array([store.rows for store in stores])
    totals = comm.allreduce(counts)
    total = int(totals.sum())
    bounds = np.array([total * rank // comm.size for rank in range(comm.size + 1)])
    # The position among all rows of this rank's first row in each store. Rank i gets those from bounds[i] on.
    firsts = offsets_of(totals)[:-1] + comm.exscan_each(counts)

    def outgoing(store: Store, first: int) -> Iterator[Outgoing]:
        for column in job.progress.through("rebalance", store.rows, coalesced(store, memory.round)):
            cuts = bounds.clip(first, first + len(column))
            first += len(column)
            yield Outgoing(column, counts=np.diff(cuts), positions=cuts[:-1])

    mine = chain.from_iterable(map(outgoing, stores, firsts))
    return Store(memory, exchange_in_order(comm, memory, mine, datatype.empty()))
