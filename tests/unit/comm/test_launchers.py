"""Reading the variables that each launcher sets."""

import os

import pytest

from mapred.comm.launchers import launched, leave_slurm_step, skip_memory_hooks

STEP = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_TASKS_PER_NODE=1(x12),3"
SHELL = f"{STEP} SLURM_PTY_PORT=1 SLURM_TASK_PID=99999999"


def environment(monkeypatch, text):
    monkeypatch.setattr(os, "environ", dict(word.split("=") for word in text.split()))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", None),
        ("SLURM_PROCID=0 SLURM_NTASKS=4", None),  # A batch script.
        (STEP, (0, 4, 3)),
        (f"{STEP} PMI_RANK=5 PMI_SIZE=8 MPI_LOCALNRANKS=2", (5, 8, 2)),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_LOCAL_SIZE=3 PMIX_RANK=1", (1, 6, 3)),
        ("PALS_RANKID=7 PMIX_RANK=7 PALS_LOCAL_SIZE=4", (7, None, 4)),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PALS_RANKID=1 _MAPRED_RANKS=2", (1, 2, 1)),
        (SHELL, None),
        (f"{SHELL} PMI_RANK=0 PMI_SIZE=4", None),
        (f"{SHELL} PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=2", (0, 2, 2)),
        (f"{SHELL} SLURM_PROCID=2", (2, 4, 3)),
        (f"{SHELL} SLURM_TASK_PID=OURS", (0, 4, 3)),  # srun --pty python ...
    ],
)
def test_the_innermost_launcher_counts(monkeypatch, variables, expected):
    environment(monkeypatch, variables.replace("OURS", str(os.getpid())))
    assert launched() == expected


@pytest.mark.parametrize(("variables", "kept"), [(STEP, True), (SHELL, False)])
def test_only_a_shell_lets_go_of_the_other_tasks(monkeypatch, variables, kept):
    environment(monkeypatch, f"{variables} PMI_FD=9 PMIX_NAMESPACE=slurm.pmix.1.0")
    leave_slurm_step()
    assert ["PMI_FD" in os.environ, "PMIX_NAMESPACE" in os.environ, "SLURM_OVERLAP" not in os.environ] == [kept] * 3


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("PMI_SIZE=3 MPI_LOCALNRANKS=3", "no"),
        ("PMI_SIZE=3 MPI_LOCALNRANKS=2", None),
        ("PMI_SIZE=3 MPI_LOCALNRANKS=3 UCX_MEM_EVENTS=yes", "yes"),
        ("PMI_SIZE=3 MPI_LOCALNRANKS=3 UCX_RCACHE_ENABLE=yes", None),
        ("OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3", None),
        (f"{STEP} PMI_SIZE=4", None),
        ("", None),
    ],
)
def test_ucx_keeps_its_hooks_unless_hydra_runs_one_node_with_no_settings(monkeypatch, variables, expected):
    environment(monkeypatch, variables)
    skip_memory_hooks()
    assert os.environ.get("UCX_MEM_EVENTS") == expected
