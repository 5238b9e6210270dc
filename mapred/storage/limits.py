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
    """Give the largest budget for a rank that is safe under all limits on its node and on its process."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    node_limit = min([physical, *cgroup_limits(), *slurm_limits()])
    budgets = [_SAFE_SHARE * node_limit / ranks_on_node]
    budgets += [_SAFE_VIRTUAL_SHARE * room for room in rlimit_room()]
    budgets += [_SAFE_SHARE * limit for limit in resident_limits()]
    return max(SMALLEST, int(min(budgets)))


def cgroup_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Give the memory limits of this process's control groups and of those above them, in version 1 or 2."""
    limits = []
    for line in _text(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        if controllers:  # Only version 1 names them.
            mount = root / "memory"
            names = ["limit_in_bytes"]
        else:
            mount = root
            names = ["max", "high"]  # Past memory.high a process is not killed, but slowed to a crawl.
        for level in (Path(group), *Path(group).parents):
            for name in names:
                with suppress(OSError, ValueError):  # No such file, or "max".
                    limits.append(int((mount / level.relative_to("/") / f"memory.{name}").read_text()))
    return limits


def slurm_limits() -> list[int]:
    """Give the memory that the Slurm job asked for on this node, which a site may enforce without control groups."""
    limits = []
    megabytes = _slurm_number("MEM_PER_NODE") or _slurm_number("MEM_PER_CPU") * _slurm_number("CPUS_ON_NODE")
    if megabytes:  # 0 asks for all.
        limits.append(megabytes << 20)
    # The variables miss the --mem of srun, and --mem-per-gpu. Slurm gives a step's limit for the node as RLIMIT_RSS.
    if "SLURM_JOB_ID" in os.environ:
        limits += resident_limits()
    return limits


def _slurm_number(name: str) -> int:
    """Give the number in one of Slurm's environment variables, or 0 if it holds none."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def resident_limits() -> list[int]:
    """Give `ulimit -m`, if it is set. Linux ignores it, but a scheduler that sets it kills a job that passes it."""
    limit = resource.getrlimit(resource.RLIMIT_RSS)[0]
    return [] if limit in (0, resource.RLIM_INFINITY) else [limit]


def rlimit_room() -> list[int]:
    """Give the bytes that are left under `ulimit -v` and `ulimit -d`, which hold for each process alone."""
    limits = {name: resource.getrlimit(kind)[0] for kind, name in _RLIMITS.items()}
    return [limit - _in_use(name) for name, limit in limits.items() if limit != resource.RLIM_INFINITY]


def room_under_peak(memory: Memory) -> int:
    """Give the bytes that this rank could take right now and keep the peak that users are promised, or 0 if unknown."""
    release_freed_pages()  # Freed pages count as resident, although they can be used again.
    resident = _in_use("VmRSS")
    if not resident:
        return 0
    promised_peak = memory.budget * 5 // 4 + _PROMISED_EXTRA
    return max(0, promised_peak - resident)


def is_in_ram(folder: str) -> bool:
    """Whether files in this folder take memory and not disk."""
    device = os.stat(folder).st_dev
    mount = rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - (tmpfs|ramfs|devtmpfs) "
    return bool(re.search(mount, _text(Path("/proc/self/mountinfo")), re.MULTILINE))


def _in_use(kind: str) -> int:
    """Give one of this process's memory figures in bytes, or 0 on a system that does not tell."""
    found = re.search(rf"^{kind}:\s*(\d+) kB", _text(Path("/proc/self/status")), re.MULTILINE)
    return 1024 * int(found[1]) if found else 0


def _text(path: Path) -> str:
    """Read a file of the system, or give "" on a system that has no such file."""
    return os.fsdecode(path.read_bytes()) if path.exists() else ""
