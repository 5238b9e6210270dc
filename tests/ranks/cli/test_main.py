"""Help, and what a wrong command line is told."""

import pytest
from harness import app, failure, mapred, succeeded
from harness.apps import COUNTING, PARAMETERS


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
