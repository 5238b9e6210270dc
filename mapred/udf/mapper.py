"""Running a mapper over batches, in whichever form it was written."""

from collections.abc import Callable, Iterator
from typing import Any

from mapred.batch.batch import Batch
from mapred.columns.column import BATCH_BYTES, Column, coalesced
from mapred.errors import BadValue, blame, brief
from mapred.execution.job import Job
from mapred.execution.pipeline import Batches
from mapred.kernels.builders import Drain
from mapred.types.datatype import Codec
from mapred.udf.functions import Mapper

_LONGEST_BATCH = 1 << 17  # rows
_THROUGH = " through "


class MapStage:
    def __init__(self, mapper: Mapper[Any, Any, ...], function: Callable[[Any], Any]) -> None:
        self._name, self._types, self._function = mapper.declared.name, mapper.types, function

    def __call__(self, batches: Batches, job: Job) -> Batches:
        for batch in batches:
            yield from _Call(self, batch, job).results()


class _Call:
    """The mapper at work on one batch."""

    def __init__(self, stage: MapStage, batch: Batch[Any], job: Job) -> None:
        self._stage, self._types, self._batch, self._job = stage, stage._types, batch, job
        self._position: Callable[[], int] = lambda: 0
        """The record that the mapper is at."""

    def results(self) -> Batches:
        types, given = self._types, self._batch
        try:
            batch: Batch[Any] = Batch(types.takes, types.takes.adopt(given._codec, given._column))
            inputs = [batch] if types.batched else batch
            first = 0
            for column in self._batches(inputs) if types.gives.batched else self._records(inputs):
                last = min(self._position(), len(batch) - 1)
                origin = self._origin(first, len(batch) - 1 if types.batched else last)
                first = last + (not types.gives.many and not types.gives.batched)
                for piece in column.pieces() if len(column) > _LONGEST_BATCH else filter(len, [column]):
                    yield Batch(types.gives.codec, piece, origin)
        except (Exception, SystemExit) as error:
            raise blame(error, self._stage._name, self._where()) from error

    def _records(self, inputs: Batch[Any] | list[Batch[Any]]) -> Iterator[Column]:
        gives = self._types.gives
        sink = gives.codec.sink()
        drain = Drain(map(self._stage._function, inputs), gives.many, sink, self._job.team.tick, False)
        self._follow(lambda: drain.position, len(inputs))
        more = True
        while more:
            more = drain.fill(BATCH_BYTES)
            require_all_calls(drain, more, len(inputs))
            yield gives.codec.column(sink.take())

    def _batches(self, inputs: Batch[Any] | list[Batch[Any]]) -> Iterator[Column]:
        gives, position = self._types.gives, 0
        self._follow(lambda: position, len(inputs))

        def columns() -> Iterator[Column]:
            nonlocal position
            for position, item in enumerate(inputs):  # noqa: B007
                result = self._stage._function(item)
                for batch in result if gives.many else [result]:
                    yield column_of(batch, gives.codec)
                    self._job.team.tick()

        return columns() if self._types.batched and not gives.many else coalesced(columns(), BATCH_BYTES // 4)

    def _follow(self, position: Callable[[], int], count: int) -> None:
        self._position = position
        self._job.progress.follow(lambda: position() / count)

    def _origin(self, first: int, last: int) -> Callable[[int], str] | None:
        """Where the results for these records came from: to the line, if there is one result for each."""
        origin, types = self._batch._origin, self._types
        if origin is None:
            return None
        if types.batched or types.gives.many or types.gives.batched:
            return lambda row: _between(origin(first), origin(last))
        return lambda row: origin(first + row)

    def _where(self) -> str | None:
        batch, origin = self._batch, self._batch._origin
        if self._types.batched:
            return origin and _between(origin(0), origin(len(batch) - 1))
        row = min(max(self._position(), 0), len(batch) - 1)
        if origin is None:
            return f"record {brief(batch[row])}"
        return f"{place}, record {brief(batch[row])}" if _THROUGH in (place := origin(row)) else place


def _between(first: str, last: str) -> str:
    first, last = first.partition(_THROUGH)[0], last.rpartition(_THROUGH)[2]
    return first if first == last else f"{first}{_THROUGH}{last}"


def column_of(batch: object, codec: Codec) -> Column:
    """The rows of a batch that user code returned, as the type that it declared."""
    if not isinstance(batch, Batch):
        raise BadValue(f"expected a Batch[{codec.name}], got {brief(batch)}; make one with Batch.of or pairs")
    return codec.adopt(batch._codec, batch._column)


def require_all_calls(drain: Drain, more: bool, count: int) -> None:
    """A StopIteration from user code looks like the end of the input, and would lose the rest in silence."""
    if not more and drain.position < count:
        raise BadValue("it raised StopIteration, as next() does when nothing is left")
