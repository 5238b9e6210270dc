"""A function as machine code: the loop over the rows of its arguments, and running that."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column
from mapred.compiler import library
from mapred.compiler.calls import Translator
from mapred.compiler.emitter import BASE, ODD_ROWS, ROW, STOP, TOP, Unreachable
from mapred.compiler.facts import Facts
from mapred.compiler.fusion import FusedBody
from mapred.compiler.inputs import Inputs, Path
from mapred.compiler.interface import NotCompiled, RowCall, Run, Unsupported
from mapred.compiler.ir import LARGEST, StackSlot, Word
from mapred.compiler.outputs import Outputs
from mapred.compiler.snapshot import Snapshot
from mapred.kernels.runtime import PROJECTION, Runtime, address_of
from mapred.kernels.work_range import WorkRange

_MOST_PASSES = 40
_MOST_ODD_ROWS = 4096  # in one run
_USUAL_BYTES = 4 << 20  # Buffers grow past this only for records that give so much that few fit.
_FEW_ROWS = 16


class Limits(NamedTuple):
    """How much work compiling a function is worth."""

    items: float = math.inf
    """In the containers that it reads from outside."""
    instructions: float = math.inf
    lists_all_obstacles: bool = False


_NO_LIMITS = Limits()


class CompiledFunction:
    def __init__(self, call: RowCall, place: str, limits: Limits = _NO_LIMITS) -> None:
        """Raises NotCompiled, or past one of the limits TooManyItems or TooLong."""
        library.register_all()
        self._call = call
        self._place = place
        self._limits = limits
        self._start_anew(unpacked=set())
        self._settle(finds_all_obstacles=False)
        e = self._emitter
        self._parameters = np.zeros(e.parameter_count, np.int64)
        with suppress(Unreachable), e.refusing():
            for first, target, held_as in () if e.obstacles else e.constants:
                self._parameters[first : first + held_as.width] = self.snapshot.words(target, held_as)
        if e.obstacles:
            raise NotCompiled(*self._all_obstacles())
        for slot, address, _ in e.addresses:
            self._parameters[slot] = address
        self.last_place = place
        """Where a record was last given up."""
        self._odd = np.empty(_MOST_ODD_ROWS, np.int64)
        self._parameters[self._odd_slot] = address_of(self._odd)

    def _start_anew(self, unpacked: set[Path]) -> None:
        self._facts = Facts(unpacked)
        self.snapshot = Snapshot(self._facts, self._limits.items)

    def _settle(self, *, finds_all_obstacles: bool) -> None:
        """Make passes until one learns nothing."""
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
        return str(self._emitter.code)

    @property
    def is_projection(self) -> bool:
        """Whether it only picks fields and constants, and so needs no machine code."""
        e = self._emitter
        return self._outputs.writes_nothing and not (e.places or e.counters or self._facts.loops)

    @property
    def catches_everything(self) -> bool:
        """Whether the function has an `except` that is not only for errors."""
        return self._emitter.catches_everything

    @property
    def has_unchecked_code(self) -> bool:
        """Whether an odd record may have side effects. A run then ends at each, so that later records see those."""
        return self._emitter.has_unchecked_code

    def _write_loop(self) -> None:
        e, call = self._emitter, self._call
        code, state, (_, parameters, start) = e.code, e.state, e.code.arguments
        self._inputs = Inputs(e)
        self._outputs = Outputs(e, self._inputs, call)
        self._odd_slot = e.new_parameters(1)
        self._ends_slot = e.new_parameters(1)
        self._counts_slot = e.new_parameters(1)
        top, record, finished, done = (code.new_block() for _ in range(4))
        cursor = StackSlot(code)
        cursor.set(start)
        last_row = StackSlot(code)
        last_row.set(LARGEST)
        base = state[BASE]
        code.jump(top)

        code.block = top
        row = cursor.get()
        code.branch(row < state[STOP], record, done, likely=True)

        code.block = record
        state[TOP] = base
        state[ROW] = row
        with suppress(Unreachable), e.refusing():
            e.count_turn()
            e.closable.set(0)
            self._write_record(row)
            if e.catches_everything:
                e.guard(e.closable.get().eq(0))
            code.jump(finished)

        code.block = e.odd_record
        for tally in e.tallies:
            tally.undo()
        count = state[ODD_ROWS]
        (e.parameter(self._odd_slot) + count * 8)[0] = row
        state[ODD_ROWS] = count + 1
        most_odd_rows = 1 if self.has_unchecked_code or call.stages else _MOST_ODD_ROWS
        last_row.set((count + 1 < most_odd_rows).select(LARGEST, row))
        code.jump(finished)

        code.block = finished
        for tally in e.tallies:
            tally.commit()
        if call.many:
            (e.parameter(self._ends_slot) + (row - start) * 8)[0] = self._outputs.rows.tally.get()
        if e.counters:
            counts = [tally.get() for tally in e.counters.values()]
            (e.parameter(self._counts_slot) + (row - start + 1) * (8 * len(counts))).store(counts)
        cursor.set(row + 1)
        code.branch(row < last_row.get(), top, done, likely=True)

        code.block = e.interrupted
        code.jump(done)

        code.block = done
        for tally in e.tallies:
            tally.undo()
            parameters[tally.slot] = tally.get()
        code.block.end = f"ret i64 {cursor.get()}"

    def _write_record(self, row: Word) -> None:
        e = self._emitter
        call = self._call
        if call.stages:
            FusedBody(e, self._inputs, self._outputs).write(call.stages, row)
            return
        *others, last = self._inputs.arguments(call.takes, row)
        result = e.call(call.function, *others, e.call(iter, last) if call.streamed else last)
        if call.many:
            e.each(result, self._outputs.append)
        else:
            self._outputs.append(result)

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

        `entry` is the address of the machine code for `code`, which a projection may do without.
        It claims no more rows after so many `seconds`, and fused stages then give up the record at hand.
        """
        e, outputs, parameters = self._emitter, self._outputs, self._parameters
        stop = min(len(arguments), start + 1 + len(unstarted))
        self._inputs.bind(arguments, parameters)
        ends = np.empty(stop - start if self._call.many else 0, np.int64)
        parameters[self._ends_slot], parameters[outputs.full_slot] = address_of(ends), -1
        counts = np.zeros((stop - start + 1, len(e.counters)), np.int64)
        parameters[self._counts_slot] = address_of(counts)
        outputs.rows.room = max(outputs.rows.room, stop - start)
        for extent in outputs.extents:
            extent.allocate(parameters)
        reached, odd_rows, place = runtime.run(
            entry or PROJECTION, parameters, start, stop, unstarted, seconds, breaks_off=bool(self._call.stages)
        )
        for tally in e.tallies:
            tally.total = int(parameters[tally.slot])
        if entry is None:
            outputs.rows.tally.total = reached - start
        odd = self._odd[:odd_rows].copy()
        done = np.delete(np.arange(start, reached), odd - start) if odd_rows else slice(start, reached)
        column = outputs.column(arguments, done)
        if odd_rows:
            self.last_place = str(list(e.places)[place])
        if (full := parameters[outputs.full_slot]) >= 0:
            allowed = most_bytes if reached - start < _FEW_ROWS else min(most_bytes, _USUAL_BYTES)
            if grows := sum(extent.nbytes for extent in outputs.extents) < allowed or not outputs.extents[full].room:
                outputs.extents[full].grow()
            if reached == start and grows:
                return self.run(runtime, entry, arguments, start, unstarted, most_bytes, seconds)
            if reached == start:  # The interpreter passes results on while it makes them.
                reached = start + 1
                ends[:1] = 0
                odd = np.array([start])
        totals = dict(zip(e.counters, counts[: reached - start + 1].T, strict=True))
        return Run(start, reached, outputs.datatype, column, ends[: reached - start], odd, totals)
