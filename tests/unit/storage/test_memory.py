"""Where the memory budget comes from."""

from pathlib import Path

from mapred.storage.limits import cgroup_limits, default_budget
from mapred.storage.memory import parse_size


def test_sizes():
    assert [parse_size(size) for size in ("256M", "4g", "1.5GiB", 1 << 20)] == [256 << 20, 4 << 30, 3 << 29, 1 << 20]


def test_the_limits_of_enclosing_control_groups_count():
    Path("groups/job/step").mkdir(parents=True)
    Path("groups/job/memory.max").write_text("1000\n")
    Path("groups/job/step/memory.max").write_text("max\n")
    Path("membership").write_text("0::/job/step\n")
    assert cgroup_limits(Path("membership"), Path("groups")) == [1000]
    Path("groups/job/step/memory.high").write_text("500\n")
    assert min(cgroup_limits(Path("membership"), Path("groups"))) == 500


def test_the_memory_of_a_slurm_job_is_shared_by_its_ranks(monkeypatch):
    monkeypatch.delenv("SLURM_MEM_PER_NODE", raising=False)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "25")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert default_budget(4) == 15 << 20
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "200")
    assert default_budget(4) == 30 << 20
