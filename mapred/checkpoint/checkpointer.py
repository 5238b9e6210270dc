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
from mapred.checkpoint.gathering import allgather_unless_equal
from mapred.checkpoint.lineage import LineageRecorder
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


class _DroppedStore(Store):
    """Stands for a result that was not kept, because only saved steps used it. Reading it calls `on_read`."""

    def __init__(self, memory: Memory, on_read: Callable[[], NoReturn]) -> None:
        super().__init__(memory)
        self._on_read = on_read

    def __iter__(self) -> Iterator[Column]:
        self._on_read()


class _SavedLoop(LoopProgress):
    """The progress of a loop that calls `save` at the end of each round."""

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
    """The values of the counters before the point."""
    max_rounds: int = 0
    saved: Point | None = None
    """What the checkpoint holds of the point, if anything."""
    is_repeated: bool = False
    """Whether the point has work that cannot be saved. For a loop, that is all rounds after the saved ones."""
    redone_for: str = ""
    """Why the saved point did not hold, if there was one."""


class FolderCheckpointer(LineageRecorder):
    """Saves each reduce and each round of `iterate` in a checkpoint folder, and restores them on a restart."""

    def __init__(self, job: Job, options: CheckpointOptions) -> None:
        """Collective: open the checkpoint folder, and start to watch which files the user's code uses."""
        super().__init__(job, options)
        self._must_stop = options.stop.is_due
        self._manifest = self.folder.manifest
        self._work = LogSaver(job, self.folder, options, self)
        job.saver = self._work
        accesses.listen(self)

        self._numbers = count()
        self._saved_as: WeakKeyDictionary[Store, DataFiles] = WeakKeyDictionary()
        """The files that each dataset was written to or loaded from."""
        self._retention = Retention()
        self._read_inside: set[int] = set()
        """The numbers of the points whose datasets the point in progress has read."""
        self._redo_reason = "the driver has changed its course"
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
        number_in_round = self._appends[self._round]
        return xxh3_64_hexdigest(f"{self.folder.identity} {self._round} {number_in_round}".encode())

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
        if isinstance(rows, _DroppedStore):
            self._refuse_dropped_result()
        if self.inside:
            self._read_inside |= self._retention.points_of(rows)
        else:
            self._retention.keep(self._retention.points_of(rows))

    def _refuse_dropped_result(self) -> NoReturn:
        """Collective: end a run that needs a result which was not kept, and have the next run redo that step."""
        dropped = [number for number, point in self._manifest.points.items() if point.datasets is None]
        if dropped:
            self._manifest.cut(dropped[0])
            self.folder.commit()
        reason = f"{self._redo_reason}, so the job needs an earlier result that was not kept"
        raise refusal(self.folder.path, reason, "run the same command again to work that out anew")

    @contextmanager
    def _point(self, name: str, datatypes: Sequence[DataType], max_rounds: int = 0) -> Iterator[_Visit]:
        """Collective: a block for the next point. The visit has what was saved of the point, if that still holds."""
        counters = self.job.counters
        counters.share(self.comm)
        self.job.rejects.share()
        self.job.rejects.recent.clear()
        self.job.rejects.start()
        self.note_point(name, datatypes)

        visit = _Visit(next(self._numbers), name, counters.values, max_rounds)
        saved = self._still_valid(visit, datatypes)
        if saved:
            self._restore(visit, saved)

        saved_rounds = saved.rounds if saved else 0
        self._work.move_to(_position_inside(visit), saved_rounds)
        self._read_inside = set()
        finished = False
        try:
            with self.within_point():
                yield visit
            finished = True
        finally:
            self._round = None
            self._work.move_to(_position_after(visit))
            if visit.is_repeated:
                self._retention.keep([visit.number])
            if visit.is_repeated or not (finished and visit.saved):
                self._retention.keep(self._read_inside)
            self.pass_point(is_saved=visit.saved is not None)

    def _restore(self, visit: _Visit, saved: Point) -> None:
        """Give the job the counters, the rejects and the file dependencies that running a saved point gave it."""
        visit.saved = saved
        totals = {name: visit.counters.get(name, 0) + added for name, added in saved.counters.items()}
        self.job.counters.restore(visit.counters | totals)
        self.job.rejects.restore(saved.rejects)
        self.take_on(saved.lineage)

    def _still_valid(self, visit: _Visit, datatypes: Sequence[DataType]) -> Point | None:
        """Collective: give the saved point if it holds. Otherwise forget it and all later ones, and give None."""
        saved = self._manifest.points.get(visit.number)
        if not saved:
            return None

        old_facts = self.folder.old_facts
        if old_facts:
            fits = old_facts.fits(visit.number, visit.name, datatypes)
            found = None if fits else Difference("the app has changed")
        else:
            found = self.difference(saved.lineage, finished=saved.done or saved.rounds == visit.max_rounds)
        if not found and saved.rounds > visit.max_rounds:
            found = Difference("max_rounds has changed")
        if not found:
            return self._upgrade_from_format1(visit, saved) if old_facts else saved

        if found.refused:
            raise refusal(self.folder.path, found.reason)
        self._redo_reason = found.reason
        visit.redone_for = found.reason
        if saved.lineage.redone_for == found.reason:
            self._redone_again = found.reason
        self.job.warn("redo", f"{found.reason}, so step {visit.number + 1} ({visit.name}) and all after it are redone")
        self._manifest.cut(visit.number)
        self.folder.commit()
        return None

    def _upgrade_from_format1(self, visit: _Visit, saved: Point) -> Point:
        """Collective: give a point of format 1 a lineage, by taking on trust what the driver has given in this run."""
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
        if self.inside:
            return super().loop(first, max_rounds)
        return self._saved_loop([first], max_rounds)

    @contextmanager
    def _saved_loop(self, first: list[Any], max_rounds: int) -> Iterator[LoopProgress]:
        """Collective: a block for a loop whose rounds are saved. It starts after the last saved round, if that holds.

        `first` is a list of the first state. That is taken out of it, so that nothing here keeps its datasets alive.
        """
        like = replaced(first[0], Pipeline, self._empty_like)
        datatypes = [value.datatype for value in loop_state.walk(like) if isinstance(value, Pipeline)]
        with self._point("iterate", datatypes, max_rounds) as visit:
            originals = FirstState(like)

            def save(loop: LoopProgress) -> None:
                self._save_round(visit, loop, datatypes, originals)
                self._round = visit.number, loop.rounds
                self._work.move_to(_position_inside(visit), loop.rounds)

            saved = visit.saved
            saved_rounds = saved.rounds if saved else 0
            self._round = visit.number, saved_rounds
            if saved:
                first.clear()
                first.append(self._load_round(visit.number, saved, like, datatypes, originals))
                yield _SavedLoop(save, first.pop(), saved.rounds, saved.done)
            else:
                yield _SavedLoop(save, first.pop())

    def _empty_like(self, pipeline: Pipeline) -> Pipeline:
        return Pipeline.of(pipeline.datatype, Store(self.job.memory), pinned=pipeline.pinned)

    def _save_round(
        self, visit: _Visit, loop: LoopProgress, datatypes: Sequence[DataType], originals: FirstState
    ) -> None:
        """Collective: save the state after a round.

        A restart takes the datasets' types from `datatypes`, which are those of the first state.
        """
        if visit.is_repeated:
            self._work.pace.decline_to_stop(self.comm.any(self._must_stop()))
            return

        stores: list[Store] = []
        names = {datatype.name for datatype in datatypes}

        def stand_in(value: object) -> list[Any] | None:
            """Give `[number]` for an object of the first state, `[position, type]` for a dataset, and else None."""
            number = originals.number_of(value)
            if number is not None:
                return [number]
            if not isinstance(value, Pipeline):
                return None
            name = value.datatype.name
            if name not in names:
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
        """Collective: read the state after the last saved round. `like` is the first state with empty datasets."""
        by_name = {each.name: each for each in datatypes}
        stores: list[Store] = []
        # A checkpoint does not say which datasets still hold records that were the ranks' own, so any may.
        pinned = max((each.pinned for each in loop_state.walk(like) if isinstance(each, Pipeline)), default="")

        def stood_for(stand_in: list[Any]) -> object:
            """Give the object or the dataset for what `stand_in` of `_save_round` gave."""
            if len(stand_in) == 1:
                return originals.objects[stand_in[0]]
            position, name = stand_in
            if name not in by_name:
                raise refusal(self.folder.path, f"the first state of iterate no longer has a dataset of {name}")
            stores.append(self._load(saved, position, by_name[name]))
            return Pipeline.of(by_name[name], stores[-1], pinned=pinned)

        assert saved.state
        (column,) = self.folder.read(saved.state, ranks=[0], datatype=None)
        state = originals.restored(loop_state.unpack(array_of(column).tobytes(), like, stood_for))
        self._retention.hold(number, stores)
        stores.clear()
        return state

    def _load(self, saved: Point, position: int, datatype: DataType) -> Store:
        """Collective: read one dataset of a saved point, and rebalance it if another number of ranks has saved it."""
        job = self.job
        if saved.datasets is None:
            return _DroppedStore(job.memory, self._refuse_dropped_result)
        files = saved.datasets[position]
        store = Store(job.memory, self.folder.read(files, self.comm.share_of(range(files.ranks)), datatype))
        if files.ranks != self.comm.size:
            store = rebalance(job, datatype, [store])
        self._saved_as[store] = files
        return store

    def _save(self, visit: _Visit, point: Point, stores: Sequence[Store], state: bytes = b"") -> None:
        """Collective: save a point with these datasets and, for a round, the packed rest of its `state`.

        The ranks meet twice: when their files are written, and when the manifest names them.
        """
        obstacle = self.obstacle(is_loop=point.rounds > 0)
        if not obstacle:
            self._write(visit.number, point, stores, state)
        self._retention.hold(visit.number, stores)

        # Folders may be large, so a loop looks at them less and less often.
        is_power_of_two = point.rounds.bit_count() <= 1
        thorough = is_power_of_two or point.done or point.rounds == visit.max_rounds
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
        before = visit.counters
        now = self.job.counters.values
        point.counters = {name: total - before.get(name, 0) for name, total in now.items() if total != before.get(name)}
        point.rejects = dict(self.job.rejects.recent)
        self._commit(visit, point, reports[0]["unneeded"])
        self._work.discard_point()
        if must_stop:
            self.stop()

    def _leave_unsaved(self, visit: _Visit, point: Point, obstacle: str) -> None:
        """Remove the files of a point that cannot be saved, and warn that a restart will repeat it."""
        visit.is_repeated = True
        self.folder.discard(point.files)
        step = f"step {visit.number + 1} ({visit.name})"
        if point.rounds > 1:
            step += f" from round {point.rounds - 1} on"
        self.job.warn(obstacle, f"a restart will repeat {step}, because {obstacle}")

    def stop(self) -> NoReturn:
        """Stop the job. It is an error if this run has redone saved work for the same reason as the run before."""
        if self._redone_again:
            raise UsageError(
                f"the job stops without progress: for the second time in a row {self._redone_again}, so the work that "
                f"was saved in {self.folder.path} was redone; keep that the same from run to run or, if it cannot "
                "change the result, let the driver pass it through borrow()"
            )
        raise Stopped

    def _write(self, number: int, point: Point, stores: Sequence[Store], state: bytes) -> None:
        """Write this rank's data files of a point, and name them in `point`."""
        label = f"point-{number}-round-{point.rounds}"
        if state:
            point.state = self.folder.write(f"{label}-values", [Primitive(np.frombuffer(state, np.uint8))], ranks=1)
        for position, store in enumerate(stores):
            # A dataset that passes unchanged from round to round is written once.
            if self._saved_as.get(store) not in self._manifest.files and store not in stores[:position]:
                self._saved_as[store] = self.folder.write(f"{label}-{position}", store, self.comm.size)
        point.datasets = [self._saved_as[store] for store in stores]

    def _commit(self, visit: _Visit, point: Point, unneeded: Sequence[int]) -> None:
        """Collective: put a point into the manifest, drop the datasets of the `unneeded` points, and save that."""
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


def _position_inside(visit: _Visit) -> int:
    """How often the driver has entered or left a point, while it is inside this one."""
    return 2 * visit.number + 1


def _position_after(visit: _Visit) -> int:
    """How often the driver has entered or left a point, once it has left this one."""
    return 2 * visit.number + 2


def _unsavable(reason: str) -> UsageError:
    return UsageError(f"the state of iterate cannot go into a checkpoint: {reason}")
