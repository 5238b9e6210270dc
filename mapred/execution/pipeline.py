"""Lazy datasets: where records come from, and the stages that they pass through on the same rank."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain, groupby
from typing import TypeAlias, TypeVar

from mapred.columns.chunk import Chunk
from mapred.columns.column import Column
from mapred.compiler.job_compiler import is_traced
from mapred.errors import UsageError
from mapred.execution.chain import Stage, closures_of
from mapred.execution.job import Job, Moves
from mapred.execution.resuming import with_saved_work
from mapred.execution.saved_work import Aggregate
from mapred.execution.scan import Branch, LocalInput, SplitInput, scan
from mapred.io.pushdown import READ_ALL, Pushdown
from mapred.io.source import Source
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.udf.closure import bind_alike
from mapred.udf.stage_node import USES_ALL, Consumer

T = TypeVar("T")
Input: TypeAlias = LocalInput | SplitInput
Part: TypeAlias = "Input | Pipeline"


class StageFactory(ABC):
    """Makes a stage for each pass, so that no pass sees the state that another has left."""

    is_filter = False

    @abstractmethod
    def open(self) -> Stage: ...

    @property
    def function_name(self) -> str:
        """The name of the user's function that it calls, if any."""
        return ""

    @property
    @abstractmethod
    def signature(self) -> str:
        """What decides its results, apart from the user's function."""


class EngineStage(StageFactory):
    """A stage that is a function of the engine's. If it `is_local`, that keeps something on its rank.

    Checkpoints know the stage by the qualified name of that function.
    """

    def __init__(self, results: Callable[[Chunk], Iterator[Chunk]], *, is_local: bool = False) -> None:
        self._stage = Stage(lambda chunk, _: results(chunk), is_local=is_local)
        self._name = results.__qualname__

    @property
    def signature(self) -> str:
        return self._name

    def open(self) -> Stage:
        return self._stage


class Pipeline:
    """The records of some parts, one after the other, passed through a stage if there is one.

    A derived pipeline has this one as a part, and so reads its stored records once it is cached.
    """

    def __init__(
        self,
        datatype: DataType,
        parts: tuple[Part, ...],
        producer: str = "the dataset holds",
        stage: StageFactory | None = None,
    ) -> None:
        self.datatype = datatype
        self.producer = producer
        """How a message introduces the type, as in "words yields"."""
        self._parts = parts
        self._stage = stage

    @staticmethod
    def of(datatype: DataType, store: Store, producer: str = "the dataset holds", pinned: str = "") -> Pipeline:
        """Make a pipeline of stored records. `pinned` says why they must stay on their rank, if they must."""
        return Pipeline(datatype, (LocalInput(store, store.nbytes, pinned),), producer)

    def then(self, stage: StageFactory, datatype: DataType, producer: str) -> Pipeline:
        """Derive the pipeline that passes these records through a stage, whose results are of this type."""
        return Pipeline(datatype, (self,), producer, stage)

    def union(self, other: Pipeline) -> Pipeline:
        """Derive the pipeline with the records of both, as this pipeline's type."""
        wanted = self.datatype
        given = other.datatype
        if not wanted.compatible(given):
            remedy = wanted.remedy_for(given, "convert one with map(f, T)")
            raise UsageError(f"a union needs records of one type, not {wanted.name} and {given.name}{remedy}")

        def cast(chunk: Chunk) -> Iterator[Chunk]:
            yield Chunk(wanted.cast(given, chunk.column), chunk.origin)

        if given != wanted:
            other = other.then(EngineStage(cast), wanted, producer="")
        return Pipeline(wanted, (self, other), self.producer)

    @property
    def store(self) -> Store | None:
        """The records, if they are simply stored."""
        if self._stage is not None or len(self._parts) != 1:
            return None
        return _store_of(self._parts[0])

    @property
    def plain_source(self) -> Source | None:
        """The source, if the pipeline does no more than give all its records. A pass then has no side effects."""
        first, *others = self._parts
        if self._stage is not None or others:
            return None
        if not isinstance(first, SplitInput) or first.on_bad_record:
            return None
        return first.source

    @property
    def pinned(self) -> str:
        """Why the work on some of its records must stay on their rank, if it must."""
        return _first_pin(self._inputs())

    def input_bytes(self, job: Job) -> int:
        """Estimate this rank's share of what the stages start from. Nothing is read for that."""
        nbytes = 0
        for input in self._inputs():
            if isinstance(input, LocalInput):
                nbytes += input.nbytes
            else:
                nbytes += input.source.share_bytes(job.comm)
        return nbytes

    @property
    def is_filtered(self) -> bool:
        """Whether each of its inputs passes through a `filter`."""
        return all(any(filters) for _, filters in self._paths(lambda stage: stage.is_filter))

    def recorded(self, job: Job, action: str) -> AbstractContextManager[object]:
        """Collective: give a block in which an action runs this pipeline. It is recorded, unless it has no work."""
        inputs, names_by_input = zip(*self._paths(lambda stage: stage.function_name), strict=True)
        names = [name for of_input in names_by_input for name in of_input if name]
        if names:
            return job.map_pass(f"{action} after {names[-1]}", _first_pin(inputs))
        if action == "write" or any(isinstance(input, SplitInput) for input in inputs):
            return job.map_pass(action, _first_pin(inputs))
        return nullcontext()

    def pending_stages(self) -> list[StageFactory]:
        """Give the stages that a pass would run, each once, in the order in which it would first come to them."""
        stages = (stage for _, path in self._paths(lambda stage: stage) for stage in path)
        return list(dict.fromkeys(stages))

    def cache(self, job: Job) -> None:
        """Collective: work the records out and store them, for this pipeline and all that are derived from it."""
        self._parts = self.cached(job)._parts
        self._stage = None

    def cached(self, job: Job) -> Pipeline:
        """Collective: give a pipeline of the same records, worked out and stored."""
        if self.store is not None:
            return self
        store = Store(job.memory)
        with self.recorded(job, "cache"):
            # What is stored already is shared and not copied, so a dataset that grows by union costs only its new rows.
            for earlier, branches in groupby(self._branches(), _stored_rows):
                if earlier is None:
                    store.extend_joined(chain(*self._scan(job, list(branches), "cache", job.moves())))
                else:
                    job.checkpointer.note_read(earlier)
                    for _ in branches:  # A union may have the same store several times in a row.
                        store.share(earlier)
        return Pipeline.of(self.datatype, store, self.producer, self.pinned)

    def stored(self, job: Job, task: str) -> Store:
        """Collective: give this rank's records in a store, at no cost if they are already stored."""
        columns = self.columns(job, task)
        if self.store is not None:
            return self.store
        return Store(job.memory, columns)

    def columns(
        self,
        job: Job,
        task: str,
        moves: Moves | None = None,
        aggregate: Aggregate | None = None,
        consumer: Consumer = USES_ALL,
    ) -> Iterator[Column]:
        """Collective: give this rank's records, in order. By default, what `moves` is up to the job's balancer.

        Unless that is "due calls" or "nothing", all ranks must read to the end before the next collective.
        If the records go into an `aggregate`, that may be given saved states in the place of some.
        The fields that the `consumer` does not use may hold anything.
        """
        by_input = self._scan(job, self._branches(), task, moves or job.moves(), aggregate=aggregate, consumer=consumer)
        return chain(*by_input)

    def columns_by_input(self, job: Job, task: str) -> list[Iterator[Column]]:
        """Collective: do as `columns`, with the sides of a union apart. They must be read in order."""
        return self._scan(job, self._branches(), task, job.moves())

    def _scan(
        self,
        job: Job,
        branches: list[Branch],
        task: str,
        moves: Moves,
        aggregate: Aggregate | None = None,
        consumer: Consumer = USES_ALL,
    ) -> list[Iterator[Column]]:
        """Collective: start a pass over these branches, and give this rank's records of each."""
        branches = [_prepared(job, branch, consumer) for branch in branches]
        job.rejects.start()
        job.before_work()
        unsaved = with_saved_work(job, branches, task, moves, self._signature, aggregate)
        return scan(job, unsaved, task, moves, may_end_early=consumer.may_end_early)

    def _signature(self) -> str:
        """Describe what decides the pipeline's results, apart from its inputs and the user's functions."""
        signatures = [of_input for _, of_input in self._paths(lambda stage: stage.signature)]
        return ascii([self.datatype.name, *signatures])

    def _branches(self) -> list[Branch]:
        """Give each input, with its stages opened for one pass."""
        branches = [Branch(input, stages) for input, stages in self._paths(lambda stage: stage.open())]
        bind_alike([closure for branch in branches for closure in closures_of(branch.stages)])
        return branches

    def _inputs(self) -> Iterator[Input]:
        return (input for input, _ in self._paths(lambda stage: None))

    def _paths(self, change: Callable[[StageFactory], T]) -> Iterator[tuple[Input, tuple[T, ...]]]:
        """Give each input, with `change(stage)` for each stage that its records pass through, in order.

        The inputs of a union share what `change` gives for the stages that follow the union.
        """
        pending: list[tuple[Part, tuple[T, ...]]] = [(self, ())]  # Recursion would limit the number of stages.
        while pending:
            part, stages = pending.pop()
            if not isinstance(part, Pipeline):
                yield part, stages
                continue
            if part._stage is not None:
                stages = change(part._stage), *stages
            pending += [(inner, stages) for inner in reversed(part._parts)]


def _first_pin(inputs: Iterable[Input]) -> str:
    """Give the reason of the first input that is pinned to its rank, or "" if none is."""
    return next((input.pinned for input in inputs if input.pinned), "")


def _store_of(part: Part) -> Store | None:
    if isinstance(part, LocalInput) and isinstance(part.columns, Store):
        return part.columns
    return None


def _stored_rows(branch: Branch) -> Store | None:
    """Give a branch's records, if they are simply stored."""
    return None if branch.stages else _store_of(branch.input)


def _prepared(job: Job, branch: Branch, consumer: Consumer) -> Branch:
    """Collective: make a branch's input ready for a pass. A source learns what to leave out, and is cut into splits."""
    input = branch.input
    if isinstance(input, LocalInput):
        job.checkpointer.note_read(input.columns)
        return branch

    pushdown = _pushdown(job, input, branch.stages, consumer)
    source = input.source.scan(job.comm, pushdown)
    splits = source.prepare(job.comm, job.saver.splits_of(input.identity))
    if input.on_bad_record:
        job.unreported[input.source] = input.on_bad_record

    left_out: tuple[object, ...] = tuple(sorted(pushdown.unused))
    if pushdown.predicate and consumer.key_range:
        left_out += consumer.key_range
    return branch._replace(input=replace(input, source=source, splits=splits, left_out=left_out))


def _pushdown(job: Job, input: SplitInput, stages: Sequence[Stage], consumer: Consumer) -> Pushdown:
    """Work out which fields and rows of an input a pass need not read."""
    # A record that is set aside, sampled by `check` or seen in a debugger must be whole.
    needs_whole_records = job.task.rejects or job.settings.most_records is not None or is_traced()
    consumer_takes_all = not stages and consumer.uses == "records" and not consumer.key_range
    if needs_whole_records or consumer_takes_all or not input.source.takes_pushdown:
        return READ_ALL
    from mapred.pushdown.plan import pushdown_for

    return pushdown_for(input.datatype, [stage.node for stage in stages], consumer, job.history.skipped)
