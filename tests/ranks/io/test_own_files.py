"""A rerun does not read its own output."""

import os
from pathlib import Path

import pytest
from harness import app, failure, mapred, on_ranks, succeeded, table, write

from mapred import Context, JobError


@pytest.mark.parametrize(("given", "output"), [("in", "in/n.tsv"), ("in/*", "./in/out/"), ("in", "in/")])
def test_the_command_passes_over_what_it_writes(given, output):
    Path("in").mkdir()
    write("in/a.txt", "x y x\n")
    flags = "-o", output, "--stats", "in/stats.json", "--report", "in/report.html", "--sort"
    results = []
    for _ in range(2):
        succeeded(mapred("run", "apps.wordcount", given, *flags))
        results.append({path: path.read_text() for path in Path("in").rglob("*.tsv")})
    assert results[0] == results[1] and "x\t2" in "".join(results[1].values())


def test_an_output_that_is_named_as_input_is_read():
    write("result.jsonl", "a a\n")
    assert table("apps.wordcount", "result.jsonl") == {"a": 2}


@on_ranks(3)
def test_a_program_is_refused_but_may_read_what_it_has_just_written():
    def run(checkpoint):
        with Context(checkpoint=checkpoint) as ctx:
            ctx.range(3).write("in/a.tsv")
            ctx.iterate(lambda state, _: (state, True), 0, max_rounds=1)
            ctx.read("in", int).write("in/out.tsv")
            return ctx.read("in", int).sum()

    assert run("in/saved") == 6
    with pytest.raises(JobError, match=r"cannot write in/out\.tsv: this job has read in/out\.tsv as part of in"):
        run("in/saved")


def test_an_earlier_output_that_a_shells_glob_brings_in_is_refused():
    write("a.txt", "x\n")
    write("counts.tsv", "x\t1\n")
    assert "counts.tsv is among" in failure("apps.wordcount", "a.txt", "counts.tsv", "-o", "counts.tsv", status=[2])
    assert Path("counts.tsv").read_text() == "x\t1\n"


@pytest.mark.parametrize(
    "flags",
    [
        "--stats in/a.json",
        "--report link",
        "-o out.csv --stats ./out.csv",
        "-o in/ --report in/part-00000.tsv",
        "--stats same --report same",
    ],
)
def test_figures_replace_nothing_but_figures(flags):
    Path("in").mkdir()
    Path("link").symlink_to(write("in/a.json", '{"format": 1}\n'))
    assert "would replace" in failure("apps.wordcount", "in", *flags.split(), status=[2])
    assert Path("link").read_text() == '{"format": 1}\n' and sorted(os.listdir()) == ["in", "link"]


def test_figures_do_not_replace_what_the_driver_wrote():
    source = app("@job\ndef main(ctx: Context) -> None:\n    ctx.range(2).write('out.txt')")
    assert "would replace out.txt" in failure(source, "--stats", "out.txt", status=[2])
    assert Path("out.txt").read_text() == "0\n1\n"
