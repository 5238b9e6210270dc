"""A mapper's calls for one chunk, as work that the scheduler can divide."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from mapred.batch.batch import Batch, column_of
from mapred.columns.chunk import Chunk
from mapred.columns.column import Column, Ints, Struct
from mapred.columns.keys import Hashes, encode_rows, hashes_of
from mapred.columns.weights import estimated_bytes
from mapred.compiler.tiers import Tiers
from mapred.errors import brief, user_code
from mapred.kernels.work_range import WorkRange
from mapred.scheduling.work import PackedItems, WorkKind
from mapred.types.datatype import DataType
from mapred.udf import call_ids, origins
from mapred.udf.bindings import Binding, with_bindings
from mapred.udf.calls import Calls, Returned
from mapred.udf.item_rows import ItemRows
from mapred.udf.rejecting import Rejecting
from mapred.udf.rows import RowCalls, Rows, encoded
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


class Records(Calls):
    """A mapper's calls. An item is a record or, if there are `bounds`, the batch from one bound to the next."""

    def __init__(
        self,
        call: MapperCall,
        kind: WorkKind,
        chunk: Chunk,
        bounds: list[int] | None,
        unit: Sequence[Any] | None = None,
        *,
        is_traced: bool = False,
        first: int = 0,
    ) -> None:
        """`first` is the row at which these records start in their owner's chunk."""
        super().__init__(call.task.logs.get(kind), unit, is_traced=is_traced)
        self._call = call
        self.kind = kind
        self._chunk = chunk
        self._items = ItemRows(len(chunk.column), bounds)
        self._first = first
        self._rows_at_hand: Callable[[], slice] = lambda: slice(0, 1)
        """Gives the rows that the mapper has been called with last."""

    @staticmethod
    def unpacked(call: MapperCall, kind: WorkKind, packed: PackedItems) -> "Records":
        """Rebuild the work that another rank has `packed`."""
        form, first, bounds, unit, is_traced = packed.label
        (column,) = packed.columns
        chunk = Chunk(column, origins.stand_in(form, first))
        return Records(call, kind, chunk, bounds, unit, is_traced=is_traced, first=first)

    def __len__(self) -> int:
        return len(self._items)

    def packed(self, items: slice) -> PackedItems:
        rows = self._items.rows_of(items)
        form = origins.form_of(self._chunk.origin)
        first = self._first + rows.start
        bounds = self._items.bounds_within(items)
        label = form, first, bounds, self.unit, self.is_traced
        return PackedItems(label, [self._chunk.column[rows]])

    def picked(self, items: Ints) -> "Records":
        rows, bounds = self._items.picked(items)
        column, origin = self._chunk
        chunk = Chunk(column[rows], origin and origins.picked(origin, rows))
        return Records(self._call, self.kind, chunk, bounds, self.unit)

    def nbytes(self, items: slice) -> int:
        return estimated_bytes(self._chunk.column[self._items.rows_of(items)])

    def identities(self, items: Ints) -> Hashes:
        """Give a hash of each item. A batch goes by its first record."""
        return hashes_of(encode_rows(self._chunk.column[self._items.first_rows(items)]))

    def call_ids(self, items: slice) -> call_ids.CallIds:
        ids = call_ids.of_records(self._chunk.column[self._items.rows_of(items)])
        return call_ids.of_batches(ids, self._items.bounds_within(items))

    def located(self, text: str) -> str:
        return origins.filled_in(text, self._chunk.origin)

    def _note_crash(self) -> None:
        """Tell later runs that the process dies at the rows at hand, if such records are set aside."""
        crashed = self._call.task.crashed
        if crashed:
            crashed.add(self._call.name, self._chunk.column[self._rows_at_hand()])

    def where(self) -> str | None:
        """Say where the mapper is, for a message: at a place in the input or, if that is not exact, at a record."""
        origin = self._chunk.origin
        rows = self._rows_at_hand()
        if self._items.bounds is not None:
            return origin and origins.anywhere_in(origin, rows.start, rows.stop - 1)(0)
        if origin and origins.is_exact(origin(rows.start)):
            return origin(rows.start)
        record = f"record {brief(self._call.given.decode(self._chunk.column[rows])[0])}"
        return f"{origin(rows.start)}, {record}" if origin else record

    def returned(self, unstarted: WorkRange) -> Iterator[Returned]:
        call = self._call
        rejecting = Rejecting(call.task, call.name, call.given, self._chunk) if call.task.rejects else None
        if call.types.gives.batched or (rejecting and call.types.batched):
            results = self._item_by_item(unstarted, rejecting)
        else:
            results = self._records(unstarted, rejecting)
        with user_code(call.name, self.where, self._note_crash):
            if call.bindings:
                results = with_bindings(call.bindings, results)
            yield from results

    @cached_property
    def _batch(self) -> Batch[Any]:
        """The chunk's records, in the type that the mapper declares."""
        takes = self._call.types.takes
        return Batch(takes, takes.cast(self._call.given, self._chunk.column))

    @cached_property
    def _no_results(self) -> Column:
        return self._call.types.gives.datatype.empty()

    def _records(self, unstarted: WorkRange, rejecting: Rejecting | None) -> Iterator[Returned]:
        """Run a mapper that gives records, as machine code where that can be."""
        call = self._call
        batch = self._batch
        items = self._items

        def objects(rows: Rows) -> list[Iterable[Any]]:
            arguments = _arguments(batch, items.bounds, rows)
            if rejecting:
                arguments = rejecting.without_crashes(arguments, rows)
            return [arguments]

        is_compilable = items.bounds is None and not (rejecting and rejecting.has_crashed_records)
        arguments = Struct(column_of(batch, call.types.takes)) if is_compilable else None
        reject = rejecting.reject if rejecting else None
        calls = RowCalls(
            call.task,
            call.tiers,
            count=len(self),
            arguments=arguments,
            objects=objects,
            traced=self.is_traced,
            log=self.log,
            reject=reject,
        )
        self._rows_at_hand = lambda: items.rows_of(slice(calls.position, calls.position + 1))
        results = calls.results(unstarted)
        return rejecting.whole_calls(results) if rejecting else results

    def _item_by_item(self, unstarted: WorkRange, rejecting: Rejecting | None) -> Iterator[Returned]:
        """Run, one call at a time, a mapper that gives batches or whose batches may have to be halved."""
        task = self._call.task
        items = self._items
        count = len(self)
        gives = self._call.types.gives
        gives_one = not (rejecting or gives.many)
        task.progress.follow(lambda: max(0, unstarted.start - 1) / count)

        arguments = _arguments(self._batch, items.bounds, slice(unstarted.start, unstarted.stop))
        for item, argument in enumerate(takewhile(unstarted.claim, arguments), unstarted.start):
            task.poll()
            rows = items.rows_of(slice(item, item + 1))
            if rejecting:
                columns, rejected = rejecting.results_for(rows, self._called_with_rows)
                if rejected:
                    nothing = Returned.of_item(self._no_results, item, is_last=False)
                    yield nothing._replace(rejected=[(item, row - rows.start) for row in rejected])
            else:
                columns = self._called(argument, rows)

            for column in columns:
                yield Returned.of_item(column, item, is_last=gives_one)
            if self.log and not gives_one:  # The log must learn that the call has ended.
                yield Returned.of_item(self._no_results, item, is_last=True)

    def _called_with_rows(self, rows: slice) -> Iterator[Column]:
        """Call the mapper with these rows as a Batch or, if it takes single records, with the only one of them."""
        argument = self._batch[rows] if self._call.types.batched else self._batch[rows.start]
        return self._called(argument, rows)

    def _called(self, argument: Any, rows: slice) -> Iterator[Column]:
        """Call the mapper once, with an `argument` that was made from these `rows`, and yield its results."""
        task, _, tiers, types, *_ = self._call
        gives = types.gives
        self._rows_at_hand = lambda: rows
        result = tiers.call.function(argument)
        results = result if gives.many else [result]
        columns = _columns(results, gives.datatype) if gives.batched else encoded(results, gives.datatype)
        for column in columns:
            task.compiler.note_impure_code()
            yield column
            if gives.many:
                task.poll()
        task.compiler.note_impure_code()  # A generator may change something after its last result.


def _columns(batches: Iterable[Any], datatype: DataType) -> Iterator[Column]:
    return (column_of(batch, datatype) for batch in batches)


def _arguments(batch: Batch[Any], bounds: list[int] | None, items: Rows) -> Iterable[Any]:
    """Give the function's argument for each of these items: a record or, if there are `bounds`, a Batch."""
    if bounds is None:
        return batch[items]
    if len(bounds) == 2:  # The whole chunk is one batch.
        return [batch]
    assert isinstance(items, slice)  # Nothing that takes batches is compiled, so none is left over by compiled code.
    return (batch[bounds[item] : bounds[item + 1]] for item in range(items.start, items.stop))
