"""Running a mapper over chunks, in whichever form it was written."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column, Ints, Primitive, Struct, array_of, coalesced, fields_of
from mapred.compiler.interface import RowCall
from mapred.compiler.tiers import Tiers
from mapred.errors import BadValue, user_code
from mapred.scheduling.work import Output, WorkKind
from mapred.types.datatype import DataType
from mapred.udf import origins
from mapred.udf.bindings import Binding
from mapred.udf.calls import Traced
from mapred.udf.closure import Closure
from mapred.udf.mapper_work import MapperCall, Records
from mapred.udf.result_columns import evenly, is_one_column
from mapred.udf.side_inputs import SideInputs
from mapred.udf.signatures import MapperTypes
from mapred.udf.survivors import Survivors
from mapred.udf.task import Sharing, TaskContext
from mapred.udf.variables import Variable
from mapred.udf.vectorized import bounds_of, is_vectorized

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
        self.task = task
        self.name = name
        self.function = function
        self.types = types
        self.given = given
        call = RowCall(function, takes=[types.takes], gives=types.gives.datatype, many=types.gives.many)
        self.tiers = Tiers(task.compiler, name, call, listed=not types.batched)

    def open(self, kept: Sequence[Binding] = ()) -> "MapperPass":
        """Start a pass, in which some of the function's variables have these values."""
        borrowed = self._side_inputs.borrowed if self._side_inputs else ()
        copies = self._side_inputs_for_pass()
        closure = Closure(self.name, self.function, borrowed=borrowed, bindings=kept, copies=copies)
        return MapperPass(self, closure, bindings=[*kept, *copies])

    @property
    def is_eager(self) -> bool:
        """Whether the function makes all its calls for a chunk before it gives a result."""
        gives = self.types.gives
        return not (gives.many or gives.batched or self.types.batched) and is_one_column(gives.datatype)

    @cached_property
    def takes_small_batches(self) -> bool:
        """Whether chunks are cut into batches, so that several ranks can work on one."""
        return self.types.batched and not is_vectorized(self.function)

    def _side_inputs_for_pass(self) -> list[Binding]:
        """Copy the side inputs for one pass, so that they are as at the call whatever other passes do to theirs."""
        if self._side_inputs is None or not isinstance(self.function, partial):
            return []
        # Machine code changes nothing outside itself, and would have to be made again for another copy.
        if not (self._last_copy and self.tiers.is_pure):
            self._last_copy.clear()
            self._last_copy = self._side_inputs.copy()
        keywords = self.function.keywords
        copies = {name: value for name, value in self._last_copy.items() if value is not keywords[name]}
        return [Binding(Variable(name, keywords), value) for name, value in copies.items()]


class MapperPass:
    """A function in one pass, whose calls the scheduler runs."""

    def __init__(self, runner: MapperRunner, closure: Closure, bindings: Sequence[Binding]) -> None:
        self._runner = runner
        self._types = runner.types
        self.closure = closure
        self._call = MapperCall(
            task=runner.task,
            name=runner.name,
            tiers=runner.tiers,
            types=runner.types,
            given=runner.given,
            bindings=bindings,
        )
        self.kind = WorkKind(f"records of {runner.name}", partial(Records.unpacked, self._call), [closure])

    def results(self, chunk: Chunk, sharing: Sharing) -> Iterator[Chunk]:
        """Give the results for a chunk that has rows, in chunks of a bounded size."""
        return self._results(chunk, sharing, Survivors(len(chunk.column)))

    def _results(self, chunk: Chunk, sharing: Sharing, survivors: Survivors) -> Iterator[Chunk]:
        """Do as `results`, and note in `survivors` the rows that are set aside."""
        task = self._runner.task
        types = self._types
        bounds = self._batch_bounds(chunk, sharing)
        # A later function may fail on one of a record's results, and the list of rejects then needs the record's line.
        is_flat_map = not types.batched and (types.gives.many or types.gives.batched)
        is_traced = is_flat_map and bool(task.rejects and chunk.origin)
        work = Records(self._call, self.kind, chunk, bounds, sharing.unit, is_traced=is_traced)

        outputs = work.outputs(task.scheduler, movable=sharing.is_movable)
        if task.rejects:
            outputs = survivors.noting(outputs, bounds)
        if is_traced:
            chunks = self._from_traced(chunk, outputs)
        elif types.gives.batched:
            chunks = self._from_batches(chunk, outputs, len(work))
        else:
            chunks = self._from_records(chunk, outputs, len(work), survivors)

        with user_code(self._runner.name, work.where):
            for column, origin in chunks:
                if not len(column):
                    continue
                first = 0
                pieces = column.pieces() if len(column) > _LONGEST_CHUNK else [column]
                for piece in pieces:
                    yield Chunk(piece, origin and origins.starting_at(origin, first))
                    first += len(piece)

    def _batch_bounds(self, chunk: Chunk, sharing: Sharing) -> list[int] | None:
        """Give the rows at which a chunk is cut into batches, or None for a function that takes single records."""
        if not self._types.batched:
            return None
        is_cut = sharing.batches > 1 and self._runner.takes_small_batches
        batches = sharing.batches if is_cut else 1
        return bounds_of(len(chunk.column), batches)

    def aligned(self, chunk: Chunk, sharing: Sharing) -> Iterator[tuple[slice | Ints, Column]]:
        """Run a function that gives one result for each record. Yield some of the chunk's rows with their results."""
        if not len(chunk.column):
            return
        survivors = Survivors(len(chunk.column))
        results = self._results(chunk, sharing, survivors)
        if self._types.batched:
            results = iter(self._one_for_each(list(results), len(survivors)))

        start = 0
        for column, _ in results:
            stop = start + len(column)
            yield survivors.rows(start, stop), column
            start = stop

    def _one_for_each(self, results: list[Chunk], count: int) -> list[Chunk]:
        """Give back the results if there is one for each of `count` records, and else raise."""
        found = sum(len(column) for column, _ in results)
        if found != count:
            with user_code(self._runner.name):
                raise BadValue(f"expected one result for each of {count} records, got {found}")
        return results

    def _from_traced(self, chunk: Chunk, outputs: Iterator[Output]) -> Iterator[Chunk]:
        """Make chunks of traced outputs, in which each result's origin is the very record that it came from."""
        assert chunk.origin
        columns = (Struct(Primitive(items), column) for items, column in map(Traced.of, outputs))
        for items, column in map(fields_of, evenly(columns, len(chunk.column))):
            yield Chunk(column, origins.picked(chunk.origin, array_of(items)))

    def _from_records(
        self, chunk: Chunk, outputs: Iterator[Output], calls: int, survivors: Survivors
    ) -> Iterator[Chunk]:
        """Make chunks, with their origins, of the outputs of a mapper that gives records."""
        origin = chunk.origin
        first = 0
        for column in evenly((output.column for output in outputs), calls):
            if self._types.batched or self._types.gives.many:
                yield Chunk(column, origin and origins.anywhere_in(origin, 0, len(chunk.column) - 1))
            else:
                yield Chunk(column, origin and origins.picked(origin, survivors.rows(first, first + len(column))))
                first += len(column)

    def _from_batches(self, chunk: Chunk, outputs: Iterator[Output], calls: int) -> Iterator[Chunk]:
        """Make chunks, with their origins, of the outputs of a mapper that gives batches. Small ones are joined."""
        origin = chunk.origin
        first = 0
        last = len(chunk.column) - 1  # The results at hand came from the records from `first` to `last`.
        if self._types.batched and calls == 1 and not self._types.gives.many:
            for output in outputs:
                yield Chunk(output.column, origin and origins.anywhere_in(origin, first, last))
            return

        def columns() -> Iterator[Column]:
            nonlocal last
            for output in outputs:
                if not self._types.batched:
                    last = output.item
                yield output.column

        for column in coalesced(columns(), BATCH_BYTES // 4):
            yield Chunk(column, origin and origins.anywhere_in(origin, first, last))
            if not self._types.batched:
                first = last
