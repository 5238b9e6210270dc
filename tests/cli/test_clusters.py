"""Launchers, schedulers and file systems of clusters, most of them by stand-ins."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import MPIEXEC, ROOT, app, full, mapred, python, rows, succeeded, write
from harness.apps import COUNTING
from harness.processes import KEEP_BYTECODE, OPEN_MPI

from mapred.storage.limits import is_in_ram

SIZE = "@job\ndef main(ctx: Context) -> int:\n    return ctx.size"
BUDGET = """
    from mpi4py import MPI
    with Context({comm}) as ctx:
        if MPI.COMM_WORLD.rank == 0:
            print(ctx._job.memory.budget >> 20)
"""


def script(name, body):
    Path("bin").mkdir(exist_ok=True)
    os.chmod(write(f"bin/{name}", f"#!/bin/bash\n{body}\n"), 0o755)


def test_the_slurm_script_of_the_docs_requeues_itself_and_then_finishes():
    (printed,) = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/clusters.md").read_text("utf-8"), re.DOTALL)
    script("module", 'echo module "$@" >> calls')
    script("scontrol", 'echo scontrol "$@" >> calls')
    # In the first run, the time is up at once.
    script("srun", f'shift; [ "$SLURM_RESTART_COUNT" ] || set -- "${{@/110m/0s}}"; exec "{MPIEXEC}" -n 3 "$@"')
    script("python", "exit 127")
    Path("mapred-env/bin").mkdir(parents=True)
    write("mapred-env/bin/activate", f'PATH="{Path(sys.executable).parent}:$PATH"')
    write("edges.tsv", "1\t2\n2\t3\n3\t1\n")
    env = {**OPEN_MPI, **os.environ, **KEEP_BYTECODE, "HOME": os.getcwd(), "SLURM_JOB_ID": "7"}
    env["PATH"] = f"{Path('bin').resolve()}{os.pathsep}{env['PATH']}"
    for restarts in "", "1":
        assert not Path("ranks.parquet").exists()
        run = ["bash", write("pagerank.sh", printed)]
        succeeded(subprocess.run(run, env={**env, "SLURM_RESTART_COUNT": restarts}, capture_output=True, timeout=90))
    assert Path("calls").read_text().splitlines() == [
        "module load openmpi",
        "scontrol requeue 7",
        "module load openmpi",
    ]
    ranks = pytest.importorskip("pyarrow.parquet").read_table("ranks.parquet").column(1).to_pylist()
    assert ranks == pytest.approx([1 / 3] * 3)


def test_n_starts_ranks_once_under_a_launcher_that_tells_no_size():
    script("mpiexec", 'echo $OMPI_MCA_rmaps_base_oversubscribe >> calls; shift 2; PALS_RANKID=0 exec "$@" --quiet')
    write("bin/sitecustomize.py", "import shutil; shutil.which = lambda *args, **options: 'bin/mpiexec'")
    done = mapred("run", app(SIZE), "-n", 2, ranks=None, env={"PYTHONPATH": "bin"}, timeout=20)
    assert Path("calls").read_text() == "1\n" and "belongs to another MPI" in done.stderr


@pytest.mark.parametrize(("flags", "size"), [((), 1), (("-n", 3), 3), full(("-n", 4), 4)])
def test_the_shell_of_srun_pty_is_no_rank(flags, size):
    env = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1"}
    env |= {"PMI_RANK": "0", "PMI_SIZE": "4", "PMI_FD": "99"}
    assert rows(app(SIZE), *flags, ranks=None, env=env) == [size]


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
