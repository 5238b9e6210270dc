"""The figures that are not a race against peers: start-up, memory, scaling, a steady round and split keys."""

import shlex
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.common import JOBS, in_turn, mapred, output, python, row, table

QUERY = """
import duckdb
db = duckdb.connect(config={"threads": 2})
db.execute("copy (select city, sum(units) from 'sales.csv' group by city) to 'duck.csv'")
"""


def small_and_large(text: str) -> None:
    Path("tiny.txt").write_text("a b a\n")
    (tiny,) = in_turn(mapred("run", "apps.wordcount", "tiny.txt"), repeats=9)
    row("a tiny job", f"{tiny:.2f} s")
    peak = common.peak_megabytes(mapred("run", "apps.wordcount", text, "-o", "ours.tsv"))
    row("word count: peak memory of a rank", f"{peak:.0f} MB")
    job = "run", JOBS, "records", text, text
    half = shlex.join(mapred(*job[:-1], ranks=1))
    one, two, apart = in_turn(mapred(*job, ranks=1), mapred(*job), ["sh", "-c", f"{half} & {half}; wait"])
    row("the README's word count of 512 MB: 1 rank over 2", f"{one:.1f} s / {two:.1f} s = {one / two:.2f}")
    row("the same, over two unconnected jobs on half each", f"{one:.1f} s / {apart:.1f} s = {one / apart:.2f}")


def steady_round(graph: str) -> None:
    from scipy.sparse import csr_array

    sources, targets = np.loadtxt(graph, np.int32, unpack=True)
    matrix, vector, products = (
        csr_array((np.ones(len(sources)), (targets, sources)), (2**20, 2**20)),
        np.ones(2**20),
        [],
    )
    for _ in range(21):
        start = time.perf_counter()
        matrix @ vector
        products.append(time.perf_counter() - start)
    job = "apps.pagerank", graph, "--tolerance", 0, "-o", "ours.npy", "--iterations"
    short, long = in_turn(mapred("run", *job, 5), mapred("run", *job, 65))
    ours, theirs = (long - short) / 60, statistics.median(products)
    row("a steady PageRank round over scipy's product", f"{ours:.3f} s / {theirs:.3f} s = {ours / theirs:.1f}")


def giant_cluster() -> None:
    chance = np.random.default_rng(0)
    np.save("points.npy", np.concatenate([chance.random((40_000, 3)), 10 + chance.random((500, 3))]))
    np.save("centres.npy", [[0.5] * 3, [10.5] * 3])
    job = "apps.kmeans", "points.npy", "--init", "centres.npy", "--medoid", "--iterations", 1, "--balancer"
    auto, hashed = in_turn(mapred("run", *job, "auto"), mapred("run", *job, "hash"))
    row("`--medoid` with one giant cluster: `auto` over `hash`", f"{auto:.1f} s / {hashed:.1f} s = {auto / hashed:.2f}")


def csv_group_by() -> None:
    """Six columns and 10,000 cities, with quotes in one row of ten. One stretch of rows is repeated to fill 1 GB."""
    draws = np.random.default_rng(0).integers(1, [29, 10_001, 100, 100_000, 1000], (500_000, 5)).tolist()
    stretch = "".join(
        f"{order},2024-03-{day:02},City {city},{units},{cents / 100},"
        + (f"item {item}\n" if item % 10 else f'"item {item}, boxed"\n')
        for order, (day, city, units, cents, item) in enumerate(draws)
    )
    with open("sales.csv", "w") as file:
        file.writelines(["order,day,city,units,price,product\n", *[stretch] * (10**9 // len(stretch) + 1)])
    ours, theirs = in_turn(
        mapred("run", JOBS, "sales", "sales.csv", "--to", "ours.csv"), python("-c", QUERY), repeats=5
    )
    if len({frozenset(Path(name).read_text().splitlines()[1:]) for name in ("ours.csv", "duck.csv")}) > 1:
        sys.exit("DuckDB and mapred disagree")
    row("a group-by over 1 GB of CSV, over DuckDB", f"{ours:.1f} s / {theirs:.1f} s = {ours / theirs:.2f}")


def main() -> None:
    options = common.options(__doc__).parse_args()
    with common.workspace():
        table("at 2 ranks", "measured")
        small_and_large(common.make_text(options.books))
        steady_round(common.make_graph())
        giant_cluster()
        csv_group_by()
        table("seconds for 4 million pairs", "map", "balance", "exchange", "group", "reduce")
        for kind, title in ("distinct", "`str` keys, all distinct"), ("msgpack", "`list[int]` values"):
            output(mapred("run", JOBS, kind, "--count", 4_000_000, "--stats", "stats.json"))
            row(title, *(f"{spent:.2f}" for spent in common.phases().values()))


if __name__ == "__main__":
    main()
