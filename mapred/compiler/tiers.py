"""Deciding where a function runs: in the interpreter, until compiling it is likely to repay its cost."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from mapred.columns.column import Column
from mapred.compiler import costs
from mapred.compiler.interface import NotCompiled, RowCall, Run, TooLong, TooManyItems
from mapred.compiler.job_compiler import Compiler
from mapred.kernels.work_range import WorkRange
from mapred.metrics.functions import FunctionStats

if TYPE_CHECKING:
    from mapred.compiler.jit import MachineCode
    from mapred.compiler.program import CompiledFunction

_SAMPLE_SECONDS = 0.005  # A function runs at least this long before its whole time is estimated.
_FUSED_SAMPLE_SECONDS = 0.05  # The same for a function that may yet be compiled together with its neighbours.
_FEWEST_FOLDED = 50_000  # With fewer values, the stats say of a fold what they say of any function that ran briefly.
_FEW_ITEMS = 4096  # So many items from outside are compared with their copies before every run.
_MOST_CHANGES = 3  # Code is dropped for good once what it reads has changed so often in the middle of a step.
_RECORDS_PER_RUN = 256  # The interpreter does about so many in the time that ending a run and starting another takes.
_TRIAL_RECORDS = 10_000  # After so many records, code that gives most of them up is dropped.
_BACKOFF = 4  # After an attempt to compile has failed, this many times as much must be at stake for the next.
_LEAST_PROGRESS = 1e-6  # A step that reports less progress counts as having got this far.
_LEAST_WORTH = 0.25  # Compiling a long function may always take this share of the time spent in the interpreter.


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Turn the garbage collector off for a block.

    Modules and syntax trees are many objects that stay, so looking for garbage among them only costs time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass
class _Compiled:
    """A function's machine code, and what has happened since it was made."""

    program: CompiledFunction
    code: MachineCode | None
    """The machine code, which is None for a projection."""
    call: int
    """`Compiler.calls` when all that the code reads from outside was last compared with its copy."""
    impure_runs: int
    """`Compiler.impure_runs` at that same time."""
    comparing_seconds: float = 0.0
    """What those comparisons have taken in the middle of steps."""
    records: int = 0
    fallback_rows: int = 0
    trials: costs.Trials = field(default_factory=costs.Trials)


class Tiers:
    """Decides whether one function, with its side inputs, runs in the interpreter or as machine code.

    Unless the function is `listed`, the stats say nothing of it.
    """

    def __init__(self, compiler: Compiler, name: str, call: RowCall, listed: bool = True) -> None:
        self._compiler = compiler
        self.name = name
        self.call = call
        self._listed = listed
        self._sample_seconds = _SAMPLE_SECONDS
        self._place = place_of(call.function) or name
        self._compiled: _Compiled | None = None
        self._folded_values = 0
        self._changes = 0
        """How often what the code reads from outside has changed in the middle of a step."""
        self._refused = False
        self._seconds = 0.0
        """The time spent in the interpreter that counts towards compiling the function."""
        self._least_at_stake = 0.0
        """The seconds that must be at stake before compiling is tried again, after the function was found too large."""

    @cached_property
    def _stats(self) -> FunctionStats:
        first = FunctionStats(self.name, self._place, f"{self._place}: it ran too briefly to repay compiling")
        known = self._compiler.functions if self._listed else self._compiler.unlisted
        return known.setdefault((self.name, self._place), first)

    @property
    def is_pure(self) -> bool:
        """Whether compiling has shown that the function changes nothing outside itself, for any record."""
        return self._compiled is not None and not self._compiled.program.has_unchecked_code

    @property
    def is_new(self) -> bool:
        """Whether the function may yet be compiled, and has run too briefly to tell what a call takes."""
        is_undecided = not (self._refused or self._compiled)
        return self._compiler.mode == "auto" and is_undecided and self._seconds < self._sample_seconds

    def note_fusion(self, *, is_compiled: bool, is_expected: bool) -> None:
        """Note whether the function is compiled together with the stages beside it, or may yet be."""
        self._sample_seconds = _FUSED_SAMPLE_SECONDS if is_expected else _SAMPLE_SECONDS
        if is_compiled:
            self._stats.reason = None

    def note_interpreted(self, records: int, seconds: float) -> None:
        """Note that the interpreter has run the function on some records."""
        if self._compiled and self._compiled.trials.interpreted_seconds is not None:
            self._compiled.trials.interpreted_seconds += seconds
        self._seconds += seconds
        self._stats.seconds += seconds
        self._stats.interpreted_records += records
        if not self.is_pure:
            compiler = self._compiler
            compiler.note_impure_code()
            # Compiling this function would show that it changes nothing, and so save that time too.
            self._seconds += compiler.pending_seconds
            compiler.pending_seconds = 0.0

    def is_due(self, more_seconds: float = 0.0) -> bool:
        """Tell whether it is time to leave the interpreter, once `more_seconds` are added to the time spent there."""
        if self._compiled:
            in_trial = self._compiled.trials.interpreted_seconds or 0.0
            return in_trial + more_seconds >= costs.TRIAL_SECONDS
        if self._refused:
            return False
        if self._compiler.mode != "auto":
            return True

        spent = self._seconds + more_seconds
        is_cheap = self._compiler.loaded or self._stats.seconds > costs.FIRST_SECONDS
        cost = costs.LATER_SECONDS if is_cheap else costs.FIRST_SECONDS
        # A step that runs many times must not pay each time to find that its function does not compile.
        cost *= _BACKOFF**self._stats.refusals
        return spent >= self._sample_seconds and self._at_stake(spent) >= max(cost, self._least_at_stake)

    def _at_stake(self, spent: float) -> float:
        """Estimate the interpreter's time that is still to come, but give at least the time already `spent`."""
        reached = max(self._compiler.progress.reached, _LEAST_PROGRESS)
        return spent * max(1.0, 1 / reached - 1)

    def _worth(self, spent: float) -> float:
        """Give the time that compiling a long function may take. Less is risked on what is only likely."""
        reached = self._compiler.progress.reached
        left_per_spent = 1 / reached - 1 if reached else 1.0
        return spent * max(_LEAST_WORTH, left_per_spent)

    def is_compiled(self, more_seconds: float = 0.0) -> bool:
        """Tell whether `run` can be called now. This compiles the function if `is_due(more_seconds)`."""
        if self._compiled:
            self._drop_if_outdated(self._compiled)
        if not self._compiled and self.is_due(more_seconds):
            started = time.perf_counter()
            with self._compiler.compiling(), _without_collecting():
                self._compile(self._seconds + more_seconds)
            self._compiler.seconds += time.perf_counter() - started
        return self._compiled is not None and not self._compiled.trials.is_running

    def can_take_over(self, seconds: float) -> bool:
        """Tell whether machine code can redo a call that has run for `seconds`. This compiles if that is due."""
        if seconds < costs.FIRST_SECONDS or self._compiled:
            return False
        if not (self.is_compiled(seconds) and self.is_pure):
            return False
        assert self._compiled
        return not self._compiled.program.catches_everything

    def _drop_if_outdated(self, compiled: _Compiled) -> None:
        """Drop the code if what it reads from outside has changed, or costs too much to keep comparing."""
        in_same_call = compiled.call == self._compiler.calls
        if not self._is_current(compiled, in_same_call):
            self._compiled = None
            self._seconds = 0.0
            if in_same_call:
                self._changes += 1
            if self._changes >= _MOST_CHANGES:
                self._refuse(f"{self._place}: what it reads from outside changes while the step runs")
        elif self._compiler.mode == "auto" and compiled.comparing_seconds > self._seconds_saved(compiled):
            self._refuse(f"{self._place}: an interpreted function may change the large containers that it reads")

    def _is_current(self, compiled: _Compiled, in_same_call: bool) -> bool:
        """Tell whether all that the code reads is as it was. Many items are compared only if they may differ."""
        compiler = self._compiler
        snapshot = compiled.program.snapshot
        if not snapshot.watch.names_are_unchanged():
            return False

        are_many = snapshot.items > _FEW_ITEMS
        if are_many and in_same_call and compiled.impure_runs == compiler.impure_runs:
            return True
        compiled.call = compiler.calls
        compiled.impure_runs = compiler.impure_runs
        if not (are_many and in_same_call):
            return snapshot.watch.contents_are_unchanged()

        started = time.thread_time()
        unchanged = snapshot.watch.contents_are_unchanged()
        seconds = time.thread_time() - started
        compiled.comparing_seconds += seconds
        compiler.pending_seconds += seconds
        return unchanged

    def _seconds_saved(self, compiled: _Compiled) -> float:
        """Estimate what the interpreter would have taken for the code's records, and add some for a trial."""
        return self._in_interpreter(compiled.records) + costs.LATER_SECONDS

    def _in_interpreter(self, records: int) -> float:
        """Estimate the interpreter's time for a number of records, from its speed so far."""
        return records * self._stats.seconds / max(1, self._stats.interpreted_records)

    def _compile(self, spent: float) -> None:
        """Compile the function, which has `spent` seconds in the interpreter, or note why it is not compiled."""
        compiler = self._compiler
        obstacle = compiler.obstacle()
        if obstacle:
            self._refuse(f"{self._place}: {obstacle}")
            return

        from mapred.compiler.program import CompiledFunction, Limits

        items_that_fit = compiler.memory.objects / costs.ITEM_BYTES
        if compiler.mode == "auto":
            items = min(items_that_fit, self._at_stake(spent) / costs.ITEM_SECONDS)
            limits = Limits(items, instructions=costs.instructions_within(self._worth(spent)))
        else:
            limits = Limits(items_that_fit, lists_all_obstacles=True)

        try:
            program = CompiledFunction(self.call, self._place, limits)
            code = None if program.is_projection else compiler.machine_code(program.code)
            self._compiled = _Compiled(program, code, compiler.calls, compiler.impure_runs)
            self._stats.reason = None
        except TooManyItems:
            self._refuse(f"{self._place}: the containers that it reads are too large to copy; join, or use an array")
            if limits.items < items_that_fit:
                self._postpone(spent)
        except TooLong:
            self._refuse(f"{self._place}: it is so long that compiling it would take more time than it saves")
            self._postpone(spent)
        except NotCompiled as error:
            self._refuse(*error.args)
        except Exception as error:  # The interpreter gives the same result, so this is no reason to fail a job.
            self._refuse(f"{self._place}: the compiler failed with {type(error).__name__}: {error}")

    def _postpone(self, spent: float) -> None:
        """Take back a refusal, so that compiling is tried again once much more time is at stake."""
        self._refused = False
        self._least_at_stake = _BACKOFF * self._at_stake(spent)

    def _refuse(self, reason: str, *other_obstacles: str) -> None:
        """Leave the function in the interpreter, and put the reason into its stats."""
        self._compiled = None
        self._refused = True
        self._stats.reason = reason
        self._stats.other_obstacles = other_obstacles
        self._stats.refusals += 1

    def note_folded(self, values: int) -> None:
        """Note that a kernel has folded a number of values, for which the function was not called."""
        self._folded_values += values
        is_worth_telling = self._compiler.mode == "always" or self._folded_values >= _FEWEST_FOLDED
        stats = self._stats  # The first look-up lists the function, which must happen in any case.
        if values and is_worth_telling and not self._compiler.objection():
            stats.reason = None

    def run(self, arguments: Column, start: int, unstarted: WorkRange, seconds: float) -> Run:
        """Run the machine code for some seconds from the row `start`, the last claimed item of `unstarted`."""
        compiled = self._compiled
        assert compiled
        has_trials = self._compiler.mode == "auto"
        if has_trials:
            seconds = min(seconds, compiled.trials.due_at)

        started = time.thread_time()
        run = self._run(compiled, arguments, start, unstarted, seconds)
        compiled.records += run.stop - start
        compiled.fallback_rows += len(run.fallback_rows)
        if has_trials:
            compiled.trials.note_run(time.thread_time() - started, self._in_interpreter(compiled.records))
        self._drop_if_often_falling_back(compiled)
        return run

    def _drop_if_often_falling_back(self, compiled: _Compiled) -> None:
        """Drop the code if it leaves so many records to the interpreter that it does not pay."""
        program = compiled.program
        remedy = "move what they need into a stage of its own"
        if program.has_unchecked_code:
            if _RECORDS_PER_RUN * compiled.fallback_rows > max(compiled.records, _TRIAL_RECORDS):
                self._refuse(f"{program.last_place}: many records need the interpreter here; {remedy}")
        elif compiled.records >= _TRIAL_RECORDS and 2 * compiled.fallback_rows > compiled.records:
            self._refuse(f"{program.last_place}: most records need the interpreter here; {remedy}")

    def _run(self, compiled: _Compiled, arguments: Column, start: int, unstarted: WorkRange, seconds: float) -> Run:
        """Run the machine code, and count nothing."""
        entry = compiled.code.entry if compiled.code else None
        most_bytes = self._compiler.memory.objects // 4
        return compiled.program.run(
            self._compiler.runtime, entry, arguments, start, unstarted, most_bytes=most_bytes, seconds=seconds
        )

    def end_trial(self, arguments: Column, rows: range) -> None:
        """If the interpreter has just done these rows for a trial, time the machine code on them too."""
        compiled = self._compiled
        if not (compiled and compiled.trials.is_running and rows):
            return

        patience = 2 * (compiled.trials.interpreted_seconds or 0.0) + costs.TRIAL_SECONDS
        started = time.thread_time()
        reached = rows.start
        fallback_count = 0
        while reached < rows.stop and time.thread_time() - started < patience:
            run = self._run(compiled, arguments, reached, WorkRange(reached + 1, rows.stop), patience)
            reached = run.stop
            fallback_count += len(run.fallback_rows)

        if compiled.trials.is_lost(time.thread_time() - started, fallback_share=fallback_count / len(rows)):
            self._refuse(f"{self._place}: its machine code was slower than the interpreter")


def place_of(function: Any) -> str | None:
    """Give the file and the line of a function, as in "app.py:7", or None if it has no Python code."""
    while isinstance(function, partial):
        function = function.func
    function = getattr(function, "__wrapped__", function)
    code = getattr(function, "__code__", None)
    if code is None:
        return None
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
