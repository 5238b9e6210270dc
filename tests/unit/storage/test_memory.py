"""Where the memory budget comes from."""

from pathlib import Path

from mapred.storage.memory import cgroup_limits, parse_size


def test_sizes():
    assert [parse_size(size) for size in ("256M", "4g", "1.5GiB", 1 << 20)] == [256 << 20, 4 << 30, 3 << 29, 1 << 20]


def test_the_limits_of_enclosing_control_groups_count():
    Path("groups/job/step").mkdir(parents=True)
    Path("groups/job/memory.max").write_text("1000\n")
    Path("groups/job/step/memory.max").write_text("max\n")
    Path("membership").write_text("0::/job/step\n")
    assert cgroup_limits(Path("membership"), Path("groups")) == [1000]
