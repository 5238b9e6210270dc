"""The operators that go by each record's position in its dataset: enumerate, sample, split and shuffle.

Each is a saved point. A restart on other ranks might otherwise find the records of a join in another order, and put one
in two parts of a split.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from mapred.columns.chunk import Chunk
from mapred.columns.column import Column, Ints, Primitive, Struct, array_of, fields_of
from mapred.columns.keys import ordered_keys
from mapred.execution.job import Job
from mapred.execution.pipeline import EngineStage, Pipeline
from mapred.operators.rebalance import rebalance
from mapred.operators.sort import Sorting, sorted_across_ranks
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.types.order import Order
from mapred.types.records import pair_of
from mapred.types.scalars import INT
from mapred.udf.stage_node import Consumer


class _Numbered(NamedTuple):
    """Some records, and the position of each in the whole dataset."""

    positions: Ints
    records: Column


def enumerated(job: Job, pipeline: Pipeline) -> Pipeline:
    """Collective: pair each record with its position."""
    datatype = pair_of(INT, pipeline.datatype)

    def paired(rows: _Numbered) -> Column:
        return Struct(Primitive(rows.positions), rows.records)

    store = _saved(job, pipeline, "enumerate", datatype, paired)
    return Pipeline.of(datatype, store, "enumerate gives", pipeline.pinned)


def sample(job: Job, pipeline: Pipeline, fraction: float, seed: int) -> Pipeline:
    """Collective: keep each record with this probability."""

    def kept(rows: _Numbered) -> Column:
        draws = _uniform(rows.positions, f"sample {seed}")
        return rows.records[np.flatnonzero(draws < fraction)]

    store = _saved(job, pipeline, "sample", pipeline.datatype, kept)
    return Pipeline.of(pipeline.datatype, store, pipeline.producer, pipeline.pinned)


def split(job: Job, pipeline: Pipeline, weights: Sequence[float], seed: int) -> list[Pipeline]:
    """Collective: put each record in one part, with probabilities in proportion to the weights."""
    running = np.cumsum(np.array(weights) / max(weights))
    ends = running / running[-1]  # Part i takes the random numbers from ends[i - 1] up to ends[i].

    def labelled(rows: _Numbered) -> Column:
        parts = np.searchsorted(ends, _uniform(rows.positions, f"split {seed}"), "right")
        return Struct(Primitive(parts), rows.records)

    datatype = pair_of(INT, pipeline.datatype)
    store = _saved(job, pipeline, "split", datatype, labelled)
    whole = Pipeline.of(datatype, store, pinned=pipeline.pinned)
    return [whole.then(_part(number), pipeline.datatype, pipeline.producer) for number in range(len(weights))]


def _part(number: int) -> EngineStage:
    """Give the stage that keeps the records of one part of a split, out of pairs of a part and a record."""

    def records_of_part(chunk: Chunk) -> Iterator[Chunk]:
        parts, records = fields_of(chunk.column)
        rows = np.flatnonzero(array_of(parts) == number)
        if len(rows):
            yield Chunk(records[rows])

    return EngineStage(records_of_part)


def shuffle(job: Job, pipeline: Pipeline, seed: int) -> Pipeline:
    """Collective: sort the records by random numbers, of which no two are equal."""

    def keyed(rows: _Numbered) -> Column:
        return Struct(Primitive(_random_words(rows.positions, f"shuffle {seed}")), rows.records)

    order = Order(lambda rows: ordered_keys(fields_of(rows)[0]), kept=lambda rows: fields_of(rows)[1])
    empty = keyed(_Numbered(np.arange(0), pipeline.datatype.empty()))

    def run() -> Store:
        with job.step("shuffle", "sample") as step:
            step.pinned = pipeline.pinned
            with step.phase("map"):
                store = Store(job.memory, map(keyed, _numbered(job, pipeline, "shuffle: map")))
            return sorted_across_ranks(job, step, store, Sorting(order, empty, may_drain=True))

    store = job.checkpointer.reduce("shuffle", pipeline.datatype, run)
    return Pipeline.of(pipeline.datatype, store, pipeline.producer)


def _saved(job: Job, pipeline: Pipeline, name: str, datatype: DataType, change: Callable[[_Numbered], Column]) -> Store:
    """Collective: store what `change` makes of the records, or take that from a checkpoint."""

    def run() -> Store:
        store = Store(job.memory)
        with pipeline.recorded(job, name):
            store.extend_joined(filter(len, map(change, _numbered(job, pipeline, name))))
        return store

    return job.checkpointer.reduce(name, datatype, run)


def _numbered(job: Job, pipeline: Pipeline, task: str) -> Iterator[_Numbered]:
    """Collective: give this rank's records with their positions, which rise from rank to rank."""
    count, columns = _counted(job, pipeline, task)
    start = int(job.comm.exscan(count))
    for column in columns():
        stop = start + len(column)
        yield _Numbered(np.arange(start, stop), column)
        start = stop


def _counted(job: Job, pipeline: Pipeline, task: str) -> tuple[int, Callable[[], Iterable[Column]]]:
    """Collective: count this rank's records. Give their number, and a function that gives them."""
    if pipeline.store is not None:
        return pipeline.store.rows, partial(pipeline.columns, job, task)
    if _is_better_read_twice(job, pipeline):
        count = sum(map(len, pipeline.columns(job, task, consumer=Consumer("nothing"))))
        return count, partial(pipeline.columns, job, task)
    stores = [Store(job.memory, columns) for columns in pipeline.columns_by_input(job, task)]
    # Each rank has a share of both sides of a union, so its order would depend on the number of ranks.
    store = stores[0] if len(stores) == 1 else rebalance(job, pipeline.datatype, stores)
    return store.rows, store.drain


def _is_better_read_twice(job: Job, pipeline: Pipeline) -> bool:
    """Collective: tell whether a pass that only counts the records costs less than storing them."""
    source = pipeline.plain_source
    if source is None or job.task.rejects:
        return False
    return source.knows_its_rows or job.comm.any(pipeline.input_bytes(job) > job.memory.free)


def _random_words(positions: Ints, stream: str) -> NDArray[np.uint64]:
    """Give the outputs of SplitMix64 at these positions. Different positions give different words."""
    words = positions.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    words += np.uint64(xxh3_64_intdigest(stream.encode()))
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words


def _uniform(positions: Ints, stream: str) -> NDArray[np.floating[Any]]:
    """Give a random number from 0 up to 1 for each position."""
    top_bits = (_random_words(positions, stream) >> np.uint64(11)).view(np.int64)
    return top_bits * 2.0**-53
