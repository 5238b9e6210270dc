"""The stages that the records of one input pass through."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from mapred.columns.chunk import Chunk
from mapred.columns.column import Column
from mapred.compiler.tiers import Compiler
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
    """What can be seen of it, unless it is the engine's."""
    members: Sequence["Stage"] = ()
    """The stages that it stands for, if it is a fusion of several."""


class _Waiting(NamedTuple):
    """A chunk before a stage."""

    chunk: Chunk
    sharing: Sharing


class _StageClock:
    """It stands still while a function is compiled, and while the results of the last stage are used."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self.away = 0.0

    def now(self) -> float:
        return time.perf_counter() - self.away - self._compiler.seconds


def closures_of(stages: Sequence[Stage]) -> list[Closure]:
    kinds = (each.kind for stage in stages for each in stage.members or [stage])
    return [closure for kind in kinds if kind for closure in kind.closures]


class Chain:
    """Some stages. The chunks that wait for one can move, with all later stages, if there is a kind for that."""

    def __init__(
        self, task: TaskContext, stages: Sequence[Stage], later: dict[int, tuple[WorkKind, ChunkMapping]]
    ) -> None:
        """`later` has the kind for the chunks before some of the stages, by the number of stages that are left."""
        self._task = task
        self._stages = stages
        self._later = later

    @staticmethod
    def shared(task: TaskContext, stages: Sequence[Stage]) -> "Chain":
        """A chain whose waiting chunks idle ranks may take. All ranks must make it alike."""
        later: dict[int, tuple[WorkKind, ChunkMapping]] = {}
        for first in reversed(range(min(len(stages), _SHORT_CHAIN))):
            rest = stages[first:]
            closures = closures_of(rest)
            if closures:
                mapping = ChunkMapping(task, Chain(task, rest, dict(later)).results)
                name = f"chunks for {' '.join(closure.name for closure in closures)}"
                kind = WorkKind(name, partial(Chunks.unpacked, mapping), closures, is_call=False)
                task.scheduler.share(kind)
                later[len(rest)] = kind, mapping
        return Chain(task, stages, later)

    @property
    def first_kind(self) -> tuple[WorkKind, ChunkMapping] | None:
        """The kind and the mapping of the chunks before its first stage."""
        return self._later.get(len(self._stages))

    def results(self, chunks: Iterator[Chunk], sharing: Sharing) -> Iterator[Column]:
        """The results of the last stage, in order."""
        stages = self._stages
        clock = _StageClock(self._task.compiler)
        # What each stage has yet to pass on. Nested generators would limit their number.
        pending = [self._waiting(chunks, sharing, len(stages), clock)]
        while pending:
            found = next(pending[-1], None)
            left = len(stages) + 1 - len(pending)
            if found is None:
                pending.pop()
            elif isinstance(found, _Waiting):
                results = stages[-left].results(*found)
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
        """Chunks that have so many stages left or, once they prove slow, the results of those stages for them."""
        if not left:
            return chunks
        waiting = map(_Waiting, chunks, sharing.for_chunks())
        if left not in self._later or sharing.is_resumed:
            return waiting
        return self._until_slow(waiting, *self._later[left], clock)

    def _until_slow(
        self, waiting: Iterator[_Waiting], kind: WorkKind, mapping: ChunkMapping, clock: _StageClock
    ) -> Iterator[_Waiting | Output]:
        for each in waiting:
            started = clock.now()
            yield each
            if clock.now() - started > _SLOW_CHUNK_SECONDS:
                works = (Chunks(mapping, kind, [chunk], sharing) for chunk, sharing in waiting)
                yield from self._task.scheduler.results_of_all(works)


def _read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same chunks. A stage that gives just one has ended, and let go of its input, before the next starts."""
    ahead = deque(islice(chunks, 2))
    while ahead:
        yield ahead.popleft()
    yield from chunks
