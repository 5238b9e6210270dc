"""A rerun does not read its own output."""

from pathlib import Path

import pytest
from harness import mapred, on_ranks, succeeded, table, write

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
