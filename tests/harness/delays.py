"""Making functions slow, and seeing whether other ranks have helped with them."""

import os
import time
from contextlib import contextmanager

from mapred import borrow
from mapred.api.context import job_of
from mapred.execution import chain
from mapred.inspection import readings
from mapred.scheduling import backlog, permissions, ranking, scheduler, task, thief, victim

_RANK = borrow({"is_slow": False})


def dawdle():
    """On a rank that is `delayed`, sleep at times. That differs from run to run, and no job can see it."""
    if _RANK["is_slow"] and time.monotonic() % 0.025 < 0.02:
        time.sleep(0.001 + os.urandom(1)[0] / 64_000)


@contextmanager
def delayed(monkeypatch, is_slow):
    """A block in which the least delay makes work move, and `dawdle` sleeps if this rank `is_slow`."""
    with monkeypatch.context() as patch:
        patch.setitem(_RANK._value, "is_slow", is_slow)
        eager(patch)
        yield


def eager(monkeypatch):
    """Have the scheduler act on surpluses that it would leave alone, so that a test need not take long."""
    monkeypatch.setattr(backlog, "LEAST_SURPLUS", 0.001)
    monkeypatch.setattr(backlog, "_BYTES_PER_SECOND", 1e12)
    monkeypatch.setattr(permissions, "_GAIN", 0)
    monkeypatch.setattr(permissions, "_FIRST_SECONDS", 0.001)
    monkeypatch.setattr(thief, "_LATER_SECONDS", 0.002)
    monkeypatch.setattr(victim, "_SURVEY_SECONDS", 0.001)
    monkeypatch.setattr(chain, "_SLOW_CHUNK_SECONDS", 0.001)
    monkeypatch.setattr(scheduler, "_WORTH_READING_AHEAD", 0.0)
    monkeypatch.setattr(readings, "_FREE_SECONDS", 10.0)
    for module in task, ranking:
        monkeypatch.setattr(module, "COSTLY_SECONDS", 0.002)


@contextmanager
def counting_helpers(ctx):
    """Gives a list that afterwards holds the ranks which have run tasks of others in the block."""
    seconds = job_of(ctx).history.timeline.seconds
    before = seconds["helping"]
    helpers = []
    yield helpers
    helpers += [rank for rank, helped in enumerate(ctx.comm.allgather(seconds["helping"] > before)) if helped]
