"""Rounds."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np

from mapred.errors import JobError, UsageError, brief
from mapred.execution.job import Job
from mapred.execution.pipeline import Flow
from mapred.metrics.progress import Task

T = TypeVar("T")
_SAMPLED_ROUNDS = 3


def replaced(state: Any, kind: type[T], change: Callable[[T], object]) -> Any:
    """A state with each value of one kind changed, inside any tuples."""
    if isinstance(state, tuple):
        return tuple.__new__(type(state), [replaced(part, kind, change) for part in state])
    return change(state) if isinstance(state, kind) else state


def iterate(job: Job, step: Callable[[Any, int], tuple[Any, Any]], state: Any, max_rounds: int) -> Any:
    """Collective: the state after the last round. Only the outermost iteration is saved."""
    saving = job.saving if job.saving and not job.saving.inside else None
    if job.settings.sample is not None:
        max_rounds = min(max_rounds, _SAMPLED_ROUNDS)
    outer = job.iterating, job.progress.rounds
    like = replaced(state, Flow, lambda flow: Flow(flow.codec, ()))
    try:
        job.iterating = True
        with saving.point("iterate") if saving else nullcontext((0, None)) as (number, saved):
            rounds, done = (saved.rounds, saved.done) if saved else (0, False)
            if saving and saved:
                state = saving.load_round(number, saved, like)
            shown = job.progress.rounds = Task("", max_rounds - rounds, "rounds/s")
            while not done and rounds < max_rounds:
                shown.name = f"round {rounds} of at most {max_rounds}"
                state, done = step(state, rounds)
                state = replaced(state, Flow, lambda flow: flow.cached(job))
                done, rounds = _agreed(job, done, rounds), rounds + 1
                shown.done += 1
                job.counters.share(job.team)
                if saving:
                    saving.save_round(number, state, like, rounds, done)
    finally:
        job.iterating, job.progress.rounds = outer
    return state


def _agreed(job: Job, done: object, round: int) -> bool:
    if not isinstance(done, bool | np.bool_):
        raise UsageError(f"the step of iterate must return (state, done) with a bool for done, not {brief(done)}")
    if 0 < (count := job.team.total(bool(done))) < job.team.size:
        raise JobError(
            f"after round {round} of iterate, {count} of {job.team.size} ranks are done; "
            "decide it from a result that all ranks share, such as a sum()"
        )
    return bool(done)
