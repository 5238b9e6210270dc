"""A restart gives what a fresh run would, and redoes no more than it must."""

import os
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pytest
from harness import on_ranks

from mapred import Context, Counter, JobError, borrow, mapper, reducer, reducers
from mapred.checkpoint.checkpointer import FolderCheckpointer
from mapred.checkpoint.files.accesses import listen_early
from mapred.comm.agreement import Agreement
from mapred.execution.job import Job


@reducer(combinable=True)
def total(key: int, values: list[int]) -> int:
    return sum(values)


@mapper
def scaled(i: int, *, by: object) -> tuple[int, int]:
    ran()
    return 0, i * number_in(by)


@mapper
def value(pair: tuple[int, int]) -> int:
    return pair[1]


def ran():
    os.environ["RAN"] = "yes"


def number_in(source):
    if isinstance(source, int):
        return source
    return int((Path(source, "n.txt") if os.path.isdir(source) else Path(source)).read_text())


def summed(pairs, reducer=total, **side_inputs):
    return pairs.reduce(reducer, **side_inputs).map(value).sum()


def of_reducer(ctx, n):
    @reducer
    def times(key: int, values: list[int], *, by: int) -> int:
        return sum(values) * by

    return summed(ctx.range(4).map(scaled, by=1), times, by=n)


def closure(ctx, n):
    @mapper
    def times(i: int) -> int:
        return i * n

    return summed(ctx.range(4).map(times).map(scaled, by=1))


def default(ctx, n):
    @mapper
    def times(i: int, *, by: int = n) -> int:
        return i * by

    return summed(ctx.range(4).map(times).cache().map(scaled, by=1))


def opened(ctx, n):
    @mapper
    def times(i: int) -> int:
        return i * number_in("data")

    return summed(ctx.range(4).map(times).cache().map(scaled, by=1))


def looped(ctx, step, first=0):
    return ctx.iterate(lambda state, round: (ran() or step(state), False), first, max_rounds=2)


def choice(ctx, n):
    datasets = {1: ctx.range(4), 2: ctx.range(5)}
    return summed(datasets[n].map(scaled, by=1))


def with_cache_and_clock(ctx, n):
    cache, start = {}, time.time()

    @mapper
    def cached(i: int) -> int:
        assert start
        return cache.setdefault(i, i)

    return sum(summed(ctx.range(4).map(cached).map(scaled, by=n)) for _ in range(2))


JOBS = {
    "a side input": lambda ctx, n: summed(ctx.range(4).map(scaled, by=n)),
    "a join's default": lambda ctx, n: summed(
        ctx.range(4).map(scaled, by=1).join(ctx.from_local([], tuple[int, int]), how="left", default=n).map(right)
    ),
    "a reducer's": of_reducer,
    "a closure": closure,
    "a default": default,
    "a named file": lambda ctx, n: summed(ctx.range(4).map(scaled, by=Path("data/n.txt"))),
    "a named folder": lambda ctx, n: summed(ctx.range(4).map(scaled, by="data")),
    "a file that a mapper opens": opened,
    "a first state": lambda ctx, n: looped(ctx, lambda state: 2 * state, n),
    "a step's closure": lambda ctx, n: looped(ctx, lambda state: state + ctx.range(n).count()),
    "a file that rounds read": lambda ctx, n: looped(ctx, lambda state: state + ctx.read("data", int).sum()),
    "a file that rounds open": lambda ctx, n: looped(ctx, lambda state: state + number_in("data")),
    "the number of rounds": lambda ctx, n: ctx.iterate(lambda s, _: (ran() or s + 1, False), 0, max_rounds=4 - n),
    "a lambda's closure": lambda ctx, n: summed(ctx.range(4).filter(lambda i: i > n).map(scaled, by=1)),
    "a bound method": lambda ctx, n: summed(ctx.range(4).filter({n}.__contains__).cache().map(scaled, by=1)),
    "a file that C code opens": lambda ctx, n: looped(ctx, lambda state: state + int(pa.OSFile("data/n.txt").read())),
    "a built-in reducer's argument": lambda ctx, n: (
        ctx.range(4).map(scaled, by=1).reduce(reducers.quantile(1 / n)).values().sum()
    ),
    "the dataset": choice,
    "a cache and a clock": with_cache_and_clock,
}


@mapper
def right(joined: tuple[int, tuple[int, int]]) -> tuple[int, int]:
    return 0, joined[1][1]


def outcome(job, n, checkpoint):
    """The result, and whether any marked work was done."""
    os.environ.pop("RAN", None)
    with Context(checkpoint=checkpoint) as ctx:
        if ctx.rank == 0:
            Path("data").mkdir(exist_ok=True)
            Path("data/n.txt").write_text(f"{n}\n")
        ctx.comm.Barrier()
        return job(ctx, n), any(ctx.comm.allgather(os.environ.pop("RAN", None)))


@on_ranks(3)
def test_a_change_has_the_step_redone_and_no_change_does_not():
    for number, (name, job) in enumerate(JOBS.items()):
        folder = f"saved-{number}"
        before, after = (outcome(job, n, None)[0] for n in (1, 2))
        assert before != after, name
        assert outcome(job, 1, folder) == (before, True), name
        found, worked = outcome(job, 1, folder)
        assert found == before and worked == (name == "a join's default"), name
        assert outcome(job, 2, folder) == (after, True), name
        assert outcome(job, 2, folder)[0] == after, name


@on_ranks(3)
def test_earlier_steps_stay_and_later_ones_are_redone_with_their_counters():
    @mapper
    def counted(i: int, *, calls: Counter) -> int:
        calls.add()
        os.environ["COUNTED"] = "yes"
        return i

    def job(ctx, n):
        calls = ctx.counter("calls")
        calls.add(n)
        first = ctx.range(4).map(counted, calls=calls).map(scaled, by=1).reduce(total)
        second = first.map(value).map(scaled, by=n).reduce(total)
        return summed(second.map(value).map(scaled, by=1)), calls.value

    assert outcome(job, 1, "saved")[0] == (6, 7)
    os.environ.pop("COUNTED", None)
    assert outcome(job, 2, "saved")[0] == (12, 10) and "COUNTED" not in os.environ


@on_ranks(3)
def test_a_redone_step_that_needs_a_result_which_was_not_kept():
    def job(ctx, n):
        data = ctx.range(4)
        for by in 1, 1, n, 1, 1:
            data = data.map(scaled, by=by).reduce(total).map(value)
        return data.sum()

    assert outcome(job, 1, "saved")[0] == 6
    with pytest.raises(JobError, match=r"side input by of scaled has changed.*same command again"):
        outcome(job, 2, "saved")
    assert outcome(job, 2, "saved")[0] == 12


@on_ranks(3)
def test_rounds_that_write_and_read_their_own_files_resume():
    def job(ctx, n):
        def step(state, round):
            ran()
            ctx.range(round + 2).write("mid/")
            with open(f"log-{ctx.rank}", "a") as log:
                print(round, file=log)
            return state + ctx.read("mid", int).sum(), False

        return ctx.iterate(step, 0, max_rounds=3) + summed(ctx.read("mid", int).map(scaled, by=1))

    assert outcome(job, 1, "saved") == (16, True)
    assert outcome(job, 1, "saved") == (16, False)


@on_ranks(3)
def test_a_loop_is_redone_if_the_output_that_its_rounds_hand_on_was_replaced():
    def job(ctx, n):
        ctx.range(1).write("mid/")
        looped(ctx, lambda state: ctx.range(ctx.read("mid/", int).count() + 1).write("mid/"))
        return ctx.read("mid/", int).count()

    assert outcome(job, 1, "saved") == outcome(job, 1, "saved") == (3, True)


@on_ranks(3)
def test_the_rounds_from_the_first_that_changes_a_variable_are_repeated_and_later_steps_are_not(monkeypatch):
    def job(ctx, n):
        def step(state, round):
            begun.append(round)
            if round >= 2:
                history.append(round)
            return state + round, False

        begun = borrow([])
        history = []
        last = ctx.iterate(step, 0, max_rounds=4)
        return list(begun), history, summed(ctx.range(last).map(scaled, by=len(history)))

    said = set()
    monkeypatch.setattr(Job, "warn", lambda self, about, message: said.add(message))
    assert outcome(job, 1, "saved") == (([0, 1, 2, 3], [2, 3], 30), True)
    assert outcome(job, 1, "saved") == (([2, 3], [2, 3], 30), False)
    (message,) = said
    assert "repeat step 1 (iterate) from round 2 on, because it changes the variable history" in message


@on_ranks(3)
def test_a_repeated_step_keeps_the_results_that_it_reads_and_leaves_no_files():
    def job(ctx, n):
        seen = []
        data = ctx.range(4).map(scaled, by=1).reduce(total)
        data = data.filter(lambda pair: ctx.rank == 9 or not seen.append(pair)).reduce(total)
        for _ in range(3):
            data = data.reduce(total)
        return data.collect(), ctx.comm.allreduce(len(seen))

    assert outcome(job, 1, "saved") == (([(0, 6)], 1), True)
    assert not list(Path("saved").glob("point-1-*"))
    assert outcome(job, 1, "saved") == (([(0, 6)], 1), False)


@on_ranks(3)
def test_a_file_that_another_program_changes_while_the_step_runs_is_not_trusted():
    def job(ctx, n):
        def step(state):
            size = len(os.listdir("data")) + number_in("data/n.txt")
            ctx.comm.Barrier()
            if ctx.rank == 0:
                subprocess.run(command[0], shell=True, check=True)
            return size

        return ctx.iterate(lambda state, round: (ran() or step(state), True), 0, max_rounds=1)

    for folder, change in ("edited", "echo 11 > data/n.txt"), ("added", "touch data/new.txt"):
        command = borrow([change])
        assert outcome(job, 1, folder) == (2, True)
        command = borrow(["true"])
        assert outcome(job, 11 if folder == "edited" else 1, folder) == (12 if folder == "edited" else 3, True)


@on_ranks(1)
def test_a_file_that_the_driver_appends_to_and_a_function_reads_is_compared():
    def job(ctx, n):
        with open("ones.txt", "a") as file:
            file.write("1")
        return summed(ctx.range(2).map(scaled, by="ones.txt"))

    assert [outcome(job, 1, "saved") for _ in range(2)] == [(1, True), (11, True)]


@on_ranks(1)
def test_a_file_that_is_read_while_the_app_is_imported_is_compared():
    def run(content):
        Path("factor.txt").write_text(content)
        listen_early()
        factor = borrow(number_in("factor.txt"))
        return outcome(lambda ctx, n: summed(ctx.range(2).map(scaled, by=factor)), 1, "saved")

    assert [run(content) for content in "223"] == [(2, True), (2, False), (3, True)]


@on_ranks(3)
def test_a_side_input_that_names_too_large_a_folder_is_not_trusted(monkeypatch):
    def job(ctx, n):
        return summed(ctx.range(4).map(scaled, by="data"))

    monkeypatch.setattr("mapred.checkpoint.files.fingerprints.MOST_IN_FOLDER", 1)
    assert outcome(job, 1, "saved") == outcome(job, 1, "saved") == (6, True)


@on_ranks(3)
def test_parts_that_a_write_left_in_its_folder_are_compared_and_its_own_are_added_once(monkeypatch):
    def job(ctx, n):
        ctx.range(3).write("table/", mode="append")
        return summed(ctx.read("table", int).map(scaled, by=1))

    monkeypatch.setattr(FolderCheckpointer, "note_success", lambda self: None)  # A finished job may not append again.
    assert [outcome(job, 1, "saved") for _ in range(2)] == [(3, True), (3, False)]
    assert outcome(job, 1, None) == (6, True)
    assert [outcome(job, 1, "saved") for _ in range(2)] == [(6, True), (6, False)]


@on_ranks(3)
def test_saving_a_round_takes_two_agreements(monkeypatch):
    def agreements(checkpoint, rounds):
        with Context(checkpoint=checkpoint) as ctx:
            before = len(calls)
            ctx.iterate(lambda state, round: ((state[0].cache(), round), False), (ctx.range(9), 0), max_rounds=rounds)
            return len(calls) - before

    calls, agree = [], Agreement.agree
    monkeypatch.setattr(Agreement, "agree", lambda *args, **options: calls.append(0) or agree(*args, **options))
    saving, plain = agreements("long", 3) - agreements("short", 2), agreements(None, 3) - agreements(None, 2)
    assert saving - plain <= 2


@on_ranks(3)
def test_settings_may_name_a_folder_and_a_file_that_later_rounds_write():
    @mapper
    def configured(i: int, *, settings: object) -> tuple[int, int]:
        ran()
        return 0, i

    def job(ctx, n):
        settings = {"results": Path("data"), "progress": Path("progress.txt")}
        first = summed(ctx.range(4).map(configured, settings=settings))
        looped(ctx, lambda state: ctx.range(2).write("data/latest.txt") or settings["progress"].write_text("on"))
        return first

    assert [outcome(job, 1, "saved") for _ in range(2)] == [(6, True), (6, False)]


@on_ranks(1)
def test_a_word_in_the_code_does_not_stand_for_a_folder_or_an_empty_file():
    def job(ctx, n):
        return looped(ctx, lambda state: {"data": 1, "marker": 2}["data"])

    Path("marker").touch()
    assert outcome(job, 1, "saved") == (1, True)
    Path("marker").unlink()
    assert outcome(job, 2, "saved") == (1, False)
