"""The command line."""

import json
import os
import pty
from pathlib import Path

import pytest
from harness import app, failure, finish, mapred, rows, start, steps, succeeded, table, write

PARAMETERS = '''
    from typing import Literal

    class Mode(Enum):
        fast = 1
        slow = 2

    @job
    def main(
        ctx: Context, name: str, inputs: list[Path], *, n: int = 1, memory: str = "mine", keep_all: bool = True,
        mode: Mode = Mode.fast, side: Literal["l", "r"] = "l", since: date | None = None, tags: list[float] = [],
    ) -> str:
        """Show 100% of the arguments.

        Args:
            keep_all: whether to keep
                everything
        """
        return repr([name, list(map(str, inputs)), n, memory, keep_all, mode.name, side, str(since), tags])
'''
COUNTING = """
    @mapper
    def words(line: str) -> Iterator[tuple[str, int]]:
        time.sleep(float(os.environ.get("PAUSE", 0)))
        yield from ((word, 1) for word in line.split())

    @reducer(combinable=True)
    def total(word: str, counts: list[int]) -> int:
        return sum(counts)
"""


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


def test_help_comes_once_from_the_docstring():
    shown = " ".join(succeeded(mapred("run", app(PARAMETERS), "--help")).stdout.split())
    assert shown.count("Show 100% of the arguments.") == 1
    assert "whether to keep everything (default True)" in shown and "--balancer" in shown
    for words in ["--help"], ["explain", "--help"], ["generate", "rmat", "-h"]:
        assert succeeded(mapred(*words, ranks=None)).stdout.startswith("usage: python -m mapred")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "required: NAME"),
        (["x", "--n", "many"], "expected int, got 'many'"),
        (["x", "--side", "up"], "one of l, r"),
        (["x", "--bal", "hash"], "unrecognized arguments: --bal"),
        (["x", "--balancer", "best"], "no balancer 'best'"),
        (["x", "--time-limit", "5m"], "needs --checkpoint"),
        (["x", "--retries", "2"], "needs -n"),
        (["x", "-n", "2"], "leave it out under mpiexec"),
        (["x", "--scratch", "nowhere"], "nowhere"),
        (["x", "--stats", "nowhere/stats.json"], "nowhere/stats.json"),
        (["x", "-o", "out.xlsx"], "out.xlsx"),
    ],
)
def test_a_wrong_call_has_status_2(words, complaint):
    said = failure(app(PARAMETERS), *words, status=[2])
    assert complaint in said and said.count("mapred: ") == 1


def test_apps_that_cannot_run():
    assert "there is no app 'no.such'" in failure("no.such", status=[2])
    assert "no such file" in failure("absent.py", status=[2])
    assert "0 @mapper and 0 @reducer" in failure(app(""), status=[2])
    assert "there is no input" in failure(app(COUNTING), status=[2])
    assert "No module named 'absent'" in failure(app("import absent"), status=[1])
    assert "app.py" in failure(app("def broken(:"), status=[1])
    said = failure(app(COUNTING.replace("str, int", "str, float")), "absent.txt", status=[2])
    assert "total takes values of int, but words yields tuple[str, float]" in said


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
    assert stats == {"format": 1, "ranks": 3}
    assert (step["name"], step["balancer"], step["plan_reused"], sum(step["pairs"])) == ("total", "fine", False, 3)
    lists = [step[name] for name in ("pairs", "bytes_sent", "balance_bytes", "spilled_bytes")]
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
