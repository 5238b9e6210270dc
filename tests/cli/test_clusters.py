"""What launchers and file systems of clusters do, by stand-ins. tests/cluster has the real Slurm."""

import os
import sys
from pathlib import Path

import pytest
from harness import MPIEXEC, app, full, mapred, python, succeeded, write
from harness.apps import COUNTING

from mapred.storage.limits import is_in_ram

SIZE = "@job\ndef main(ctx: Context) -> int:\n    return ctx.size"
BUDGET = """
    from mpi4py import MPI
    from mapred.api.context import job_of
    with Context({comm}) as ctx:
        if MPI.COMM_WORLD.rank == 0:
            print(job_of(ctx).memory.budget >> 20)
"""


def script(name, body):
    Path("bin").mkdir(exist_ok=True)
    os.chmod(write(f"bin/{name}", f"#!/bin/bash\n{body}\n"), 0o755)


def test_n_starts_ranks_once_under_a_launcher_that_tells_no_size():
    script("mpiexec", 'echo $OMPI_MCA_rmaps_base_oversubscribe >> calls; shift 2; PALS_RANKID=0 exec "$@" --quiet')
    write("bin/sitecustomize.py", "import shutil; shutil.which = lambda *args, **options: 'bin/mpiexec'")
    done = mapred("run", app(SIZE), "-n", 2, ranks=None, env={"PYTHONPATH": "bin"}, timeout=20)
    assert Path("calls").read_text() == "1\n" and "belongs to another MPI" in done.stderr


def test_n_takes_a_run_for_done_only_if_the_job_says_so():
    script("mpiexec", f'"{MPIEXEC}" "$@"; echo ran >> calls')
    write("bin/sitecustomize.py", "import shutil; shutil.which = lambda *args, **options: 'bin/mpiexec'")
    job = app("@job\ndef main(ctx: Context) -> None:\n    os.kill(os.getpid(), 9)"), "-n", 1, "--retries", 1
    assert mapred("run", *job, ranks=None, env={"PYTHONPATH": "bin"}).returncode == 1
    assert Path("calls").read_text().split() == ["ran"] * 2


def test_the_ranks_end_when_one_dies_even_if_the_launcher_lets_them_wait():
    """The others hold the GIL, in a match that takes for ever."""
    job = """
        @job
        def main(ctx: Context) -> None:
            ctx.comm.Barrier()
            time.sleep(0.2)
            os.kill(os.getpid(), 9) if ctx.rank == 1 else __import__("re").match("(a*)*b", "a" * 99)
    """
    wrapper = "import os, sys, time; os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]); time.sleep(1.5)"
    done = python("-c", wrapper, sys.executable, "-m", "mapred", "run", app(job), timeout=20)
    assert done.stderr.count("has died") == 1 and "rank 1 on" in done.stderr


@pytest.mark.parametrize("env", [{"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "1"}, full({"PALS_RANKID": "1"})])
def test_a_foreign_launcher_is_refused_unless_a_process_is_meant_to_be_alone(env):
    program = """
        from mpi4py import MPI
        from mapred import UsageError
        for comm in None, MPI.COMM_WORLD, MPI.COMM_WORLD.Dup(), MPI.COMM_SELF:
            try:
                with Context(comm) as ctx:
                    print(ctx.size)
            except UsageError:
                print("refused")
    """
    assert succeeded(python(app(program), ranks=None, env=env)).stdout.split() == ["refused"] * 3 + ["1"]


def test_sigusr1_without_a_checkpoint_is_a_warning_whichever_rank_gets_it():
    job = """
        @job
        def main(ctx: Context) -> int:
            if ctx.rank == 2:
                os.kill(os.getpid(), __import__("signal").SIGUSR1)
            return ctx.range(5).count()
    """
    done = succeeded(mapred("run", app(job)))
    assert done.stdout == "5\n" and done.stderr.count("SIGUSR1") == 1


@pytest.mark.parametrize(("comm", "env"), [("MPI.COMM_SELF", {}), full("None", {"MPIR_CVAR_NUM_CLIQUES": "3"})])
def test_all_ranks_of_a_node_share_the_default_budget(comm, env):
    done = python(app(BUDGET.format(comm=comm)), env={"SLURM_MEM_PER_NODE": "500", **env})
    assert succeeded(done).stdout == "100\n"


@pytest.mark.parametrize("kind", ["RLIMIT_DATA", full("RLIMIT_AS")])
def test_the_default_budget_heeds_rlimits(kind):
    limit = f"\n    import resource; resource.setrlimit(resource.{kind}, (2 << 30, 2 << 30))"
    done = python(app(limit + BUDGET.format(comm="")), ranks=None, env={"OMP_NUM_THREADS": "1"})
    assert 100 < int(succeeded(done).stdout) < 1024


@pytest.mark.full
def test_the_default_budget_heeds_a_limit_on_resident_memory():
    limit = "\n    import resource; resource.setrlimit(resource.RLIMIT_RSS, (500 << 20, 500 << 20))"
    assert succeeded(python(app(limit + BUDGET.format(comm="")))).stdout == "300\n"


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a tmpfs")
def test_scratch_in_ram_is_a_warning_once_it_is_named_or_used():
    program = """
        for scratch, rows in [(None, 10), (None, 100_000), ("/dev/shm", 10), (".", 100_000)]:
            with Context(memory="1M", scratch=scratch) as ctx:
                ctx.range(rows).cache()
            print("done", file=__import__("sys").stderr)
    """
    said = succeeded(python(app(program), ranks=None, env={"TMPDIR": "/dev/shm"})).stderr.split("done")
    assert [text.count("is in RAM") for text in said[:4]] == [0, 1, 1, is_in_ram(".")]


def test_parts_are_synced_and_survive_a_cache_of_names():
    """Rank 1 is an NFS client that trusts what it knew of a folder until it opens the one above."""
    nfs = """
import builtins
from mpi4py import MPI
stale, open_file, open_folder = MPI.COMM_WORLD.rank == 1, builtins.open, os.open
def cached(path, *args, **options):
    if stale and str(path).startswith("out/"):
        raise FileNotFoundError(2, "No such file or directory")
    return open_file(path, *args, **options)
def revalidated(path, *args, **options):
    global stale
    stale &= path != os.getcwd()
    return open_folder(path, *args, **options)
builtins.open, os.open = cached, revalidated
os.fsync = lambda file: Path(f"synced-{MPI.COMM_WORLD.rank}").touch()
"""
    source = Path(app(COUNTING))
    source.write_text(source.read_text() + nfs)
    succeeded(mapred("run", source, write("in.txt", "a b c"), "-o", "out/"))
    assert len(list(Path("out").glob("part-*"))) == len(list(Path().glob("synced-*"))) == 3
