"""Jobs with all that people put around their functions. A restart must skip their saved work."""

import functools
import glob
import logging
import os
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from enum import Flag
from pathlib import Path

import numpy as np
from running import count, put, rounds, run

from mapred import borrow

log = logging.getLogger("unchanged")
STARTED = time.time()
SQUARES = {}
MODEL = None


def twice(ctx, keep):
    """Two steps and a loop with one function, so that each finds what the one before has left."""
    return count(ctx, keep), count(ctx, keep), rounds(ctx, lambda state: state + count(ctx, keep))


def job_loggers(ctx, n):
    log.addHandler(logging.FileHandler("job.log"))
    adapter = logging.LoggerAdapter(log, {"job": "a"})
    return twice(ctx, lambda i: log.error("%s", i) or adapter.error("again") or sys.stderr.flush() or i < 3)


def job_log_files(ctx, n):
    def keep(i):
        with open("appended.log", "a") as appended:
            print(i, file=appended)
        print(i, file=opened, flush=True)
        return i < 3

    with open("opened.log", "a") as opened:
        return twice(ctx, keep)


def job_timers(ctx, n):
    start = time.perf_counter()
    began = datetime.now()
    last = time.monotonic()
    deadline = time.time() + 3600

    def step(state):
        nonlocal last
        now = time.monotonic()
        log.info("%s %s %s %s", now - last, time.perf_counter() - start, time.time() - STARTED, began)
        last = now
        return state + (time.time() < deadline)

    return rounds(ctx, step), rounds(ctx, step)


class Stopwatch:
    def __init__(self):
        self.began = time.perf_counter()

    def elapsed(self):
        return time.perf_counter() - self.began


def job_stopwatch(ctx, n):
    stopwatch = Stopwatch()
    return twice(ctx, lambda i: log.info("%s", stopwatch.elapsed()) or i < 3)


def job_tallies_for_the_log(ctx, n):
    calls = 0
    kinds = Counter()
    durations = []

    def keep(i):
        nonlocal calls
        calls += 1
        kinds[i % 2] += 1
        durations.append(time.time() - STARTED)
        if calls % 1000 == 0:
            print(calls, file=sys.stderr)
        return i < 3

    result = twice(ctx, keep)
    log.info("%s calls, %s, %s seconds", calls, kinds, sum(durations))
    return result


def job_counters(ctx, n):
    calls = ctx.counter("calls")
    return twice(ctx, lambda i: calls.add() or i < 3), calls.value


@functools.cache
def cube(i):
    return i**3


def job_functools_caches(ctx, n):
    bounded = functools.lru_cache(2)(lambda i: i + 1)
    return twice(ctx, lambda i: cube(bounded(i)) < 30)


def job_cache_that_repeated_work_fills_too(ctx, n):
    double = functools.cache(lambda i: 2 * i)
    first = count(ctx, lambda i: double(i) < 5)
    return first, ctx.range(10).map(double, int).sum(), count(ctx, lambda i: double(i) < 7)


def square(i):
    if i not in SQUARES:
        SQUARES[i] = i * i
    return SQUARES[i]


def model():
    global MODEL
    if MODEL is None:
        MODEL = sqlite3.connect(":memory:")
    return MODEL


def job_global_caches(ctx, n):
    return twice(ctx, lambda i: model().execute("select ?", [square(i)]).fetchone()[0] < 10)


def job_caches_in_every_spelling(ctx, n):
    early = {}
    tried = {}
    fetched = {}

    def by_early_return(a, b):
        key = a, b
        if key in early:
            return early[key]
        result = a + b
        early[key] = result
        return result

    def by_exception(i):
        try:
            return tried[i]
        except KeyError:
            tried[i] = value = -i
            return value

    def by_get(i):
        value = fetched.get(i)
        if value is None:
            value = fetched[i] = abs(i)
        return value

    def by_default(i, known={}):  # noqa: B006
        return known.setdefault(i, i + 1)

    return twice(ctx, lambda i: by_default(by_get(by_exception(by_early_return(i, 1)))) < 5)


class Stemmer:
    def __init__(self):
        self._stems = {}
        self._table = None
        self._lock = threading.RLock()

    @functools.cached_property
    def suffixes(self):
        return {"0", "1"}

    @property
    def table(self):
        if self._table is None:
            self._table = np.arange(10)
        return self._table

    def stem(self, word):
        with self._lock:
            if word not in self._stems:
                self._stems[word] = word in self.suffixes or self.table[int(word)] > 7
            return self._stems[word]


def job_caches_in_an_object(ctx, n):
    stemmer = Stemmer()
    return twice(ctx, lambda i: stemmer.stem(str(i)))


def job_locks_and_threads(ctx, n):
    lock = threading.Lock()
    ready = threading.Event()
    ready.set()

    def keep(i):
        with lock:
            return ready.wait() and pool.submit(abs, i).result() < 3

    with ThreadPoolExecutor(1) as pool:
        return twice(ctx, keep)


def job_borrowed(ctx, n):
    database = borrow(sqlite3.connect(":memory:"))
    return twice(ctx, lambda i: database.execute("select ? < 3", [i]).fetchone()[0])


@dataclass
class Progress:
    rounds: int = 0


def job_first_state_changed_in_place(ctx, n):
    def step(state):
        weights, history, progress = state
        weights += 1
        history.append(len(history))
        progress.rounds += 1
        return weights / 2, history, progress

    first = np.zeros(3), [], Progress()
    last = rounds(ctx, step, first)
    return first, last, last[1] is first[1]


def job_context_and_datasets(ctx, n):
    comm = ctx.comm
    data = ctx.range(10).map(lambda i: 2 * i, int)
    return rounds(ctx, lambda state: state + data.cache().sum() + comm.bcast(ctx.size // ctx.size))


class Mode(Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    mode: Mode


def job_sets_flags_and_records(ctx, n):
    rules = {Rule(name, Mode.READ) for name in "abcdefgh"}
    words = set("the order of these differs between runs".split())  # noqa: SIM905
    return twice(ctx, lambda i: Rule("abcxxxxxxx"[i], ~Mode.WRITE & (Mode.READ | Mode.WRITE)) in rules and words)


def job_random_numbers_without_a_seed(ctx, n):
    return twice(ctx, lambda i: random.random() + np.random.rand() < 2 and i < 3)


def job_switches_that_end_the_job(ctx, n):
    def maybe_fail():
        if not os.path.exists(f"switch-{os.getpid()}"):
            return
        raise RuntimeError

    def keep(i):
        assert os.environ["NOW"]
        now = os.environ.get("NOW")
        if now == "never" and not os.path.exists("marker"):
            Path("marker").touch()
            os.kill(os.getpid(), 9)
        maybe_fail()
        return i < 3

    return twice(ctx, keep)


def job_copy_of_the_environment(ctx, n):
    return twice(ctx, lambda i: dict(os.environ) == os.environ.copy() and i < 3)


def job_temporary_files(ctx, n):
    def keep(i):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "number").write_text(str(i))
            return int(Path(folder, "number").read_text()) < 3

    return twice(ctx, keep)


def job_cache_on_the_disk(ctx, n):
    def step(state):
        path = Path("computed", f"{ctx.rank}.txt")
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text("3")
        return state + int(path.read_text())

    return rounds(ctx, step)


def job_glob_beside_other_new_files(ctx, n):
    names = glob.glob("*.py")
    put(f"note-{os.getpid()}.txt", "")
    return count(ctx, lambda i: i < len(names))


def job_output_with_a_new_name(ctx, n):
    ctx.range(3).write(f"out-{ctx.comm.bcast(os.getpid())}.csv")
    return count(ctx, lambda i: i < 3)


run(globals())
