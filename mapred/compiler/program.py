"""A function as machine code: the loop over the rows of its arguments, and running that."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column, Ints
from mapred.compiler import library
from mapred.compiler.buffers import Extent
from mapred.compiler.calls import Translator
from mapred.compiler.emitter import BASE, FALLBACK_ROWS, ROW, STOP, TOP, Unreachable
from mapred.compiler.facts import Facts
from mapred.compiler.fusion import FusedBody
from mapred.compiler.inputs import Inputs, Path
from mapred.compiler.interface import NotCompiled, RowCall, Run, Unsupported
from mapred.compiler.ir import LARGEST, BasicBlock, StackSlot, Word
from mapred.compiler.outputs import Outputs
from mapred.compiler.snapshot import Snapshot
from mapred.kernels.runtime import PROJECTION, Runtime, address_of
from mapred.kernels.work_range import WorkRange

_MOST_PASSES = 40
_MOST_FALLBACK_ROWS = 4096  # in one run
_USUAL_BYTES = 4 << 20  # Buffers grow past this only for records that give so much that few fit.
_FEW_ROWS = 16
_NO_EXTENT = -1  # The parameter `full_slot` keeps this value if no extent has run out of room.


class Limits(NamedTuple):
    """How much work compiling a function is worth."""

    items: float = math.inf
    """The most items that may be copied from the containers that the function reads from outside."""
    instructions: float = math.inf
    lists_all_obstacles: bool = False
    """Whether further passes look for the obstacles behind the first one."""


_NO_LIMITS = Limits()


class CompiledFunction:
    """The LLVM text of a loop that calls a function for each row, and the means to run its machine code."""

    def __init__(self, call: RowCall, place: str, limits: Limits = _NO_LIMITS) -> None:
        """Translate a call. This raises NotCompiled, or past one of the limits TooManyItems or TooLong."""
        library.register_all()
        self._call = call
        self._place = place
        self._limits = limits
        self._start_anew(unpacked=set())
        self._settle(finds_all_obstacles=False)

        e = self._emitter
        self._parameters = np.zeros(e.parameter_count, np.int64)
        if not e.obstacles:
            self._pass_constants()
        if e.obstacles:
            raise NotCompiled(*self._all_obstacles())

        for parameter in e.addresses:
            self._parameters[parameter.slot] = parameter.address
        self.last_place = place
        """Where a record was last given up."""
        self._fallback_rows = np.empty(_MOST_FALLBACK_ROWS, np.int64)
        self._parameters[self._fallback_slot] = address_of(self._fallback_rows)

    def _pass_constants(self) -> None:
        """Copy the values from outside, and put their words into the parameters. This may add an obstacle."""
        e = self._emitter
        with suppress(Unreachable), e.refusing():
            for first, target, held_as in e.constants:
                self._parameters[first : first + held_as.width] = self.snapshot.words(target, held_as)

    def _start_anew(self, unpacked: set[Path]) -> None:
        """Forget all that the passes have learned, except which columns must be unpacked."""
        self._facts = Facts(unpacked)
        self.snapshot = Snapshot(self._facts, self._limits.items)

    def _settle(self, *, finds_all_obstacles: bool) -> None:
        """Make passes over the function until one learns nothing new."""
        for _ in range(_MOST_PASSES):
            self._facts.changed = False
            unpacked = len(self._facts.unpacked)
            self._emitter = Translator(self._facts, self.snapshot, self._place, self._limits.instructions)
            self._emitter.finds_all_obstacles = finds_all_obstacles
            self._write_loop()
            self._facts.end_pass()
            if len(self._facts.unpacked) > unpacked:  # Types only widen, so those with packed values must go.
                self._start_anew(self._facts.unpacked)
            elif not self._facts.changed:
                return
        if not self._emitter.obstacles:
            with suppress(Unreachable), self._emitter.refusing():
                raise Unsupported("the types of its variables do not settle", "keep each variable to one type")

    def _all_obstacles(self) -> dict[str, None]:
        """Give the obstacles that were found, and if the limits ask for it, those behind them."""
        found = self._emitter.obstacles
        if self._limits.lists_all_obstacles:
            with suppress(Exception):  # Behind an obstacle the types are guesses, so this only adds what it can.
                self._settle(finds_all_obstacles=True)
            return found | self._emitter.obstacles
        return found

    @property
    def instructions(self) -> int:
        return self._emitter.code.size

    @property
    def code(self) -> str:
        """The LLVM text that the last pass wrote."""
        return str(self._emitter.code)

    @property
    def is_projection(self) -> bool:
        """Whether the function only picks fields and constants, and so needs no machine code."""
        e = self._emitter
        return self._outputs.writes_nothing and not (e.places or e.counters or self._facts.loops)

    @property
    def catches_everything(self) -> bool:
        """Whether the function has an `except` that is not only for errors."""
        return self._emitter.catches_everything

    @property
    def has_unchecked_code(self) -> bool:
        """Whether a fallback row may have side effects. A run then ends at each, so that later records see those."""
        return self._emitter.has_unchecked_code

    def _write_loop(self) -> None:
        """Write the whole LLVM function: a loop over rows, which returns the row that it stopped before."""
        e = self._emitter
        code = e.code
        self._inputs = Inputs(e)
        self._outputs = Outputs(e, self._inputs, self._call)
        self._fallback_slot = e.new_parameters(1)
        self._ends_slot = e.new_parameters(1)
        self._counts_slot = e.new_parameters(1)

        top = code.new_block()
        record = code.new_block()
        finished = code.new_block()
        done = code.new_block()
        cursor = StackSlot(code)
        cursor.set(e.start_row)
        last_row = StackSlot(code)
        last_row.set(LARGEST)
        arena_base = e.state[BASE]
        code.jump(top)

        code.block = top
        row = cursor.get()
        code.branch(row < e.state[STOP], record, done, likely=True)

        code.block = record
        e.state[TOP] = arena_base  # This empties the arena.
        e.state[ROW] = row
        self._write_record(row, finished)

        code.block = e.fallback_row
        self._write_giving_up(row, last_row)
        code.jump(finished)

        code.block = finished
        self._write_totals(row)
        cursor.set(row + 1)
        code.branch(row < last_row.get(), top, done, likely=True)

        code.block = e.interrupted
        code.jump(done)

        code.block = done
        for tally in e.tallies:
            tally.undo()
            e.parameters[tally.slot] = tally.get()
        code.block.end = f"ret i64 {cursor.get()}"

    def _write_record(self, row: Word, finished: BasicBlock) -> None:
        """Write the code for one row, which ends with a jump to `finished` unless the row is given up."""
        e = self._emitter
        with suppress(Unreachable), e.refusing():
            e.count_turn()
            e.closable.set(0)
            if self._call.stages:
                FusedBody(e, self._inputs, self._outputs).write(self._call.stages, row)
            else:
                self._write_call(row)
            if e.catches_everything:
                e.guard(e.closable.get().eq(0))
            e.code.jump(finished)

    def _write_call(self, row: Word) -> None:
        """Write the code that loads a row, calls the function and stores its results."""
        e = self._emitter
        call = self._call
        *others, last = self._inputs.arguments(call.takes, row)
        if call.streamed:
            last = e.call(iter, last)
        result = e.call(call.function, *others, last)
        if call.many:
            e.each(result, self._outputs.append)
        else:
            self._outputs.append(result)

    def _write_giving_up(self, row: Word, last_row: StackSlot) -> None:
        """Write the code that undoes a row and lists it for fallback. Once the list is full, the run ends."""
        e = self._emitter
        for tally in e.tallies:
            tally.undo()
        count = e.state[FALLBACK_ROWS]
        address = e.parameter(self._fallback_slot) + count * 8
        address.store([row])
        e.state[FALLBACK_ROWS] = count + 1

        most_fallback_rows = 1 if self.has_unchecked_code or self._call.stages else _MOST_FALLBACK_ROWS
        has_room = count + 1 < most_fallback_rows
        last_row.set(has_room.select(LARGEST, row))

    def _write_totals(self, row: Word) -> None:
        """Write the code that commits the tallies after a row, and stores them for `Run.ends` and `Run.totals`."""
        e = self._emitter
        for tally in e.tallies:
            tally.commit()
        if self._call.many:
            results = self._outputs.rows.tally.get()
            address = e.parameter(self._ends_slot) + (row - e.start_row) * 8
            address.store([results])
        if e.counters:
            counts = [tally.get() for tally in e.counters.values()]
            address = e.parameter(self._counts_slot) + (row - e.start_row + 1) * (8 * len(counts))
            address.store(counts)

    def run(
        self,
        runtime: Runtime,
        entry: int | None,
        arguments: Column,
        start: int,
        unstarted: WorkRange,
        most_bytes: int,
        seconds: float = math.inf,
    ) -> Run:
        """Get past the row `start`, which is the last claimed item of `unstarted`, and claim more rows there.

        `entry` is the address of the machine code for `code`, or None for a projection.
        The buffers for the results stop growing once they take `most_bytes`.
        No more rows are claimed after `seconds`, and fused stages then give up the current record.
        """
        e = self._emitter
        outputs = self._outputs
        parameters = self._parameters
        stop = min(len(arguments), start + 1 + len(unstarted))

        # Tell the code where its input is, and where its output goes.
        self._inputs.bind(arguments, parameters)
        end_count = stop - start if self._call.many else 0
        ends = np.empty(end_count, np.int64)
        parameters[self._ends_slot] = address_of(ends)
        parameters[outputs.full_slot] = _NO_EXTENT
        counts = np.zeros((stop - start + 1, len(e.counters)), np.int64)
        parameters[self._counts_slot] = address_of(counts)
        outputs.rows.room = max(outputs.rows.room, stop - start)
        for extent in outputs.extents:
            extent.allocate(parameters)

        reached, fallback_count, place = runtime.run(
            entry or PROJECTION, parameters, start, stop, unstarted, seconds, breaks_off=bool(self._call.stages)
        )

        # Collect what it wrote.
        for tally in e.tallies:
            tally.total = int(parameters[tally.slot])
        if entry is None:
            outputs.rows.tally.total = reached - start
        fallback_rows = self._fallback_rows[:fallback_count].copy()
        done: slice | Ints = slice(start, reached)
        if fallback_count:
            done = np.delete(np.arange(start, reached), fallback_rows - start)
            self.last_place = str(list(e.places)[place])
        column = outputs.column(arguments, done)

        full_extent = parameters[outputs.full_slot]
        if full_extent != _NO_EXTENT:
            has_grown = self._grow(outputs.extents[full_extent], reached - start, most_bytes)
            if reached == start:
                if has_grown:
                    return self.run(runtime, entry, arguments, start, unstarted, most_bytes=most_bytes, seconds=seconds)
                # This row's results do not fit. The interpreter passes results on while it makes them.
                reached = start + 1
                ends[:1] = 0
                fallback_rows = np.array([start])

        totals = dict(zip(e.counters, counts[: reached - start + 1].T, strict=True))
        return Run(
            start=start,
            stop=reached,
            datatype=outputs.datatype,
            column=column,
            ends=ends[: reached - start],
            fallback_rows=fallback_rows,
            totals=totals,
        )

    def _grow(self, full: Extent, rows_done: int, most_bytes: int) -> bool:
        """Grow an extent that was full after `rows_done` rows, if memory allows, and tell whether it has grown."""
        allowed = most_bytes if rows_done < _FEW_ROWS else min(most_bytes, _USUAL_BYTES)
        used = sum(extent.nbytes for extent in self._outputs.extents)
        may_grow = used < allowed or not full.room
        if may_grow:
            full.grow()
        return may_grow
