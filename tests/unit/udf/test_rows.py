"""Running a function over columns in both tiers, and moving from one to the other."""

import random
import sys
import time

import numpy as np
import pytest
from harness.compiling import Running

from mapred import Counter
from mapred.columns.column import Dictionary, concat, fields_of
from mapred.compiler import costs, job_compiler
from mapred.kernels.work_range import WorkRange
from mapred.types.scalars import INT
from mapred.types.strings import TEXT
from mapred.udf import result_columns, rows

SPREAD = """
def f(i):
    SEEN.add()
    for n in range(i % 4):
        yield "x" * (i % 50), n
    if i % 7 == 0:
        yield "", int(float(i * 2**62) / 2**62) // (i - FATAL)
"""


def spreading(mode, fatal=-1):
    return Running(mode, SPREAD, tuple[str, int], many=True, SEEN=Counter(), FATAL=fatal)


def test_both_tiers_give_the_same_columns_and_counts(monkeypatch):
    monkeypatch.setattr(result_columns, "_COLUMN_BYTES", 0)
    found = []
    for running in spreading("never"), spreading("always"):
        columns = running.calls(INT.encode(range(30_000)), traced=True).all_results()
        found.append([(INT.decode(rows), running.gives.decode(column)) for rows, column in map(fields_of, columns)])
        assert running.scope["SEEN"]._unshared == 30_000
    assert found[0] == found[1] and len(found[0]) > 1
    assert running.stats.interpreted_records == len(range(7, 30_000, 7))


@pytest.mark.parametrize("mode", ["never", "always"])
def test_an_error_has_its_row_and_the_counts_up_to_it(mode):
    running = spreading(mode, fatal=70)
    calls = running.calls(INT.encode(range(100)))
    with pytest.raises(ZeroDivisionError):
        list(calls.all_results())
    assert (calls.position, running.scope["SEEN"]._unshared) == (70, 71)


def test_a_record_with_results_without_end_is_passed_on_in_pieces():
    running = Running("always", "def f(i):\n    while True:\n        yield i", int, many=True)
    running.task.memory.objects = 1 << 20
    assert set(INT.decode(next(running.calls(INT.encode([5])).all_results()))) == {5}


@pytest.mark.parametrize("mode", ["never", "always"])
def test_rows_that_are_given_away_in_the_middle_of_a_run_are_left_out(mode):
    unstarted = WorkRange(50, 100_050)
    starts = []

    def give_away():
        starts.append(unstarted.start)
        unstarted.cut(60_050)

    running = Running(mode, "def f(i):\n    return -i", int, poll=give_away)
    columns = list(running.calls(INT.encode(range(100_000))).columns(unstarted, first=50))
    assert INT.decode(concat(columns)) == [-i for i in range(60_000)]
    assert 50 < starts[0] < 1000 and unstarted.start == 60_050


def test_rows_after_slow_fallback_rows_are_put_back_with_their_counts(monkeypatch):
    monkeypatch.setattr(rows, "_FALLBACK_SECONDS", 0)
    running = spreading("always")
    unstarted = WorkRange(0, 70)
    starts = []
    running.task = running.task._replace(poll=lambda: starts.append(unstarted.start) or time.sleep(0.006))
    columns = list(running.calls(INT.encode(range(70))).columns(unstarted))
    assert running.gives.decode(concat(columns)) == spreading("never").values(range(70))
    assert running.scope["SEEN"]._unshared == 70 and starts != sorted(starts)


def test_an_endless_loop_polls():
    def poll():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Running("always", "def f(i):\n    while i: pass\n    return 0", int, poll=poll).values([1])


def test_auto_compiles_in_the_middle_of_a_chunk(monkeypatch):
    monkeypatch.setattr(costs, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(costs, "LATER_SECONDS", 0.01)
    monkeypatch.setattr(job_compiler, "is_traced", lambda: False)
    running = Running("auto", "def f(i):\n    return sum(range(i))", int)
    assert running.values([5]) == [10] and "too briefly" in running.stats.reason
    assert running.values(range(9000)) == [i * (i - 1) // 2 for i in range(9000)]
    assert running.stats.reason is None and 1 < running.stats.interpreted_records < 9000


def test_auto_leaves_a_traced_function_alone(monkeypatch):
    monkeypatch.setattr(sys, "gettrace", lambda: print)
    assert "debugger" in Running("auto", "f = abs", int).task.compiler.obstacle()


def test_code_that_gives_most_records_up_is_dropped():
    running = Running("always", "def f(i):\n    return int(i * 2**62 / 2**62)", int)
    assert running.values(range(20_000)) == list(range(20_000))
    assert "`i * 2 ** 62`: most records need the interpreter here" in running.stats.reason


def test_what_a_function_reads_is_copied_again_when_it_has_changed():
    running = Running("always", "def f(i):\n    return TABLE[i] * SCALE", int, TABLE=list(range(5000)), SCALE=1)
    assert running.values([7]) == [7]
    running.scope["SCALE"] = 2
    assert running.values([7]) == [14]
    running.scope["TABLE"][7] = 1
    running.task.compiler.calls += 1
    assert running.values([7]) == [2] and running.stats.interpreted_records == 0


def test_a_dictionary_is_passed_on_as_one():
    running = Running("always", "def f(s):\n    if s != 'b':\n        yield s", str, many=True, takes=TEXT)
    given = Dictionary(TEXT.encode("abc"), np.array([2, 1, 0, 2], np.int32))
    (column,) = running.calls(given).all_results()
    assert column.values is given.values and TEXT.decode(column) == list("cac")
    assert running.values("abc") == list("ac")


@pytest.mark.parametrize("seed", range(5))
def test_cuts_depend_on_the_rows_alone(seed):
    chance = random.Random(seed)
    column = TEXT.encode("x" * chance.choice([0, 5, 40, 300]) for _ in range(200))
    edges = [0, *sorted(chance.choices(range(200), k=20)), 200]
    pieces = list(result_columns._evenly([column[a:b] for a, b in zip(edges, edges[1:], strict=False)], 200))  # noqa: RUF007
    assert list(map(TEXT.decode, pieces)) == list(map(TEXT.decode, result_columns._evenly([column], 200)))
    assert all(piece.nbytes <= 200 or len(piece) == 1 for piece in pieces)
    assert TEXT.decode(concat(pieces)) == TEXT.decode(column)
