"""One rank's trouble ends the job on all, soon, with one message."""

import os
import signal
from itertools import cycle
from pathlib import Path

import pytest
from harness import app, failure, finish, full, mapred, start, wait_for, write

JOB = """
    @mapper
    def emit(line: str) -> tuple[int, int]:
        n = int(line)
        {emit}
        return n, n

    @reducer
    def total(key: int, values: list[int]) -> int:
        {total}
        return sum(values)
"""
NUMBERS = "".join(f"{n}\n" for n in range(1, 3001))


def failing(emit="pass", total="pass"):
    return app(JOB.format(emit=emit, total=total)), write("in.txt", NUMBERS)


FAULTS = [
    ({"emit": "1 // (n - 2900)"}, ["in.txt:2900", "emit", "ZeroDivisionError", "app.py"]),
    ({"emit": "1 // 0"}, ["in.txt:1:", "ZeroDivisionError"]),
    ({"emit": "n == 2900 and sys.exit(0)"}, ["in.txt:2900", "sys.exit(0)"]),
    ({"emit": "n == 2900 and next(iter([]))"}, ["in.txt:2900", "StopIteration"]),
    ({"emit": "if n == 2900: return n, 1.5"}, ["in.txt:2900", "emit", "1.5"]),
    ({"total": "1 // (key - 77)"}, ["key 77", "total", "ZeroDivisionError"]),
    ({"emit": "time.sleep(0.5 // (n - 1) + 0.5)"}, ["in.txt:1:"]),
    ({"emit": "time.sleep(0.5 // (n - 1) + 600)"}, ["in.txt:1:"]),
]


@pytest.mark.parametrize(
    ("code", "words", "balancer"),
    [
        (*input_error, balancer) if balancer == usual else full(*input_error, balancer)
        for input_error, usual in zip(FAULTS, cycle(["auto", "steal"]))
        for balancer in ("auto", "steal")
    ],
)
def test_a_failure_is_told_once_and_earlier_output_stays(code, words, balancer):
    said = failure(*failing(**code), "-o", write("out.tsv", "precious"), "--balancer", balancer, status=[1])
    assert all(word in said for word in words), said
    assert said.count("mapred: ") == 1 and said.count("Traceback") <= 1
    assert Path("out.tsv").read_text() == "precious"


@pytest.mark.smoke
def test_a_killed_rank_ends_the_job():
    assert mapred("run", *failing("n == 2900 and os.kill(os.getpid(), 9)"), "-o", "out.tsv", timeout=30).returncode
    assert not Path("out.tsv").exists()


@pytest.mark.smoke
@pytest.mark.parametrize("launch", [{"ranks": 3}, {"ranks": None}])
def test_an_interrupt_ends_every_rank(launch):
    job = failing("Path(f'{os.getpid()}.pid').touch(); time.sleep(600)")
    process = start("-m", "mapred", "run", *job, "-n", 3, **launch)
    wait_for(lambda: len(list(Path().glob("*.pid"))) == 3)
    process.send_signal(signal.SIGINT)
    assert finish(process, 30).returncode != 0

    def running(pid):
        return os.path.exists(f"/proc/{pid}") and " Z " not in Path(f"/proc/{pid}/stat").read_text()

    wait_for(lambda: not any(running(file.stem) for file in Path().glob("*.pid")))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("numbers.count() if ctx.rank else numbers.sum()", ["rank 0 is at sum", "rank 1 is at count"]),
        ("ctx.rank == 2 and numbers.count()", ["rank 2 is at count", "the end of the driver"]),
        ("ctx.read(f'{ctx.rank}.txt', str)", ["read with other arguments"]),
        ("ctx.range(ctx.rank).count()", ["count with other arguments"]),
        ("numbers.write(f'{ctx.rank}.tsv')", ["write with other arguments"]),
        ("numbers.count(); 1 // (ctx.rank - 2); numbers.count()", ["main raised ZeroDivisionError", "rank 2"]),
    ],
)
def test_a_driver_that_parts_ways_or_fails_on_one_rank(code, words):
    said = failure(app(f"@job\ndef main(ctx: Context) -> None:\n    numbers = ctx.range(9)\n    {code}"))
    assert all(word in said for word in words), said


def test_a_launcher_of_another_mpi_is_noticed_before_any_output():
    done = mapred("run", *failing(), ranks=None, env={"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"})
    assert (done.returncode, done.stdout) == (2, "") and "another MPI" in done.stderr


@pytest.mark.smoke
def test_mpi_is_asked_for_serialized_threads():
    job = """
        from mpi4py import MPI

        @job
        def main(ctx: Context) -> bool:
            return MPI.Query_thread() < MPI.THREAD_MULTIPLE
    """
    assert mapred("run", app(job), ranks=None).stdout.lower() == "true\n"


def test_with_no_mpi_it_says_what_to_install():
    assert "pip install mpich" in failure(*failing(), ranks=None, env={"MPI4PY_LIBMPI": "/no/such/libmpi.so"})
