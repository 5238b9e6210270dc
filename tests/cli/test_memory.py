"""More data than memory."""

from pathlib import Path

import pytest
from harness import app, failure, full, mapred, rows, steps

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
        full({"keys": "numbers % 5000", "form": "list"}, 5000),
        full({"keys": "numbers", "size": 1, "thousands": 4000}, 4_000_000),
        full({"keys": "-numbers", "action": "data.cache().sort()"}, 480_000),
        full({"keys": "numbers", "thousands": 240, "action": "data.join(data)"}, 240_000),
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
