"""What the program that started this process, such as mpiexec or srun, says about it in the environment."""

import os
import re
from typing import NamedTuple

SIZE_VARIABLE = "_MAPRED_RANKS"
"""-n tells its ranks their number, because some launchers do not."""
TERMINAL_VARIABLE = "_MAPRED_STDOUT_IS_TERMINAL"
"""-n tells its ranks whether its standard output is a terminal, because their own leads to the launcher."""
LAUNCH_VARIABLE = "_MAPRED_LAUNCH"
"""-n gives its ranks a random word in this, which stays the same when it starts them again."""
ELAPSED_VARIABLE = "_MAPRED_ELAPSED"
"""-n tells its ranks how many seconds the earlier runs have taken, which count towards the time limit."""

# The variables for a rank and for the number of ranks. An mpiexec may run inside a Slurm step, so it comes first.
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # Hydra, Flux, srun --mpi=pmi2
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # A batch script has the first too, and is no rank.
)
_RANK_ONLY = ("PALS_RANKID", "PMIX_RANK", "PMI_ID")  # The last is that of Hydra with -pmi-port.
_MPIEXEC_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE")
_LOCAL_SIZES = (*_MPIEXEC_LOCAL_SIZES, "PMI_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE")
_CONNECTION = re.compile(r"PMI_(FD|RANK|SIZE|JOBID)|PMIX_(RANK|NAMESPACE|SERVER_URI\w*)|SLURM_STEP_ID")
"""The variables that tie MPI to a step. With the last, Open MPI 4 takes itself for a task of srun's."""


class Launch(NamedTuple):
    """What a launcher has told a process about its place in the job."""

    rank: int
    size: int | None
    """The number of ranks, if the launcher tells."""
    local_size: int
    """The number of ranks on this node, or 1 if the launcher does not tell."""

    @property
    def least_size(self) -> int:
        """The number of ranks or, if the launcher does not tell it, the least that it can be."""
        return self.size or max(self.rank + 1, self.local_size)


def launched() -> Launch | None:
    """Tell how this process was started, or give None if it was not started as a rank."""
    if in_slurm_shell():
        return None

    our_size = _number(SIZE_VARIABLE)
    for rank_variable, size_variable in _VARIABLES:
        size = _number(size_variable)
        if size and our_size in (None, size):
            return Launch(rank=_number(rank_variable) or 0, size=size, local_size=_local_size())

    ranks = [rank for rank in map(_number, _RANK_ONLY) if rank is not None]
    if not ranks and not our_size:
        return None
    rank = ranks[0] if ranks else 0
    return Launch(rank=rank, size=our_size, local_size=_local_size())


def in_slurm_shell() -> bool:
    """Tell whether this is a command typed into `srun --pty bash`.

    Such a command has the variables of task 0, but is not that task.
    """
    return (
        "SLURM_PTY_PORT" in os.environ
        # An interactive shell gives each command a process group. A task, or a script that wraps it, keeps its own.
        and _number("SLURM_TASK_PID") not in (os.getpid(), os.getpgrp())
        and not any(map(_number, ("SLURM_PROCID", "PMI_RANK", *_RANK_ONLY)))
        and not any(name in os.environ for name in (SIZE_VARIABLE, "OMPI_COMM_WORLD_SIZE", *_MPIEXEC_LOCAL_SIZES))
    )


def leave_slurm_step() -> None:
    """Detach a command that is `in_slurm_shell` from the shell's step.

    That keeps MPI from waiting for the step's other tasks, and a new step from waiting for its cores.
    """
    if in_slurm_shell():
        for name in list(filter(_CONNECTION.fullmatch, os.environ)):
            del os.environ[name]
        os.environ.setdefault("SLURM_OVERLAP", "1")


def skip_memory_hooks() -> None:
    """On one node, stop UCX from hooking the allocator for its cache of registered memory, which only a network needs.

    It waits 5 ms for each function that it patches. This is only for Hydra, which is MPICH's launcher.
    UCX fails if it is told to keep the cache without the hooks, so it is left alone if it has any setting.
    """
    size = _number("PMI_SIZE")
    on_one_node = bool(size) and size == _number("MPI_LOCALNRANKS")
    if on_one_node and not any(name.startswith("UCX_") for name in os.environ):
        os.environ["UCX_MEM_EVENTS"] = "no"


def stdout_is_terminal() -> bool:
    """Tell whether what this process prints reaches a terminal. A rank knows that only from -n."""
    if launched():
        return bool(os.environ.get(TERMINAL_VARIABLE))
    return os.isatty(1)


def _local_size() -> int:
    """Give the number of ranks on this node, or 1 if no variable tells it."""
    text = next((os.environ[name] for name in _LOCAL_SIZES if name in os.environ), "")
    # Slurm lists every node, as in "32(x3),16". The fullest is the one that matters.
    return max([1, *map(int, re.findall(r"(?:^|,)(\d+)", text))])


def _number(name: str) -> int | None:
    """Give the whole number in an environment variable, or None if it holds none."""
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None
