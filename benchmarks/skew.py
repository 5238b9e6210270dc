"""Skewed jobs with no cost declared: their time over the best possible, by default and in three other ways."""

import gzip
import statistics
import sys
from pathlib import Path

from benchmarks import common, skewed

PROGRAMS = ("auto", "hash", "prefix", "mpi4py.futures")
_MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))


def make_inputs():
    Path("files").mkdir()
    for number in range(skewed.FILES):
        Path(f"files/{number:04}.dat").write_text(f"{number:04}")
    Path("lines.txt.gz").write_bytes(gzip.compress("".join(f"{i}\n" for i in range(skewed.LINES)).encode()))


def ratio(name, program):
    ranks = skewed.CASES[name].ranks
    if program == "mpi4py.futures":
        command = [_MPIEXEC, "-n", str(ranks + 1), *common.python("-m", "benchmarks.others.task_queue", name)]
        return float(common.output(command))
    command = [_MPIEXEC, "-n", str(ranks), *common.python("-m", "benchmarks.skewed", name)]
    return float(common.output(command, MAPRED_BALANCER=program))


def ratios(name, repeats):
    """The median for each program. They take turns, and a static plan that is far off runs once."""
    found = {program: [] for program in PROGRAMS}
    for _ in range(repeats):
        for program, earlier in found.items():
            if not earlier or earlier[0] < 3:
                earlier.append(ratio(name, program))
    return {program: statistics.median(each) for program, each in found.items()}


def draw(results, path):
    import matplotlib.pyplot as plt
    from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

    figure, axes = plt.subplots(figsize=(8, 4.6), layout="constrained")
    styles = {
        "auto": {"label": "mapred by default", "color": "#0072b2", "marker": "o", "s": 60, "zorder": 3},
        "mpi4py.futures": {"label": "mpi4py.futures", "color": "#e69f00", "marker": "|", "s": 160, "zorder": 4},
        "prefix": {"label": "prefix sums", "color": "#009e73", "marker": "x", "s": 40},
        "hash": {"label": "hashing", "color": "#777777", "marker": "+", "s": 70},
    }
    titles = [f"{skewed.CASES[name].title}, {skewed.CASES[name].ranks} ranks" for name in results]
    for program, style in styles.items():
        axes.scatter([found[program] for found in results.values()], titles, **style)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(FixedLocator([1, 1.25, 1.5, 2, 3, 4, 8, 16]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set_xlabel("time over the best possible")
    axes.invert_yaxis()
    axes.grid(color="#dddddd")
    axes.set_axisbelow(True)
    axes.legend(loc="lower right")
    common.save_plot(figure, path)


def main():
    parser = common.options(__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(skewed.CASES)}; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    results = {}
    with common.workspace():
        make_inputs()
        common.table("time over the best possible", "ranks", *PROGRAMS)
        for name in options.cases or skewed.CASES:
            case = skewed.CASES[name]
            results[name] = ratios(name, options.repeats)
            common.row(case.title, case.ranks, *(f"{median:.2f}" for median in results[name].values()))
    if options.plots:
        draw(results, options.plots / "skew.svg")


if __name__ == "__main__":
    main()
