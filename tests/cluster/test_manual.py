"""The Slurm script of docs/clusters.md, as it is printed, through what befalls jobs on a cluster."""

import re
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from harness import ROOT, wait_for, write
from harness.cluster import log

pytestmark = pytest.mark.parametrize("mpi", ["mpich", "site"])
NODES, EDGES = 60_000, 400_000
OUTPUT = "slurm-1.out"


def plain_pagerank(sources, targets):
    ranks = np.full(NODES, 1 / NODES)
    degrees = np.bincount(sources, minlength=NODES)
    for _ in range(200):
        ranks = 0.15 / NODES + 0.85 * np.bincount(targets, ranks[sources] / degrees[sources], NODES)
    return ranks


def submitted(cluster, *flags):
    """Start the script with one rank a node, on a network so slow that it takes minutes. It gives the right ranks."""
    chance = np.random.default_rng(0)
    sources = np.arange(EDGES) % NODES
    # Links to near nodes make the ranks settle slowly.
    targets = (sources + chance.zipf(1.6, EDGES)) % NODES
    write("edges.tsv", "".join(f"{source}\t{target}\n" for source, target in zip(sources, targets, strict=True)))
    (printed,) = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/clusters.md").read_text("utf-8"), re.DOTALL)
    cluster.control("limit", "1mbit")
    done = cluster.shell(
        f"MAPRED_HOST_TIMEOUT=15s sbatch --ntasks-per-node=1 {' '.join(flags)} {write('pagerank.sh', printed)}"
    )
    assert done.returncode == 0, done.stderr
    wait_for(lambda: list(Path("saved").glob("point-*-round-[1-9]*")), 120, lambda: log(OUTPUT))
    return plain_pagerank(sources, targets)


def job_field(cluster, name):
    return re.search(rf"\b{name}=(\S+)", cluster.shell("scontrol show job 1").stdout)[1]


def assert_it_continues_to(cluster, expected):
    wait_for(lambda: job_field(cluster, "Restarts") == "1", 150, lambda: log(OUTPUT))
    cluster.control("limit", "off")
    wait_for(lambda: job_field(cluster, "JobState") in ("COMPLETED", "FAILED"), 200, lambda: log(OUTPUT))
    assert job_field(cluster, "ExitCode") == "0:0" and "continuing from the checkpoint" in log(OUTPUT), log(OUTPUT)
    assert "redone" not in log(OUTPUT)
    nodes, ranks = pyarrow.parquet.read_table("ranks.parquet").columns
    assert np.abs(ranks.to_numpy() - expected[nodes.to_numpy()]).sum() < 1e-2 and len(nodes) == NODES


def test_a_time_limit(cluster):
    """The signal is due ten minutes before the limit, and so at Slurm's first look."""
    expected = submitted(cluster, "--time=11")
    assert_it_continues_to(cluster, expected)
    assert "saved the work so far and stopped" in log(OUTPUT)


def test_a_preemption(cluster):
    expected = submitted(cluster)
    assert cluster.shell("srun -p urgent -N4 --exclusive --mpi=none true").returncode == 0
    assert_it_continues_to(cluster, expected)


def test_the_crash_of_a_node(cluster):
    expected = submitted(cluster)
    cluster.control("crash", "n3")
    wait_for(lambda: job_field(cluster, "Restarts") == "1", 150, lambda: log(OUTPUT))
    cluster.control("boot", "n3")
    assert_it_continues_to(cluster, expected)
    assert "the host n3 has been silent" in log(OUTPUT)
