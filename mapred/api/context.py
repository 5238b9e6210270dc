"""The ranks of a job, and the ways that data gets in."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from mapred.api.dataset import Dataset
from mapred.api.opening import open_programs_job, programs_settings
from mapred.api.usage import require_count, require_inputs
from mapred.balance import BalancerName
from mapred.batch.batch import Batch, column_of
from mapred.batch.frames import Frame, columns_of_frame, is_frame
from mapred.columns.column import BATCH_BYTES, Column
from mapred.errors import BadValue, UsageError, brief, wrap_error
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.execution.scan import SplitInput
from mapred.io.files import open_source
from mapred.io.filesystem import packed_file, unpacked_file
from mapred.io.hosts import require_same_input
from mapred.metrics.counters import Counter
from mapred.report.ending import log_summary
from mapred.shuffle.transfer import ExchangeName
from mapred.storage.store import Store
from mapred.types.annotations import datatype_for
from mapred.types.scalars import INT
from mapred.udf.rows import encoded

if TYPE_CHECKING:
    from mpi4py import MPI
    from typing_extensions import TypeForm

T = TypeVar("T")
State = TypeVar("State")
AnyPath = str | os.PathLike[str]

_ON_BAD_RECORD = {"raise": "", "skip": "skipped", "replace": "repaired or skipped"}
_FROM_LOCAL = "its records are from from_local"


class Context:
    """A job on some ranks, and the source of its datasets.

    A `@job` driver is given one. In a program of your own, every rank makes one and calls the same methods on it in
    the same order.

    Example:
        with Context(memory="2G") as ctx:
            lines = ctx.read("books/", str).count()
    """

    def __init__(
        self,
        comm: MPI.Comm | Job | None = None,
        *,
        balancer: BalancerName | None = None,
        exchange: ExchangeName | None = None,
        memory: int | str | None = None,
        scratch: AnyPath | None = None,
        checkpoint: AnyPath | None = None,
        rejects: AnyPath | None = None,
    ) -> None:
        """Work on a duplicate of `comm`, by default the world.

        Args:
            balancer: how keys are placed on ranks. The default, "auto", needs no tuning.
            exchange: "direct" or "grid" overrules the choice of how messages travel between ranks.
            memory: each rank's budget, in bytes or like "4G". Past it, data spills to the folder `scratch`.
            checkpoint: a folder in which the work is saved, and from which the same program continues.
            rejects: a JSON Lines file for the records that a reader or a mapper fails on. The job goes on without them.
        """
        if isinstance(comm, Job):  # The command line has settings that a program has not, so it opens the job itself.
            self._job = comm
        else:
            settings = programs_settings(
                balancer=balancer, exchange=exchange, memory=memory, scratch=scratch, rejects=rejects
            )
            self._job = open_programs_job(comm, settings, checkpoint)
        self._user_comm = self._job.comm.duplicate()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, KeyboardInterrupt):  # It can strike inside a collective, after which none can follow.
            self._job.checkpointer.close()
            return
        self._job.progress.clear()
        try:
            is_clean_exit = isinstance(error, SystemExit) and not error.code
            failure = None if is_clean_exit else error
            self._job.comm.close(failure)
            if failure is None:
                self._job.checkpointer.note_success()
        finally:
            self._job.checkpointer.close()
            if self._user_comm:
                self._user_comm.Free()
        if error is None:
            log_summary(self._job)

    @property
    def comm(self) -> MPI.Intracomm:
        """A communicator of this job's ranks, for the driver's own messages. mapred sends nothing on it."""
        return self._user_comm

    @property
    def rank(self) -> int:
        """The number of this rank, from 0."""
        return self._job.comm.rank

    @property
    def size(self) -> int:
        """The number of ranks in the job."""
        return self._job.comm.size

    def read(
        self,
        paths: AnyPath | Iterable[AnyPath],
        t: TypeForm[T],
        /,
        *,
        format: str | None = None,
        sep: str | None = None,
        header: bool | None = None,
        comment: str | None = None,
        encoding: str | None = None,
        errors: Literal["raise", "skip", "replace"] | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        quote: str | None = None,
        group: str | None = None,
        footer: int | None = None,
        escape: str | None = None,
    ) -> Dataset[T]:
        """Lazy: read the records of type `t` in files, folders, globs or URLs.

        The type picks what a record is: a line for `str`, a file for `Path`, a row by column name for a NamedTuple or a
        dataclass, and a row by position for a tuple. An option that is not given here is taken from the command line.

        Args:
            format: "text", "csv", "tsv", "jsonl", "parquet", "hdf5", "npy" or "mtx", if not that of the suffix.
            sep: the separator of cells: one character, "tab", or "space" for any run of white space.
            header: whether a table has one. With none, a named record is read by position.
            comment: the characters that start a comment line.
            encoding: the text's encoding, if not UTF-8.
            errors: "skip" leaves bad records out, and "replace" also keeps a line with bad bytes.
            decimal: the decimal mark, "." or ",".
            dates: a `strptime` pattern, such as "%d/%m/%Y".
            quote: the quote character, or "" for none.
            group: the group, or the one dataset, to read in an HDF5 file.
            footer: how many rows to drop at the end of each file.
            escape: the character that escapes a quote inside quotes.

        Example:
            sales = ctx.read("sales/*.csv", Sale, sep=";", decimal=",")
        """
        job = self._job
        arguments: dict[str, Any] = {
            "format": format,
            "sep": sep,
            "header": header,
            "comment": comment,
            "quote": quote,
            "encoding": encoding,
            "errors": errors,
            "decimal": decimal,
            "dates": dates,
            "group": group,
            "footer": footer,
            "escape": escape,
        }
        given = {name: value for name, value in arguments.items() if value is not None}
        with job.call("read"):
            datatype = datatype_for(t)
            options = replace(job.settings.reading, **given)
            names = require_inputs(paths)
            job.comm.agree(repr([names, options]))

            found = job.comm.broadcast(lambda: list(map(packed_file, job.own_files.inputs(names))))
            files = list(map(unpacked_file, found))
            job.rejects.require_unread(files)
            require_same_input(job.comm, names, files)

            how_read = " ".join([datatype.name, *options.departures()])
            identity = job.checkpointer.note_files(names, files, how_read)
            source = open_source(files, datatype, options, job.memory, names, job.task.rejects)
            source.require_unchanged(job.comm)
        start = SplitInput(source, datatype, _ON_BAD_RECORD[options.errors], identity)
        return Dataset(job, Pipeline(datatype, (start,), "the input holds"))

    def from_local(self, data: Iterable[T] | NDArray[Any] | Frame, t: TypeForm[T], /) -> Dataset[T]:
        """Make a dataset of what each rank already holds.

        Args:
            data: this rank's records, which are copied: items, the rows of an array, a data frame or a Batch.
            t: the records' type.

        Example:
            energies = ctx.from_local(my_energies, float)
        """
        job = self._job
        with job.call("from_local"):
            try:
                store = Store(job.memory, _columns(data, t))
            except BadValue as error:
                raise wrap_error(error, "from_local") from error
            job.checkpointer.note_rows(datatype_for(t), store)
        return Dataset(job, Pipeline.of(datatype_for(t), store, pinned=_FROM_LOCAL))

    def range(self, n: SupportsIndex, /) -> Dataset[int]:
        """Lazy: give the integers from 0 up to, but not including, n.

        Example:
            trials = ctx.range(1000).map(simulate, float)
        """
        from mapred.io.range import RangeSource

        source = RangeSource(require_count(n, "range"))
        self._job.checkpointer.note_input(f"range({n})")
        start = SplitInput(source, INT, identity=f"range({n})")
        return Dataset(self._job, Pipeline(INT, (start,), "range gives"))

    def counter(self, name: str, /) -> Counter:
        """Give the job's counter of this name, which starts at 0. Pass it to a mapper or a reducer as a side input.

        Example:
            rows = lines.map(parse, skipped=ctx.counter("skipped"))
        """
        if not isinstance(name, str):
            raise UsageError(f"counter needs a name, as a str, not {brief(name)}")
        return self._job.counters[name]

    def iterate(
        self, step: Callable[[State, int], tuple[State, bool | np.bool_]], state: State, *, max_rounds: int
    ) -> State:
        """Run a loop whose rounds a checkpoint can save, and give its last state.

        Args:
            step: `step(state, round)` gives the next state and whether it is the last. Rounds count from 0.
            state: the first state, which is a dataset, a value of a type that mapred carries, or a tuple of those.
                Its datasets are cached after each round.
            max_rounds: the loop ends after this many, whatever the step says.

        Example:
            def halve(numbers: Dataset[float], round: int) -> tuple[Dataset[float], bool]:
                halves = numbers.map(lambda number: number / 2, float)
                return halves, halves.sum() < 1

            small = ctx.iterate(halve, numbers, max_rounds=50)
        """
        from mapred.operators.iterate import iterate, replaced

        job = self._job

        def pipelines(state: Any) -> Any:
            return replaced(state, Dataset, lambda dataset: dataset._pipeline)

        def datasets(state: Any) -> Any:
            return replaced(state, Pipeline, lambda pipeline: Dataset(job, pipeline))

        def run(state: Any, round: int) -> Any:
            result = step(datasets(state), round)
            if not isinstance(result, tuple) or len(result) != 2:
                raise UsageError(f"the step of iterate must return (state, done), not {brief(result)}")
            return pipelines(result)

        with job.call("iterate"):
            if not callable(step):
                raise UsageError(f"iterate needs a function of the state and the round, not {brief(step)}")
            job.checkpointer.note_values("iterate", {"the first state": state})
            job.checkpointer.note_step(step)
            most_rounds = require_count(max_rounds, "max_rounds")
            last: State = datasets(iterate(job, run, pipelines(state), most_rounds))
        return last


def job_of(ctx: Context) -> Job:
    """Give the engine behind a context. This is for mapred's own commands, tests and benchmarks."""
    return ctx._job


def _columns(data: Any, t: Any) -> Iterator[Column]:
    """Convert the data of `from_local` a batch at a time, so that no whole copy is held beside the stored one."""
    datatype = datatype_for(t)
    if isinstance(data, Batch):
        yield column_of(Batch.of(t, data), datatype)
    elif isinstance(data, np.ndarray):
        for rows in _slices_of(data):
            yield column_of(Batch.of(t, rows), datatype)
    elif is_frame(data):
        yield from columns_of_frame(datatype, data)
    else:
        yield from encoded(data, datatype)


def _slices_of(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    if array.nbytes <= BATCH_BYTES or not array.ndim:
        yield array
        return
    rows_per_batch = max(1, len(array) * BATCH_BYTES // array.nbytes)
    for start in range(0, len(array), rows_per_batch):
        yield array[start : start + rows_per_batch]
