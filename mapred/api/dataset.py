"""Records that are spread over the ranks."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from typing import Any, Generic, Literal, ParamSpec, SupportsIndex, TypeVar, overload

from mapred.errors import UsageError, brief
from mapred.execution.job import Job
from mapred.execution.pipeline import Flow
from mapred.io import output
from mapred.operators import actions
from mapred.operators import sort as ordering
from mapred.operators.reduce import reduce, result_type
from mapred.udf.functions import Function, Mapper, Reducer
from mapred.udf.mapper import MapStage

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")
R = TypeVar("R")
P = ParamSpec("P")


class Dataset(Generic[T]):
    """Records of type T. Every rank must call the same methods in the same order."""

    def __init__(self, job: Job, flow: Flow) -> None:
        self._job, self._flow = job, flow

    def map(self, mapper: Mapper[T, U, P], /, *args: P.args, **side_inputs: P.kwargs) -> Dataset[U]:
        """Lazy: each record or batch through a mapper, with a snapshot of these side inputs."""
        _require_function(mapper, Mapper, args)
        mapper.require(self._flow.codec, self._flow.source)
        stage, source = MapStage(mapper, mapper.bind(side_inputs)), f"{mapper.declared.name} yields"
        return Dataset(self._job, self._flow.then(stage, mapper.types.gives.codec, source))

    def reduce(
        self: Dataset[tuple[K, V]], reducer: Reducer[K, V, R, P], /, *args: P.args, **side_inputs: P.kwargs
    ) -> Dataset[tuple[K, R]]:
        """Each key with the reducer's result for its values."""
        job = self._job
        _require_function(reducer, Reducer, args)
        name, codec = reducer.declared.name, result_type(reducer)
        with job.call(f"reduce({name})"):
            reducer.require(self._flow.codec, self._flow.source)
            function = reducer.bind(side_inputs)
            if job.saving and not job.saving.inside:
                store = job.saving.reduce(name, codec, lambda: reduce(job, self._flow, reducer, function))
            else:
                store = reduce(job, self._flow, reducer, function)
        return Dataset(job, Flow.of(codec, store, f"{name} gives"))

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

        with self._job.call("join"):
            return Dataset(self._job, join(self._job, self._flow, self._flow_of(other, "join"), how, default))

    def union(self, other: Dataset[T], /) -> Dataset[T]:
        """Lazy: the records of both."""
        return Dataset(self._job, self._flow.beside(self._flow_of(other, "union")))

    def rebalance(self) -> Dataset[T]:
        """The same records in the same order, with an equal number on each rank."""
        job, flow = self._job, self._flow
        with job.call("rebalance"):
            store = ordering.rebalance(job, flow.codec, flow.stored(job, "rebalance"))
        return Dataset(job, Flow.of(flow.codec, store, flow.source))

    def sort(self, *, key: Callable[[T], Any] | None = None, reverse: bool = False) -> Dataset[T]:
        """The records in one order across all ranks, from rank 0 up. Ties come in any order."""
        job, flow = self._job, self._flow
        with job.call("sort"):
            store = ordering.sort(job, flow, ordering.order_by(flow.codec, key, reverse))
        return Dataset(job, Flow.of(flow.codec, store, flow.source))

    def cache(self) -> Dataset[T]:
        """Work the records out now and keep them, so that later uses do not read and map them again."""
        with self._job.call("cache"):
            self._flow = self._flow.cached(self._job)
        return self

    def write(self, path: str | os.PathLike[str], /) -> None:
        """Write a file in the format of its suffix or, if the path ends in /, a folder with a part for each rank."""
        self._write(os.fspath(path))

    def _write(self, path: str | None) -> None:
        job, flow = self._job, self._flow
        with job.call("write"):
            job.team.agree(repr(path))
            if job.settings.rehearsal:
                actions.count(job, flow)
                return
            job.team.from_root(lambda: output.check_target(path))
            output.write(job.team, job.memory, flow.codec, flow.columns(job, "write"), path)

    def count(self) -> int:
        with self._job.call("count"):
            return actions.count(self._job, self._flow)

    def sum(self) -> T:
        """The sum of numbers, of arrays element by element, or of records field by field."""
        with self._job.call("sum"):
            result: T = actions.total(self._job, self._flow)
        return result

    def take(self, n: SupportsIndex, /) -> list[T]:
        """The first n records, on every rank."""
        with self._job.call(f"take({n})"):
            return actions.take(self._job, self._flow, require_count(n, "take"))

    def top(self, n: SupportsIndex, /, *, key: Callable[[T], Any] | None = None) -> list[T]:
        """The n largest records, from the largest down, on every rank."""
        with self._job.call(f"top({n})"):
            order = ordering.order_by(self._flow.codec, key, reverse=True)
            return actions.top(self._job, self._flow, require_count(n, "top"), order)

    def collect(self) -> list[T]:
        """All the records, on every rank."""
        with self._job.call("collect"):
            return actions.collect(self._job, self._flow)

    def collect_local(self) -> list[T]:
        """This rank's records."""
        flow = self._flow
        with self._job.call("collect_local"):
            return [record for column in flow.columns(self._job, "collect") for record in flow.codec.decode(column)]

    def _flow_of(self, other: Dataset[Any], method: str) -> Flow:
        if not isinstance(other, Dataset) or other._job is not self._job:
            raise UsageError(f"{method} needs a Dataset of the same Context, not {brief(other)}")
        return other._flow

    def __deepcopy__(self, memo: object) -> Dataset[T]:
        raise TypeError("a Dataset is spread over the ranks; collect() it, or join with it")

    def __repr__(self) -> str:
        return f"<Dataset[{self._flow.codec.name}]>"


def _require_function(function: object, kind: type[Function], positional: tuple[object, ...]) -> None:
    if not isinstance(function, kind):
        name = getattr(function, "__name__", brief(function))
        raise UsageError(f"{name} is not a {kind.__name__.lower()}; decorate it with @{kind.__name__.lower()}")
    if positional:
        raise function.declared.refuse("takes its side inputs by keyword only")


def require_count(n: SupportsIndex, method: str) -> int:
    if not isinstance(n, SupportsIndex) or not 0 <= operator.index(n) < 1 << 63:
        raise UsageError(f"{method} needs a whole number that is not negative, not {brief(n)}")
    return operator.index(n)
