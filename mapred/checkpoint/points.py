"""Saved points. A restart runs the driver again from the top, and takes each saved reduce or round from the folder."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from mapred.checkpoint import state as plain
from mapred.checkpoint.fingerprints import code_files, fingerprint
from mapred.checkpoint.folder import Folder
from mapred.checkpoint.manifest import Files, Point, refusal
from mapred.checkpoint.options import CheckpointOptions
from mapred.columns.column import Column, Primitive, array_of
from mapred.columns.keys import encode_rows, hashes_of
from mapred.errors import BadValue, JobError, Stopped, UsageError
from mapred.execution.checkpointer import Checkpointer, Loop
from mapred.execution.job import Job, log
from mapred.execution.pipeline import Pipeline
from mapred.operators.iterate import replaced
from mapred.operators.rebalance import rebalance
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.udf.signatures import Signature


class _Dropped(Store):
    """A result that only saved steps used, and that was therefore not kept."""

    def __iter__(self) -> Iterator[Column]:
        raise JobError("the driver now uses a result that it did not use before the checkpoint; start afresh")


class _SavedLoop(Loop):
    def __init__(self, save: Callable[[Loop], None], state: Any, rounds: int = 0, done: bool = False) -> None:
        super().__init__(state, rounds, done)
        self._save = save

    def finish_round(self, state: Any, done: bool) -> None:
        super().finish_round(state, done)
        self._save(self)


class FolderCheckpointer(Checkpointer):
    def __init__(self, job: Job, options: CheckpointOptions) -> None:
        """Collective."""
        self._job, self._comm, self._must_stop = job, job.comm, options.must_stop
        self._code: dict[str, str] = {}
        self._folder = Folder(job.comm, options.folder, {**options.arguments, **self._new_code()})
        self._points = self._folder.manifest.points
        self._numbers, self._inputs = count(), count(1)
        self._files: WeakKeyDictionary[Store, Files] = WeakKeyDictionary()
        self._live: WeakValueDictionary[tuple[int, int], Store] = WeakValueDictionary()
        """The datasets of each point that the driver still holds."""
        self._replayed: set[int] = set()
        """The points whose datasets are read by work that a restart would repeat."""
        self._read_inside: set[int] | None = None
        if self._points and job.comm.rank == 0:
            log.info("continuing from the checkpoint in %s", options.folder)

    @property
    def _inside(self) -> bool:
        """Whether the driver is within a point, where nothing is saved or recorded on its own."""
        return self._read_inside is not None

    def _new_code(self) -> dict[str, str]:
        files = code_files(Signature.modules) if self._comm.rank == 0 else {}
        new = {name: file for name, file in files.items() if name not in self._code}
        self._code |= new
        return {f"the code of {name} ({Path(file).name})": fingerprint(file) for name, file in new.items()}

    def note_files(self, files: Sequence[str], how: str) -> None:
        """Collective: the driver reads these files in this way."""
        if not self._inside:
            name = f"input {next(self._inputs)}"
            known = self._folder.manifest.inputs
            if f"the files of {name}" in self._folder.manifest.facts and (new := set(files) - known.keys()):
                raise refusal(self._folder.path, f"the input {min(new)} is new")
            self._folder.require(f"the files of {name}", xxh3_128_hexdigest(repr(list(files)).encode()))
            self._folder.require(f"the way {name} is read", how)
        self._folder.add_inputs(files)

    def note_rows(self, store: Store) -> None:
        """Collective: the driver hands over these rows. How they are shared among the ranks does not matter."""
        if not self._inside:
            sums = [hashes_of(encode_rows(column)).sum() for column in store]
            rows, checksum = self._comm.allreduce(np.array([store.rows, np.sum(sums, dtype=np.uint64)], np.uint64))
            self.note_input(f"{rows} rows from from_local with checksum {checksum:x}")

    def note_input(self, description: str) -> None:
        if not self._inside:
            self._folder.require(f"input {next(self._inputs)}", description)

    def note_read(self, rows: object) -> None:
        readers = self._replayed if self._read_inside is None else self._read_inside
        readers.update(number for (number, _), held in self._live.items() if held is rows)

    @contextmanager
    def _point(self, name: str) -> Iterator[tuple[int, Point | None]]:
        """Collective: the next point's number, and what was saved of it, with the counters put back to then."""
        number = next(self._numbers)
        for module, checksum in self._new_code().items():
            self._folder.require(module, checksum)
        self._folder.require(f"step {number + 1} of the driver", name)
        if saved := self._points.get(str(number)):
            self._job.counters.restore(saved.counters)
        self._read_inside = set()
        try:
            yield number, saved
        except BaseException:
            self._replayed |= self._read_inside
            raise
        finally:
            self._read_inside = None

    def reduce(self, name: str, datatype: DataType, run: Callable[[], Store]) -> Store:
        if self._inside:
            return run()
        with self._point(name) as (number, saved):
            if saved:
                return self._load(number, saved, 0, datatype)
            store = run()
            self._save(number, Point(name, {}, []), [store])
            return store

    def loop(self, first: Any) -> AbstractContextManager[Loop]:
        return super().loop(first) if self._inside else self._saved_loop([first])

    @contextmanager
    def _saved_loop(self, first: list[Any]) -> Iterator[Loop]:
        """The first state is taken out of its list, so that nothing here keeps its datasets alive."""
        like = replaced(first[0], Pipeline, lambda pipeline: Pipeline(pipeline.datatype, ()))
        with self._point("iterate") as (number, saved):

            def save(loop: Loop) -> None:
                self._save_round(number, loop.state, like, loop.rounds, loop.done)

            if saved:
                first.clear()
                yield _SavedLoop(save, self._load_round(number, saved, like), saved.rounds, saved.done)
            else:
                yield _SavedLoop(save, first.pop())

    def _save_round(self, number: int, state: object, like: object, rounds: int, done: bool) -> None:
        """Collective. `like` is the first state, from which a restart takes the datasets' types."""
        stores: list[Store] = []

        def stand_in(value: object) -> list[Any] | None:
            if not isinstance(value, Pipeline):
                return None
            assert value.store is not None
            stores.append(value.store)
            return [len(stores) - 1, _type_named(value.datatype.name, like).name]

        try:
            data = plain.pack(state, stand_in)
            if len(set(self._comm.allgather(xxh3_128_digest(data)))) > 1:
                raise BadValue("its plain values differ between ranks; keep what is a rank's own in a dataset")
        except BadValue as error:
            raise UsageError(f"the state of iterate cannot go into a checkpoint: {error}") from None
        columns = [Primitive(np.frombuffer(data, np.uint8))] if self._comm.rank == 0 else None
        self._save(
            number,
            Point("iterate", {}, [], self._folder.write(number, rounds, "values", columns), rounds, done),
            stores,
        )

    def _load_round(self, number: int, saved: Point, like: object) -> Any:
        def dataset(stand_in: list[Any]) -> Pipeline:
            datatype = _type_named(stand_in[1], like)
            return Pipeline.of(datatype, self._load(number, saved, stand_in[0], datatype))

        (column,) = self._folder.read(saved.values)
        return plain.unpack(array_of(column).tobytes(), like, dataset)

    def _load(self, number: int, saved: Point, position: int, datatype: DataType) -> Store:
        job, comm = self._job, self._comm
        if saved.datasets is None:
            return _Dropped(job.memory)
        names = list(files := saved.datasets[position])
        store = Store(job.memory, self._folder.read(comm.share_of(names)))
        if len(names) != comm.size:
            store = rebalance(job, datatype, store)
        self._files[store], self._live[number, position] = files, store
        return store

    def _save(self, number: int, point: Point, stores: Sequence[Store]) -> None:
        job, folder = self._job, self._folder
        job.counters.share(self._comm)
        point.counters, point.datasets = job.counters.values, []
        for position, store in enumerate(stores):
            # A dataset that passes unchanged from round to round is written once.
            if store not in self._files or self._files[store].keys() - folder.manifest.files.keys():
                self._files[store] = folder.write(number, point.rounds, position, store)
            point.datasets.append(self._files[store])
            self._live[number, position] = store
        self._points[str(number)] = point
        needed = self._comm.broadcast(lambda: [*self._replayed, *(held for held, _ in self._live)])
        for unneeded in self._points.keys() & set(map(str, set(range(number)) - set(needed))):
            self._points[unneeded].datasets = None
        folder.commit()
        if self._comm.any(self._must_stop()):
            raise Stopped


def _type_named(name: str, like: object) -> DataType:
    for value in plain.walk(like):
        if isinstance(value, Pipeline) and value.datatype.name == name:
            return value.datatype
    raise BadValue(f"it holds a dataset of {name}, and the first state has none of that type")
