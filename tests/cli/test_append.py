"""A restart neither repeats nor loses what a job has appended."""

import shutil
from pathlib import Path

import pytest
from harness import app, failure, full, mapred, succeeded
from harness.formats import read

ROUNDS = """
    @job
    def main(ctx: Context, *, header: bool = False) -> None:
        def step(state, round):
            ctx.range(3).map(lambda n: 10 * round + n, int).write("out.csv/", mode="append")
            if round == 1 and not os.path.exists("failed"):
                raise JobError("failed")
            return state, False

        if header:
            ctx.range(0).write("out.csv/")
        try:
            ctx.iterate(step, 0, max_rounds=3)
        finally:
            Path("failed").touch()
"""
EXPECTED = [0, 1, 2, 10, 11, 12, 20, 21, 22]


def test_a_retry_replaces_what_its_failed_run_appended():
    succeeded(mapred("run", app(ROUNDS), "-n", 3, "--retries", 1, ranks=None))
    assert Path("failed").exists() and read("out.csv", int) == EXPECTED


@pytest.mark.parametrize("between", ["nothing", "the driver replaces the folder", full("it is removed")])
def test_a_restart_appends_each_row_once(between):
    command = app(ROUNDS), "--checkpoint", "saved", *["--header"] * ("driver" in between)
    assert "failed" in failure(*command, ranks=None)
    if "removed" in between:
        shutil.rmtree("out.csv")
    said = succeeded(mapred("run", *command)).stderr
    assert ("redone" in said) == (between != "nothing"), said
    assert read("out.csv", int) == EXPECTED


def test_a_finished_job_does_not_append_again():
    source = app("@job\ndef main(ctx: Context) -> Dataset[int]:\n    return ctx.range(3)")
    command = source, "--checkpoint", "saved", "-o", "out.csv/", "--mode", "append"
    succeeded(mapred("run", *command, ranks=None))
    assert "remove that folder to append again" in failure(*command, ranks=None, status=[2])
    assert read("out.csv", int) == [0, 1, 2]
