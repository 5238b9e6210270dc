"""A mapper's calls for one chunk, as work that the scheduler can divide."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from mapred.batch.batch import Batch, column_of
from mapred.columns.chunk import Chunk
from mapred.columns.column import Ints, Struct
from mapred.columns.keys import Hashes, encode_rows, hashes_of
from mapred.columns.weights import estimated_bytes
from mapred.errors import brief, user_code
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import Output, Packed, Work, WorkKind
from mapred.types.datatype import DataType
from mapred.udf import origins
from mapred.udf.bindings import Binding, with_bindings
from mapred.udf.compiler.tiers import Tiers
from mapred.udf.item_rows import ItemRows
from mapred.udf.rows import RowCalls, Rows
from mapred.udf.signatures import MapperTypes
from mapred.udf.task import TaskContext


class MapperCall(NamedTuple):
    """All that it takes to call a mapper in one pass."""

    task: TaskContext
    name: str
    tiers: Tiers
    types: MapperTypes
    given: DataType
    bindings: Sequence[Binding]


class Records(Work):
    """An item is a record or, if there are `bounds`, the batch from one of those to the next."""

    def __init__(
        self, call: MapperCall, kind: WorkKind, chunk: Chunk, bounds: list[int] | None, first: int = 0
    ) -> None:
        """`first` is the row at which these records start in their owner's chunk."""
        self._call = call
        self.kind = kind
        self._chunk = chunk
        self._items = ItemRows(len(chunk.column), bounds)
        self._first = first
        self._position: Callable[[], int] = lambda: 0
        """The item that the mapper is at."""

    @staticmethod
    def unpacked(call: MapperCall, kind: WorkKind, packed: Packed) -> "Records":
        form, first, bounds = packed.label
        (column,) = packed.columns
        return Records(call, kind, Chunk(column, origins.stand_in(form, first)), bounds, first)

    def __len__(self) -> int:
        return len(self._items)

    def packed(self, items: slice) -> Packed:
        rows = self._items.rows_of(items)
        label = origins.form_of(self._chunk.origin), self._first + rows.start, self._items.bounds_within(items)
        return Packed(label, [self._chunk.column[rows]])

    def nbytes(self, items: slice) -> int:
        return estimated_bytes(self._chunk.column[self._items.rows_of(items)])

    def identities(self, items: Ints) -> Hashes:
        """A batch goes by its first record."""
        return hashes_of(encode_rows(self._chunk.column[self._items.first_rows(items)]))

    def located(self, text: str) -> str:
        return origins.filled_in(text, self._chunk.origin)

    def run(self, unstarted: WorkRange) -> Iterator[Output]:
        gives_batches = self._call.types.gives.batched
        outputs = self._batches(unstarted) if gives_batches else self._records(unstarted)
        with user_code(self._call.name, self.where):
            yield from with_bindings(self._call.bindings, outputs) if self._call.bindings else outputs

    def where(self) -> str | None:
        """What an error message says of the item that the mapper is at."""
        column, origin = self._chunk
        item = min(max(self._position(), 0), len(self) - 1)
        if self._items.bounds is not None:
            rows = self._items.rows_of(slice(item, item + 1))
            return origin and origins.anywhere_in(origin, rows.start, rows.stop - 1)(0)
        if origin and origins.is_exact(origin(item)):
            return origin(item)
        record = f"record {brief(self._call.given.decode(column[item : item + 1])[0])}"
        return f"{origin(item)}, {record}" if origin else record

    @cached_property
    def _batch(self) -> Batch[Any]:
        takes = self._call.types.takes
        return Batch(takes, takes.cast(self._call.given, self._chunk.column))

    def _records(self, unstarted: WorkRange) -> Iterator[Output]:
        """The results of a mapper that gives records."""
        call = self._call
        batch = self._batch
        bounds = self._items.bounds

        def objects(items: Rows) -> list[Iterable[Any]]:
            return [_arguments(batch, bounds, items)]

        arguments = None if bounds else Struct(column_of(batch, call.types.takes))
        calls = RowCalls(call.task, call.tiers, len(self), arguments, objects)
        self._position = lambda: calls.position
        for column in calls.results(unstarted):
            yield Output(0, column)

    def _batches(self, unstarted: WorkRange) -> Iterator[Output]:
        """The results of a mapper that gives batches."""
        task, _, tiers, types, *_ = self._call
        count = len(self)
        self._position = lambda: unstarted.start - 1
        task.progress.follow(lambda: max(0, unstarted.start - 1) / count)
        arguments = _arguments(self._batch, self._items.bounds, slice(unstarted.start, unstarted.stop))
        for item, argument in enumerate(takewhile(unstarted.claim, arguments), unstarted.start):
            task.poll()
            result = tiers.call.function(argument)
            for each in result if types.gives.many else [result]:
                task.compiler.note_impure_code()
                yield Output(item, column_of(each, types.gives.datatype))
                if types.gives.many:
                    task.poll()
            task.compiler.note_impure_code()  # A generator may change something after its last result.


def _arguments(batch: Batch[Any], bounds: list[int] | None, items: Rows) -> Iterable[Any]:
    """What the function is given for each of these items."""
    if bounds is None:
        return batch[items]
    if len(bounds) == 2:
        return [batch]
    assert isinstance(items, slice)  # Nothing that takes batches is compiled, so none is left over by compiled code.
    return (batch[bounds[item] : bounds[item + 1]] for item in range(items.start, items.stop))
