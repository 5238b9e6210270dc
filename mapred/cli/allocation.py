"""The nodes of a Slurm allocation that still answer. mpiexec reads them from the environment, which never changes."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

_ANSWER_SECONDS = 10
_PROBES_AT_ONCE = 32
_NODE_LIST = "SLURM_JOB_NODELIST"
_TASKS_PER_NODE = "SLURM_TASKS_PER_NODE"
_LISTS = _NODE_LIST, "SLURM_NODELIST"
_COUNTS = "SLURM_JOB_NUM_NODES", "SLURM_NNODES"
_HYDRA_FLAGS = "HYDRA_LAUNCHER_EXTRA_ARGS"
_FOR_EACH_NODE = _TASKS_PER_NODE, "SLURM_JOB_CPUS_PER_NODE"


def without_lost_nodes(env: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Give an environment whose allocation has only the nodes that can run a step, and the names of the others.

    Slurm itself takes minutes to give a node up, so each one is tried.
    """
    if not (env.get(_NODE_LIST) and shutil.which("srun")):
        return dict(env), []
    # A step with a lost node does not end, so the next must share its cores. With memory 0, a step has the job's.
    env = {name: value for name, value in env.items() if not name.startswith("SLURM_MEM_PER_")}
    env |= {"SLURM_OVERLAP": "1", "SLURM_MEM_PER_NODE": "0"}
    hostnames = _output(["scontrol", "show", "hostnames", env[_NODE_LIST]], env) or ""
    nodes = hostnames.split()
    if len(nodes) <= 1:
        return env, []

    with ThreadPoolExecutor(_PROBES_AT_ONCE) as threads:
        answers = list(threads.map(lambda node: _answers(node, env), nodes))
    if all(answers) or not any(answers):
        return env, []
    lost = [node for node, answered in zip(nodes, answers, strict=True) if not answered]
    return env | _narrowed(env, nodes, answers), lost


def _narrowed(env: Mapping[str, str], nodes: list[str], answers: list[bool]) -> dict[str, str]:
    """Give the variables that must change for the allocation to have only the nodes that have answered."""
    left = list(compress(nodes, answers))
    node_list = ",".join(left)
    changes = dict.fromkeys(_LISTS, node_list) | dict.fromkeys(_COUNTS, str(len(left)))
    for name in _FOR_EACH_NODE:
        if env.get(name):
            counts = _for_each_node(env[name])
            changes[name] = ",".join(compress(counts, answers))
    if "SLURM_NTASKS" in env and _TASKS_PER_NODE in changes:
        tasks = sum(map(int, changes[_TASKS_PER_NODE].split(",")))
        changes |= dict.fromkeys(["SLURM_NTASKS", "SLURM_NPROCS"], str(tasks))

    hydra_launcher = env.get("HYDRA_LAUNCHER", env.get("HYDRA_BOOTSTRAP", "slurm"))
    if hydra_launcher == "slurm":  # MPICH tells srun only how many nodes.
        earlier_flags = env.get(_HYDRA_FLAGS, "")
        changes[_HYDRA_FLAGS] = f"{earlier_flags} --nodelist={node_list}".strip()
    return changes


def _answers(node: str, env: Mapping[str, str]) -> bool:
    return _output(["srun", "--nodes=1", "--ntasks=1", "--mpi=none", f"--nodelist={node}", "true"], env) is not None


def _output(command: list[str], env: Mapping[str, str]) -> str | None:
    """Run a command and give what it prints, or None if it fails or takes too long."""
    try:
        return subprocess.check_output(
            command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True, timeout=_ANSWER_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None


def _for_each_node(counts: str) -> list[str]:
    """Expand Slurm's list of a count for each node, in which "32(x3),16" stands for 32, 32, 32 and 16."""
    expanded = []
    for count, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts):
        expanded += [count] * int(times or 1)
    return expanded
