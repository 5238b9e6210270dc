"""One pass over a lazy dataset on one rank: its inputs, each with the stages that its records pass through."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from mapred.columns.chunk import Chunk
from mapred.columns.column import BATCH_BYTES, Column
from mapred.execution.chain import Chain, Stage, closures_of
from mapred.execution.chunk_work import InputSplits, Mapping, StoredChunks, read_split
from mapred.execution.job import Job, Moves
from mapred.io.source import Source
from mapred.scheduling.work import Work, WorkKind
from mapred.storage.store import Store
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
    on_bad_record: str = ""
    """What is done with a bad record, as a verb, unless it is an error."""
    per_rank: int = 0
    """How many splits each rank owns, once the source is prepared."""
    pinned = ""


@dataclass(frozen=True)
class Branch:
    """One input and its stages. A pipeline has several after a union."""

    input: LocalInput | SplitInput
    stages: tuple[Stage, ...] = ()


def scan(job: Job, branches: Sequence[Branch], task: str, moves: Moves) -> Iterator[Column]:
    """This rank's records, in order. All ranks must start it alike, but it has no collective."""
    scans = [_BranchScan(job, branch, moves) for branch in branches]
    job.progress.begin(task, sum(each.nbytes for each in scans), "records")
    return chain.from_iterable(each.columns() for each in scans)


class _BranchScan:
    def __init__(self, job: Job, branch: Branch, moves: Moves) -> None:
        self._job = job
        self._input = branch.input
        self._local_stages = [stage for stage in branch.stages if stage.is_local]
        stages = [stage for stage in branch.stages if not stage.is_local]
        self._splits: list[tuple[int, int]] = []
        """The number and the size of each of this rank's splits."""
        if isinstance(self._input, SplitInput):
            self._splits = _own_splits(self._input, job.comm.rank)
            self.nbytes = sum(size for _, size in self._splits)
            units = len(self._splits)
        else:
            self.nbytes = self._input.nbytes
            units = self.nbytes // BATCH_BYTES
        self._sharing = STAYS
        if not self._input.pinned:
            self._sharing = Sharing(max(1, job.batches // max(1, units)), is_movable=moves != "nothing")
        self._work: Work | None = None
        """All of the input, if idle ranks may take parts of it."""
        if self._sharing.is_movable:
            _share_calls(job, stages, moves)
        if self._sharing.is_movable and moves != "due calls":
            self._chain = Chain.shared(job.task, stages)
            self._work = self._shared_input(stages, is_checked=moves == "all")
        else:
            self._chain = Chain(job.task, stages, {})

    def _shared_input(self, stages: Sequence[Stage], *, is_checked: bool) -> Work | None:
        task = self._job.task
        if isinstance(self._input, SplitInput):
            source = self._input.source
            mapping = Mapping(task, self._chain.results)
            closures = closures_of(stages)
            name = f"splits for {' '.join(closure.name for closure in closures)}"
            unpack = partial(InputSplits.unpacked, mapping, source)
            kind = WorkKind(name, unpack, closures, is_call=False, is_checked=is_checked)
            task.scheduler.share(kind)
            return InputSplits(mapping, source, kind, self._splits, self._sharing)
        if isinstance(self._input.columns, Store) and self._chain.first_kind:
            kind, mapping = self._chain.first_kind
            return StoredChunks(mapping, kind, self._input.columns, self._sharing)
        return None

    def columns(self) -> Iterator[Column]:
        columns = self._mapped()
        for stage in self._local_stages:
            columns = _through(stage, columns)
        for column in columns:
            self._job.comm.poll()
            yield column
        self._job.progress.advance(0, 0)

    def _mapped(self) -> Iterator[Column]:
        job = self._job
        if self._work is not None:
            return (output.column for output in job.scheduler.results(self._work, movable=True))
        if isinstance(self._input, LocalInput):
            return self._from_local(self._input.columns)
        splits = (read_split(job.task, self._input.source, *split) for split in self._splits)
        if job.settings.most_records is not None:
            return self._chain.results(_first(job.settings.most_records, chain.from_iterable(splits)), self._sharing)
        return chain.from_iterable(self._chain.results(chunks, self._sharing) for chunks in splits)

    def _from_local(self, columns: Iterable[Column]) -> Iterator[Column]:
        def chunks() -> Iterator[Chunk]:
            for column in filter(len, columns):
                self._job.progress.advance(column.nbytes, len(column))
                yield Chunk(column)

        if isinstance(columns, Store):  # Each is cut into batches as it would be if it could move.
            return chain.from_iterable(self._chain.results(iter([each]), self._sharing) for each in chunks())
        return self._chain.results(chunks(), self._sharing)


def _own_splits(input: SplitInput, rank: int) -> list[tuple[int, int]]:
    numbers = range(rank * input.per_rank, (rank + 1) * input.per_rank)
    sizes = map(input.source.size, numbers)
    return [(number, size) for number, size in zip(numbers, sizes, strict=True) if size]


def _share_calls(job: Job, stages: Sequence[Stage], moves: Moves) -> None:
    for stage in stages:
        if stage.kind and (stage.is_eager or moves != "due calls"):
            job.scheduler.share(stage.kind)


def _through(stage: Stage, columns: Iterator[Column]) -> Iterator[Column]:
    for column in columns:
        for chunk in stage.results(Chunk(column), STAYS):
            yield chunk.column


def _first(count: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The first `count` rows."""
    for column, origin in chunks:
        yield Chunk(column[:count], origin)
        count -= len(column)
        if count <= 0:
            return
