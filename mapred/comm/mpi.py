"""MPI itself: starting it, waiting on it and aborting. Only this file imports mpi4py, and not before a job needs it."""

from __future__ import annotations

import os
import sys
import time
from array import array
from collections.abc import Callable
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from mapred.comm.launchers import launched, leave_slurm_step
from mapred.errors import JobError, UsageError

if TYPE_CHECKING:
    from mpi4py import MPI

    Comm: TypeAlias = MPI.Intracomm
    Request: TypeAlias = MPI.Request

_SPIN_SECONDS = 0.002
_MESSAGE_BYTES = 1 << 28  # in one call, well under the 2 GiB that Open MPI takes


@cache
def library() -> Any:
    """The `mpi4py.MPI` module. The first call starts MPI."""
    leave_slurm_step()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise JobError(
            "found no MPI library; run `pip install mpich`, or on a cluster load its MPI module "
            f"(mpi4py says: {str(error).splitlines()[0]})"
        ) from None
    return MPI


def world() -> Comm:
    comm: Comm = library().COMM_WORLD
    return comm


def require_own_launcher(comm: Comm) -> None:
    """Refuse to be one of many copies of rank 0, unless the communicator says that working alone is meant."""
    launch = launched()
    if launch and launch.least_size > 1 and world().size == 1 and comm != library().COMM_SELF:
        raise UsageError(
            f"the launcher started {launch.size or 'several'} processes, but each is alone in its MPI "
            f"({library().get_vendor()[0]}), so the launcher belongs to another MPI; "
            "use the mpiexec of that library, -n, or srun --mpi=pmix or pmi2"
        )


def abort(status: int) -> NoReturn:
    """End every rank at once."""
    sys.stderr.flush()
    time.sleep(0.1)  # The launcher drops text that it has not yet passed on.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI's own banner would bury the message.
    library().COMM_WORLD.Abort(status)
    os._exit(status)


def wait(ready: Callable[[], object], idle: Callable[[], None] | None = None) -> None:
    """Poll until `ready()`, leaving the core to ranks that have work, which MPI's own waiting does not.

    With `idle` the wait may be long, so after a moment it sleeps. Without, the other side is known to be there.
    """
    start = time.monotonic()
    while not ready():
        if idle is None or (waited := time.monotonic() - start) < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / 20, 0.001))
        if idle:
            idle()


def broadcast_bytes(comm: Comm, data: bytes, root: int) -> bytes:
    """Collective: the root's bytes, of any length. All ranks must be known to come."""
    size = array("q", [len(data)])
    wait(comm.Ibcast(size, root).Test)
    found = bytearray(data if comm.rank == root else size[0])
    for start in range(0, len(found), _MESSAGE_BYTES):
        wait(comm.Ibcast(memoryview(found)[start : start + _MESSAGE_BYTES], root).Test)
    return bytes(found)


def allgather_bytes(comm: Comm, data: bytes) -> list[bytes]:
    """Collective: every rank's bytes, of any length. All ranks must be known to come."""
    sizes, step = array("q", [0]) * comm.size, _MESSAGE_BYTES // comm.size
    wait(comm.Iallgather(array("q", [len(data)]), sizes).Test)
    found = [b""] * comm.size
    for start in range(0, max(sizes), step):
        counts = [min(max(size - start, 0), step) for size in sizes]
        joined = memoryview(bytearray(sum(counts)))
        wait(comm.Iallgatherv(data[start : start + step], [joined, counts]).Test)
        found = [
            held + joined[a:b] for held, (a, b) in zip(found, pairwise(accumulate(counts, initial=0)), strict=True)
        ]
    return found
