"""The check command."""

from pathlib import Path

import pytest
from harness import app, full, mapred, succeeded, write

JOB = """
    @mapper
    def emit(line: str) -> tuple[str, float]:
        return "key", float(line)

    @reducer({options})
    def work(key: str, values: {form}[float]) -> float:
        return {result}

    @job
    def main(ctx: Context, inputs: list[Path]) -> None:
        ctx.read(inputs, str).map(emit).reduce(work).write("out.tsv")
"""


def check(options, result, form="list", ranks=None):
    numbers = write("in.txt", "".join(f"{n / 7}\n" for n in range(10_000)) + "past the sample\n")
    return mapred("check", app(JOB.format(options=options, form=form, result=result)), numbers, ranks=ranks)


@pytest.mark.parametrize(
    "reducer",
    [
        ("combinable=True", "sum(values)"),
        ("combinable=True", "values[0]"),
        ("merge=lambda key, results: sum(results)", "len(values)"),
        ("merge=lambda key, results: sum(results)", "len(values.mine) * len(values.all)", "Part", 3),
    ],
)
def test_a_right_reducer_passes_and_nothing_is_written(reducer):
    assert succeeded(check(*reducer)).stdout.count("held on random splits of 1 key") == 1
    assert not Path("out.tsv").exists()


@pytest.mark.parametrize(
    ("reducer", "complaint"),
    [
        (("combinable=True", "len(values)"), "work is not combinable: for key 'key', the values"),
        (("combinable=True", "sum(values) / len(values)"), "is not combinable"),
        (("merge=lambda key, results: max(results)", "len(values)"), "give 2.0, but reduced as"),
        (("merge=lambda key, results: sum(results)", "len(values.all)", "Part"), "as 2 parts"),
        (("combinable=True, ordered=True", "0"), "cannot be ordered"),
        (("", "'text'"), "expected float, got 'text'"),
    ],
)
def test_a_fault_has_status_1_and_a_small_counterexample(reducer, complaint):
    done = check(*reducer)
    assert done.returncode == 1 and complaint in done.stderr
    assert done.stderr.partition("the values [")[2].partition("]")[0].count(",") <= 2


@pytest.mark.parametrize(
    "words", [["wordcount"], full(["pagerank"]), ["kmeans"], ["kmeans", "--medoid"], full(["components"])]
)
def test_the_bundled_apps_pass(words):
    assert "held" in succeeded(mapred("check", f"apps.{words[0]}", *words[1:], ranks=None)).stdout
