"""What all the steps of one job share."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from xxhash import xxh3_64_hexdigest

from mapred.balance import BALANCERS
from mapred.comm.communicator import Communicator
from mapred.comm.ring import HOST_TIMEOUT
from mapred.compiler.job_compiler import Compiler
from mapred.compiler.tiers import place_of
from mapred.errors import JobError, Stopped, UsageError
from mapred.execution.checkpointer import Checkpointer
from mapred.execution.crashes import watch_for_crashes
from mapred.execution.observer import Observer
from mapred.execution.saved_work import WorkSaver
from mapred.execution.side_counts import SideCounts
from mapred.io.hosts import require_same_code
from mapred.io.options import ReadOptions
from mapred.io.own_files import OwnFiles
from mapred.io.rejects import MOST_REJECTS, Rejects, crash_file
from mapred.io.source import Source
from mapred.metrics.counters import Counters
from mapred.metrics.history import History
from mapred.metrics.log import forget_warnings
from mapred.metrics.log import log as log
from mapred.metrics.progress import Progress
from mapred.metrics.steps import Step
from mapred.scheduling.executor import Executor
from mapred.scheduling.permissions import Mobility, Permissions
from mapred.scheduling.scheduler import Scheduler
from mapred.scheduling.work import WorkKind
from mapred.shuffle.cache import Cache
from mapred.storage.allocator import tune_allocator
from mapred.storage.limits import default_budget, is_in_ram
from mapred.storage.memory import Memory
from mapred.storage.scratch import scratch_folder
from mapred.types.datatype import DataType
from mapred.udf.bindings import Uses
from mapred.udf.calls import CallLog
from mapred.udf.closure import Closure
from mapred.udf.plain_digest import plain_digest
from mapred.udf.task import TaskContext
from mapred.udf.user_modules import calling_place, code_files
from mapred.udf.variables import outside_uses_of
from mapred.udf.vectorized import batches_for

Moves: TypeAlias = Literal["all", "unchecked splits", "due calls", "nothing"]
"""What idle ranks may take in a pass.

With "unchecked splits", input splits move whatever their functions read. "due calls" is for a pass that may end early,
so that only the calls move which it is sure to make.
"""


@dataclass(frozen=True)
class Settings:
    """The options of a job, which are fixed when it starts."""

    balancer: str = "auto"
    exchange: str = "auto"
    compile: str = "auto"
    combine: bool = True
    memory: int | None = None
    scratch: Path | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    terminal: int = 0
    """The width of the terminal for a progress bar, or 0."""
    keep_steps: bool = False
    """Whether rank 0 keeps every rank's figures for every step, and not only their totals."""
    dry_run: bool = False
    """Whether the job runs only to be looked at, and so must write nothing."""
    most_records: int | None = None
    """How many records to take from each input, if not all."""
    most_rounds: int | None = None
    """How many rounds any `iterate` may take."""
    host_timeout: float = HOST_TIMEOUT
    rejects: Path | None = None
    most_rejects: int = MOST_REJECTS
    launch_id: str | None = None
    """What the runs of one command under `--retries` have in common."""


class Job:
    """One rank's part of a running job: its communicator, budget, cache, scheduler, compiler and metrics."""

    def __init__(self, comm: Communicator, settings: Settings, observer: Observer) -> None:
        """Collective: check that the ranks can work together, and set up all that their steps share."""
        from mapred.udf.crashes import CrashedRecords

        self.comm = comm
        self.settings = settings
        self.observer = observer
        comm.exchange = settings.exchange
        forget_warnings()

        # These three ride on the next collective.
        same_exchange = comm.isame(settings.exchange.encode())
        any_scratch_in_ram = comm.iany(_is_in_ram(settings.scratch))
        same_hash_seed = comm.isame(str(hash("mapred")).encode())
        ranks_on_node = comm.hosts.ranks_on_node
        if comm.ring:
            comm.ring.set_timeout(settings.host_timeout)
        budget = _smallest_budget(comm, settings.memory or default_budget(ranks_on_node))
        if not same_exchange():
            raise UsageError("the ranks differ in their exchange; give all the same --exchange or MAPRED_EXCHANGE")
        if comm.hosts.are_several:
            require_same_code(comm, code_files())
        if settings.scratch and not settings.scratch.is_dir():
            raise UsageError(f"{settings.scratch}: the scratch folder does not exist; make it, or name another")

        tune_allocator(budget)
        self.memory = Memory(budget, settings.scratch, comm.size)
        self.cache = Cache(self.memory.reuse)
        self.counters = Counters()
        self.checkpointer = Checkpointer()
        self.saver = WorkSaver()
        self.own_files = OwnFiles()
        self.history = History(comm, keep_all=settings.keep_steps or settings.dry_run)
        name_ranks = comm.stragglers.names if comm.stragglers else str
        self.progress = Progress(settings.terminal, name_ranks)
        self.compiler = Compiler(settings.compile, self.memory, self.progress, comm.poll)
        self.unreported: dict[Source, str] = {}
        """The inputs being read whose bad records have yet to be reported, each with its `on_bad_record`."""
        self.rejects = Rejects(comm, settings.rejects, settings.most_rejects)
        self.counts = SideCounts(self.counters, self.unreported, self.rejects, self.history.skipped)

        executor = Executor(comm, self.memory, self.history.timeline, self.progress, self.counts)
        watch_for_crashes(executor)
        permissions = Permissions(_examine, plain_digest, ranks_per_core=ranks_on_node / (os.cpu_count() or 1))
        self.scheduler = Scheduler(comm, executor, permissions, self.memory.moving, lambda: self.iterating)
        self.compiler.compiling = self.scheduler.paused

        self.logs: dict[WorkKind, CallLog] = {}
        """The log of each kind of call that the call in progress has saved."""
        self.task = TaskContext(self.memory, self.progress, comm.poll, self.compiler, self.scheduler, self.logs)
        if settings.rejects:
            crashed = None
            if settings.launch_id:
                crashed = CrashedRecords(comm, crash_file(settings.rejects, settings.launch_id))
            self.task = self.task._replace(rejects=self.rejects, crashed=crashed)

        self.batches = 1 if self.moves() == "nothing" else batches_for(comm.size)
        """The fewest batches that each rank should cut its records into, for a slow function that takes batches."""
        self.uses = Uses()
        self._hash_alike = same_hash_seed()
        self.iterating = False
        self.before_commit: Callable[[], None] = lambda: None
        """Called when this rank has worked out all its rows for a write."""
        self.dataset_method = ""
        """The collective method of a dataset that is running, if any."""
        self._runs: dict[str, int] = {}
        """How often a step of each name has begun."""
        self._appends = 0

        if comm.rank == 0:
            comm.agreement.watchers.append(self.progress.show)
        self._scratch_in_ram = any_scratch_in_ram()
        if self._scratch_in_ram:
            # The default folder is worth a warning only once it is used, but then before the node runs out.
            self._warn_of_scratch(used=settings.scratch is not None)
            comm.agreement.watchers.append(lambda: self._warn_of_scratch(used=self.memory.spilled > 0))

    @property
    def steps(self) -> list[Step]:
        return [step for step in self.history.steps if not step.is_pass]

    def moves(self, balancer: str | None = None) -> Moves:
        """Tell what idle ranks may take under a balancer, by default the job's."""
        chosen = BALANCERS[balancer or self.settings.balancer]
        if not chosen.is_dynamic or self.comm.size == 1 or self.settings.most_records is not None:
            return "nothing"
        return "all" if chosen.checks_functions else "unchecked splits"

    @contextmanager
    def call(self, name: str) -> Iterator[None]:
        """Run one collective method of the API."""
        self.compiler.calls += 1
        history = self.history
        waiting_before = len(history.waiting)
        runs_before = dict(self._runs)

        def share_metrics() -> None:
            self.share_metrics(gather=history.is_full or not self.iterating)

        try:
            with self.comm.call(name, share_metrics):
                try:
                    yield
                except BaseException:
                    self.saver.note_failure()  # The others may be long in coming to the agreement.
                    raise
        except (JobError, Stopped):
            self.saver.note_failure()
            # Some ranks got further than others, so they differ in what they have begun and have left to share.
            self._runs = runs_before
            del history.waiting[waiting_before:]
            self.unreported.clear()
            self.rejects.forget_unshared()
            raise
        finally:
            self.end_work()
            self.progress.begin("", 0, "")

    def end_work(self) -> None:
        """Forget the work of a call or a round. The ranks have agreed since they last had any, or one has failed."""
        self.scheduler.reset()
        self.logs.clear()
        self.saver.end_call()

    def save_calls(self, name: str, kinds: Sequence[WorkKind], *types: DataType) -> None:
        """Collective: have any checkpoint save the calls of functions that follow a pass, and work on these types."""
        closures = [closure for kind in kinds for closure in kind.closures]

        def describe() -> str:
            return ascii([name, *(datatype.name for datatype in types)])

        saved = self.saver.open(name, describe, closures, splits={})
        if saved:
            saved.add_calls(kinds)

    def before_work(self) -> None:
        """Collective: agree, so that ranks that have parted ways learn it before the work. A loop's rounds do not."""
        if not (self.comm.agreement.in_step or self.iterating):
            self.comm.agree()

    def share_metrics(self, gather: bool) -> None:
        """Collective: sum counters and bad records in one agreement and, with `gather`, start gathering the steps."""
        comm = self.comm
        bad_records = comm.iallreduce(np.array([source.bad_records for source in self.unreported], np.int64))
        any_spilled = comm.iany(self.memory.spilled > 0)
        share_counters = self.counters.start_sharing(comm)
        if gather and self.history.waiting:
            self.history.gather()

        self._warn_of_scratch(used=any_spilled() and self._scratch_in_ram)
        self._report_bad_records(bad_records().tolist())
        share_counters()
        self.rejects.share()

    @contextmanager
    def step(self, name: str, balancer: str, function: object = None) -> Iterator[Step]:
        """Collective: record a reduce, a join or a sort. Where no driver has called it, its place is the function's."""
        self._runs[name] = self._runs.get(name, 0) + 1
        spilled_before = self.memory.spilled
        place = calling_place() or place_of(function) or ""
        with self.history.recording(name, balancer, place) as step:
            # A label such as "sample" or "partition" names no balancer, so the job's decides whether work moves.
            scheduling = balancer if balancer in BALANCERS else self.settings.balancer
            step.static_balancer = "" if BALANCERS[scheduling].is_dynamic else scheduling
            yield step
            step.mine["spilled_bytes"] = self.memory.spilled - spilled_before
            step.obstacle = self.scheduler.take_obstacle()

    @contextmanager
    def map_pass(self, name: str, pinned: str) -> Iterator[None]:
        """Collective: record a pass that feeds no step, but an action or a cache."""
        with self.step(name, self.settings.balancer) as step, step.phase("map"):
            step.is_pass = True
            step.pinned = pinned
            yield

    @contextmanager
    def sending(self, step: Step, phase: str) -> Iterator[None]:
        """Record the "balance" or the "exchange" phase of a step, with the bytes that it sends."""
        before = self.comm.bytes_sent
        with step.phase(phase):
            yield
        figure = "balance_bytes" if phase == "balance" else "bytes_sent"
        step.mine[figure] += self.comm.bytes_sent - before

    def require_one_hash(self, name: str, functions: Iterable[object]) -> None:
        """Refuse the functions of a stage or a step if they call `hash`, and the ranks have different seeds for it."""
        if not self._hash_alike and outside_uses_of(functions).calls_hash:
            raise UsageError(
                f"{name} calls hash(), which gives another number for the same text on each rank; start the program "
                "with PYTHONHASHSEED=0, or use zlib.crc32 or xxhash",
                function=name,
            )

    def name_append(self) -> str | None:
        """Collective: name the append that starts now, unlike all others but alike in a restart.

        It gives None if the job has neither a checkpoint nor a launch id.
        """
        self._appends += 1
        name = self.checkpointer.name_append()
        if name is None and self.settings.launch_id is not None:
            return xxh3_64_hexdigest(f"{self.settings.launch_id} {self._appends}".encode())
        return name

    def repeated(self, step: Step) -> bool:
        """Whether a step of this name has run before."""
        return self._runs[step.name] > 1

    def cache_for(self, step: Step) -> Cache | None:
        """Give the cache only if a step is likely to run again, as recording a grouping takes 4 bytes a pair."""
        return self.cache if self.iterating or self.repeated(step) else None

    def warn(self, about: str, message: str) -> None:
        """Log a warning on rank 0, once for each thing that it is about."""
        if self.comm.rank == 0:
            log.warning("%s", message, extra={"about": about})

    def _warn_of_scratch(self, *, used: bool) -> None:
        if used:
            self.warn(
                "scratch in RAM",
                f"the scratch folder {scratch_folder(self.settings.scratch)} is in RAM (tmpfs), so what spills still "
                "takes memory; give --scratch a folder on a disk",
            )

    def _report_bad_records(self, counts: list[int]) -> None:
        """Warn of each unreported input's bad records, of which all ranks together have found `counts`."""
        for (source, verb), count in zip(self.unreported.items(), counts, strict=True):
            if count:
                records = "records" if count > 1 else "record"
                self.warn(f"{id(source)} {count}", f"{verb} {count:,} bad {records} of the input")
            source.bad_records = 0
        self.unreported.clear()


def _smallest_budget(comm: Communicator, own: int) -> int:
    """Collective: give the smallest budget of any rank. All go by it, to cut their data alike where they take turns."""
    return -int(comm.allreduce(np.array([-own]), "MAX")[0])


def _examine(closures: Sequence[Closure], seconds: float) -> Sequence[Mobility] | None:
    from mapred.inspection.mobility import examine  # Most jobs never need it, and it takes a while to load.

    return examine(closures, seconds)


def _is_in_ram(scratch: Path | None) -> bool:
    with suppress(OSError):  # A job that never spills needs no temporary folder.
        return is_in_ram(scratch_folder(scratch))
    return False
