"""One pass over a lazy dataset on one rank: its inputs, each with the stages that its records pass through."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column
from mapred.execution.chain import Chain, Stage, closures_of
from mapred.execution.chunk_work import ChunkMapping, InputSplits, SplitReading, StoredChunks, read_split
from mapred.execution.fusion import fused
from mapred.execution.job import Job, Moves
from mapred.execution.saved_work import SplitLog
from mapred.io.source import Source
from mapred.scheduling.work import Work, WorkKind
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.udf.calls import Unit
from mapred.udf.task import STAYS, Sharing


@dataclass
class LocalInput:
    """Records that only this rank has. `columns` can be iterated any number of times."""

    columns: Iterable[Column]
    nbytes: int
    pinned: str = ""
    """Why all work on them stays on this rank, if it does."""


@dataclass
class SplitInput:
    """Records in splits, each of which any rank can read."""

    source: Source
    datatype: DataType
    on_bad_record: str = ""
    """What is done with a bad record, as a verb, unless it is an error."""
    identity: str = ""
    """What a checkpoint knows it by."""
    splits: int = 0
    """How many splits it has, once the source is prepared for a pass."""
    left_out: tuple[object, ...] = ()
    """What decides which fields and rows that pass leaves out, beside its functions."""
    pinned = ""


class Branch(NamedTuple):
    """One input and its stages. A pipeline has several after a union."""

    input: LocalInput | SplitInput
    stages: tuple[Stage, ...] = ()
    log: SplitLog | None = None
    """Where the branch's splits are saved, if they are."""
    number: int = 0
    """The branch's position in the pass, if its calls are saved."""


def scan(
    job: Job, branches: Sequence[Branch], task: str, moves: Moves, *, may_end_early: bool = False
) -> list[Iterator[Column]]:
    """Start a pass, and give this rank's records of each branch. The branches must be read in order.

    All ranks must start it alike, but it has no collective. If the pass `may_end_early`, no results are held back
    to be joined with later ones.
    """
    scans = [_BranchScan(job, branch, moves, may_end_early) for branch in branches]
    job.progress.begin(task, sum(each.nbytes for each in scans), "records")
    return [each.columns() for each in scans]


class _BranchScan:
    """This rank's pass over one branch."""

    def __init__(self, job: Job, branch: Branch, moves: Moves, may_end_early: bool) -> None:
        self._job = job
        self._input = branch.input
        self._log = branch.log
        self._local_stages = [stage for stage in branch.stages if stage.is_local]
        stages = [stage for stage in branch.stages if not stage.is_local]

        self._own: Sequence[int] = ()
        """The numbers of all this rank's splits."""
        self._splits: list[tuple[int, int]] = []
        """The number and the size of each of this rank's splits that it has to go through."""
        if isinstance(self._input, SplitInput):
            units = self._find_splits(self._input)
            self.nbytes = sum(size for _, size in self._splits)
        else:
            self.nbytes = self._input.nbytes
            units = self.nbytes // BATCH_BYTES

        self._sharing = _sharing_of(job, branch, stages, moves, units)
        if self._sharing.is_movable:
            _share_calls(job, stages, moves)
        self._is_shared = self._sharing.is_movable and moves != "due calls"
        """Whether idle ranks may take parts of the input."""

        chained = stages if may_end_early else fused(job.task, stages, self._chain_of)
        self._chain = self._chain_of(chained)
        self._work: Work | None = None
        """The input as the scheduler takes it, if it goes through the scheduler."""
        if self._is_shared or self._log:
            self._work = self._as_work(stages, is_checked=moves == "all")

    def _chain_of(self, stages: Sequence[Stage]) -> Chain:
        task = self._job.task
        if self._is_shared:
            return Chain.shared(task, stages)
        return Chain(task, stages, movable={})

    def _find_splits(self, input: SplitInput) -> int:
        """Find this rank's splits, and those that it has to go through. Give how many of its splits are not empty."""
        self._own = self._job.comm.share_of(range(input.splits))
        sizes = {}
        for split in self._own:
            size = input.source.size(split)
            if size:
                sizes[split] = size
        unsaved = self._log.unsaved(list(sizes)) if self._log else list(sizes)
        self._splits = [(split, sizes[split]) for split in unsaved]
        return len(sizes)

    def _as_work(self, stages: Sequence[Stage], *, is_checked: bool) -> Work | None:
        """Give the input's splits or its stored columns as work for the scheduler, or None if that cannot be done."""
        task = self._job.task
        if isinstance(self._input, SplitInput):
            reading = SplitReading(ChunkMapping(task, self._chain.results), self._input.source, self._log)
            closures = closures_of(stages)
            name = f"splits for {' '.join(closure.name for closure in closures)}"
            unpack = partial(InputSplits.unpacked, reading)
            kind = WorkKind(name, unpack, closures, is_call=False, is_checked=is_checked)
            if self._is_shared:
                task.scheduler.share(kind)
            return InputSplits(reading, kind, self._splits, self._sharing)

        movable = self._chain.movable_input
        if isinstance(self._input.columns, Store) and movable and not self._sharing.is_resumed:
            return StoredChunks(movable.mapping, movable.kind, self._input.columns, self._sharing)
        return None

    def columns(self) -> Iterator[Column]:
        """Give the results of all the branch's stages, in order."""
        columns = self._mapped()
        for stage in self._local_stages:
            columns = _through(stage, columns)
        for column in columns:
            self._job.comm.poll()
            yield column
        if isinstance(self._input, SplitInput):
            self._input.source.require_unchanged_in(split for split, _ in self._splits)
        self._job.progress.advance(0, 0)

    def _mapped(self) -> Iterator[Column]:
        """Give the results of the stages that are not local."""
        job = self._job
        if self._work is not None:
            outputs = job.scheduler.results(self._work, movable=self._is_shared)
            if self._log:
                return self._log.columns(self._own, [split for split, _ in self._splits], outputs)
            return (output.column for output in outputs)
        if isinstance(self._input, LocalInput):
            return self._from_local(self._input.columns)

        splits = (read_split(job.task, self._input.source, split, size) for split, size in self._splits)
        if job.settings.most_records is not None:
            first_chunks = _first(job.settings.most_records, chain.from_iterable(splits))
            return self._chain.results(first_chunks, self._sharing)
        return chain.from_iterable(self._chain.results(chunks, self._sharing) for chunks in splits)

    def _from_local(self, columns: Iterable[Column]) -> Iterator[Column]:
        def chunks() -> Iterator[Chunk]:
            for column in filter(len, columns):
                self._job.progress.advance(column.nbytes, len(column))
                yield Chunk(column)

        if isinstance(columns, Store):  # Each is cut into batches as it would be if it could move.
            return chain.from_iterable(self._chain.results(iter([each]), self._sharing) for each in chunks())
        return self._chain.results(chunks(), self._sharing)


def _sharing_of(job: Job, branch: Branch, stages: Sequence[Stage], moves: Moves, units: int) -> Sharing:
    """Work out how a branch's records may be divided. On this rank, they come in so many splits or batches."""
    sharing = STAYS
    if not branch.input.pinned:
        batches_per_unit = max(1, job.batches // max(1, units))
        sharing = Sharing(batches_per_unit, is_movable=moves != "nothing")

    logs = [job.logs[stage.kind] for stage in stages if stage.kind in job.logs]
    if logs:
        is_resumed = any(log.has_own_calls(branch.number) for log in logs)
        sharing = sharing._replace(unit=Unit(job.comm.rank, branch.number), is_resumed=is_resumed)
    return sharing


def _share_calls(job: Job, stages: Sequence[Stage], moves: Moves) -> None:
    """Let idle ranks take the calls of these stages. Under "due calls", only those of eager stages may move."""
    for stage in stages:
        if stage.kind and (stage.is_eager or moves != "due calls"):
            job.scheduler.share(stage.kind)


def _through(stage: Stage, columns: Iterator[Column]) -> Iterator[Column]:
    for column in columns:
        for chunk in stage.results(Chunk(column), STAYS):
            yield chunk.column


def _first(count: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Give the first `count` rows of these chunks."""
    for column, origin in chunks:
        yield Chunk(column[:count], origin)
        count -= len(column)
        if count <= 0:
            return
