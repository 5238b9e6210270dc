"""The record of a job's steps, which rank 0 gathers from all ranks."""

import json
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from mapred.comm.communicator import Communicator
from mapred.metrics.series import Series, by_name
from mapred.metrics.steps import MEASURES, PHASES, SCHEDULING, STATS_FORMAT, Step
from mapred.metrics.timeline import SLOTS, Timeline

_KEPT_BYTES = 4 << 20
_STEP_BYTES = 4 << 10  # What a step's own objects take, beside its numbers.


class History:
    """A job's steps. Each rank records its own figures, and rank 0 gathers those of several steps at a time."""

    def __init__(self, comm: Communicator, keep_all: bool) -> None:
        self._comm = comm
        self._keep_all = keep_all
        self.timeline = Timeline()
        comm.agreement.waiting = partial(self.timeline.state, "idle")
        self._explained: set[str] = set()
        """The names of the steps whose obstacle rank 0 has been told of."""
        bytes_per_step = _STEP_BYTES + 8 * comm.size * len(MEASURES + PHASES + SCHEDULING)
        self._room = max(1, _KEPT_BYTES // bytes_per_step)
        self.skipped: Counter[str] = Counter()
        """What this rank's sources have left out so far."""
        self.waiting: list[Step] = []
        """The steps that have ended, and are yet to be gathered."""
        self.steps: list[Step] = []
        """On rank 0, the steps with each rank's figures. Without `keep_all`, only the latest 4 MB of them."""
        self.series: list[Series] = []
        """On rank 0, all steps, added up."""
        self.seconds = 0.0
        """On rank 0 after `close`, the job's time."""
        self.peak_memory = np.zeros(0, np.int64)
        """On rank 0 after `close`, the most bytes that each rank has had resident."""
        self.idle_seconds = np.zeros(0)
        """On rank 0 after `close`, each rank's idle time."""
        self.shares = np.zeros((0, 2, SLOTS), np.uint8)
        """On rank 0 after `close`, the `Timeline.shares` of each rank."""

    @contextmanager
    def recording(self, name: str, balancer: str, place: str) -> Iterator[Step]:
        """Record a step. Its phases leave out the time in which this rank waits for others or helps them."""
        timeline = self.timeline
        step = Step(name, balancer, place=place, start=timeline.now(), clock=timeline.busy_seconds)
        busy = timeline.busy_seconds()
        skipped = self.skipped.copy()
        with timeline.measuring() as effort:
            yield step
        step.skipped = self.skipped - skipped
        step.end = timeline.now()
        step.mine.update(vars(effort), elapsed=step.end - step.start, busy=timeline.busy_seconds() - busy)
        self.waiting.append(step)

    @property
    def is_full(self) -> bool:
        """Whether the steps that wait should be gathered before there are more."""
        return len(self.waiting) >= self._room

    def gather(self) -> None:
        """Collective: bring the figures of the steps that wait to rank 0."""
        steps = self.waiting
        self.waiting = []
        surplus = len(self.steps) + len(steps) - self._room
        if surplus > 0 and not self._keep_all:
            del self.steps[:surplus]

        obstacles = {step.name: step.obstacle for step in steps if step.obstacle and step.name not in self._explained}
        has_obstacles = self._comm.iany(bool(obstacles))
        has_skipped = self._comm.iany(any(step.skipped for step in steps))
        figures = self._comm.gather(np.array([list(step.mine.values()) for step in steps], np.float64))
        if has_obstacles():
            self._share_obstacles(steps, obstacles)
        if has_skipped():
            self._add_up_skipped(steps)
        if self._comm.rank == 0:
            for step, rows in zip(steps, figures.transpose(1, 2, 0), strict=True):
                step.ranks = dict(zip(step.mine, rows.copy(), strict=True))
                step.end = step.start + step.seconds
            self.series = by_name(steps, self.series)
            self.steps += steps

    def _add_up_skipped(self, steps: list[Step]) -> None:
        """Collective: give each step on rank 0 what all ranks have left out."""
        own_line = json.dumps([step.skipped for step in steps]) + "\n"
        lines = self._comm.gather_bytes(own_line.encode()).splitlines()
        for line in lines[1:]:  # The first is that of rank 0, which its steps already have.
            for step, counts in zip(steps, json.loads(line), strict=True):
                step.skipped.update(counts)

    def _share_obstacles(self, steps: list[Step], mine: dict[str, str]) -> None:
        """Collective: give each step the obstacle that some rank has met in it."""
        obstacles: dict[str, str] = {}
        for data in dict.fromkeys(self._comm.allgather_bytes(json.dumps(mine).encode())):
            obstacles |= json.loads(data)
        for step in steps:
            step.obstacle = obstacles.get(step.name, "")
        self._explained.update(obstacles)

    def close(self) -> None:
        """Collective: take the figures of the job as a whole."""
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        figures = self._comm.gather(np.array([peak, self.timeline.seconds["idle"]]))
        self.peak_memory = figures[:, 0].astype(np.int64)
        self.idle_seconds = figures[:, 1]
        self.seconds = self.timeline.now()
        self.shares = self._comm.gather(self.timeline.shares(self.seconds))

    def stats(self) -> dict[str, object]:
        """Give the content of the stats file."""
        return {
            "format": STATS_FORMAT,
            "ranks": self._comm.size,
            "seconds": round(self.seconds, 6),
            "peak_memory_bytes": self.peak_memory.tolist(),
            "idle_seconds": self.idle_seconds.round(6).tolist(),
            "steps": [step.stats() for step in self.steps if not step.is_pass],
            "passes": [step.stats() for step in self.steps if step.is_pass],
        }
