"""Deciding whether consecutive stages run as one function of machine code, or each on its own."""

import time
from collections.abc import Sequence

from mapred.columns.column import Column
from mapred.compiler import costs
from mapred.compiler.interface import FusedStage, RowCall, Run
from mapred.compiler.job_compiler import Compiler
from mapred.compiler.tiers import Tiers
from mapred.kernels.work_range import WorkRange
from mapred.types.datatype import DataType

_LONGEST_RUN = 0.05  # seconds. No other rank can take records from a fused run, so slow ones are left to the stages.
_SLOW_ROW = 1e-6  # seconds. If a row takes longer, the columns between stages cost little in comparison.
# A miss is a run that is slow or needs the interpreter. Fusion ends past a few misses, and one more for so many runs.
_FREE_MISSES = 2
_RUNS_PER_MISS = 8


class FusedTiers(Tiers):
    """Consecutive stages that run either as one compiled function, or one by one, each with `Tiers` of its own.

    Whenever a record needs the interpreter, the stages take over for the rest of the chunk. So errors come in the same
    order either way.
    """

    def __init__(
        self, compiler: Compiler, stages: Sequence[FusedStage], gives: DataType, members: Sequence[Tiers]
    ) -> None:
        """`members` are the Tiers of the stages' functions."""
        many = any(member.call.many for member in members)
        call = RowCall(members[0].call.function, takes=[stages[0].given], gives=gives, many=many, stages=stages)
        name = " then ".join(member.name for member in members)
        super().__init__(compiler, name, call, listed=False)
        self._members = members
        self._runs = 0
        self._misses = 0

    def is_ready_for(self, rows: int) -> bool:
        """Tell whether `try_run` can be called for a chunk. This compiles the stages if that is due."""
        self._seconds = sum(member._seconds for member in self._members)
        self._stats.seconds = sum(member._stats.seconds for member in self._members)
        is_ready = self.is_compiled(rows * len(self._members) * costs.CALL_SECONDS)
        for member in self._members:
            member.note_fusion(is_compiled=is_ready, is_expected=not self._refused)
        return is_ready

    def try_run(self, arguments: Column, start: int) -> Run | None:
        """Run the machine code from the row `start`. It gives None if the stages must do these rows."""
        assert self._compiled
        started = time.thread_time()
        unstarted = WorkRange(start + 1, len(arguments))
        run = self._run(self._compiled, arguments, start, unstarted, _LONGEST_RUN)
        seconds = time.thread_time() - started

        is_whole = not len(run.fallback_rows) and run.stop > start
        rows_in_and_out = run.stop - start + len(run.column)
        is_slow = seconds > costs.TRIAL_SECONDS and seconds > _SLOW_ROW * rows_in_and_out
        self._runs += 1
        if is_slow or not is_whole:
            self._misses += 1
        if self._misses > _FREE_MISSES + self._runs // _RUNS_PER_MISS:
            self._refuse("the stages do as well one by one")
        return run if is_whole else None
