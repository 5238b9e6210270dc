"""The record of a job's steps, which rank 0 gathers from all ranks."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mapred.comm.communicator import Communicator
from mapred.metrics.series import Series, by_name
from mapred.metrics.steps import MEASURES, PHASES, STATS_FORMAT, Step

_KEPT_BYTES = 4 << 20
_STEP_BYTES = 4 << 10  # What a step's own objects take, beside its numbers.


class History:
    def __init__(self, comm: Communicator, keep_all: bool) -> None:
        self._comm, self._keep_all, self._start = comm, keep_all, time.perf_counter()
        self._room = max(1, _KEPT_BYTES // (_STEP_BYTES + 8 * comm.size * len(MEASURES + PHASES)))
        self.waiting: list[Step] = []
        """The steps that have ended, and are yet to be gathered."""
        self.steps: list[Step] = []
        """On rank 0, the steps with each rank's figures. Without `keep_all`, only the latest 4 MB of them."""
        self.series: list[Series] = []
        """On rank 0, all steps, added up."""
        self.seconds, self.peak_memory = 0.0, np.zeros(0, np.int64)
        """On rank 0 after `close`, the job's time, and the most bytes that each rank has had resident."""

    @contextmanager
    def recording(self, name: str, balancer: str) -> Iterator[Step]:
        """A step whose phases leave out the time that this rank waits for the others."""
        agreement = self._comm.agreement
        step = Step(name, balancer, start=self._now(), clock=lambda: time.perf_counter() - agreement.waited)
        yield step
        step.end = self._now()
        self.waiting.append(step)

    @property
    def is_full(self) -> bool:
        """Whether the steps that wait should be gathered before there are more."""
        return len(self.waiting) >= self._room

    def gather(self) -> None:
        """Collective: bring the figures of the steps that wait to rank 0."""
        steps, self.waiting = self.waiting, []
        if not self._keep_all:
            del self.steps[: max(0, len(self.steps) + len(steps) - self._room)]
        figures = self._comm.gather(np.array([list(step.mine.values()) for step in steps], np.float64))
        if self._comm.rank == 0:
            for step, rows in zip(steps, figures.transpose(1, 2, 0), strict=True):
                step.ranks = dict(zip(step.mine, rows.copy(), strict=True))
            self.series = by_name(steps, self.series)
            self.steps += steps

    def close(self) -> None:
        """Collective: take the figures of the job as a whole."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        self.peak_memory, self.seconds = self._comm.gather(np.array([peak]))[:, 0], self._now()

    def stats(self) -> dict[str, object]:
        """The content of the stats file."""
        return {
            "format": STATS_FORMAT,
            "ranks": self._comm.size,
            "seconds": round(self.seconds, 6),
            "peak_memory_bytes": self.peak_memory.tolist(),
            "steps": [step.stats() for step in self.steps],
        }

    def _now(self) -> float:
        return time.perf_counter() - self._start
