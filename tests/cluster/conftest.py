import pytest
from harness.cluster import MPIS, Cluster


@pytest.fixture
def mpi():
    return "mpich"


@pytest.fixture
def cluster(mpi, tmp_path, monkeypatch):
    """A cluster of the test's own, whose shared folder is the working one."""
    cluster = Cluster(tmp_path / "cluster")
    try:
        cluster.control("up", "4")
        cluster.control("slurm")
        cluster.install(MPIS[mpi])
        monkeypatch.chdir(cluster.home)
        yield cluster
    finally:
        cluster.control("down")
