"""Each record once: a reduce whose keys are the records."""

from collections.abc import Iterator

import numpy as np

from mapred.batch.batch import Batch
from mapred.batch.groups import Groups
from mapred.columns.chunk import Chunk
from mapred.columns.column import Column, Primitive, Struct
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.execution.pipeline import EngineStage, Pipeline
from mapred.execution.stages import Half
from mapred.operators.reduce import reduce
from mapred.types.keys import KeyEncoder
from mapred.types.records import pair_of
from mapred.types.scalars import BOOL
from mapred.udf.functions import BoundReducer, Options
from mapred.udf.signatures import ReducerTypes, Result


def distinct(job: Job, pipeline: Pipeline, name: str = "distinct") -> Pipeline:
    """Collective: give each record once. The result is a saved point, as that of a reduce is."""
    record = pipeline.datatype
    datatype = pair_of(pipeline.datatype, BOOL)
    try:
        KeyEncoder(record)
    except UsageError as error:
        raise UsageError(f"{name} compares records as keys, but {error}") from None

    types = ReducerTypes(record, BOOL, "groups", Result(BOOL, many=False, batched=True))
    reducer = BoundReducer(name, _one_for_each, types, Options(combinable=True))
    paired = pipeline.then(EngineStage(_paired), datatype, producer="")
    store = job.checkpointer.reduce(name, datatype, lambda: reduce(job, paired, reducer))

    pairs = Pipeline.of(datatype, store)
    return pairs.then(Half("keys", pairs), record, pipeline.producer)


def _placeholders(count: int) -> Column:
    """Values that are constant, so that they take no memory and are not sent."""
    return Primitive(np.broadcast_to(True, count))


def _paired(chunk: Chunk) -> Iterator[Chunk]:
    yield Chunk(Struct(chunk.column, _placeholders(len(chunk.column))))


def _one_for_each(groups: Groups[object, bool]) -> Batch[bool]:
    return Batch(BOOL, _placeholders(len(groups)))
