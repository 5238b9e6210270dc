"""Records that are spread over the ranks."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, Literal, ParamSpec, SupportsIndex, TypeVar, overload

from mapred.errors import UsageError, brief
from mapred.execution.checkpointer import Described
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.io import output
from mapred.operators import actions, sort
from mapred.operators.rebalance import rebalance
from mapred.operators.reduce import reduce, result_type
from mapred.udf.functions import Function, Mapper, Reducer
from mapred.udf.mapper import MapperRunner

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")
R = TypeVar("R")
P = ParamSpec("P")


class Dataset(Described, Generic[T]):
    """Records of type T. Every rank must call the same methods in the same order."""

    def __init__(self, job: Job, pipeline: Pipeline) -> None:
        self._job, self._pipeline = job, pipeline
        self._number = job.checkpointer.number_dataset()

    def map(self, mapper: Mapper[T, U, P], /, *args: P.args, **side_inputs: P.kwargs) -> Dataset[U]:
        """Lazy: each record or batch through a mapper, with a snapshot of these side inputs."""
        _require_function(mapper, Mapper, args)
        mapper.require(self._pipeline.datatype, self._pipeline.producer)
        stage = MapperRunner(self._job.task, mapper, mapper.bind(side_inputs), self._pipeline.datatype)
        self._job.checkpointer.note_values(stage.name, {"the dataset": self._number, **_labelled(side_inputs)})
        producer = f"{mapper.signature.name} yields"
        return Dataset(self._job, self._pipeline.then(stage, mapper.types.gives.datatype, producer))

    def reduce(
        self: Dataset[tuple[K, V]], reducer: Reducer[K, V, R, P], /, *args: P.args, **side_inputs: P.kwargs
    ) -> Dataset[tuple[K, R]]:
        """Each key with the reducer's result for its values."""
        job = self._job
        _require_function(reducer, Reducer, args)
        name, datatype = reducer.signature.name, result_type(reducer)
        with job.call(f"reduce({name})"):
            reducer.require(self._pipeline.datatype, self._pipeline.producer)
            function = reducer.bind(side_inputs)
            given = {"the dataset": self, "the definition": reducer, **_labelled(side_inputs)}
            job.checkpointer.note_values(name, given)
            store = job.checkpointer.reduce(name, datatype, lambda: reduce(job, self._pipeline, reducer, function))
        return Dataset(job, Pipeline.of(datatype, store, f"{name} gives"))

    @overload
    def join(
        self: Dataset[tuple[K, V]], other: Dataset[tuple[K, W]], /, *, how: Literal["inner"] = ...
    ) -> Dataset[tuple[K, tuple[V, W]]]: ...
    @overload
    def join(
        self: Dataset[tuple[K, V]], other: Dataset[tuple[K, W]], /, *, how: Literal["left"]
    ) -> Dataset[tuple[K, tuple[V, W | None]]]: ...
    @overload
    def join(
        self: Dataset[tuple[K, V]], other: Dataset[tuple[K, W]], /, *, how: Literal["left"], default: W
    ) -> Dataset[tuple[K, tuple[V, W]]]: ...
    def join(self, other: Dataset[Any], /, *, how: str = "inner", default: Any = None) -> Dataset[Any]:
        """Each pair here with each one of the same key there. A left join keeps the rest, with `default`."""
        from mapred.operators.join import join

        with self._deriving("join", {"the right side": other, "the kind": how, "the default": default}):
            return Dataset(self._job, join(self._job, self._pipeline, self._pipeline_of(other, "join"), how, default))

    def union(self, other: Dataset[T], /) -> Dataset[T]:
        """Lazy: the records of both."""
        pipeline = self._pipeline.union(self._pipeline_of(other, "union"))
        self._job.checkpointer.note_values("union", {"a side": (self._number, other._number)})
        return Dataset(self._job, pipeline)

    def rebalance(self) -> Dataset[T]:
        """The same records in the same order, with an equal number on each rank."""
        job, pipeline = self._job, self._pipeline
        with self._deriving("rebalance", {}):
            store = rebalance(job, pipeline.datatype, pipeline.stored(job, "rebalance"))
        return Dataset(job, Pipeline.of(pipeline.datatype, store, pipeline.producer))

    def sort(self, *, key: Callable[[T], Any] | None = None, reverse: bool = False) -> Dataset[T]:
        """The records in one order across all ranks, from rank 0 up. Ties come in any order."""
        job, pipeline = self._job, self._pipeline
        with self._deriving("sort", {"the key": key, "the direction": reverse}):
            store = sort.sort(job, pipeline, sort.order_by(pipeline.datatype, key, reverse))
        return Dataset(job, Pipeline.of(pipeline.datatype, store, pipeline.producer))

    def cache(self) -> Dataset[T]:
        """Work the records out now and keep them, so that later uses do not read and map them again."""
        with self._deriving("cache", {}):
            self._pipeline = self._pipeline.cached(self._job)
        return self

    def write(self, path: str | os.PathLike[str], /) -> None:
        """Write a file in the format of its suffix or, if the path ends in /, a folder with a part for each rank."""
        self._write(os.fspath(path))

    def _write(self, path: str | None) -> None:
        job, pipeline = self._job, self._pipeline
        with self._deriving("write", {}):
            job.comm.agree(repr(path))
            if job.settings.dry_run:
                actions.count(job, pipeline)
                return
            job.comm.broadcast(lambda: _check_target(job, path))
            output.write(job.comm, job.memory, pipeline.datatype, pipeline.columns(job, "write"), path)
            if path is not None:
                job.own_files.written.add(os.path.realpath(path))
                job.checkpointer.note_output(path)

    def count(self) -> int:
        with self._job.call("count"):
            return actions.count(self._job, self._pipeline)

    def sum(self) -> T:
        """The sum of numbers, of arrays element by element, or of records field by field."""
        with self._job.call("sum"):
            result: T = actions.total(self._job, self._pipeline)
        return result

    def take(self, n: SupportsIndex, /) -> list[T]:
        """The first n records, on every rank."""
        with self._job.call(f"take({n})"):
            return actions.take(self._job, self._pipeline, require_count(n, "take"))

    def top(self, n: SupportsIndex, /, *, key: Callable[[T], Any] | None = None) -> list[T]:
        """The n largest records, from the largest down, on every rank."""
        with self._job.call(f"top({n})"):
            order = sort.order_by(self._pipeline.datatype, key, reverse=True)
            return actions.top(self._job, self._pipeline, require_count(n, "top"), order)

    def collect(self) -> list[T]:
        """All the records, on every rank."""
        with self._job.call("collect"):
            return actions.collect(self._job, self._pipeline)

    def collect_local(self) -> list[T]:
        """This rank's records."""
        pipeline = self._pipeline
        with self._job.call("collect_local"):
            return [
                record
                for column in pipeline.columns(self._job, "collect")
                for record in pipeline.datatype.decode(column)
            ]

    @contextmanager
    def _deriving(self, method: str, arguments: Mapping[str, object]) -> Iterator[None]:
        """Run a collective method whose result later steps may use, so that a checkpoint must know what went in."""
        with self._job.call(method):
            self._job.checkpointer.note_values(method, {"the dataset": self, **arguments})
            with self._job.checkpointer.watching():
                yield

    def _description(self) -> object:
        """Which dataset this is, and the mappers that have yet to run for it."""
        stages = dict.fromkeys(stage for branch in self._pipeline.branches for stage in branch.stages)
        return self._number, [stage.mapper for stage in stages if isinstance(stage, MapperRunner)]

    def _pipeline_of(self, other: Dataset[Any], method: str) -> Pipeline:
        if not isinstance(other, Dataset) or other._job is not self._job:
            raise UsageError(f"{method} needs a Dataset of the same Context, not {brief(other)}")
        return other._pipeline

    def __deepcopy__(self, memo: object) -> Dataset[T]:
        raise TypeError("a Dataset is spread over the ranks; collect() it, or join with it")

    def __repr__(self) -> str:
        return f"<Dataset[{self._pipeline.datatype.name}]>"


def _labelled(side_inputs: Mapping[str, object]) -> dict[str, object]:
    return {f"the side input {name}": side_inputs[name] for name in sorted(side_inputs)}


def _check_target(job: Job, path: str | None) -> None:
    output.check_target(path)
    if path is not None:
        job.own_files.require_unread(path)


def _require_function(function: object, kind: type[Function], positional: tuple[object, ...]) -> None:
    if not isinstance(function, kind):
        name = getattr(function, "__name__", brief(function))
        raise UsageError(f"{name} is not a {kind.__name__.lower()}; decorate it with @{kind.__name__.lower()}")
    if positional:
        raise function.signature.error("takes its side inputs by keyword only")


def require_count(n: SupportsIndex, method: str) -> int:
    if not isinstance(n, SupportsIndex) or not 0 <= operator.index(n) < 1 << 63:
        raise UsageError(f"{method} needs a whole number that is not negative, not {brief(n)}")
    return operator.index(n)
