"""MPI itself: starting it, waiting on it and aborting. Only this file imports mpi4py, and not before a job needs it."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from mapred.comm.launchers import launched, leave_slurm_step
from mapred.errors import JobError, UsageError

if TYPE_CHECKING:
    from mpi4py import MPI

    Comm: TypeAlias = MPI.Intracomm
    Request: TypeAlias = MPI.Request

_SPIN_SECONDS = 0.004  # A wait starts to sleep after so long.
_SLEEP_DIVISOR = 20  # Each sleep is the time waited so far, divided by this.
_LONGEST_SLEEP_SECONDS = 0.001
MESSAGE_BYTES = 1 << 28
"""The most bytes to move in one call, well under the 2 GiB that Open MPI takes."""
lock = threading.RLock()
"""This is held around each MPI call, so that MPI_THREAD_SERIALIZED is enough for the scheduler's second thread."""


@cache
def library() -> Any:
    """Give the `mpi4py.MPI` module. The first call starts MPI."""
    leave_slurm_step()
    try:
        import mpi4py

        if "mpi4py.MPI" not in sys.modules and "thread_level" not in vars(mpi4py.rc):
            mpi4py.rc.thread_level = "serialized"  # Some MPIs drop their fastest network for its default.
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise JobError(
            "found no MPI library; run `pip install mpich`, or on a cluster load its MPI module "
            f"(mpi4py says: {str(error).splitlines()[0]})"
        ) from None
    return MPI


def world() -> Comm:
    """Give the communicator of all ranks, and start MPI if need be."""
    comm: Comm = library().COMM_WORLD
    return comm


def allows_threads() -> bool:
    """Tell whether a second thread may call MPI, under `lock`. It may, unless the program has chosen a lower level."""
    return bool(library().Query_thread() >= library().THREAD_SERIALIZED)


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
    from mapred.comm import ring  # It loads numpy, which -n does without.

    ring.leave_all()
    sys.stderr.flush()
    time.sleep(0.1)  # The launcher drops text that it has not yet passed on.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI's own banner would bury the message.
    with lock:
        library().COMM_WORLD.Abort(status)
    os._exit(status)


def wait(ready: Callable[[], object], idle: Callable[[], None] | None = None) -> None:
    """Poll until `ready()`, leaving the core to ranks that have work, which MPI's own waiting does not.

    With `idle`, the wait may be long: after a moment it sleeps between polls, and calls `idle` each time. Without
    `idle`, the other side is known to be there, and the wait never sleeps.
    """
    start = time.monotonic()
    while not ready():
        waited = time.monotonic() - start
        if idle is None or waited < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / _SLEEP_DIVISOR, _LONGEST_SLEEP_SECONDS))
            idle()


def complete(start: Callable[..., Request], *arguments: Any, idle: Callable[[], None] | None = None) -> None:
    """Start a nonblocking operation, and `wait` for it."""
    with lock:
        request = start(*arguments)

    def is_done() -> bool:
        with lock:
            return request.Test()

    wait(is_done, idle)


def broadcast(comm: Comm, data: bytearray, root: int) -> None:
    """Collective: fill `data`, of any length, with the root's. All ranks must be known to come."""
    for start in range(0, len(data), MESSAGE_BYTES):
        complete(comm.Ibcast, memoryview(data)[start : start + MESSAGE_BYTES], root)
