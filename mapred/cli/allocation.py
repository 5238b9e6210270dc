"""The nodes of a Slurm allocation that still answer. mpiexec reads them from the environment, which never changes."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

_ANSWER_SECONDS = 10
_PROBES_AT_ONCE = 32
_LISTS = "SLURM_JOB_NODELIST", "SLURM_NODELIST"
_COUNTS = "SLURM_JOB_NUM_NODES", "SLURM_NNODES"
_HYDRA_FLAGS = "HYDRA_LAUNCHER_EXTRA_ARGS"
_FOR_EACH_NODE = "SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"


def without_lost_nodes(env: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """An environment whose allocation has only the nodes that can run a step, and the names of the others.

    Slurm itself takes minutes to give a node up, so each one is tried.
    """
    if not (env.get(_LISTS[0]) and shutil.which("srun")):
        return dict(env), []
    # A step with a lost node does not end, so the next must share its cores. With memory 0, a step has the job's.
    env = {name: value for name, value in env.items() if not name.startswith("SLURM_MEM_PER_")}
    env |= {"SLURM_OVERLAP": "1", "SLURM_MEM_PER_NODE": "0"}
    nodes = (_output(["scontrol", "show", "hostnames", env[_LISTS[0]]], env) or "").split()
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as threads:
        answers = list(threads.map(lambda node: _answers(node, env), nodes if len(nodes) > 1 else []))
    if all(answers) or not any(answers):
        return env, []
    left = list(compress(nodes, answers))
    changes = dict.fromkeys(_LISTS, ",".join(left)) | dict.fromkeys(_COUNTS, str(len(left)))
    for name in filter(env.get, _FOR_EACH_NODE):
        changes[name] = ",".join(compress(_for_each_node(env[name]), answers))
    if "SLURM_NTASKS" in env and _FOR_EACH_NODE[0] in changes:
        tasks = sum(map(int, changes[_FOR_EACH_NODE[0]].split(",")))
        changes |= dict.fromkeys(["SLURM_NTASKS", "SLURM_NPROCS"], str(tasks))
    lost = [node for node in nodes if node not in left]
    hydra_launcher = env.get("HYDRA_LAUNCHER", env.get("HYDRA_BOOTSTRAP", "slurm"))
    if hydra_launcher == "slurm":  # MPICH tells srun only how many nodes.
        changes[_HYDRA_FLAGS] = f"{env.get(_HYDRA_FLAGS, '')} --nodelist={','.join(left)}".strip()
    return env | changes, lost


def _answers(node: str, env: Mapping[str, str]) -> bool:
    return _output(["srun", "--nodes=1", "--ntasks=1", "--mpi=none", f"--nodelist={node}", "true"], env) is not None


def _output(command: list[str], env: Mapping[str, str]) -> str | None:
    """What a command prints, or None if it fails or takes too long."""
    try:
        return subprocess.check_output(
            command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True, timeout=_ANSWER_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None


def _for_each_node(counts: str) -> list[str]:
    """Slurm writes 32, 32, 32 and 16 as "32(x3),16"."""
    return [count for count, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts) for _ in range(int(times or 1))]
