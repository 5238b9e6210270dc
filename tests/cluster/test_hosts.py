"""Hosts that differ, and what Slurm tells a job."""

import os
import time
from pathlib import Path

import pytest
from harness import app
from harness.cluster import NODES, RUN

SRUN = f"srun -N4 --ntasks-per-node=2 {RUN}"


def put_everywhere(cluster, name, text, **others):
    for node in NODES:
        if others.get(node, text) is not None:
            cluster.put(node, name, others.get(node, text))
        time.sleep(0.01)


def test_copies_of_an_input_must_be_equal(cluster):
    text = "a b\n" * 600_000
    put_everywhere(cluster, "in.txt", text)
    assert sorted(cluster.shell(f"{SRUN} apps.wordcount /tmp/in.txt").stdout.split()) == ["600000", "600000", "a", "b"]
    middle = len(text) // 2
    for copy in f"{text[:middle]}c{text[middle + 1 :]}", f"{text}c\n":
        cluster.put("n3", "in.txt", copy)
        done = cluster.shell(f"{SRUN} apps.wordcount /tmp/in.txt")
        assert done.returncode and "/tmp/in.txt: differs between n1 and n3" in done.stderr and not done.stdout


def test_a_file_that_one_host_lacks_or_alone_has_is_named_with_it(cluster):
    put_everywhere(cluster, "a.txt", "a\n", n2=None)
    assert (
        "a.txt: cannot be read" in (said := cluster.shell(f"{SRUN} apps.wordcount /tmp/a.txt").stderr)
        and "on n2" in said
    )
    cluster.put("n2", "a.txt", "a\n")
    cluster.put("n4", "b.txt", "b\n")
    assert "b.txt: is on n4, but not on n1" in cluster.shell(f"{SRUN} apps.wordcount '/tmp/*.txt'").stderr


def test_a_module_that_differs_is_refused(cluster):
    put_everywhere(cluster, "factor.py", "FACTOR = 1\n", n2="FACTOR = 2\n")
    app("import factor\n@job\ndef main(ctx: Context) -> int:\n    return factor.FACTOR")
    done = cluster.shell(f"PYTHONPATH=/tmp {SRUN} app.py")
    assert done.returncode == 2 and "/tmp/factor.py: differs between n1 and n2" in done.stderr


@pytest.mark.parametrize("flags", ["--checkpoint /tmp/deep/saved", "-o /tmp/out/"])
def test_a_folder_that_the_hosts_do_not_share_is_refused_before_any_work(cluster, flags):
    app("@job\ndef main(ctx: Context) -> int:\n    Path('ran').touch()\n    return 1")
    before = list(map(cluster.files_on, NODES))
    done = cluster.shell(f"{SRUN} app.py {flags}")
    assert done.returncode == 2 and "what n1 writes there is not seen on n2, n3 and n4" in done.stderr
    assert list(map(cluster.files_on, NODES)) == before and not os.path.exists("ran")


def test_one_file_needs_no_shared_folder(cluster):
    Path("in.txt").write_text("a b\n")
    assert cluster.shell(f"{SRUN} apps.wordcount in.txt -o /tmp/out.tsv").returncode == 0
    assert "out.tsv" in cluster.files_on("n1")


BUDGET = """
    from mapred.api.context import job_of

    @job
    def main(ctx: Context) -> int:
        return job_of(ctx).memory.budget >> 20
"""


def test_the_budget_is_that_of_the_step(cluster):
    app(BUDGET)
    assert cluster.shell(f"srun --mem=1000 -n2 -N1 {RUN} app.py").stdout == "300\n"
    assert cluster.shell(f"salloc --quiet --mem=4000 srun --mem=500 {RUN} app.py").stdout == "300\n"


@pytest.mark.parametrize("mpi", ["mpich", "site"])
def test_the_shell_of_srun_pty_is_no_rank(cluster):
    app("@job\ndef main(ctx: Context) -> str:\n    return f'size {ctx.size}'")
    Path("typed").write_text(f"{RUN} app.py; {RUN} app.py -n 3; exit\n")
    said = cluster.shell(
        "(sleep 3; cat typed; sleep 10) | script -qc 'srun -n3 -N1 --pty bash --norc' /dev/null"
    ).stdout
    assert "size 1" in said and "size 3" in said, said
