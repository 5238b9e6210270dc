"""Time a group-by over a CSV file in mapred and in DuckDB, as whole processes with the same number of cores.

Run it as `python benchmarks/csv_groupby.py [--megabytes 1000] [--ranks 2]`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

APP = """
from typing import NamedTuple
from mapred import Batch, Groups, mapper, pairs, reducer

class Sale(NamedTuple):
    city: str
    units: int

@mapper
def by_city(sales: Batch[Sale]) -> Batch[tuple[str, int]]:
    return pairs(sales["city"], sales["units"])

@reducer(combinable=True)
def total(groups: Groups[str, int]) -> Batch[int]:
    return groups.sum()
"""
QUERY = """
import sys, duckdb
duckdb.connect(config={"threads": sys.argv[1]}).execute(
    "set enable_progress_bar = false;"
    "copy (select city, sum(units) from 'sales.csv' group by city) to 'duckdb.csv'"
)
"""
ROWS = 500_000


def generate(path: Path, size: int) -> None:
    """Six columns and 10,000 cities, with quotes in one row of ten. One stretch of rows is repeated."""
    rng = np.random.default_rng(0)
    draws = rng.integers(1, [29, 10_001, 100, 100_000, 1000], (ROWS, 5)).tolist()
    lines = []
    for order, (day, city, units, cents, item) in enumerate(draws):
        product = f"item {item}" if item % 10 else f'"item {item}, boxed"'
        lines.append(f"{order},2024-03-{day:02},City {city},{units},{cents / 100},{product}\n")
    stretch = "".join(lines).encode()
    with path.open("wb") as file:
        file.write(b"order,day,city,units,price,product\n")
        while file.tell() < size:
            file.write(stretch)


def seconds(folder: Path, *arguments: str) -> float:
    # Both start from bytecode after their first run, as installed packages do.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, env=env, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--ranks", type=int, default=2)
    options = parser.parse_args()
    ranks = str(options.ranks)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder / "sales.csv", options.megabytes * 10**6)
        (folder / "sales.py").write_text(APP)
        run = ("-m", "mapred", "run", "sales.py", "sales.csv", "-o", "mapred.csv", "-n", ranks, "--quiet")
        times = [(seconds(folder, *run), seconds(folder, "-c", QUERY, ranks)) for _ in range(3)]
        ours, theirs = (sorted((folder / out).read_text().splitlines()[1:]) for out in ("mapred.csv", "duckdb.csv"))
    if ours != theirs:
        sys.exit("the answers differ")
    mapred, duckdb = map(min, zip(*times, strict=True))
    print(f"best of {len(times)}: mapred {mapred:.2f} s, DuckDB {duckdb:.2f} s, ratio {mapred / duckdb:.2f}")


if __name__ == "__main__":
    main()
