"""How much memory the system lets a rank have, and so its default budget."""

import os
import re
import resource
from contextlib import suppress
from pathlib import Path

from mapred.storage.allocator import release_freed_pages
from mapred.storage.memory import SMALLEST, Memory

_SAFE_SHARE = 0.6  # Of the node's memory. The peak may pass the budget by a quarter, and the app needs some too.
_SAFE_VIRTUAL_SHARE = 0.5  # An rlimit also counts pages that are reserved and never touched.
_PROMISED_EXTRA = 100 << 20  # Of the 120 MB on top of 1.25 budgets. The rest is for errors of estimate.
_RLIMITS = {resource.RLIMIT_AS: "VmSize", resource.RLIMIT_DATA: "VmData"}


def default_budget(ranks_on_node: int) -> int:
    shared = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *cgroup_limits(), *slurm_limits()]
    budgets = [_SAFE_SHARE * min(shared) / ranks_on_node, *(_SAFE_VIRTUAL_SHARE * room for room in rlimit_room())]
    budgets += [_SAFE_SHARE * limit for limit in resident_limits()]
    return max(SMALLEST, int(min(budgets)))


def cgroup_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The memory limits of this process's control groups and of those above them, in version 1 or 2."""
    limits = []
    for line in _text(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # Past memory.high a process is not killed, but slowed to a crawl.
        mount, names = (root / "memory", ["limit_in_bytes"]) if controllers else (root, ["max", "high"])
        for level in (Path(group), *Path(group).parents):
            for name in names:
                with suppress(OSError, ValueError):  # No such file, or "max".
                    limits.append(int((mount / level.relative_to("/") / f"memory.{name}").read_text()))
    return limits


def slurm_limits() -> list[int]:
    """What the job asked for on this node, which a site may enforce without control groups. 0 asks for all."""
    per_node, per_cpu, cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    megabytes = per_node or per_cpu * cpus
    # The variables miss the --mem of srun, and --mem-per-gpu. Slurm gives a step's limit for the node as RLIMIT_RSS.
    of_step = resident_limits() if "SLURM_JOB_ID" in os.environ else []
    return [megabytes << 20, *of_step] if megabytes else of_step


def resident_limits() -> list[int]:
    """`ulimit -m`, if it is set. Linux ignores it, but a scheduler that sets it kills a job that passes it."""
    limit = resource.getrlimit(resource.RLIMIT_RSS)[0]
    return [] if limit in (0, resource.RLIM_INFINITY) else [limit]


def rlimit_room() -> list[int]:
    """What is left under `ulimit -v` and `ulimit -d`, which hold for each process alone."""
    limits = {name: resource.getrlimit(kind)[0] for kind, name in _RLIMITS.items()}
    return [limit - _in_use(name) for name, limit in limits.items() if limit != resource.RLIM_INFINITY]


def room_under_peak(memory: Memory) -> int:
    """How much more this rank could take right now and keep the peak that users are promised, or 0 if unknown."""
    release_freed_pages()  # They are resident, but they are room.
    resident = _in_use("VmRSS")
    return max(0, memory.budget * 5 // 4 + _PROMISED_EXTRA - resident) if resident else 0


def is_in_ram(folder: str) -> bool:
    """Whether files in this folder take memory and not disk."""
    device = os.stat(folder).st_dev
    mount = rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - (tmpfs|ramfs|devtmpfs) "
    return bool(re.search(mount, _text(Path("/proc/self/mountinfo")), re.MULTILINE))


def _in_use(kind: str) -> int:
    """One of this process's memory figures in bytes, or 0 on a system that does not tell."""
    found = re.search(rf"^{kind}:\s*(\d+) kB", _text(Path("/proc/self/status")), re.MULTILINE)
    return 1024 * int(found[1]) if found else 0


def _text(path: Path) -> str:
    """Empty on a system that has no such file."""
    return os.fsdecode(path.read_bytes()) if path.exists() else ""
