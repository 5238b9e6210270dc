"""The command line."""

import json
import os
import pty
from pathlib import Path

import pytest
from harness import app, failure, finish, mapred, rows, start, steps, succeeded, table, write
from harness.apps import COUNTING, PARAMETERS


def test_parameters_become_arguments_and_win_over_engine_flags():
    job = app(PARAMETERS)
    assert rows(job, "x") == [repr(["x", [], 1, "mine", True, "fast", "l", "None", []])]
    flags = [
        "--n",
        -4,
        "b",
        "--memory",
        "lots",
        "--no-keep-all",
        "--mode",
        "slow",
        "--since",
        "2020-01-02",
        "--tags",
        1,
        2,
    ]
    expected = ["x", ["a", "b"], -4, "lots", False, "slow", "l", "2020-01-02", [1.0, 2.0]]
    assert rows("-n", 3, job, "x", "a", *flags, ranks=None) == [repr(expected)]


def test_n_under_mpiexec_has_status_2():
    said = failure(app(PARAMETERS), "x", "-n", 2, status=[2])
    assert "leave it out under mpiexec" in said and said.count("mapred: ") == 1


def test_an_app_by_name_or_by_path_writes_rows_to_stdout_and_all_else_to_stderr():
    app(COUNTING, name="counting.py")
    for name in "counting", "./counting.py":
        done = succeeded(mapred("run", name, write("in.txt", "b a b"), "--sort"))
        assert done.stdout == "a\t1\nb\t2\n"
        assert "total (auto): 3 pairs" in done.stderr and "heaviest key: 'b', 2 pairs" in done.stderr
    assert succeeded(mapred("run", name, "in.txt", "--quiet")).stderr == ""


def test_variables_stand_in_for_flags_and_the_stats_file_has_its_shape():
    job, env = [app(COUNTING), write("in.txt", "b a b")], {"MAPRED_BALANCER": "fine", "MAPRED_STATS": "stats.json"}
    assert table(*job, ranks=None, env={**env, "MAPRED_NO_COMBINE": "1", "MAPRED_PROCESSES": "3"}) == {"a": 1, "b": 2}
    stats = json.loads(Path("stats.json").read_text())
    (step,) = stats.pop("steps")
    assert 0 < step["start"] < step["end"] < stats.pop("seconds")
    assert [10**7 < peak < 10**9 for peak in stats.pop("peak_memory_bytes")] == [True] * 3
    assert [function["name"] for function in stats.pop("functions")] == ["words", "total"]
    assert len(stats.pop("idle_seconds")) == 3 and [each["name"] for each in stats.pop("passes")] == ["write"]
    assert stats == {"format": 1, "ranks": 3}
    assert (step["name"], step["balancer"], step["plan_reused"], sum(step["pairs"])) == ("total", "fine", False, 3)
    lists = [step[name] for name in ("pairs", "bytes_sent", "balance_bytes", "spilled_bytes", "moved_bytes")]
    lists += [step["seconds"][name] for name in ("map", "balance", "exchange", "group", "reduce")]
    assert set(map(len, lists)) == {3}
    table(*job, "--balancer", "hash", env=env)
    assert steps()[0]["balancer"] == "hash"
    assert "MAPRED_QUIET" in failure(*job, env={"MAPRED_QUIET": "perhaps"})


def test_one_blas_thread_unless_the_user_says_otherwise(monkeypatch):
    for name in [name for name in os.environ if name.endswith("_THREADS")]:
        monkeypatch.delenv(name)
    job = app("@job\ndef main(ctx: Context) -> str:\n    return os.environ.get('OPENBLAS_NUM_THREADS', 'unset')")
    assert (rows(job), rows(job, env={"OMP_NUM_THREADS": "2"})) == (["1"], ["unset"])


@pytest.mark.full
def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log():
    job = ["-m", "mapred", "run", app(COUNTING), write("in.txt", "a\n" * 120), "-o", "out.tsv"]
    screen, terminal = pty.openpty()
    logging, drawing = (
        start(*job, "-n", 3, ranks=None, env={"PAUSE": "0.1"}, **to) for to in ({}, {"stderr": terminal})
    )
    log = succeeded(finish(logging)).stderr
    assert "mapred: total: map: " in log and " left\n" in log and "\x1b" not in log
    succeeded(finish(drawing))
    assert "total: map [###" in os.read(screen, 1 << 16).decode()


def test_under_n_a_closed_pipe_ends_quietly_and_a_colon_is_passed_on():
    write("edges.csv", "".join(f"{n}:{n}\n" for n in range(100_000)))
    process = start("-m", "mapred", "run", "apps.components", "edges.csv", "--sep", ":", "--quiet", "-n", 3, ranks=None)
    assert len(set(process.stdout.readline().split())) == 1
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, "")
