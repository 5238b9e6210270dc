"""Running a mapper over chunks, in whichever form it was written."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mapred.batch.batch import Batch, column_of
from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column, Struct, coalesced, concat
from mapred.errors import BadValue, brief, user_code
from mapred.types.datatype import DataType
from mapred.udf import origins
from mapred.udf.bindings import Binding
from mapred.udf.compiler.interface import RowCall
from mapred.udf.compiler.tiers import Tiers
from mapred.udf.rows import RowCalls
from mapred.udf.side_inputs import SideInputs
from mapred.udf.signatures import MapperTypes
from mapred.udf.task import TaskContext
from mapred.udf.variables import Variable

_LONGEST_CHUNK = 1 << 17  # rows


class MapperRunner:
    """Runs a function over chunks of type `given`. Mappers, filters and key functions all go through here."""

    def __init__(
        self,
        task: TaskContext,
        name: str,
        function: Callable[[Any], Any],
        types: MapperTypes,
        given: DataType,
        side_inputs: SideInputs | None = None,
    ) -> None:
        """`function` has its side inputs bound, if there are any."""
        self._side_inputs = side_inputs
        self._last_copy: dict[str, Any] = {}
        self.task, self.name, self.function, self.types, self.given = task, name, function, types, given
        call = RowCall(function, [types.takes], types.gives.datatype, types.gives.many)
        self.tiers = Tiers(task.compiler, name, call, listed=not types.batched)

    def side_inputs_for_pass(self) -> list[Binding]:
        """The function's side inputs for one pass, as they were at the call whatever other passes do to theirs."""
        if self._side_inputs is None or not isinstance(self.function, partial):
            return []
        # Machine code changes nothing outside itself, and would have to be made again for another copy.
        if not (self._last_copy and self.tiers.is_pure):
            self._last_copy.clear()
            self._last_copy = self._side_inputs.copy()
        return [Binding(Variable(name, self.function.keywords), value) for name, value in self._last_copy.items()]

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
            for column, origin in self._batches(batch) if types.gives.batched else self._records(batch):
                first = 0
                for piece in column.pieces() if len(column) > _LONGEST_CHUNK else filter(len, [column]):
                    yield Chunk(piece, origin and origins.starting_at(origin, first))
                    first += len(piece)

    def _records(self, batch: Batch[Any]) -> Iterator[Chunk]:
        """The results of a mapper that gives records."""
        types, origin, tiers = self._types, self._chunk.origin, self._runner.tiers
        if types.batched:
            calls = RowCalls(self._task, tiers, 1, None, lambda _: [[batch]])
        else:
            arguments = Struct(column_of(batch, types.takes))
            calls = RowCalls(self._task, tiers, len(batch), arguments, lambda rows: [batch[rows]])
        self._position, first = lambda: calls.position, 0
        for column in calls.results():
            if types.batched or types.gives.many:
                yield Chunk(column, origin and origins.anywhere_in(origin, 0, len(batch) - 1))
            else:
                yield Chunk(column, origin and origins.starting_at(origin, first))
                first += len(column)

    def _batches(self, batch: Batch[Any]) -> Iterator[Chunk]:
        """The results of a mapper that gives batches."""
        types, origin, position, first = self._types, self._chunk.origin, 0, 0
        inputs = [batch] if types.batched else batch
        self._position = lambda: position
        self._task.progress.follow(lambda: position / len(inputs))

        def columns() -> Iterator[Column]:
            nonlocal position
            for position, item in enumerate(inputs):  # noqa: B007
                result = self._runner.function(item)
                for each in result if types.gives.many else [result]:
                    self._task.compiler.note_impure_code()
                    yield column_of(each, types.gives.datatype)
                    self._task.poll()
                self._task.compiler.note_impure_code()  # A generator may change something after its last result.

        for column in columns() if types.batched and not types.gives.many else coalesced(columns(), BATCH_BYTES // 4):
            last = len(batch) - 1 if types.batched else position
            yield Chunk(column, origin and origins.anywhere_in(origin, first, last))
            first = position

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
