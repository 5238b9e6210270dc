"""Time the thesis's three apps in mapred and in whichever peers are installed, and check that all answers agree."""

import csv
import os
import shutil
import statistics
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import common
from benchmarks.common import HERE, mapred, output, python, row, seconds, table

SLOW = 15  # seconds, past which a program is run only once
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


class Case(NamedTuple):
    title: str
    job: str
    arguments: list[object]
    """For the peers."""
    flags: list[object]
    """For mapred, after the input."""


class Peer(NamedTuple):
    command: list[str]
    jobs: tuple[str, ...]
    env: dict[str, str] = {}  # noqa: RUF012


def installed_peers(cores: int) -> dict[str, Peer]:
    scripts = {
        "DuckDB": ("duckdb", "duck.py", "wordcount", "pagerank"),
        "scipy": ("scipy", "scientific.py", "pagerank", "kmeans"),
        "Dask": ("dask", "bag.py", "wordcount"),
        "PySpark": ("pyspark" if shutil.which("java") else "", "spark.py", "wordcount", "pagerank"),
    }
    peers = {
        name: Peer(python(HERE / "others" / script), tuple(jobs))
        for name, (module, script, *jobs) in scripts.items()
        if module and find_spec(module)
    }
    build = ["mpicxx.openmpi", "-O3", "-std=c++17", HERE / "others/mrmpi.cpp", "-lMapReduceMPI", "-o", "mrmpi"]
    if shutil.which(build[0]) and not subprocess.run(build, capture_output=True).returncode:
        launch = ["mpiexec.openmpi", "--oversubscribe", "-n", str(cores), "./mrmpi"]
        peers["MR-MPI"] = Peer(launch, ("wordcount", "pagerank", "kmeans"), OPEN_MPI)
    if missing := [name for name in (*scripts, "MR-MPI") if name not in peers]:
        print(f"Not installed, and so skipped: {', '.join(missing)}.")
    return peers


def cases(books: Path | None) -> list[Case]:
    text, graph = common.make_text(books), common.make_graph()
    output(mapred("generate", "points", "--count", 2**22, "-o", "points.npy"))
    np.save("centres.npy", np.load("points.npy")[:64])
    return [
        Case("word count, text", "wordcount", [text], []),
        Case("word count, edge list", "wordcount", [graph], []),
        Case("PageRank", "pagerank", [graph, 10], ["--iterations", 10, "--tolerance", 0]),
        Case("k-means", "kmeans", ["points.npy", 10, "centres.npy"], ["--iterations", 10, "--init", "centres.npy"]),
    ]


def require_agreement(name: str) -> None:
    with open("ours.tsv", encoding="utf-8", newline="") as file:
        ours = sorted(list(csv.reader(file, "excel-tab"))[1:])
    lines = (line for path in Path("answer").glob("[!._]*") for line in path.read_text("utf-8").split("\n") if line)
    theirs = sorted(line.split("\t") for line in lines)
    (our_keys, *our_values), (keys, *values) = zip(*ours, strict=True), zip(*theirs, strict=True)
    if our_keys != keys or not np.allclose(np.array(our_values, float), np.array(values, float), 1e-8, 0):
        sys.exit(f"{name} and mapred disagree")


def timed(case: Case, peers: dict[str, Peer], cores: int) -> dict[str, float]:
    ours = mapred("run", f"apps.{case.job}", case.arguments[0], *case.flags, "-o", "ours.tsv", ranks=cores)
    times = {"mapred": [], **{name: [] for name, peer in peers.items() if case.job in peer.jobs}}
    for _ in range(3):
        times["mapred"].append(seconds([*ours, "--stats", "stats.json"]))
        for name, found in list(times.items())[1:]:
            if not found or found[0] < SLOW:
                shutil.rmtree("answer", ignore_errors=True)
                os.mkdir("answer")
                words = map(str, [case.job, cores, *case.arguments])
                found.append(seconds([*peers[name].command, *words], **peers[name].env))
                if len(found) == 1:
                    require_agreement(name)
    return {name: statistics.median(found) for name, found in times.items()}


def plot(results: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 4.2), layout="constrained")
    for axes, (title, times) in zip(figure.subplots(2, 2).flat, results.items(), strict=True):
        names = sorted(times, key=times.get, reverse=True)
        colours = ["#0072b2" if name == "mapred" else "#999" for name in names]
        axes.bar_label(axes.barh(names, [times[name] for name in names], color=colours), fmt="%.1f s", padding=4)
        axes.set(title=title, xticks=[], xlim=(0, 1.2 * max(times.values())))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    common.save_plot(figure, path)


def main() -> None:
    parser = common.options(__doc__)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    with common.workspace():
        peers, results, phases = installed_peers(options.cores), {}, {}
        table("seconds", "mapred", *peers)
        for case in cases(options.books):
            times = results[case.title] = timed(case, peers, options.cores)
            phases[case.title] = common.phases()
            row(case.title, *(f"{times[name]:.1f}" if name in times else "" for name in ("mapred", *peers)))
    table("seconds in mapred", *phases[case.title])
    for title, found in phases.items():
        row(title, *(f"{spent:.2f}" for spent in found.values()))
    if options.plots:
        plot(results, options.plots / "peers.svg")


if __name__ == "__main__":
    main()
