"""The last stages of a pass that take one record at a time, as one stage."""

from collections.abc import Callable, Iterator, Sequence

from mapred.columns.chunk import Chunk
from mapred.columns.column import Column, Struct
from mapred.compiler.fused_tiers import FusedTiers
from mapred.compiler.interface import FusedStage
from mapred.execution.chain import Chain, Stage
from mapred.udf import origins
from mapred.udf.bindings import with_bindings
from mapred.udf.result_columns import evenly
from mapred.udf.stage_node import StageNode
from mapred.udf.task import Sharing, TaskContext

_MOST_STAGES = 16
_WIDEST_RECORD = 128  # bytes. A wider one may be mostly placeholders, which say nothing of its chunk's size.


def fused(task: TaskContext, stages: Sequence[Stage], chain_of: Callable[[Sequence[Stage]], Chain]) -> Sequence[Stage]:
    """Give the stages, with the last ones that take a record at a time replaced by one fused stage.

    No stage of the user's may follow a fused one, as its results have no origin.
    """
    stop = len(stages)
    while stop and stages[stop - 1].node is None:  # The engine's stages at the end stay as they are.
        stop -= 1
    start = stop
    while start and stop - start < _MOST_STAGES and _can_be_fused(stages[start - 1]):
        start -= 1

    members = stages[start:stop]
    functions = sum(stage.kind is not None for stage in members)
    if functions < 2:
        return stages
    fusion = _FusedStages(task, [stage.node for stage in members if stage.node], chain_of(members))
    return [*stages[:start], Stage(fusion.results, members=members), *stages[stop:]]


def _can_be_fused(stage: Stage) -> bool:
    return stage.node is not None and stage.node.takes_records


class _FusedStages:
    """Runs several stages as one function in machine code, and one by one for the rows that this leaves."""

    def __init__(self, task: TaskContext, nodes: Sequence[StageNode], one_by_one: Chain) -> None:
        self._task = task
        self._one_by_one = one_by_one
        fixed_bytes = sum(leaf.width or 0 for leaf in nodes[0].given.empty().leaves())
        self._record_bytes = min(fixed_bytes, _WIDEST_RECORD)

        closures = [node.closure for node in nodes if node.closure]
        self._side_inputs = [copy for closure in closures for copy in closure.copies]
        # Stages that see other values in one variable cannot share their code, and a crash must name its function.
        self._may_compile = not (task.crashed or any(closure.bindings for closure in closures))

        stages = []
        for node in nodes:
            call = node.tiers.call if node.tiers else None
            stages.append(FusedStage(node.method, node.given, call))
        members = [node.tiers for node in nodes if node.tiers]
        self._tiers = FusedTiers(task.compiler, stages, nodes[-1].datatype, members)

    def results(self, chunk: Chunk, sharing: Sharing) -> Iterator[Chunk]:
        """Give a chunk's results. They are cut alike whichever way they were made, since that depends on timing."""
        return map(Chunk, evenly(self._columns(chunk, sharing), len(chunk.column), self._record_bytes))

    def _columns(self, chunk: Chunk, sharing: Sharing) -> Iterator[Column]:
        """Give the results of machine code for the rows that it takes, and those of the single stages for the rest."""
        column, origin = chunk
        done = 0
        if self._may_compile and not sharing.is_resumed:
            runs = self._runs(column)
            if self._side_inputs:
                runs = with_bindings(self._side_inputs, runs)
            for stop, results in runs:
                done = stop
                yield results

        if done:
            if origin:
                origin = origins.starting_at(origin, done)
            chunk = Chunk(column[done:], origin)
        if done < len(column):
            yield from self._one_by_one.results(iter([chunk]), sharing)

    def _runs(self, column: Column) -> Iterator[tuple[int, Column]]:
        """Give the results of the machine code, each with the number of rows that are then done."""
        done = 0
        while done < len(column) and self._tiers.is_ready_for(len(column) - done):
            run = self._tiers.try_run(Struct(column), done)
            if run is None:
                return
            run.add_counts()
            done = run.stop
            self._task.poll()
            yield done, run.column
