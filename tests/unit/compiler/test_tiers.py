"""What `auto` decides. Costs are set here, so that no test waits for a real clock to say much."""

import signal
import time

import pytest
from harness.compiling import Running

from mapred import Counter
from mapred.compiler import costs, job_compiler, tiers
from mapred.types.strings import TEXT
from mapred.udf import long_calls


@pytest.fixture(autouse=True)
def cheap_compiling(monkeypatch):
    monkeypatch.setattr(costs, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(costs, "LATER_SECONDS", 0.01)
    monkeypatch.setattr(long_calls, "_TICK_SECONDS", 0.005)
    monkeypatch.setattr(job_compiler, "is_traced", lambda: False)


LONG_CALL = """
def f(n):
    total = 0
    for i in range(n):
        total += i
        if i % 2_000_000 == 0:
            SEEN.add()
            yield i
    yield total
"""


def test_machine_code_takes_a_long_call_over_without_what_it_has_yielded_and_counted():
    running = Running("auto", LONG_CALL, int, many=True, SEEN=Counter())
    assert running.values([3, 5_000_000]) == [0, 3, 0, 2_000_000, 4_000_000, sum(range(5_000_000))]
    assert (running.stats.interpreted_records, running.scope["SEEN"]._unshared) == (1, 4)


@pytest.mark.parametrize(
    "body",
    ["LOG.append(n); return sum(i for i in range(n))", "try: return sum(i for i in range(n))\n    except: return -1"],
)
def test_a_call_that_would_notice_runs_to_its_end(body):
    running = Running("auto", f"LOG = []\ndef f(n):\n    {body}", int)
    assert running.values([2_000_000]) == [sum(range(2_000_000))]
    assert running.stats.interpreted_records == 1 and len(running.scope["LOG"]) <= 1


def test_the_programs_own_timer_is_left_alone():
    def own(*_):
        pass

    before = signal.signal(signal.SIGVTALRM, own)
    try:
        assert Running("auto", "f = lambda n: -n", int).values([1]) == [-1]
        assert signal.getsignal(signal.SIGVTALRM) is own
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_a_very_long_record_is_never_decoded():
    running = Running("auto", "f = lambda text: text.count('G')", int, takes=TEXT)
    assert running.values(["ACGT" * 300_000]) == [300_000] and running.stats.interpreted_records == 0


def test_a_long_function_is_not_compiled_for_a_short_job():
    source = f"f = lambda n: len({' + '.join(f'str(n + {i}).strip().lower()' for i in range(60))})"
    running = Running("auto", source, int)
    assert running.values(range(10_000, 15_000)) == [300] * 5000
    assert "would take more time than it saves" in running.stats.reason


@pytest.mark.parametrize("is_slower", [False, True])
def test_code_is_dropped_only_if_it_is_slower_on_the_same_records(is_slower, monkeypatch):
    """The later records cost far more than the early ones, in either tier."""
    run = tiers.Tiers._run

    def slowed(*arguments):
        found = run(*arguments)
        deadline = time.thread_time() + 1e-3 * (found.stop - found.start) * is_slower
        while time.thread_time() < deadline:
            pass
        return found

    monkeypatch.setattr(tiers.Tiers, "_run", slowed)
    monkeypatch.setattr(costs.Trials.__init__, "__defaults__", (0.0, 0.001, None))
    running = Running("auto", "f = lambda n: sum(i * i % 7 for i in range(n))", int)
    running.values([1])
    while running.stats.reason:
        running.values([1] * 100)
    for _ in range(4):
        assert running.values([3000] * 100) == [running.scope["f"](3000)] * 100
    assert ("slower than the interpreter" in (running.stats.reason or "")) == is_slower
