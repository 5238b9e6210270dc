"""Running a mapper over chunks, in whichever form it was written."""

from collections.abc import Callable, Iterator
from typing import Any

from mapred.batch.batch import Batch, column_of
from mapred.columns.chunk import Chunk, Origin
from mapred.columns.column import BATCH_BYTES, Column, coalesced, concat
from mapred.errors import BadValue, brief, user_code
from mapred.kernels.builders import RowLoop
from mapred.types.datatype import DataType
from mapred.udf import origins
from mapred.udf.signatures import MapperTypes
from mapred.udf.task import TaskContext

_LONGEST_CHUNK = 1 << 17  # rows


class MapperRunner:
    """Runs a function over chunks of type `given`. Mappers, filters and key functions all go through here."""

    def __init__(
        self, task: TaskContext, name: str, function: Callable[[Any], Any], types: MapperTypes, given: DataType
    ) -> None:
        """`function` has its side inputs bound."""
        self.task, self.name, self.function, self.types, self.given = task, name, function, types, given

    def __call__(self, chunk: Chunk) -> Iterator[Chunk]:
        """The results for a chunk that has rows, in chunks of a bounded size."""
        return _Call(self, chunk).results()

    def aligned(self, chunk: Chunk) -> Iterator[tuple[slice, Column]]:
        """For a function that gives one result for each record: consecutive rows, each time with their results."""
        stop, count = 0, len(chunk.column)
        results = list(self(chunk)) if self.types.batched and count else None
        if results is not None and (found := sum(len(column) for column, _ in results)) != count:
            with user_code(self.name):
                raise BadValue(f"expected one result for each of {count} records, got {found}")
        for column, _ in results or self(chunk) if count else ():
            stop += len(column)
            yield slice(stop - len(column), stop), column

    def column(self, chunk: Chunk) -> Column:
        """The results of `aligned`, as one column."""
        return concat([column for _, column in self.aligned(chunk)] or [self.types.gives.datatype.empty()])


class _Call:
    """The mapper at work on one chunk."""

    def __init__(self, runner: MapperRunner, chunk: Chunk) -> None:
        self._runner, self._types, self._task, self._chunk = runner, runner.types, runner.task, chunk
        self._position: Callable[[], int] = lambda: 0
        """The record that the mapper is at."""

    def results(self) -> Iterator[Chunk]:
        types = self._types
        with user_code(self._runner.name, self._where):
            batch: Batch[Any] = Batch(types.takes, types.takes.cast(self._runner.given, self._chunk.column))
            inputs = [batch] if types.batched else batch
            first = 0
            for column in self._batches(inputs) if types.gives.batched else self._records(inputs):
                last = min(self._position(), len(batch) - 1)
                origin = self._origin(first, len(batch) - 1 if types.batched else last)
                first = last + (not types.gives.many and not types.gives.batched)
                for piece in column.pieces() if len(column) > _LONGEST_CHUNK else filter(len, [column]):
                    yield Chunk(piece, origin)

    def _records(self, inputs: Batch[Any] | list[Batch[Any]]) -> Iterator[Column]:
        """The results of a mapper that gives records."""
        gives = self._types.gives
        builder = gives.datatype.builder()
        loop = RowLoop(map(self._runner.function, inputs), gives.many, builder, self._task.poll, False)
        self._follow(lambda: loop.position, len(inputs))
        more = True
        while more:
            more = loop.fill(BATCH_BYTES)
            require_all_calls(loop, more, len(inputs))
            yield gives.datatype.column(builder.take())

    def _batches(self, inputs: Batch[Any] | list[Batch[Any]]) -> Iterator[Column]:
        """The results of a mapper that gives batches."""
        gives, position = self._types.gives, 0
        self._follow(lambda: position, len(inputs))

        def columns() -> Iterator[Column]:
            nonlocal position
            for position, item in enumerate(inputs):  # noqa: B007
                result = self._runner.function(item)
                for batch in result if gives.many else [result]:
                    yield column_of(batch, gives.datatype)
                    self._task.poll()

        return columns() if self._types.batched and not gives.many else coalesced(columns(), BATCH_BYTES // 4)

    def _follow(self, position: Callable[[], int], count: int) -> None:
        self._position = position
        self._task.progress.follow(lambda: position() / count)

    def _origin(self, first: int, last: int) -> Origin | None:
        """Where the results for these records came from: to the line, if there is one result for each."""
        origin, types = self._chunk.origin, self._types
        if origin is None:
            return None
        one_for_one = not (types.batched or types.gives.many or types.gives.batched)
        return origins.starting_at(origin, first) if one_for_one else origins.anywhere_in(origin, first, last)

    def _where(self) -> str | None:
        """What an error message says of the record that the mapper is at."""
        column, origin = self._chunk
        if self._types.batched:
            return origin and origins.anywhere_in(origin, 0, len(column) - 1)(0)
        row = min(max(self._position(), 0), len(column) - 1)
        if origin and origins.is_exact(origin(row)):
            return origin(row)
        record = f"record {brief(self._runner.given.decode(column[row : row + 1])[0])}"
        return f"{origin(row)}, {record}" if origin else record


def require_all_calls(loop: RowLoop, more: bool, count: int) -> None:
    """A StopIteration from user code looks like the end of the input, and would lose the rest in silence."""
    if not more and loop.position < count:
        raise BadValue("it raised StopIteration, as next() does when nothing is left")
