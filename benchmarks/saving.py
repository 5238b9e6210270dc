"""What it costs to save the work inside a step every second: the step's time over that with no checkpoint."""

import hashlib
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks import common
from mapred import Context, Counter, job, mapper, reducer, reducers


@mapper
def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def digest(i: int, times: int) -> str:
    text = b"%d" % i
    for _ in range(times):
        text = hashlib.md5(text).digest()
    return text.hex()


@mapper
def counted(i: int, *, times: int, calls: Counter) -> str:
    calls.add()
    return digest(i, times)


@reducer
def of_key(key: int, values: list[int]) -> str:
    return digest(sum(values), 100)


CASES = {
    "words": "a compiled word count",
    "rows": "an interpreted mapper of 2 µs, and a write",
    "calls": "a mapper of 50 µs that counts, on stored records",
    "keys": "a reducer of 50 µs",
}


@job
def main(ctx: Context, case: str) -> None:
    calls = ctx.counter("calls")
    if case == "words":
        ctx.read("text.txt", str).map(words).reduce(reducers.sum)
    elif case == "rows":
        ctx.range(8_000_000).map(counted, times=2, calls=calls).write("out.txt")
    elif case == "calls":
        ctx.range(250_000).cache().map(counted, times=100, calls=calls).count()
    else:
        ctx.range(750_000).map(lambda i: (i // 3, i), tuple[int, int]).reduce(of_key)


def log_bytes() -> int:
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in Path("saved").glob("*.log"))
    return 0


def measured(case: str, *flags: str) -> tuple[float, int]:
    """The seconds of the job's longest step, and the most bytes that its logs took."""
    shutil.rmtree("saved", ignore_errors=True)
    env = {**os.environ, "PYTHONPATH": str(common.HERE.parent), "PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.Popen(common.mapred("run", __file__, case, "--stats", "stats.json", *flags), env=env)
    largest = 0
    while process.poll() is None:
        time.sleep(0.2)
        largest = max(largest, log_bytes())
    assert process.returncode == 0
    stats = json.loads(Path("stats.json").read_text())
    return max(step["elapsed_seconds"] for step in stats["steps"] + stats["passes"]), largest


def compare() -> None:
    parser = common.options(__doc__)
    parser.add_argument("--pairs", type=int, default=7)
    options = parser.parse_args()
    with common.workspace():
        common.make_text(options.books, megabytes=1024)
        common.table("step", "with no checkpoint", "saving every second", "largest logs")
        for case, title in CASES.items():
            pairs = [
                (measured(case)[0], *measured(case, "--checkpoint", "saved", "--save-every", "1s"))
                for _ in range(options.pairs)
            ]
            plain = statistics.median(seconds for seconds, _, _ in pairs)
            ratio = statistics.median(saving / seconds for seconds, saving, _ in pairs)
            common.row(title, f"{plain:.1f} s", f"{ratio:.2f}", f"{max(size for _, _, size in pairs) / 1e6:.0f} MB")


if __name__ == "__main__":
    compare()
