"""Deciding where a function runs: in the interpreter, until compiling it is likely to repay its cost."""

from __future__ import annotations

import mmap
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from mapred.columns.column import Column
from mapred.columns.group_ids import TaggedValues
from mapred.compiler.interface import NotCompiled, RowCall, Run, TooManyItems
from mapred.errors import UsageError
from mapred.kernels.work_range import WorkRange
from mapred.metrics.functions import FunctionStats
from mapred.metrics.progress import Progress
from mapred.storage.memory import Memory

if TYPE_CHECKING:
    from mapred.compiler.folds import Folds
    from mapred.compiler.jit import MachineCode
    from mapred.compiler.program import Program
    from mapred.kernels.runtime import Runtime

MODES = ("auto", "always", "never")
_FIRST_SECONDS, _LATER_SECONDS = 0.3, 0.03  # What compiling takes: with loading LLVM, and once that is done.
_SAMPLE_SECONDS = 0.005  # A function runs at least this long before its whole time is estimated.
_LLVM_BYTES = 72 << 20  # Most of it is pages of the library's file.
_ITEM_SECONDS, _ITEM_BYTES = 4e-6, 200  # What it takes to copy one item of a container from outside.
_FEWEST_FOLDED = 50_000  # Fewer values take less time than finding out whether their reducer is a fold.
_FEW_ITEMS = 4096  # So many items from outside are compared with their copies before every run.
_MOST_CHANGES = 3  # Code is dropped for good once what it reads has changed so often in the middle of a step.
_RECORDS_PER_RUN = 256  # The interpreter does about so many in the time that ending a run and starting another takes.
_TRIAL_RECORDS = 10_000  # After so many, code that gives most of them up is dropped.


def require_mode(mode: str) -> str:
    if mode not in MODES:
        raise UsageError(f"{mode!r} is not a way to compile; give --compile or MAPRED_COMPILE {', '.join(MODES)}")
    return mode


class Compiler:
    """What the functions of one job share on one rank."""

    def __init__(self, mode: str, memory: Memory, progress: Progress, poll: Callable[[], None]) -> None:
        self.mode, self.memory, self.progress, self._poll = mode, memory, progress, poll
        self.functions: dict[tuple[str, str], FunctionStats] = {}
        self.calls = 0
        """How many methods of the API have started. Between two, the driver may change what a function reads."""
        self.impure_runs = 0
        """How often user code that may have side effects has run. That too may change what a function reads."""
        self.pending_seconds = 0.0
        """The time spent looking for such changes since a function last ran that may have made them."""
        self.loaded = False
        self.seconds = 0.0
        """What compiling has taken so far."""
        self.compiling: Callable[[], AbstractContextManager[None]] = nullcontext
        """Gives a block to be around each attempt to compile."""
        self._charge = max(0, _LLVM_BYTES - memory.budget // 8)
        """What LLVM takes from the share for stored data. The shares leave 1/8 of a budget under the promised peak."""

    @cached_property
    def runtime(self) -> Runtime:
        from mapred.kernels.runtime import Runtime

        return Runtime(self.memory.objects, self._poll)

    def note_impure_code(self) -> None:
        """Say that user code has run which is not known to be free of side effects."""
        self.impure_runs += 1

    def objection(self) -> str | None:
        """Why the user wants every function in the interpreter."""
        if self.mode == "never":
            return "--compile is never"
        if self.mode == "auto" and _is_traced():
            return "a debugger or a coverage tracer is running"
        return None

    def obstacle(self) -> str | None:
        """Why nothing may be compiled now."""
        if objection := self.objection():
            return objection
        if not self.loaded and self._charge > max(0, self.memory.free):
            return "--memory leaves no room for the compiler"
        if not _memory_may_be_executable():
            return "this system does not let a process make machine code"
        return None

    def machine_code(self, text: str) -> MachineCode:
        from mapred.compiler import jit

        if not self.loaded:
            self.loaded = True
            self.memory.free -= self._charge
        return jit.machine_code(text)


def _memory_may_be_executable() -> bool:
    """SELinux's deny_execmem and systemd's MemoryDenyWriteExecute forbid it. LLVM would not say so, but crash."""
    try:
        mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC).close()
    except PermissionError:
        return False
    return True


def _is_traced() -> bool:
    monitoring: Any = getattr(sys, "monitoring", None)  # from Python 3.12
    tools = (monitoring.DEBUGGER_ID, monitoring.COVERAGE_ID) if monitoring else ()
    return sys.gettrace() is not None or any(monitoring.get_tool(tool) for tool in tools)


@dataclass
class _Compiled:
    program: Program
    code: MachineCode
    call: int
    impure_runs: int
    """The compiler's counts when all that the code reads from outside was last compared with its copy."""
    comparing_seconds: float = 0.0
    """What those comparisons have taken in the middle of steps."""
    records: int = 0
    odd_records: int = 0


class Tiers:
    """One function with its side inputs. Unless it is `listed`, the stats say nothing of it."""

    def __init__(self, compiler: Compiler, name: str, call: RowCall, listed: bool = True) -> None:
        self._compiler, self._name, self.call, self._listed = compiler, name, call, listed
        self._place = _place_of(call.function) or name
        self._compiled: _Compiled | None = None
        self._values = 0
        self._changes = 0
        self._refused, self._seconds, self._least_seconds = False, 0.0, _SAMPLE_SECONDS

    @cached_property
    def _stats(self) -> FunctionStats:
        first = FunctionStats(self._name, self._place, f"{self._place}: it ran too briefly to repay compiling")
        return self._compiler.functions.setdefault((self._name, self._place), first) if self._listed else first

    @property
    def is_pure(self) -> bool:
        """Whether compiling has shown that the function changes nothing outside itself, for any record."""
        return self._compiled is not None and not self._compiled.program.has_unchecked_code

    def note_interpreted(self, records: int, seconds: float) -> None:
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
        """Whether to compile it, after so much more time in the interpreter."""
        if self._refused or self._compiled or self._compiler.mode != "auto":
            return not (self._refused or self._compiled)
        spent, compiler = self._seconds + more_seconds, self._compiler
        cheap = compiler.loaded or self._stats.seconds > _FIRST_SECONDS
        # A step that runs many times must not pay each time to find that its function does not compile.
        cost = (_LATER_SECONDS if cheap else _FIRST_SECONDS) * 4**self._stats.refusals
        return spent >= self._least_seconds and self._at_stake(spent) >= cost

    def _at_stake(self, spent: float) -> float:
        """The time that is likely still to come, or that which has gone by if it is more."""
        return spent * max(1.0, 1 / max(self._compiler.progress.reached, 1e-6) - 1)

    def is_compiled(self) -> bool:
        """Whether `run` can be called now. This compiles the function if that is due."""
        if self._compiled:
            self._drop_if_outdated(self._compiled)
        if self.is_due():
            started = time.perf_counter()
            with self._compiler.compiling():
                self._compile()
            self._compiler.seconds += time.perf_counter() - started
        return self._compiled is not None

    def _drop_if_outdated(self, compiled: _Compiled) -> None:
        in_same_call = compiled.call == self._compiler.calls
        if not self._is_current(compiled, in_same_call):
            self._compiled = None
            self._seconds = 0.0
            self._changes += in_same_call
            if self._changes >= _MOST_CHANGES:
                self._refuse(f"{self._place}: what it reads from outside changes while the step runs")
        elif self._compiler.mode == "auto" and compiled.comparing_seconds > self._seconds_saved(compiled):
            self._refuse(f"{self._place}: an interpreted function may change the large containers that it reads")

    def _is_current(self, compiled: _Compiled, in_same_call: bool) -> bool:
        """Whether all that the code reads is as it was. Many items are compared only if they may have been changed."""
        compiler = self._compiler
        snapshot = compiled.program.snapshot
        if not snapshot.watch.names_are_unchanged():
            return False
        are_many = snapshot.items > _FEW_ITEMS
        if are_many and in_same_call and compiled.impure_runs == compiler.impure_runs:
            return True
        compiled.call = compiler.calls
        compiled.impure_runs = compiler.impure_runs
        started = time.thread_time()
        unchanged = snapshot.watch.contents_are_unchanged()
        if are_many and in_same_call:
            seconds = time.thread_time() - started
            compiled.comparing_seconds += seconds
            compiler.pending_seconds += seconds
        return unchanged

    def _seconds_saved(self, compiled: _Compiled) -> float:
        """About what the interpreter would have taken for the compiled code's records, and some more for a trial."""
        per_record = self._stats.seconds / max(1, self._stats.interpreted_records)
        return per_record * compiled.records + _LATER_SECONDS

    def _compile(self) -> None:
        compiler = self._compiler
        if obstacle := compiler.obstacle():
            return self._refuse(f"{self._place}: {obstacle}")
        from mapred.compiler.program import Limits, Program

        fitting = compiler.memory.objects / _ITEM_BYTES
        worthwhile = self._at_stake(self._seconds) / _ITEM_SECONDS if compiler.mode == "auto" else fitting
        try:
            program = Program(self.call, self._place, Limits(min(fitting, worthwhile)))
            code = compiler.machine_code(program.code)
            self._compiled = _Compiled(program, code, compiler.calls, compiler.impure_runs)
            self._stats.reason = None
        except TooManyItems:
            self._refuse(f"{self._place}: the containers that it reads are too large to copy")
            self._refused, self._least_seconds = worthwhile >= fitting, 4 * self._seconds
        except NotCompiled as error:
            self._refuse(error.args[0])
        except Exception as error:  # The interpreter gives the same result, so this is no reason to fail a job.
            self._refuse(f"{self._place}: the compiler failed with {type(error).__name__}: {error}")

    def _refuse(self, reason: str) -> None:
        self._compiled, self._refused, self._stats.reason = None, True, reason
        self._stats.refusals += 1

    def folds(self, values: int) -> Folds | None:
        """For a reducer that gives what it takes: its folds, if `folded` should be tried for so many more values."""
        self._values += values
        if not values or (self._compiler.mode == "auto" and self._values < _FEWEST_FOLDED):
            return None
        return None if self._compiler.objection() else self._folds

    @cached_property
    def _folds(self) -> Folds | None:
        from mapred.compiler.folds import folds_of

        call = self.call
        return folds_of(call.function, call.gives, call.streamed) if call.gives else None

    def folded(self, parts: Sequence[TaggedValues], keys: int) -> Column | None:
        from mapred.compiler.folds import folded

        assert self._folds
        self._stats.reason = None
        return folded(self._folds, parts, keys)

    def run(self, arguments: Column, start: int, unstarted: WorkRange, seconds: float) -> Run:
        """Run the machine code for some seconds from the row `start`, the last claimed item of `unstarted`."""
        compiled, compiler = self._compiled, self._compiler
        assert compiled
        program = compiled.program
        most_bytes = compiler.memory.objects // 4
        run = program.run(compiler.runtime, compiled.code.entry, arguments, start, unstarted, most_bytes, seconds)
        compiled.records += run.stop - start
        compiled.odd_records += len(run.odd)
        if program.has_unchecked_code:
            if _RECORDS_PER_RUN * compiled.odd_records > max(compiled.records, _TRIAL_RECORDS):
                self._refuse(f"{program.last_place}: many records need the interpreter here")
        elif compiled.records >= _TRIAL_RECORDS and 2 * compiled.odd_records > compiled.records:
            self._refuse(f"{program.last_place}: most records need the interpreter here")
        return run


def _place_of(function: Any) -> str | None:
    while isinstance(function, partial):
        function = function.func
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    return code and f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
