"""Jobs that are stopped inside their steps and resumed, all on the ranks of one pool."""

import time
from typing import NamedTuple

from mpi4py import MPI

from mapred import Context, borrow
from mapred.api.context import job_of
from mapred.checkpoint.work import call_log, pace, split_log, step_log
from mapred.errors import Stopped
from mapred.udf import calls

_RUN = borrow({"calls": 0, "stop_after": None, "requests": None})


def work(seconds=0.001):
    """What a costly function does. It counts its calls, and asks for a stop after enough. No job can see that."""
    run = _RUN._value
    time.sleep(seconds)
    run["calls"] += 1
    if run["stop_after"] is not None and run["calls"] >= run["stop_after"]:
        run["requests"].is_asked = True


def save_eagerly(monkeypatch):
    """Have a checkpoint keep work that it would leave alone, so that a test need not take long."""
    monkeypatch.setattr(pace, "_LEAST_PROGRESS", 1e-9)
    monkeypatch.setattr(pace, "_CHECKING_SHARE", 1e9)
    monkeypatch.setattr(calls, "_SLICE_SECONDS", 1e-6)
    monkeypatch.setattr(call_log, "_LEAST_SECONDS", 0.0005)
    monkeypatch.setattr(step_log, "_LEAST_SECONDS", 0.0)
    monkeypatch.setattr(split_log, "_WORTH_A_STATE", 0.0)
    monkeypatch.setattr("mapred.checkpoint.work.saver._WORTH_KEEPING", 0.0)
    monkeypatch.setattr("mapred.checkpoint.work.saver.SHARE", 1e9)
    monkeypatch.setattr("mapred.checkpoint.work.allowance.SHARE", 1e9)


class Outcome(NamedTuple):
    result: object
    """None if the run has stopped."""
    calls: int
    """How often all ranks together have called `work`."""


def run(driver, ranks, stop_after=None, **options):
    """Collective: run a driver on the pool's first ranks. Each asks for a stop once it has worked so often."""
    world = MPI.COMM_WORLD
    comm = world.Split(0 if world.rank < ranks else MPI.UNDEFINED)
    state = _RUN._value
    state |= {"calls": 0, "stop_after": stop_after}
    result = None
    if comm:
        try:
            with Context(comm, **options) as ctx:
                if stop_after is not None:
                    state["requests"] = job_of(ctx).saver.pace.requests
                result = driver(ctx)
        except Stopped:
            pass
        finally:
            comm.Free()
    arrived = world.Ibarrier()
    while not arrived.Test():
        time.sleep(0.002)
    return Outcome(world.bcast(result), world.allreduce(state["calls"]))


def resumed(driver, rank_counts, stop_after, **options):
    """Collective: stop a job on each of these rank counts but the last, and let it finish on that."""
    *stopping, last = rank_counts
    outcomes = [run(driver, ranks, stop_after, checkpoint="saved", **options) for ranks in stopping]
    assert outcomes[0].result is None and outcomes[0].calls > 0, "the first run has not stopped"
    outcomes.append(run(driver, last, checkpoint="saved", **options))
    return Outcome(outcomes[-1].result, sum(each.calls for each in outcomes))
