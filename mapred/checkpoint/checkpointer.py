"""Saved points. A restart runs the driver again from the top, and takes each saved reduce or round from the folder.

A point that no longer holds is redone, and so are all after it, as the driver can carry anything from one to the next.
Work that changes a variable outside its result is not saved. A restart repeats it, as it repeats a join.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from mapred.checkpoint import loop_state
from mapred.checkpoint.files import accesses
from mapred.checkpoint.files.accesses import Access
from mapred.checkpoint.first_state import FirstState
from mapred.checkpoint.folder import FINISHED
from mapred.checkpoint.lineage import LineageRecorder, allgather_unless_equal
from mapred.checkpoint.manifest import DataFiles, Difference, Point, refusal
from mapred.checkpoint.options import CheckpointOptions
from mapred.checkpoint.retention import Retention
from mapred.checkpoint.work.saver import LogSaver
from mapred.columns.column import Column, Primitive, array_of
from mapred.errors import BadValue, Stopped, UsageError
from mapred.execution.checkpointer import LoopProgress
from mapred.execution.job import Job, log
from mapred.execution.pipeline import Pipeline
from mapred.operators.iterate import replaced
from mapred.operators.rebalance import rebalance
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.datatype import DataType


class _Dropped(Store):
    """A result that only saved steps used, and that was therefore not kept."""

    def __init__(self, memory: Memory, needed: Callable[[], NoReturn]) -> None:
        super().__init__(memory)
        self._needed = needed

    def __iter__(self) -> Iterator[Column]:
        self._needed()


class _SavedLoop(LoopProgress):
    def __init__(self, save: Callable[[LoopProgress], None], state: Any, rounds: int = 0, done: bool = False) -> None:
        super().__init__(state, rounds, done)
        self._save = save

    def finish_round(self, state: Any, done: bool) -> None:
        super().finish_round(state, done)
        self._save(self)


@dataclass
class _Visit:
    """The point that the driver is at."""

    number: int
    name: str
    counters: dict[str, int]
    """Their values before it."""
    max_rounds: int = 0
    saved: Point | None = None
    is_repeated: bool = False
    """Whether it has work that cannot be saved. For a loop, that is all rounds after the saved ones."""
    redone_for: str = ""
    """Why what was saved of it did not hold."""


class FolderCheckpointer(LineageRecorder):
    def __init__(self, job: Job, options: CheckpointOptions) -> None:
        """Collective."""
        super().__init__(job, options)
        self._must_stop = options.stop.is_due
        self._manifest = self.folder.manifest
        self._work = job.saver = LogSaver(job, self.folder, options, self)
        accesses.listen(self)
        self._numbers = count()
        self._saved_as: WeakKeyDictionary[Store, DataFiles] = WeakKeyDictionary()
        self._retention = Retention()
        self._read_inside: set[int] = set()
        self._why_redone = "the driver has changed its course"
        self._redone_again: str | None = None
        """A reason for which both this run and an earlier one have redone the same point."""
        self._round: tuple[int, int] | None = None
        """The number of the point and of the round that the driver is in, if it is in a loop."""
        self._appends: Counter[tuple[int, int] | None] = Counter()
        """How many appends each round has begun, and how many the driver has outside of loops."""
        if (self._manifest.points or self.folder.logs) and job.comm.rank == 0:
            log.info("continuing from the checkpoint in %s", options.folder)

    def name_append(self) -> str:
        if self.folder.identity == FINISHED:  # Replacing its rows could lose them, and adding would repeat them.
            reason = "its job has finished, and has appended its rows"
            raise refusal(self.folder.path, reason, "remove that folder to append again")
        self._appends[self._round] += 1
        return xxh3_64_hexdigest(f"{self.folder.identity} {self._round} {self._appends[self._round]}".encode())

    def note_for_work(self, access: Access) -> None:
        self._work.note_access(access)

    def note_redone_again(self, reason: str) -> None:
        self._redone_again = reason

    def close(self) -> None:
        self._work.close()
        super().close()

    def note_success(self) -> None:
        self._work.discard()
        if self._appends and self.comm.rank == 0:
            self.folder.mark_finished()

    def note_read(self, rows: object) -> None:
        if isinstance(rows, _Dropped):
            self._go_back()
        if self.inside:
            self._read_inside |= self._retention.points_of(rows)
        else:
            self._retention.keep(self._retention.points_of(rows))

    def _go_back(self) -> NoReturn:
        """Collective: the driver is past a step whose result it needs after all, so the next run must redo that."""
        dropped = [number for number, point in self._manifest.points.items() if point.datasets is None]
        if dropped:
            self._manifest.cut(dropped[0])
            self.folder.commit()
        reason = f"{self._why_redone}, so the job needs an earlier result that was not kept"
        raise refusal(self.folder.path, reason, "run the same command again to work that out anew")

    @contextmanager
    def _point(self, name: str, datatypes: Sequence[DataType], max_rounds: int = 0) -> Iterator[_Visit]:
        """Collective: the next point, with what was saved of it if that still holds."""
        counters = self.job.counters
        counters.share(self.comm)
        self.job.rejects.share()
        self.job.rejects.recent.clear()
        self.job.rejects.start()
        self.note_point(name, datatypes)
        visit = _Visit(next(self._numbers), name, counters.values, max_rounds)
        if saved := self._still_valid(visit, datatypes):
            visit.saved = saved
            added = {name: visit.counters.get(name, 0) + n for name, n in saved.counters.items()}
            counters.restore(visit.counters | added)
            self.job.rejects.restore(saved.rejects)
            self.take_on(saved.lineage)
        self._work.move_to(2 * visit.number + 1, visit.saved.rounds if visit.saved else 0)
        self._read_inside, finished = set(), False
        try:
            with self.within_point():
                yield visit
            finished = True
        finally:
            self._round = None
            self._work.move_to(2 * visit.number + 2)
            if visit.is_repeated:
                self._retention.keep([visit.number])
            if visit.is_repeated or not (finished and visit.saved):
                self._retention.keep(self._read_inside)
            self.pass_point(is_saved=visit.saved is not None)

    def _still_valid(self, visit: _Visit, datatypes: Sequence[DataType]) -> Point | None:
        """Collective: the saved point, or None after forgetting it and all later ones."""
        if not (saved := self._manifest.points.get(visit.number)):
            return None
        if old := self.folder.old_facts:
            found = None if old.fits(visit.number, visit.name, datatypes) else Difference("the app has changed")
        else:
            found = self.difference(saved.lineage, finished=saved.done or saved.rounds == visit.max_rounds)
        if not found and saved.rounds > visit.max_rounds:
            found = Difference("max_rounds has changed")
        if not found:
            return self._taken_over(visit, saved) if old else saved
        if found.refused:
            raise refusal(self.folder.path, found.reason)
        self._why_redone = found.reason
        visit.redone_for = found.reason
        if saved.lineage.redone_for == found.reason:
            self._redone_again = found.reason
        self.job.warn("redo", f"{found.reason}, so step {visit.number + 1} ({visit.name}) and all after it are redone")
        self._manifest.cut(visit.number)
        self.folder.commit()
        return None

    def _taken_over(self, visit: _Visit, saved: Point) -> Point:
        """Collective: a point of format 1, with what the driver gives now as what it was made from."""
        saved.counters = {name: total - visit.counters.get(name, 0) for name, total in saved.counters.items()}
        reports = allgather_unless_equal(self.comm, self.report(first=True, thorough=False))
        saved.lineage = self.lineage_of(reports, first=True)
        return saved

    def reduce(self, name: str, datatype: DataType, run: Callable[[], Store]) -> Store:
        if self.inside:
            return run()
        with self._point(name, [datatype]) as visit:
            if visit.saved:
                store = self._load(visit.saved, 0, datatype)
                self._retention.hold(visit.number, [store])
            else:
                store = run()
                self.job.counters.share(self.comm)
                self.job.rejects.share()
                self._save(visit, Point(name), [store])
            return store

    def loop(self, first: Any, max_rounds: int) -> AbstractContextManager[LoopProgress]:
        return super().loop(first, max_rounds) if self.inside else self._saved_loop([first], max_rounds)

    @contextmanager
    def _saved_loop(self, first: list[Any], max_rounds: int) -> Iterator[LoopProgress]:
        """The first state is taken out of its list, so that nothing here keeps its datasets alive."""
        like = replaced(first[0], Pipeline, self._emptied)
        datatypes = [value.datatype for value in loop_state.walk(like) if isinstance(value, Pipeline)]
        with self._point("iterate", datatypes, max_rounds) as visit:
            originals = FirstState(like)

            def save(loop: LoopProgress) -> None:
                self._save_round(visit, loop, datatypes, originals)
                self._round = visit.number, loop.rounds
                self._work.move_to(2 * visit.number + 1, loop.rounds)

            self._round = visit.number, visit.saved.rounds if visit.saved else 0
            if saved := visit.saved:
                first.clear()
                first.append(self._load_round(visit.number, saved, like, datatypes, originals))
                yield _SavedLoop(save, first.pop(), saved.rounds, saved.done)
            else:
                yield _SavedLoop(save, first.pop())

    def _emptied(self, pipeline: Pipeline) -> Pipeline:
        return Pipeline.of(pipeline.datatype, Store(self.job.memory), pinned=pipeline.pinned)

    def _save_round(
        self, visit: _Visit, loop: LoopProgress, datatypes: Sequence[DataType], originals: FirstState
    ) -> None:
        """Collective. A restart takes the datasets' types from `datatypes`, which are those of the first state."""
        if visit.is_repeated:
            self._work.pace.decline_to_stop(self.comm.any(self._must_stop()))
            return
        stores: list[Store] = []
        names = {datatype.name for datatype in datatypes}

        def stand_in(value: object) -> list[Any] | None:
            if (number := originals.number_of(value)) is not None:
                return [number]
            if not isinstance(value, Pipeline):
                return None
            if (name := value.datatype.name) not in names:
                raise BadValue(f"it holds a dataset of {name}, and the first state has none of that type")
            assert value.store is not None
            stores.append(value.store)
            return [len(stores) - 1, name]

        try:
            data = loop_state.pack(originals.to_save(loop.state), stand_in)
        except BadValue as error:
            raise _unsavable(str(error)) from None
        self._save(visit, Point("iterate", rounds=loop.rounds, done=loop.done), stores, data)
        stores.clear()  # `pack` leaves a cycle that refers to the list.

    def _load_round(
        self, number: int, saved: Point, like: object, datatypes: Sequence[DataType], originals: FirstState
    ) -> Any:
        by_name = {each.name: each for each in datatypes}
        stores: list[Store] = []
        # A checkpoint does not say which datasets still hold records that were the ranks' own, so any may.
        pinned = max((each.pinned for each in loop_state.walk(like) if isinstance(each, Pipeline)), default="")

        def stood_for(stand_in: list[Any]) -> object:
            if len(stand_in) == 1:
                return originals.objects[stand_in[0]]
            position, name = stand_in
            if name not in by_name:
                raise refusal(self.folder.path, f"the first state of iterate no longer has a dataset of {name}")
            stores.append(self._load(saved, position, by_name[name]))
            return Pipeline.of(by_name[name], stores[-1], pinned=pinned)

        assert saved.state
        (column,) = self.folder.read(saved.state, [0], None)
        state = originals.restored(loop_state.unpack(array_of(column).tobytes(), like, stood_for))
        self._retention.hold(number, stores)
        stores.clear()
        return state

    def _load(self, saved: Point, position: int, datatype: DataType) -> Store:
        job = self.job
        if saved.datasets is None:
            return _Dropped(job.memory, self._go_back)
        files = saved.datasets[position]
        store = Store(job.memory, self.folder.read(files, self.comm.share_of(range(files.ranks)), datatype))
        if files.ranks != self.comm.size:
            store = rebalance(job, datatype, [store])
        self._saved_as[store] = files
        return store

    def _save(self, visit: _Visit, point: Point, stores: Sequence[Store], state: bytes = b"") -> None:
        """Collective. The ranks meet twice: when their files are written, and when the manifest names them."""
        obstacle = self.obstacle(is_loop=point.rounds > 0)
        if not obstacle:
            self._write(visit.number, point, stores, state)
        self._retention.hold(visit.number, stores)
        # Folders may be large, so a loop looks at them less and less often.
        thorough = point.rounds.bit_count() <= 1 or point.done or point.rounds == visit.max_rounds
        mine = {
            "lineage": self.report(first=not visit.saved, thorough=thorough),
            "state": xxh3_128_hexdigest(state),
            "unneeded": self._retention.unneeded(),
            "stop": self._must_stop(),
            "obstacle": obstacle,
        }
        reports = allgather_unless_equal(self.comm, mine)
        if any(report["state"] != mine["state"] for report in reports):
            raise _unsavable("its plain values differ between ranks; keep what is a rank's own in a dataset")
        must_stop = any(report["stop"] for report in reports)
        obstacles = [report["obstacle"] for report in reports if report["obstacle"]]
        if obstacles:
            self._leave_unsaved(visit, point, obstacles[0])
            self._work.pace.decline_to_stop(must_stop)
            return
        point.lineage = self.lineage_of([report["lineage"] for report in reports], first=not visit.saved)
        point.lineage.redone_for = visit.redone_for
        before, now = visit.counters, self.job.counters.values
        point.counters = {name: n - before.get(name, 0) for name, n in now.items() if n != before.get(name)}
        point.rejects = dict(self.job.rejects.recent)
        self._commit(visit, point, reports[0]["unneeded"])
        self._work.discard_point()
        if must_stop:
            self.stop()

    def _leave_unsaved(self, visit: _Visit, point: Point, obstacle: str) -> None:
        visit.is_repeated = True
        self.folder.discard(point.files)
        step = f"step {visit.number + 1} ({visit.name})"
        if point.rounds > 1:
            step += f" from round {point.rounds - 1} on"
        self.job.warn(obstacle, f"a restart will repeat {step}, because {obstacle}")

    def stop(self) -> NoReturn:
        if self._redone_again:
            raise UsageError(
                f"the job stops without progress: for the second time in a row {self._redone_again}, so the work that "
                f"was saved in {self.folder.path} was redone; keep that the same from run to run or, if it cannot "
                "change the result, let the driver pass it through borrow()"
            )
        raise Stopped

    def _write(self, number: int, point: Point, stores: Sequence[Store], state: bytes) -> None:
        label = f"point-{number}-round-{point.rounds}"
        if state:
            point.state = self.folder.write(f"{label}-values", [Primitive(np.frombuffer(state, np.uint8))], 1)
        for position, store in enumerate(stores):
            # A dataset that passes unchanged from round to round is written once.
            if self._saved_as.get(store) not in self._manifest.files and store not in stores[:position]:
                self._saved_as[store] = self.folder.write(f"{label}-{position}", store, self.comm.size)
        point.datasets = [self._saved_as[store] for store in stores]

    def _commit(self, visit: _Visit, point: Point, unneeded: Sequence[int]) -> None:
        manifest = self._manifest
        if visit.saved:
            manifest.add_round(visit.number, point)
        else:
            manifest.add(visit.number, point)
        visit.saved = manifest.points[visit.number]
        for earlier in unneeded:
            if earlier < visit.number and earlier in manifest.points:
                manifest.drop_datasets(earlier)
        self.folder.commit()


def _unsavable(reason: str) -> UsageError:
    return UsageError(f"the state of iterate cannot go into a checkpoint: {reason}")
