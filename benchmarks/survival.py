"""Spilling, a transfer of over 2 GiB, and PageRank killed at random moments."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.common import JOBS, in_turn, mapred, output, row, seconds, table

BUDGET = 32  # MB


def spilling() -> None:
    def bulk(times: int, keys: int, memory: str = f"{BUDGET}M") -> list[str]:
        return mapred(
            "run",
            JOBS,
            "bulk",
            "--count",
            2 * times * BUDGET,
            "--keys",
            keys,
            "--memory",
            memory,
            "--balancer",
            "online",
        )

    table(
        f"values under `--memory {BUDGET}M --balancer online`",
        "10 × the budget",
        "100 ×",
        "growth",
        "10 × in memory",
        "peak memory",
    )
    for title, keys in ("in 50,000 keys", 50_000), ("in one key", 1):
        ten, hundred, roomy = in_turn(bulk(10, keys), bulk(100, keys), bulk(10, keys, "16G"))
        peak = common.peak_megabytes(bulk(10, keys))
        row(title, f"{ten:.1f} s", f"{hundred:.1f} s", f"{hundred / ten:.1f}", f"{roomy:.1f} s", f"{peak:.0f} MB")


def far() -> None:
    spent = seconds(mapred("run", JOBS, "far", "--count", 5000, "--memory", "8G", "--stats", "stats.json"))
    sent = common.steps()[0]["bytes_sent"][0] / 2**30
    print(f"\nRank 0 sent {sent:.2f} GiB to rank 1 in one step, and all of it arrived. The job took {spent:.1f} s.")


def ranks_of(pid: int) -> list[int]:
    """The Python processes that a launcher has started."""
    found = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                found += [child] if os.path.samefile(f"/proc/{child}/exe", sys.executable) else ranks_of(child)
    return found


def campaign(kills: int) -> None:
    output(mapred("generate", "rmat", "--scale", 14, "-o", "graph.npy"))
    job = "apps.pagerank", "graph.npy", "--iterations", 40, "--tolerance", 0, "--checkpoint", "saved", "--sort", "-o"
    whole = seconds(mapred("run", *job, "expected.npy", ranks=3))
    expected, chance, killed, resumed = np.load("expected.npy"), random.Random(0), 0, 0
    while killed < kills:
        shutil.rmtree("saved", ignore_errors=True)
        process = subprocess.Popen(
            mapred("run", *job, "found.npy", ranks=3), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        time.sleep(chance.uniform(0, whole))
        with suppress(IndexError, ProcessLookupError):  # Too early or too late, which does not count.
            os.kill(chance.choice(ranks_of(process.pid)), signal.SIGKILL)
        if process.wait(60) == 0:
            continue
        killed, resumed = killed + 1, resumed + any(Path("saved").glob("point-*"))
        output(mapred("run", *job, "found.npy", ranks=chance.choice([1, 2, 3, 5])))
        found = np.load("found.npy")
        if not (np.array_equal(found["f0"], expected["f0"]) and np.allclose(found["f1"], expected["f1"], 1e-10, 0)):
            sys.exit(f"the result differs after kill {killed}")
    print(f"\n{killed} kills, {resumed} of them after a saved point: every rerun gave the same ranks to 1e-10.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    kills = parser.parse_args().kills
    with common.workspace():
        spilling()
        far()
        campaign(kills)


if __name__ == "__main__":
    main()
