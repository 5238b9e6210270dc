"""Moved work in a job that fails, is short of memory or restarts."""

import gzip
import json
from pathlib import Path

import pytest
from harness import app, failure, mapred, succeeded, write


def archive(count):
    return write("in.txt.gz", gzip.compress("".join(f"{i}\n" for i in range(count)).encode()))


@pytest.mark.smoke
def test_a_helper_that_is_stuck_in_a_call_does_not_hold_up_a_failure():
    job = app("""
        @mapper
        def stuck(i: int) -> int:
            time.sleep(1 if i == 0 else 600)
            return 1 // i
    """)
    said = failure(job, archive(4))
    assert "in.txt.gz:1: stuck raised ZeroDivisionError" in said and said.count("Traceback") == 1


@pytest.mark.full
def test_the_promised_peak_holds_while_records_and_results_move():
    job = app("""
        @mapper
        def images(count: int) -> Iterator[bytes]:
            yield from (bytes([i % 256]) * 200_000 for i in range(count))

        @mapper
        def filtered(image: bytes) -> bytes:
            time.sleep(0.004)
            return image[::-1]

        @job
        def main(ctx: Context) -> int:
            return ctx.range(1).map(lambda _: 1200, int).map(images).map(filtered).count()
    """)
    assert succeeded(mapred("run", job, "--memory", "32M", "--stats", "stats.json")).stdout.split() == ["1200"]
    stats = json.loads(Path("stats.json").read_text())
    assert sum(stats["passes"][0]["moved_bytes"]) > 100e6
    assert max(stats["peak_memory_bytes"]) < 1.25 * (32 << 20) + 120e6


def test_a_restart_knows_of_the_files_that_moved_work_has_read():
    job = app("""
        def looked_up(i):
            time.sleep(0.03)
            return 0, int(Path(f"factor-{i}").read_text()) if i == 29 else 0

        @job
        def main(ctx: Context) -> int:
            pairs = ctx.read("in.txt.gz", int).map(looked_up, tuple[int, int]).cache()
            return pairs.reduce(reducers.sum).values().sum()
    """)
    archive(30)
    for factor in "3", "45":
        write("factor-29", factor)
        assert succeeded(mapred("run", job, "--checkpoint", "saved")).stdout.split() == [factor]
