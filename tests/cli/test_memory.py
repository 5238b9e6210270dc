"""More data than memory."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import app, failure, mapred, rows, steps

from mapred.columns.column import Fixed, Struct
from mapred.columns.grouping import Runs
from mapred.shuffle.writer import Outbox
from mapred.storage.memory import Memory, cgroup_limits, parse_size
from mapred.storage.spill_file import ScratchFile

BUDGET = 16
JOB = """
    @mapper
    def emit(i: int) -> Batch[tuple[int, bytes]]:
        numbers = np.arange(1000) + 1000 * i
        return pairs(Batch.of(int, {keys}), Batch.of(bytes, [bytes({size})] * 1000))

    @reducer
    def size(key: int, values: {form}[bytes]) -> int:
        {also}
        return sum(1 for _ in values)

    @job
    def main(ctx: Context) -> Dataset[tuple[int, int]]:
        data = ctx.range({thousands}).map(emit)
        count = {action}.count()
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
        return ctx.from_local([(count, peak)], tuple[int, int])
"""


def job(keys="numbers % 1", size=1000, thousands=480, action="data.reduce(size)", form="Iterator", also="pass"):
    source = JOB.format(keys=keys, size=size, thousands=thousands, action=action, form=form, also=also)
    Path("scratch").mkdir()
    return app(source), "--memory", f"{BUDGET}M", "--scratch", "scratch"


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ({}, 1),
        ({"keys": "numbers % 5000", "form": "list"}, 5000),
        ({"keys": "numbers", "size": 1, "thousands": 4000}, 4_000_000),
        ({"keys": "-numbers", "action": "data.cache().sort()"}, 480_000),
        ({"keys": "numbers", "thousands": 240, "action": "data.join(data)"}, 240_000),
    ],
)
def test_ten_times_the_budget(shape, count):
    found = rows(*job(**shape), "--stats", "stats.json")
    assert [row["key"] for row in found] == [count] * 3
    assert max(row["value"] for row in found) <= 1.25 * BUDGET + 120
    assert sum(steps()[0]["spilled_bytes"]) > 3 * BUDGET << 20


def test_a_key_too_large_to_be_whole_is_a_clear_error():
    said = failure(*job(thousands=100, form="list"))
    assert "key 0" in said and "Iterator[bytes]" in said and "--memory" in said


def test_no_scratch_file_outlives_a_kill():
    held = "print([os.readlink(f) for f in Path('/proc/self/fd').iterdir() if f.exists()], flush=True)"
    done = mapred("run", *job(thousands=100, also=f"{held}; time.sleep(0.2); os.kill(os.getpid(), 9)"))
    assert done.returncode and "/scratch/" in done.stdout and not list(Path("scratch").iterdir())


def test_a_full_disk_is_a_clear_error():
    limit = "__import__('resource').setrlimit(__import__('resource').RLIMIT_FSIZE, (1 << 20, 1 << 20)) or data.cache()"
    said = failure(*job(thousands=100, action=f"({limit})"))
    assert "cannot spill to scratch" in said and "--scratch" in said and "Traceback" not in said


@pytest.mark.parametrize("at_once", [None, 24, 1001])
def test_a_wide_column_is_spilled_whole_however_little_the_system_writes_at_once(monkeypatch, at_once):
    if at_once:
        monkeypatch.setattr(os, "writev", lambda file, parts: os.write(file, b"".join(parts)[:at_once]))
    fields = np.arange(4500).reshape(1500, 3)
    file = ScratchFile(Memory(1 << 20))
    for spilled in [file.write(Struct(*map(Fixed, fields))) for _ in range(2)]:
        assert [leaf.array.tolist() for leaf in spilled.load().leaves()] == fields.tolist()


def test_an_outbox_gives_up_its_scratch_space_as_it_drains(tmp_path):
    def on_disk():
        files = [file for file in Path("/proc/self/fd").iterdir() if file.exists()]
        return sum(file.stat().st_size for file in files if file.readlink().parent == tmp_path)

    batches = np.arange(2_000_000).reshape(100, -1)
    none = Fixed(batches[0, :0])
    outbox = Outbox(Runs(none, none.array, none), Memory(1 << 20, tmp_path))
    for batch in batches:
        outbox.add(Fixed(batch % 7), Fixed(batch))
    outbox.close()
    values, space = zip(*((runs.values.array, on_disk()) for runs in outbox.drain()), strict=True)
    assert np.array_equal(np.sort(np.concatenate(values)), batches.ravel())
    assert space[0] > 0.9 * batches.nbytes and space[-1] < 0.2 * batches.nbytes and on_disk() < 0.01 * batches.nbytes


def test_sizes():
    assert [parse_size(size) for size in ("256M", "4g", "1.5GiB", 1 << 20)] == [256 << 20, 4 << 30, 3 << 29, 1 << 20]


def test_the_limits_of_enclosing_control_groups_count():
    Path("groups/job/step").mkdir(parents=True)
    Path("groups/job/memory.max").write_text("1000\n")
    Path("groups/job/step/memory.max").write_text("max\n")
    Path("membership").write_text("0::/job/step\n")
    assert cgroup_limits(Path("membership"), Path("groups")) == [1000]
