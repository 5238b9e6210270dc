"""The loop of `Context.iterate`."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from mapred.errors import JobError, UsageError, brief
from mapred.execution.checkpointer import LoopProgress
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.metrics.progress import ProgressTask

T = TypeVar("T")


def replaced(state: Any, kind: type[T], change: Callable[[T], object]) -> Any:
    """Give a state in which each value of one kind is replaced by `change(value)`, inside any tuples."""
    if isinstance(state, tuple):  # `tuple.__new__` builds a NamedTuple from a list, too.
        return tuple.__new__(type(state), [replaced(part, kind, change) for part in state])
    return change(state) if isinstance(state, kind) else state


def iterate(job: Job, step: Callable[[Any, int], tuple[Any, Any]], state: Any, max_rounds: int) -> Any:
    """Collective: run the rounds, and give the last state. `step` takes and gives a state that holds pipelines."""
    max_rounds = min(max_rounds, job.settings.most_rounds or max_rounds)
    was_iterating = job.iterating  # Loops may be nested.
    outer_rounds = job.progress.rounds
    try:
        job.iterating = True
        with job.checkpointer.loop(state, max_rounds) as loop:
            del state  # The loop lets go of each state once it has the next.
            shown = ProgressTask("", max_rounds - loop.rounds, "rounds/s")
            job.progress.rounds = shown
            while not loop.done and loop.rounds < max_rounds:
                shown.name = f"round {loop.rounds} of at most {max_rounds}"
                _run_round(job, step, loop)
                shown.done += 1
            return loop.state
    finally:
        job.iterating = was_iterating
        job.progress.rounds = outer_rounds


def _run_round(job: Job, step: Callable[[Any, int], tuple[Any, Any]], loop: LoopProgress) -> None:
    """Collective: call the step once, cache the datasets in its state, and move the loop on."""
    state, done = step(loop.state, loop.rounds)
    state = replaced(state, Pipeline, lambda pipeline: pipeline.cached(job))
    loop.finish_round(state, _end_round(job, done, loop.rounds))


def _end_round(job: Job, done: object, round: int) -> bool:
    """Collective: share a round's metrics, and tell whether the loop is done, which all ranks must say alike."""
    if not isinstance(done, bool | np.bool_):
        raise UsageError(f"the step of iterate must return (state, done) with a bool for done, not {brief(done)}")
    votes = job.comm.iallreduce(np.array([int(done)]))
    job.share_metrics(gather=True)
    job.end_work()

    count = int(votes()[0])
    if 0 < count < job.comm.size:
        raise JobError(
            f"after round {round} of iterate, {count} of {job.comm.size} ranks are done; "
            "decide it from a result that all ranks share, such as a sum()"
        )
    return bool(done)
