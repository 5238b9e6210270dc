# pyright: reportOverlappingOverload=false
"""Records that are spread over the ranks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    overload,
)

from mapred.api.usage import (
    no_such_method,
    require_count,
    require_fraction,
    require_keywords,
    require_names,
    require_path,
    require_seed,
    require_weights,
    result_type,
)
from mapred.batch.batch import Batch
from mapred.errors import UsageError, brief, require_flag
from mapred.execution import stages
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.inspection.described import Described
from mapred.io.targets import Mode, Target
from mapred.operators import actions
from mapred.operators.reduce import PLACED, reduce
from mapred.operators.write import write
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.types.records import pair_of
from mapred.types.scalars import TRUTH
from mapred.udf.callables import name_of, runner_for
from mapred.udf.fit import require_one_argument
from mapred.udf.functions import Mapper, Reducer
from mapred.udf.mapper import MapperRunner
from mapred.udf.signatures import Call

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from mapred.api.forms import (
        R1,
        R2,
        R3,
        R4,
        R5,
        R6,
        R7,
        R8,
        V1,
        V2,
        V3,
        V4,
        V5,
        V6,
        V7,
        V8,
        Finished,
        ManyKeys,
        MapperOf,
        OfBatch,
        OfField,
        PastEight,
        PerKey,
    )
    from mapred.udf.each import Each

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")
R = TypeVar("R")
P = ParamSpec("P")
K_co = TypeVar("K_co", covariant=True)
W_co = TypeVar("W_co", covariant=True)


class Dataset(Described, Generic[T]):
    """Records of type T, spread over the ranks. A `Context` makes the first, and each method derives another.

    Every rank must call the same methods in the same order. A method that is called lazy only describes its result,
    which is worked out anew for each step that uses it. The others run at the call.

    Example:
        lines = ctx.read("books/", str)
        lengths = lines.map(lambda line: (len(line), 1), tuple[int, int])
        lengths.reduce(reducers.sum).write("lengths.csv")
    """

    def __init__(self, job: Job, pipeline: Pipeline) -> None:
        self._job = job
        self._pipeline = pipeline
        self._number = job.checkpointer.number_dataset()

    @overload
    def map(self, f: MapperOf[T, P, Iterator[Batch[U]]], /, *args: P.args, **side_inputs: P.kwargs) -> Dataset[U]: ...
    @overload
    def map(self, f: MapperOf[T, P, Batch[U]], /, *args: P.args, **side_inputs: P.kwargs) -> Dataset[U]: ...
    @overload
    def map(self, f: MapperOf[T, P, Iterator[U]], /, *args: P.args, **side_inputs: P.kwargs) -> Dataset[U]: ...
    @overload
    def map(self, f: MapperOf[T, P, U], /, *args: P.args, **side_inputs: P.kwargs) -> Dataset[U]: ...
    @overload
    def map(self, f: Mapper[Callable[[T], U]], /) -> Dataset[U]: ...  # mypy words its error after this one.
    @overload
    def map(self, f: Callable[[T], U], t: TypeForm[U], /) -> Dataset[U]: ...
    def map(self, f: Any, /, *args: Any, **side_inputs: Any) -> Dataset[Any]:
        """Lazy: replace each record with what a function gives for it.

        Args:
            f: a `@mapper`, or any function of one record followed by the type of its result.
            side_inputs: the values of the mapper's keyword-only parameters. They are copied now, unless borrowed.

        Example:
            lines.map(words, stop_words={"a", "the"})
            lines.map(len, int)
        """
        pipeline = self._pipeline
        takes_side_inputs = isinstance(f, Mapper) and f.signature.keywords
        if len(args) == 1 and not side_inputs and not takes_side_inputs:
            runner = self._runner("map", f, result_type("map", args[0]))
        elif isinstance(f, Mapper):
            require_keywords(f, args)
            copied = f.snapshot(side_inputs)
            call = Call(pipeline.datatype, pipeline.producer, f.bind(copied))
            types = f.types_in(call)
            runner = MapperRunner(self._job.task, f.signature.name, call.function, types, pipeline.datatype, copied)
        else:
            raise UsageError(
                f"{name_of(f)} is not a mapper; give its result's type after it, as in map(f, int), "
                "or else use @mapper, which also allows side inputs and any number of results"
            )
        return self._then_call(stages.Map, f, runner, side_inputs)

    @overload
    def filter(self, f: OfBatch[T, bool], /) -> Dataset[T]: ...
    @overload
    def filter(self, f: Callable[[T], object], /) -> Dataset[T]: ...
    def filter(self, f: Callable[..., Any], /) -> Dataset[T]:
        """Lazy: keep the records for which `f(record)` is true.

        Example:
            large = sales.filter(lambda sale: sale.units > 10)
        """
        return self._then_call(stages.Filter, f, self._runner("filter", f, TRUTH))

    @overload
    def key_by(self, f: OfBatch[T, K], t: TypeForm[K], /) -> Dataset[tuple[K, T]]: ...
    @overload
    def key_by(self, f: Callable[[T], K], t: TypeForm[K], /) -> Dataset[tuple[K, T]]: ...
    def key_by(self, f: Callable[..., Any], t: Any = None, /) -> Dataset[Any]:
        """Lazy: turn each record into the pair `(f(record), record)`, for a reduce or a join. `t` is the keys' type.

        Example:
            by_shop = sales.key_by(lambda sale: sale.shop, str)
        """
        return self._then_call(stages.KeyBy, f, self._runner("key_by", f, result_type("key_by", t, key=True)))

    def keys(self: Dataset[tuple[K, V]]) -> Dataset[K]:
        """Lazy: keep the key of each pair, as in `counts.keys()` for the words."""
        return self._then(stages.Half("keys", self._pipeline))

    def values(self: Dataset[tuple[K, V]]) -> Dataset[V]:
        """Lazy: keep the value of each pair, as in `counts.values().sum()`."""
        return self._then(stages.Half("values", self._pipeline))

    def distinct(self) -> Dataset[T]:
        """Keep one of each set of equal records. The records must be of a type that can be a key.

        Example:
            vocabulary = words.distinct()
        """
        from mapred.operators.distinct import distinct

        with self._deriving("distinct", {}):
            return Dataset(self._job, distinct(self._job, self._pipeline))

    @overload
    def reduce(
        self: Pairs[K, V], f: ManyKeys[K, V, P, R, None], /, *args: P.args, **side_inputs: P.kwargs
    ) -> Pairs[K, R]: ...
    @overload
    def reduce(
        self: Pairs[K, V], f: PerKey[K, V, P, Iterator[R], None], /, *args: P.args, **side_inputs: P.kwargs
    ) -> Pairs[K, R]: ...
    @overload
    def reduce(
        self: Pairs[K, V], f: PerKey[K, V, P, R, None], /, *args: P.args, **side_inputs: P.kwargs
    ) -> Pairs[K, R]: ...
    @overload
    def reduce(
        self: Pairs[K, V],
        f: Finished[K, V, P, U, Callable[[Batch[U]], Batch[R]]],
        /,
        *args: P.args,
        **side_inputs: P.kwargs,
    ) -> Pairs[K, R]: ...
    @overload
    def reduce(
        self: Pairs[K, V], f: Finished[K, V, P, U, Callable[[U], R]], /, *args: P.args, **side_inputs: P.kwargs
    ) -> Pairs[K, R]: ...
    @overload
    def reduce(self: JoinSide[K, tuple[V1]], f: Each[tuple[OfField[V1, R1]]], /) -> Pairs[K, tuple[R1]]: ...
    @overload
    def reduce(
        self: JoinSide[K, tuple[V1, V2]], f: Each[tuple[OfField[V1, R1], OfField[V2, R2]]], /
    ) -> Pairs[K, tuple[R1, R2]]: ...
    @overload
    def reduce(
        self: JoinSide[K, tuple[V1, V2, V3]], f: Each[tuple[OfField[V1, R1], OfField[V2, R2], OfField[V3, R3]]], /
    ) -> Pairs[K, tuple[R1, R2, R3]]: ...
    @overload
    def reduce(
        self: JoinSide[K, tuple[V1, V2, V3, V4]],
        f: Each[tuple[OfField[V1, R1], OfField[V2, R2], OfField[V3, R3], OfField[V4, R4]]],
        /,
    ) -> Pairs[K, tuple[R1, R2, R3, R4]]: ...
    @overload
    def reduce(
        self: JoinSide[K, tuple[V1, V2, V3, V4, V5]],
        f: Each[tuple[OfField[V1, R1], OfField[V2, R2], OfField[V3, R3], OfField[V4, R4], OfField[V5, R5]]],
        /,
    ) -> Pairs[K, tuple[R1, R2, R3, R4, R5]]: ...
    @overload
    def reduce(
        self: JoinSide[K, tuple[V1, V2, V3, V4, V5, V6]],
        f: Each[
            tuple[OfField[V1, R1], OfField[V2, R2], OfField[V3, R3], OfField[V4, R4], OfField[V5, R5], OfField[V6, R6]]
        ],
        /,
    ) -> Pairs[K, tuple[R1, R2, R3, R4, R5, R6]]: ...
    @overload
    def reduce(
        self: JoinSide[K, tuple[V1, V2, V3, V4, V5, V6, V7]],
        f: Each[
            tuple[
                OfField[V1, R1],
                OfField[V2, R2],
                OfField[V3, R3],
                OfField[V4, R4],
                OfField[V5, R5],
                OfField[V6, R6],
                OfField[V7, R7],
            ]
        ],
        /,
    ) -> Pairs[K, tuple[R1, R2, R3, R4, R5, R6, R7]]: ...
    @overload
    def reduce(
        self: JoinSide[K, tuple[V1, V2, V3, V4, V5, V6, V7, V8]],
        f: Each[
            tuple[
                OfField[V1, R1],
                OfField[V2, R2],
                OfField[V3, R3],
                OfField[V4, R4],
                OfField[V5, R5],
                OfField[V6, R6],
                OfField[V7, R7],
                OfField[V8, R8],
            ]
        ],
        /,
    ) -> Pairs[K, tuple[R1, R2, R3, R4, R5, R6, R7, R8]]: ...
    @overload
    def reduce(self: JoinSide[K, tuple[Any, ...]], f: Each[PastEight], /) -> Pairs[K, tuple[Any, ...]]: ...
    @overload  # mypy words its error after this one, as it has no ParamSpec.
    def reduce(self: Pairs[K, V], f: Reducer[Callable[[K, list[V]], R], None], /) -> Pairs[K, R]: ...
    def reduce(self, reducer: Any, /, *args: Any, **side_inputs: Any) -> Dataset[Any]:
        """Group pairs by key, and pair each key with what the reducer gives for its values.

        Args:
            reducer: a `@reducer`, or one of `mapred.reducers`.
            side_inputs: the values of its keyword-only parameters. They are copied now, unless borrowed.

        Example:
            counts = words.map(lambda word: (word, 1), tuple[str, int]).reduce(reducers.sum)
        """
        from mapred.operators.distinct import distinct

        job = self._job
        pipeline = self._pipeline
        if not isinstance(reducer, Reducer):
            raise UsageError(
                f"{name_of(reducer)} is not a reducer; decorate a function of a key and a list of its values with "
                "@reducer, or use one of mapred.reducers, as in reducers.sum or reducers.quantile(0.5)"
            )
        require_keywords(reducer, args)
        name = reducer.signature.name
        with self._call(f"reduce({name})"):
            job.require_one_hash(name, [*reducer.definition, *side_inputs.values()])
            copied = reducer.snapshot(side_inputs)
            bound = reducer.bound(Call(pipeline.datatype, pipeline.producer, reducer.bind(copied)))
            bound = bound._replace(borrowed=copied.borrowed)
            given = {"the dataset": self, "the definition": reducer, **_labelled(side_inputs)}
            job.checkpointer.note_values(name, given)
            datatype = pair_of(bound.types.key, bound.result)

            def run() -> Store:
                pairs = pipeline
                if bound.options.distinct:
                    pairs = distinct(job, pipeline, f"{name}: distinct")
                return reduce(job, pairs, bound)

            store = job.checkpointer.reduce(name, datatype, run)
        pinned = PLACED if bound.options.partition else ""
        return Dataset(job, Pipeline.of(datatype, store, f"{name} gives", pinned))

    @overload
    def join(
        self: Pairs[K, V], other: JoinSide[K | None, W], /, *, how: Literal["inner"] = ..., nulls_match: bool = ...
    ) -> Pairs[K, tuple[V, W]]: ...
    @overload
    def join(
        self: Pairs[K, V], other: JoinSide[K | None, W], /, *, how: Literal["left"], nulls_match: bool = ...
    ) -> Pairs[K, tuple[V, W | None]]: ...
    @overload
    def join(
        self: Pairs[K, V],
        other: Pairs[K, W] | Pairs[K | None, W],
        /,
        *,
        how: Literal["left"],
        default: W,
        nulls_match: bool = ...,
    ) -> Pairs[K, tuple[V, W]]: ...
    @overload
    def join(
        self: Pairs[K | None, V], other: Pairs[K, W], /, *, how: Literal["left"], default: W, nulls_match: bool = ...
    ) -> Pairs[K | None, tuple[V, W]]: ...
    @overload
    def join(
        self: Pairs[K, V], other: JoinSide[K, W], /, *, how: Literal["outer"], nulls_match: bool = ...
    ) -> Pairs[K, tuple[V | None, W | None]]: ...
    @overload
    def join(
        self: Pairs[K, V], other: JoinSide[K | None, W], /, *, how: Literal["outer"], nulls_match: bool = ...
    ) -> Pairs[K | None, tuple[V | None, W | None]]: ...
    @overload
    def join(
        self: Pairs[K, V], other: JoinSide[K | None, W], /, *, how: Literal["semi", "anti"], nulls_match: bool = ...
    ) -> Pairs[K, V]: ...
    def join(self, other: Any, /, *, how: str = "inner", default: Any = None, nulls_match: bool = True) -> Dataset[Any]:
        """Give `(key, (value, other_value))` for each two pairs, one from each dataset, whose keys are equal.

        Args:
            how: "left" also keeps this dataset's unmatched pairs, and "outer" those of both. "semi" gives just this
                dataset's pairs that have a match, and "anti" those that have none.
            default: what stands for the missing value in a left join.
            nulls_match: if False, a key that is or holds None matches nothing, as in SQL.

        Example:
            orders_by_customer.join(names_by_customer, how="left", default="unknown")
        """
        from mapred.operators.join.step import join

        nulls_match = require_flag("nulls_match", nulls_match)
        arguments = {"the right side": other, "the kind": how, "the default": default}
        if not nulls_match:  # Older checkpoints lack the option, so its default is not recorded.
            arguments["nulls_match"] = nulls_match
        with self._deriving("join", arguments):
            right = self._pipeline_of(other, "join")
            joined = join(self._job, self._pipeline, right, how=how, default=default, nulls_match=nulls_match)
            return Dataset(self._job, joined)

    @overload
    def cogroup(self: Pairs[K, V], other: JoinSide[K, W], /) -> Pairs[K, tuple[list[V], list[W]]]: ...
    @overload
    def cogroup(self: Pairs[K, V], other: JoinSide[K | None, W], /) -> Pairs[K | None, tuple[list[V], list[W]]]: ...
    def cogroup(self, other: Any, /) -> Dataset[Any]:
        """Give `(key, (values, other_values))` for each key of either dataset. One of the two lists may be empty.

        Example:
            orders_by_customer.cogroup(refunds_by_customer)
        """
        from mapred.operators.cogroup import cogroup

        with self._deriving("cogroup", {"the right side": other}):
            return Dataset(self._job, cogroup(self._job, self._pipeline, self._pipeline_of(other, "cogroup")))

    def union(self, other: Dataset[T], /) -> Dataset[T]:
        """Lazy: give the records of this dataset and of another of the same type, with any duplicates.

        Example:
            sales = online.union(in_shops)
        """
        pipeline = self._pipeline.union(self._pipeline_of(other, "union"))
        self._job.checkpointer.note_values("union", {"a side": (self._number, other._number)})
        return Dataset(self._job, pipeline)

    def rebalance(self) -> Dataset[T]:
        """Move the records so that each rank has as many, in the order that they have.

        Example:
            mine = matches.rebalance().collect_local()
        """
        from mapred.operators.rebalance import rebalance

        job = self._job
        pipeline = self._pipeline
        with self._deriving("rebalance", {}), pipeline.recorded(job, "rebalance"):
            store = rebalance(job, pipeline.datatype, [pipeline.stored(job, "rebalance")])
        return Dataset(job, Pipeline.of(pipeline.datatype, store, pipeline.producer))

    def sort(self, *, key: Callable[[T], Any] | None = None, reverse: bool = False) -> Dataset[T]:
        """Put the records in one order across all ranks, from rank 0 up. Ties come in any order.

        Args:
            key: gives what a record is compared by, as for `sorted`. By default, that is the record itself.
            reverse: the largest come first.

        Example:
            counts.sort(key=lambda pair: pair[1], reverse=True)
        """
        from mapred.operators.sort import sort

        job = self._job
        pipeline = self._pipeline
        reverse = require_flag("reverse", reverse)
        require_one_argument(key, "sort", pipeline.datatype)
        job.require_one_hash("the key of sort", [key])
        with self._deriving("sort", {"the key": key, "the direction": reverse}):
            store = sort(job, pipeline, key, reverse=reverse)
        return Dataset(job, Pipeline.of(pipeline.datatype, store, pipeline.producer))

    def enumerate(self) -> Dataset[tuple[int, T]]:
        """Pair each record with its position, counted from 0 across all ranks.

        Example:
            numbered_lines = ctx.read("book.txt", str).enumerate()
        """
        from mapred.operators import positions

        with self._deriving("enumerate", {}):
            return Dataset(self._job, positions.enumerated(self._job, self._pipeline))

    def sample(self, fraction: float, /, *, seed: int) -> Dataset[T]:
        """Keep each record with the probability `fraction`, in the order that they have.

        The choice depends only on the seed and on each record's position.

        Example:
            few = documents.sample(0.01, seed=1)
        """
        from mapred.operators import positions

        fraction = require_fraction(fraction)
        seed = require_seed(seed)
        with self._deriving("sample", {"the fraction": fraction, "the seed": seed}):
            self._job.comm.agree(f"sample({fraction}, seed={seed})")
            return Dataset(self._job, positions.sample(self._job, self._pipeline, fraction, seed))

    def split(self, weights: Iterable[float], /, *, seed: int) -> list[Dataset[T]]:
        """Put each record in exactly one of several datasets, with probabilities in proportion to the weights.

        The choice depends only on the seed and on each record's position.

        Example:
            train, test = rows.split([0.8, 0.2], seed=1)
        """
        from mapred.operators import positions

        weights = require_weights(weights)
        seed = require_seed(seed)
        with self._deriving("split", {"the weights": weights, "the seed": seed}):
            self._job.comm.agree(f"split({weights}, seed={seed})")
            return [Dataset(self._job, part) for part in positions.split(self._job, self._pipeline, weights, seed)]

    def shuffle(self, *, seed: int) -> Dataset[T]:
        """Put the records in a random order, which depends only on the seed and on the order that they have.

        Example:
            rows.shuffle(seed=1).write("shards.parquet/", rows_per_part=100_000)
        """
        from mapred.operators import positions

        seed = require_seed(seed)
        with self._deriving("shuffle", {"the seed": seed}):
            self._job.comm.agree(f"shuffle(seed={seed})")
            return Dataset(self._job, positions.shuffle(self._job, self._pipeline, seed))

    def cache(self) -> Dataset[T]:
        """Work the records out now and keep them, so that no later use reads and maps them again.

        That includes the lazy datasets that were derived from this one before. It gives this same dataset.

        Example:
            edges = ctx.read("graph.txt", tuple[int, int]).cache()
        """
        with self._deriving("cache", {}):
            self._pipeline.cache(self._job)
        return self

    def write(
        self,
        path: str | os.PathLike[str],
        /,
        *,
        partition_by: str | Sequence[str] = (),
        mode: Mode | None = None,
        rows_per_part: SupportsIndex | None = None,
    ) -> None:
        """Write a file in the format of its suffix or, if the path ends in /, a folder with a part for each rank.

        Args:
            partition_by: the fields that become `name=value` subfolders of a folder.
            mode: what becomes of a folder's earlier parts. By default they are replaced, but the write is refused if
                that would remove a partition that it has no rows for. "overwrite" removes such partitions,
                "overwrite_partitions" keeps them, and "append" removes nothing.
            rows_per_part: the rows in each part of a folder, but for the last part of each partition.

        Example:
            sales.write("sales.parquet/", partition_by="day", mode="overwrite_partitions")
        """
        fields = require_names("partition_by", partition_by)
        size = None
        if rows_per_part is not None:
            size = require_count(rows_per_part, "rows_per_part", least=1)
        self._write(Target(require_path("write", path), fields, mode, size))

    def _write(self, target: Target) -> None:
        with self._deriving("write", {}), self._pipeline.recorded(self._job, "write"):
            write(self._job, self._pipeline, target)

    def count(self) -> int:
        """Give the number of records, on every rank."""
        with self._action("count"):
            return actions.count(self._job, self._pipeline)

    def sum(self) -> T:
        """Add up the records, and give the sum on every rank. Arrays add element by element, and tuples field by field.

        Example:
            units, revenue = sales.map(lambda sale: (sale.units, sale.price), tuple[int, float]).sum()
        """
        with self._action("sum"):
            result: T = actions.total(self._job, self._pipeline)
        return result

    def take(self, n: SupportsIndex, /) -> list[T]:
        """Give a list of the first n records, on every rank."""
        with self._action(f"take({n})"):
            rows = actions.take(self._job, self._pipeline, require_count(n, "take"))
            return self._pipeline.datatype.decode(rows)

    def show(self, n: SupportsIndex = 10) -> None:
        """Print the first n records as a table. Every rank must call it, and rank 0 prints.

        Example:
            ctx.read("sales.parquet", Sale).show(3)
        """
        from mapred.report.rows import as_table, print_escaped

        with self._action(f"show({n})"):
            rows = actions.take(self._job, self._pipeline, require_count(n, "show"))
        if self._job.comm.rank == 0:
            self._job.progress.clear()
            print_escaped(as_table(self._pipeline.datatype, rows))

    def top(self, n: SupportsIndex, /, *, key: Callable[[T], Any] | None = None) -> list[T]:
        """Give a list of the n largest records, from the largest down, on every rank. `key` is as for `sort`.

        Example:
            commonest = counts.top(10, key=lambda pair: pair[1])
        """
        from mapred.operators.top import top

        require_one_argument(key, "top", self._pipeline.datatype)
        self._job.require_one_hash("the key of top", [key])
        with self._action(f"top({n})"):
            return top(self._job, self._pipeline, require_count(n, "top"), key)

    def collect(self) -> list[T]:
        """Give a list of all the records, on every rank. They must fit in one rank's memory."""
        with self._action("collect"):
            return self._pipeline.datatype.decode(actions.collect(self._job, self._pipeline))

    def to_batch(self, *, local: bool = False) -> Batch[T]:
        """Give all the records as one Batch on every rank or, with `local`, only each rank's own.

        Example:
            frame = polars.DataFrame(totals.to_batch())
        """
        method = "to_batch(local=True)" if require_flag("local", local) else "to_batch"
        with self._action(method):
            return Batch(self._pipeline.datatype, actions.collect(self._job, self._pipeline, local=local))

    def collect_local(self) -> list[T]:
        """Give a list of this rank's own records. Every rank must call it."""
        pipeline = self._pipeline
        with self._action("collect_local"):
            return [
                record
                for column in pipeline.columns(self._job, "collect")
                for record in pipeline.datatype.decode(column)
            ]

    def _runner(self, method: str, f: Callable[..., Any], gives: DataType) -> MapperRunner:
        return runner_for(self._job.task, method, f, self._pipeline.datatype, gives, self._pipeline.producer)

    def _then_call(
        self, kind: type[stages.UserStage], f: object, runner: MapperRunner, side_inputs: Mapping[str, object] = {}
    ) -> Dataset[Any]:
        """Derive the dataset that has one more lazy stage, which calls the user's function `f`."""
        self._job.require_one_hash(runner.name, [f, *side_inputs.values()])
        stage = kind(f, runner, self._job.uses.add(f))
        return self._then(stage, _labelled(side_inputs))

    def _then(self, stage: stages.LazyStage, arguments: Mapping[str, object] = {}) -> Dataset[Any]:
        """Derive the dataset that has one more lazy stage. A checkpoint records its `arguments`."""
        self._job.checkpointer.note_values(stage.name, {"the dataset": self._number, **arguments})
        producer = stage.producer or self._pipeline.producer
        return Dataset(self._job, self._pipeline.then(stage, stage.datatype, producer))

    @contextmanager
    def _call(self, method: str) -> Iterator[None]:
        """Run a collective method. Only the user's functions can call another meanwhile, and not on all ranks alike."""
        job = self._job
        if job.dataset_method:
            raise UsageError(
                f"a function that {job.dataset_method} runs called {method} on a dataset, which only the driver may "
                "do; call it beforehand and let the function use the result, or join the two datasets"
            )
        job.dataset_method = method
        try:
            with job.call(method):
                yield
        finally:
            job.dataset_method = ""

    @contextmanager
    def _action(self, method: str) -> Iterator[None]:
        """Run a collective method that gives the driver a value."""
        name, _, _arguments = method.partition("(")
        with self._call(method), self._pipeline.recorded(self._job, name):
            yield

    @contextmanager
    def _deriving(self, method: str, arguments: Mapping[str, object]) -> Iterator[None]:
        """Run a collective method whose result later steps may use, so that a checkpoint must know what went in."""
        with self._call(method):
            self._job.checkpointer.note_values(method, {"the dataset": self, **arguments})
            with self._job.checkpointer.watching():
                yield

    def _description(self) -> object:
        """Tell a checkpoint which dataset this is, and which stages have yet to run for it."""
        pending = self._pipeline.pending_stages()
        return self._number, [stage.definition for stage in pending if isinstance(stage, stages.LazyStage)]

    def _pipeline_of(self, other: Dataset[Any], method: str) -> Pipeline:
        if not isinstance(other, Dataset) or other._job is not self._job:
            raise UsageError(f"{method} needs a Dataset of the same Context, not {brief(other)}")
        return other._pipeline

    def __deepcopy__(self, memo: object) -> Dataset[T]:
        raise TypeError("a Dataset is spread over the ranks; collect() it, or join with it")

    if not TYPE_CHECKING:  # A type checker must not take these for features.

        def __iter__(self):
            raise TypeError("a Dataset is spread over the ranks; iterate over its collect() or collect_local()")

        def __getattr__(self, name):
            raise AttributeError(no_such_method(name), name=name, obj=self)

    def __repr__(self) -> str:
        return f"<Dataset[{self._pipeline.datatype.name}]>"


Pairs: TypeAlias = Dataset[tuple[K, V]]


class JoinSide(Protocol[K_co, W_co]):
    """A Dataset of pairs, to a type checker that should let its keys be of a narrower type, as int is to int | None."""

    def collect(self) -> Sequence[tuple[K_co, W_co]]: ...


def _labelled(side_inputs: Mapping[str, object]) -> dict[str, object]:
    """Key the side inputs by what a checkpoint calls them."""
    return {f"the side input {name}": side_inputs[name] for name in sorted(side_inputs)}
