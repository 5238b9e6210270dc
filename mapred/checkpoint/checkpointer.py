"""Saved points. A restart runs the driver again from the top, and takes each saved reduce or round from the folder.

A point that no longer holds is redone, and so are all after it, as the driver can carry anything from one to the next.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from xxhash import xxh3_128_digest

from mapred.checkpoint import loop_state
from mapred.checkpoint.lineage import Recorder
from mapred.checkpoint.manifest import Files, Point, refusal
from mapred.checkpoint.options import CheckpointOptions
from mapred.checkpoint.retention import Retention
from mapred.checkpoint.value_dependencies import Difference, Record
from mapred.columns.column import Column, Primitive, array_of
from mapred.errors import BadValue, Stopped, UsageError
from mapred.execution.checkpointer import Loop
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


class _SavedLoop(Loop):
    def __init__(self, save: Callable[[Loop], None], state: Any, rounds: int = 0, done: bool = False) -> None:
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
    given: Record
    counters: dict[str, int]
    """Their values before it."""
    saved: Point | None = None
    ran: bool = False


class FolderCheckpointer(Recorder):
    def __init__(self, job: Job, options: CheckpointOptions) -> None:
        """Collective."""
        super().__init__(job, options)
        self._must_stop, self._manifest = options.must_stop, self._folder.manifest
        self._numbers = count()
        self._files: WeakKeyDictionary[Store, Files] = WeakKeyDictionary()
        self._retention = Retention()
        self._read_inside: set[int] = set()
        self._why_redone = "the driver has changed its course"
        if self._manifest.points and job.comm.rank == 0:
            log.info("continuing from the checkpoint in %s", options.folder)

    def note_read(self, rows: object) -> None:
        if isinstance(rows, _Dropped):
            self._go_back()
        if self._inside:
            self._read_inside |= self._retention.points_of(rows)
        else:
            self._retention.keep(self._retention.points_of(rows))

    def _go_back(self) -> NoReturn:
        """Collective: the driver is past a step whose result it needs after all, so the next run must redo that."""
        dropped = [number for number, point in self._manifest.points.items() if point.datasets is None]
        if dropped:
            self._manifest.cut(dropped[0])
            self._folder.commit()
        reason = f"{self._why_redone}, so the job needs an earlier result that was not kept"
        raise refusal(self._folder.path, reason, "run the same command again to work that out anew")

    @contextmanager
    def _point(self, name: str, datatypes: Sequence[DataType], max_rounds: int = 0) -> Iterator[_Visit]:
        """Collective: the next point, with what was saved of it if that still holds."""
        counters = self._job.counters
        counters.share(self._comm)
        visit = _Visit(next(self._numbers), name, self._record(name, datatypes), counters.values)
        if saved := self._valid(visit, datatypes, max_rounds):
            visit.saved = saved
            added = {name: visit.counters.get(name, 0) + n for name, n in saved.counters.items()}
            counters.restore(visit.counters | added)
            self._dependencies.forget_noted()
        self._inside, self._read_inside, finished = True, set(), False
        try:
            with self.watching():
                yield visit
            if visit.ran:
                self._given.find_scratch()
            finished = True
        finally:
            self._inside = False
            self._dependencies.end_point()
            if not (finished and visit.saved):
                self._retention.keep(self._read_inside)
            if visit.saved:  # Otherwise the next point answers for what was given for this one.
                self._given.clear()
                self._inputs, self._past_a_point = {}, True

    def _valid(self, visit: _Visit, datatypes: Sequence[DataType], max_rounds: int) -> Point | None:
        """Collective: the saved point, or None after forgetting it and all later ones."""
        if not (saved := self._manifest.points.get(visit.number)):
            return None
        own = self._job.own_files
        rewritten = set(map(os.path.realpath, saved.outputs)) - own.written
        own.written |= rewritten
        if old := self._folder.old_facts:
            found = None if old.fits(visit.number, visit.name, datatypes) else Difference("the app has changed")
        else:
            found = self._difference(saved, visit.given)
        if not found and saved.rounds > max_rounds:
            found = Difference("max_rounds has changed")
        if not found:
            return self._taken_over(visit, saved) if old else saved
        if found.refused:
            raise refusal(self._folder.path, found.reason)
        own.written -= rewritten
        self._why_redone = found.reason
        self._job.warn("redo", f"{found.reason}, so step {visit.number + 1} ({visit.name}) and all after it are redone")
        self._manifest.cut(visit.number)
        self._folder.commit()  # The step's new files take the names of its old ones.
        return None

    def _taken_over(self, visit: _Visit, saved: Point) -> Point:
        """Collective: a point of format 1, with what the driver gives now as what it was made from."""
        saved.counters = {name: total - visit.counters.get(name, 0) for name, total in saved.counters.items()}
        saved.given, saved.ranks, saved.inputs = visit.given, self._comm.size, self._inputs
        saved.dependencies = self._dependencies.take()
        return saved

    def reduce(self, name: str, datatype: DataType, run: Callable[[], Store]) -> Store:
        if self._inside:
            return run()
        with self._point(name, [datatype]) as visit:
            if visit.saved:
                store = self._load(visit.saved, 0, datatype)
                self._retention.hold(visit.number, [store])
            else:
                store = run()
                self._save(visit, Point(name), [store])
            return store

    def loop(self, first: Any, max_rounds: int) -> AbstractContextManager[Loop]:
        return super().loop(first, max_rounds) if self._inside else self._saved_loop([first], max_rounds)

    @contextmanager
    def _saved_loop(self, first: list[Any], max_rounds: int) -> Iterator[Loop]:
        """The first state is taken out of its list, so that nothing here keeps its datasets alive."""
        like = replaced(first[0], Pipeline, lambda pipeline: Pipeline(pipeline.datatype, ()))
        datatypes = [value.datatype for value in loop_state.walk(like) if isinstance(value, Pipeline)]
        with self._point("iterate", datatypes, max_rounds) as visit:

            def save(loop: Loop) -> None:
                self._save_round(visit, loop, datatypes)

            if saved := visit.saved:
                first.clear()
                yield _SavedLoop(save, self._load_round(visit.number, saved, like, datatypes), saved.rounds, saved.done)
            else:
                yield _SavedLoop(save, first.pop())

    def _save_round(self, visit: _Visit, loop: Loop, datatypes: Sequence[DataType]) -> None:
        """Collective. A restart takes the datasets' types from `datatypes`, which are those of the first state."""
        stores: list[Store] = []
        names = {datatype.name for datatype in datatypes}

        def stand_in(value: object) -> list[Any] | None:
            if not isinstance(value, Pipeline):
                return None
            if (name := value.datatype.name) not in names:
                raise BadValue(f"it holds a dataset of {name}, and the first state has none of that type")
            assert value.store is not None
            stores.append(value.store)
            return [len(stores) - 1, name]

        try:
            data = loop_state.pack(loop.state, stand_in)
            if len(set(self._comm.allgather(xxh3_128_digest(data)))) > 1:
                raise BadValue("its plain values differ between ranks; keep what is a rank's own in a dataset")
        except BadValue as error:
            raise UsageError(f"the state of iterate cannot go into a checkpoint: {error}") from None
        self._save(visit, Point("iterate", rounds=loop.rounds, done=loop.done), stores, data)
        stores.clear()  # `pack` leaves a cycle that refers to the list.

    def _load_round(self, number: int, saved: Point, like: object, datatypes: Sequence[DataType]) -> Any:
        by_name = {each.name: each for each in datatypes}
        stores: list[Store] = []

        def dataset(stand_in: list[Any]) -> Pipeline:
            position, name = stand_in
            if name not in by_name:
                raise refusal(self._folder.path, f"the first state of iterate no longer has a dataset of {name}")
            stores.append(self._load(saved, position, by_name[name]))
            return Pipeline.of(by_name[name], stores[-1])

        (column,) = self._folder.read(saved.values.items(), None)
        state = loop_state.unpack(array_of(column).tobytes(), like, dataset)
        self._retention.hold(number, stores)
        stores.clear()
        return state

    def _load(self, saved: Point, position: int, datatype: DataType) -> Store:
        job, comm = self._job, self._comm
        if saved.datasets is None:
            return _Dropped(job.memory, self._go_back)
        files = saved.datasets[position]
        store = Store(job.memory, self._folder.read(comm.share_of(list(files.items())), datatype))
        if len(files) != comm.size:
            store = rebalance(job, datatype, store)
        self._files[store] = files
        return store

    def _save(self, visit: _Visit, point: Point, stores: Sequence[Store], values: bytes | None = None) -> None:
        comm, folder, manifest, number = self._comm, self._folder, self._manifest, visit.number
        folder.require_lock()
        if values is not None:
            columns = [Primitive(np.frombuffer(values, np.uint8))] if comm.rank == 0 else None
            point.values = folder.write(number, point.rounds, "values", columns)
        for position, store in enumerate(stores):
            # A dataset that passes unchanged from round to round is written once.
            if store not in self._files or not manifest.holds(self._files[store]):
                self._files[store] = folder.write(number, point.rounds, position, store)
        point.datasets = [self._files[store] for store in stores]
        self._retention.hold(number, stores)
        self._job.counters.share(comm)
        before, now = visit.counters, self._job.counters.values
        point.counters = {name: n - before.get(name, 0) for name, n in now.items() if n != before.get(name)}
        point.dependencies, point.outputs, self._outputs = self._dependencies.take(), self._outputs, []
        if visit.saved:
            manifest.add_round(number, point)
        else:
            manifest.add(number, replace(point, given=visit.given, ranks=comm.size, inputs=self._inputs))
        visit.saved, visit.ran = manifest.points[number], True
        unneeded = self._retention.unneeded()
        for earlier in comm.broadcast(lambda: unneeded):
            if earlier < number and earlier in manifest.points:
                manifest.drop_datasets(earlier)
        folder.commit()
        if comm.any(self._must_stop()):
            raise Stopped
