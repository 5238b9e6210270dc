"""The ranks of a job, and the ways that data gets in."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from mapred.api.dataset import Dataset
from mapred.api.usage import require_count, require_inputs, require_path
from mapred.balance import BalancerName, require_balancer
from mapred.batch.batch import Batch, column_of
from mapred.batch.frames import Frame, columns_of_frame, is_frame
from mapred.checkpoint.options import SAVE_EVERY, CheckpointOptions
from mapred.columns.column import BATCH_BYTES, Column
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.comm.ring import HOST_TIMEOUT
from mapred.compiler.tiers import require_mode
from mapred.errors import BadValue, UsageError, brief, wrap_error
from mapred.execution.job import Job, Settings, log
from mapred.execution.observer import Observer
from mapred.execution.pipeline import Pipeline
from mapred.execution.scan import SplitInput
from mapred.io.files import open_source
from mapred.io.filesystem import packed_file, unpacked_file
from mapred.io.hosts import require_same_input
from mapred.io.rejects import MOST_REJECTS
from mapred.io.urls import require_local
from mapred.metrics.counters import Counter
from mapred.metrics.units import parse_duration, parse_timeout, parse_whole
from mapred.report.functions import slow_functions
from mapred.report.summary import summary
from mapred.shuffle.transfer import ExchangeName, require_exchange
from mapred.storage.memory import parse_size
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
    """A job on some ranks. Every rank makes one, and calls the same methods on it in the same order."""

    def __init__(
        self,
        comm: MPI.Comm | None = None,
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
            memory: each rank's budget, in bytes or like "4G". Past it, data spills to the folder `scratch`.
            checkpoint: a folder in which the work is saved, and from which the same program continues.
            rejects: a JSON Lines file for the records that a reader or a mapper fails on. The job goes on without them.
        """
        memory = _option(memory, "MAPRED_MEMORY", None)
        scratch = _option(scratch, "MAPRED_SCRATCH", None)
        settings = Settings(
            balancer=require_balancer(_option(balancer, "MAPRED_BALANCER", "auto")),
            exchange=require_exchange(_option(exchange, "MAPRED_EXCHANGE", "auto")),
            compile=require_mode(os.environ.get("MAPRED_COMPILE") or "auto"),
            memory=None if memory is None else parse_size(memory),
            scratch=_path("scratch", scratch),
            host_timeout=_variable("MAPRED_HOST_TIMEOUT", parse_timeout, HOST_TIMEOUT),
            rejects=_path("rejects", _option(rejects, "MAPRED_REJECTS", None)),
            most_rejects=_variable("MAPRED_MAX_REJECTS", partial(parse_whole, least=0, most=1 << 40), MOST_REJECTS),
        )
        arguments = {"the program's command line": repr(sys.argv[1:])}
        folder = _path("checkpoint", checkpoint)
        save_every = _variable("MAPRED_SAVE_EVERY", parse_duration, SAVE_EVERY)
        saving = CheckpointOptions(folder, arguments, save_every) if folder else None
        given: Any = mpi.world() if comm is None else comm
        if not (isinstance(given, mpi.library().Intracomm) and given):
            raise UsageError(f"a Context needs an mpi4py intracommunicator that this rank is in, not {brief(comm)}")
        ranks = Communicator(given)
        with ranks.call("Context()"):
            self._open(ranks, settings, Observer(), saving)

    def _open(
        self, comm: Communicator, settings: Settings, observer: Observer, checkpoint: CheckpointOptions | None
    ) -> None:
        self._job, self._user_comm = Job(comm, settings, observer), comm.duplicate()
        if settings.rejects:
            self._job.own_files.will_write(os.fspath(settings.rejects))
        if checkpoint:
            from mapred.checkpoint.checkpointer import FolderCheckpointer

            self._job.checkpointer = FolderCheckpointer(self._job, checkpoint)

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
            failure = None if isinstance(error, SystemExit) and not error.code else error
            self._job.comm.close(failure)
            if failure is None:
                self._job.checkpointer.note_success()
        finally:
            self._job.checkpointer.close()
            if self._user_comm:
                self._user_comm.Free()
        if error is None:
            self._summarize()

    def _summarize(self) -> None:
        if self.rank == 0:
            job = self._job
            for line in (
                *summary(job.history.series, job.counters.values),
                *slow_functions(job.compiler.functions.values()),
            ):
                log.info("%s", line)
            if count := job.rejects.count:
                log.warning("set aside %s bad record%s; see %s", f"{count:,}", "s" * (count > 1), job.rejects.path)

    @property
    def comm(self) -> MPI.Intracomm:
        """These ranks, for the driver's own messages. mapred's never travel on it."""
        return self._user_comm

    @property
    def rank(self) -> int:
        return self._job.comm.rank

    @property
    def size(self) -> int:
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
        """Lazy: the records of type `t` in files, folders, globs or URLs. The command line may give options."""
        job = self._job
        given: dict[str, Any] = {"format": format, "sep": sep, "header": header, "comment": comment, "quote": quote}
        given |= {"encoding": encoding, "errors": errors, "decimal": decimal, "dates": dates, "group": group}
        given |= {"footer": footer, "escape": escape}
        with job.call("read"):
            datatype = datatype_for(t)
            options = replace(job.settings.reading, **{name: v for name, v in given.items() if v is not None})
            names = require_inputs(paths)
            job.comm.agree(repr([names, options]))
            found = job.comm.broadcast(lambda: list(map(packed_file, job.own_files.inputs(names))))
            files = list(map(unpacked_file, found))
            job.rejects.require_unread(files)
            require_same_input(job.comm, names, files)
            identity = job.checkpointer.note_files(names, files, " ".join([datatype.name, *options.departures()]))
            source = open_source(files, datatype, options, job.memory, names, job.task.rejects)
            source.require_unchanged(job.comm)
        start = SplitInput(source, datatype, _ON_BAD_RECORD[options.errors], identity)
        return Dataset(job, Pipeline(datatype, (start,), "the input holds"))

    def from_local(self, data: Iterable[T] | NDArray[Any] | Frame, t: TypeForm[T], /) -> Dataset[T]:
        """A dataset of each rank's own items, array rows, frame or batch, which are copied."""
        job = self._job
        with job.call("from_local"):
            try:
                store = Store(job.memory, _columns(data, t))
            except BadValue as error:
                raise wrap_error(error, "from_local") from error
            job.checkpointer.note_rows(datatype_for(t), store)
        return Dataset(job, Pipeline.of(datatype_for(t), store, pinned=_FROM_LOCAL))

    def range(self, n: SupportsIndex, /) -> Dataset[int]:
        """Lazy: the integers from 0 up to n, in consecutive shares."""
        from mapred.io.range import RangeSource

        source = RangeSource(require_count(n, "range"))
        self._job.checkpointer.note_input(f"range({n})")
        return Dataset(self._job, Pipeline(INT, (SplitInput(source, INT, identity=f"range({n})"),), "range gives"))

    def counter(self, name: str, /) -> Counter:
        """The counter of this name, which starts at 0."""
        if not isinstance(name, str):
            raise UsageError(f"counter needs a name, as a str, not {brief(name)}")
        return self._job.counters[name]

    def iterate(
        self, step: Callable[[State, int], tuple[State, bool | np.bool_]], state: State, *, max_rounds: int
    ) -> State:
        """Call `step(state, round)`, which gives the next state and whether it is the last, for rounds from 0.

        The state is datasets, encodable values or a tuple of those. Its datasets are cached after each round.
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
            last: State = datasets(iterate(job, run, pipelines(state), require_count(max_rounds, "max_rounds")))
        return last


def _option(given: Any, variable: str, default: Any) -> Any:
    """An option of `Context` as it was given, or else from the environment."""
    if given is None or (isinstance(given, str) and not given):
        return os.environ.get(variable) or default
    return given


def _variable(name: str, parse: Callable[[str], T], default: T) -> T:
    """A setting that a program takes only from the environment."""
    try:
        return parse(os.environ[name]) if os.environ.get(name) else default
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _path(option: str, given: object) -> Path | None:
    path = "" if given is None else require_path(option, given)
    require_local(path, option)
    return Path(path) if path else None


def _columns(data: Any, t: Any) -> Iterator[Column]:
    """The rows of `from_local`, a batch at a time, so that no copy of them all is held beside the stored one."""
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
    step = max(1, len(array) * BATCH_BYTES // array.nbytes)
    for start in range(0, len(array), step):
        yield array[start : start + step]
