"""The papers' load experiments, as `explain` predicts them."""

import json
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.common import JOBS, mapred, output, row, table
from mapred.balance import PLANNERS

INPUTS = {
    "rmat.npy": ["rmat", "--scale", 22],
    "gnm.npy": ["gnm", "--vertices", 2**22],
    "points.npy": ["points", "--count", 2**24],
    "zipf.npy": ["zipf", "--count", 2**24, "--keys", 2000, "--exponent", 0.5],
}
CLUSTERS = [JOBS, "clusters", "points.npy", "--keys", 2**15]


def experiments(books: Path | None) -> list[tuple[str, int, list[object], str]]:
    """A title, a rank count, a job, and what the thesis measured with hash and with prefix."""
    return [
        ("R-MAT, 2^22 vertices", 256, [JOBS, "targets", "rmat.npy"], "1.33, 1.042"),
        ("Erdős-Rényi, 2^22 vertices", 256, [JOBS, "targets", "gnm.npy"], "under 1.01, 1.00001"),
        ("2^15 k-means clusters, linear", 512, CLUSTERS, "1.414, 1.02"),
        ("2^15 k-means clusters, quadratic", 4096, [*CLUSTERS, "--power", 2], ""),
        ("words, not combined", 512, ["apps.wordcount", *common.texts(books), "--no-combine"], "about 20, about 20"),
        ("2,000 Zipf(0.5) keys, quadratic", 8, [JOBS, "keys", "zipf.npy", "--power", 2], ""),
    ]


def plot(results: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 4.8), layout="constrained")
    figure.suptitle("Predicted: the fullest rank over the mean. The dashed line is the lower bound.", fontsize=11)
    for axes, (title, step) in zip(figure.subplots(2, 3).flat, results.items(), strict=True):
        found = step["balancers"]
        colours = ["#0072b2" if name == "auto" else "#999" for name in found]
        bars = axes.bar(list(found), np.array(list(found.values())) - 1, bottom=1, color=colours)
        axes.bar_label(bars, [f"{ratio:.3f}" for ratio in found.values()], fontsize=9)
        axes.axhline(step["lower_bound"], color="#d55e00", linestyle="--", linewidth=1)
        axes.set_title(title, fontsize=9)
        axes.set(yticks=[], ylim=(1, 1 + 1.15 * (max(found.values()) - 1)))
        axes.spines[["top", "right", "left"]].set_visible(False)
    common.save_plot(figure, path)


def main() -> None:
    options, results = common.options(__doc__).parse_args(), {}
    with common.workspace():
        for name, words in INPUTS.items():
            output(mapred("generate", *words, "-o", name))
        table("workload", "ranks", "lower bound", *PLANNERS, "published: hash, prefix")
        for title, ranks, job, published in experiments(options.books):
            step = json.loads(output(mapred("explain", *job, "--ranks", ranks, "--json")))["steps"][0]
            step["balancers"] = {name: step["balancers"][name] for name in PLANNERS}
            results[f"{title}, {ranks:,} ranks"] = step
            ratios = (f"{ratio:.3f}" for ratio in (step["lower_bound"], *step["balancers"].values()))
            row(title, f"{ranks:,}", *ratios, published)
    if options.plots:
        plot(results, options.plots / "balance.svg")


if __name__ == "__main__":
    main()
