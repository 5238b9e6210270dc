"""The stages that the records of one input pass through."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from mapred.columns.chunk import Chunk
from mapred.columns.column import Column
from mapred.compiler.job_compiler import Compiler
from mapred.execution.chunk_work import ChunkMapping, Chunks
from mapred.scheduling.work import Output, WorkKind
from mapred.udf.closure import Closure
from mapred.udf.stage_node import StageNode
from mapred.udf.task import Sharing, TaskContext

_SHORT_CHAIN = 16
"""So many stages may each hold on to a chunk while the later ones work."""
_SLOW_CHUNK_SECONDS = 0.005  # After a chunk that takes so long, the scheduler sees to those that follow it.


class Stage(NamedTuple):
    """A lazy method in one pass."""

    results: Callable[[Chunk, Sharing], Iterator[Chunk]]
    """Turns a chunk that has rows into any number of such chunks."""
    kind: WorkKind | None = None
    """The kind of its calls, if it has a function of the user's."""
    is_local: bool = False
    """Whether it is the engine's, and keeps something on this rank. Only such stages may follow it."""
    is_eager: bool = False
    """Whether it makes all its calls for a chunk before it gives a result."""
    takes_records: bool = False
    """Whether its function is called with one record at a time."""
    node: StageNode | None = None
    """What pushdown and fusion can see of it, unless it is the engine's."""
    members: Sequence["Stage"] = ()
    """The stages that it stands for, if it is a fusion of several."""


class MovableChunks(NamedTuple):
    """How the chunks that wait for one stage can run on another rank, through that stage and all later ones."""

    kind: WorkKind
    mapping: ChunkMapping


class _Waiting(NamedTuple):
    """A chunk that waits for its next stage."""

    chunk: Chunk
    sharing: Sharing


class _StageClock:
    """A clock that stands still while a function is compiled, and while the results of the last stage are used."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self.away = 0.0
        """The seconds in which the results of the last stage were used."""

    def now(self) -> float:
        return time.perf_counter() - self.away - self._compiler.seconds


def closures_of(stages: Sequence[Stage]) -> list[Closure]:
    """Give the user's functions that these stages call, including those in fusions."""
    closures: list[Closure] = []
    for stage in stages:
        for member in stage.members or [stage]:
            if member.kind:
                closures += member.kind.closures
    return closures


class Chain:
    """Runs chunks through some stages, depth first. Chunks that wait for a stage may move to idle ranks."""

    def __init__(self, task: TaskContext, stages: Sequence[Stage], movable: dict[int, MovableChunks]) -> None:
        """`movable` says before which stages chunks can move, and how. Its keys are the numbers of stages left."""
        self._task = task
        self._stages = stages
        self._movable = movable

    @staticmethod
    def shared(task: TaskContext, stages: Sequence[Stage]) -> "Chain":
        """Make a chain whose waiting chunks idle ranks may take. All ranks must make it alike."""
        movable: dict[int, MovableChunks] = {}
        for first in reversed(range(min(len(stages), _SHORT_CHAIN))):
            rest = stages[first:]
            closures = closures_of(rest)
            if closures:
                mapping = ChunkMapping(task, Chain(task, rest, dict(movable)).results)
                name = f"chunks for {' '.join(closure.name for closure in closures)}"
                kind = WorkKind(name, partial(Chunks.unpacked, mapping), closures, is_call=False)
                task.scheduler.share(kind)
                movable[len(rest)] = MovableChunks(kind, mapping)
        return Chain(task, stages, movable)

    @property
    def movable_input(self) -> MovableChunks | None:
        """How the chunks before its first stage can move, if they can."""
        return self._movable.get(len(self._stages))

    def results(self, chunks: Iterator[Chunk], sharing: Sharing) -> Iterator[Column]:
        """Run chunks through all the stages, and give the results of the last one in order."""
        stages = self._stages
        clock = _StageClock(self._task.compiler)
        # A stack of what the input and each stage have yet to pass on. Nested generators would limit the stages.
        pending = [self._waiting(chunks, sharing, len(stages), clock)]
        while pending:
            found = next(pending[-1], None)
            left = len(stages) + 1 - len(pending)  # the stages that a waiting chunk has yet to pass
            if found is None:
                pending.pop()
            elif isinstance(found, _Waiting):
                results = stages[-left].results(found.chunk, found.sharing)
                if len(pending) > _SHORT_CHAIN:
                    results = _read_ahead(results)
                pending.append(self._waiting(results, found.sharing, left - 1, clock))
            else:
                paused = time.perf_counter()
                yield found.column
                clock.away += time.perf_counter() - paused

    def _waiting(
        self, chunks: Iterator[Chunk], sharing: Sharing, left: int, clock: _StageClock
    ) -> Iterator[_Waiting | Chunk | Output]:
        """Give the chunks that have so many stages left or, once they prove slow, the results of those stages."""
        if not left:
            return chunks
        waiting = map(_Waiting, chunks, sharing.for_chunks())
        if left not in self._movable or sharing.is_resumed:
            return waiting
        return self._until_slow(waiting, self._movable[left], clock)

    def _until_slow(
        self, waiting: Iterator[_Waiting], movable: MovableChunks, clock: _StageClock
    ) -> Iterator[_Waiting | Output]:
        """Give the waiting chunks until one is slow. The scheduler then runs the others, and their results follow."""
        for each in waiting:
            started = clock.now()
            yield each
            if clock.now() - started > _SLOW_CHUNK_SECONDS:
                works = (Chunks(movable.mapping, movable.kind, [chunk], sharing) for chunk, sharing in waiting)
                yield from self._task.scheduler.results_of_all(works)


def _read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Give the same chunks, but read the first two at once.

    So a stage that gives just one chunk has ended, and let go of its input, before the next stage starts.
    """
    ahead = deque(islice(chunks, 2))
    while ahead:
        yield ahead.popleft()
    yield from chunks
