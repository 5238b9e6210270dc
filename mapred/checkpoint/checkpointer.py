"""Saved points. A restart runs the driver again from the top, and takes each saved reduce or round from the folder."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from mapred.checkpoint import state as values
from mapred.checkpoint.fingerprints import code_files, fingerprint
from mapred.checkpoint.folder import Folder
from mapred.checkpoint.manifest import Files, Point, refusal
from mapred.columns.column import Column, Fixed, array_of
from mapred.errors import BadValue, JobError, Stopped, UsageError
from mapred.execution.job import Job, log
from mapred.execution.pipeline import Flow
from mapred.operators.sort import rebalance
from mapred.storage.store import Store
from mapred.types.datatype import Codec
from mapred.types.keys import flat_rows, hashes_of
from mapred.udf.signatures import Declared


class _Dropped(Store):
    """A result that only saved steps used, and that was therefore not kept."""

    def __iter__(self) -> Iterator[Column]:
        raise JobError("the driver now uses a result that it did not use before the checkpoint; start afresh")


class Saving:
    def __init__(self, job: Job, path: Path, arguments: dict[str, str]) -> None:
        """Collective."""
        self._job, self._team = job, job.team
        self._code: dict[str, str] = {}
        self._folder = Folder(job.team, path, {**arguments, **self._new_code()})
        self._points = self._folder.manifest.points
        self._numbers, self._inputs = count(), count(1)
        self._files: WeakKeyDictionary[Store, Files] = WeakKeyDictionary()
        self._live: WeakValueDictionary[tuple[int, int], Store] = WeakValueDictionary()
        """The datasets of each point that the driver still holds."""
        self._replayed: set[int] = set()
        """The points whose datasets are read by work that a restart would repeat."""
        self._read_inside: set[int] | None = None
        if self._points and job.team.rank == 0:
            log.info("continuing from the checkpoint in %s", path)

    @property
    def inside(self) -> bool:
        """Whether the driver is within a point, where nothing is saved or recorded on its own."""
        return self._read_inside is not None

    def _new_code(self) -> dict[str, str]:
        files = code_files(Declared.modules) if self._team.rank == 0 else {}
        new = {name: file for name, file in files.items() if name not in self._code}
        self._code |= new
        return {f"the code of {name} ({Path(file).name})": fingerprint(file) for name, file in new.items()}

    def note_files(self, files: Sequence[str], how: str) -> None:
        """Collective: the driver reads these files in this way."""
        if not self.inside:
            name = f"input {next(self._inputs)}"
            known = self._folder.manifest.inputs
            if f"the files of {name}" in self._folder.manifest.facts and (new := set(files) - known.keys()):
                raise refusal(self._folder.path, f"the input {min(new)} is new")
            self._folder.require(f"the files of {name}", xxh3_128_hexdigest(repr(list(files)).encode()))
            self._folder.require(f"the way {name} is read", how)
        self._folder.add_inputs(files)

    def note_rows(self, store: Store) -> None:
        """Collective: the driver hands over these rows. How they are shared among the ranks does not matter."""
        if not self.inside:
            sums = [hashes_of(flat_rows(column)).sum() for column in store]
            rows, checksum = self._team.allreduce(np.array([store.rows, np.sum(sums, dtype=np.uint64)], np.uint64))
            self.note(f"{rows} rows from from_local with checksum {checksum:x}")

    def note(self, description: str) -> None:
        if not self.inside:
            self._folder.require(f"input {next(self._inputs)}", description)

    def note_read(self, store: object) -> None:
        readers = self._replayed if self._read_inside is None else self._read_inside
        readers.update(number for (number, _), held in self._live.items() if held is store)

    @contextmanager
    def point(self, name: str) -> Iterator[tuple[int, Point | None]]:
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

    def reduce(self, name: str, codec: Codec, run: Callable[[], Store]) -> Store:
        with self.point(name) as (number, saved):
            if saved:
                return self._load(number, saved, 0, codec)
            store = run()
            self._save(number, Point(name, {}, []), [store])
            return store

    def save_round(self, number: int, state: object, like: object, rounds: int, done: bool) -> None:
        """Collective. `like` is the first state, from which a restart takes the datasets' types."""
        stores: list[Store] = []

        def stand_in(value: object) -> list[Any] | None:
            if not isinstance(value, Flow):
                return None
            assert value.store is not None
            stores.append(value.store)
            return [len(stores) - 1, _codec_named(value.codec.name, like).name]

        try:
            data = values.pack(state, stand_in)
            if len(set(self._team.allgather(xxh3_128_digest(data)))) > 1:
                raise BadValue("its plain values differ between ranks; keep what is a rank's own in a dataset")
        except BadValue as error:
            raise UsageError(f"the state of iterate cannot go into a checkpoint: {error}") from None
        columns = [Fixed(np.frombuffer(data, np.uint8))] if self._team.rank == 0 else None
        self._save(
            number,
            Point("iterate", {}, [], self._folder.write(number, rounds, "values", columns), rounds, done),
            stores,
        )

    def load_round(self, number: int, saved: Point, like: object) -> Any:
        def dataset(stand_in: list[Any]) -> Flow:
            codec = _codec_named(stand_in[1], like)
            return Flow.of(codec, self._load(number, saved, stand_in[0], codec))

        (column,) = self._folder.read(saved.values)
        return values.unpack(array_of(column).tobytes(), like, dataset)

    def _load(self, number: int, saved: Point, position: int, codec: Codec) -> Store:
        job, team = self._job, self._team
        if saved.datasets is None:
            return _Dropped(job.memory)
        names = list(files := saved.datasets[position])
        mine = names[len(names) * team.rank // team.size : len(names) * (team.rank + 1) // team.size]
        store = Store(job.memory, self._folder.read(mine))
        if len(names) != team.size:
            store = rebalance(job, codec, store)
        self._files[store], self._live[number, position] = files, store
        return store

    def _save(self, number: int, point: Point, stores: Sequence[Store]) -> None:
        job, folder = self._job, self._folder
        job.counters.share(self._team)
        point.counters, point.datasets = job.counters.values, []
        for position, store in enumerate(stores):
            # A dataset that passes unchanged from round to round is written once.
            if store not in self._files or self._files[store].keys() - folder.manifest.files.keys():
                self._files[store] = folder.write(number, point.rounds, position, store)
            point.datasets.append(self._files[store])
            self._live[number, position] = store
        self._points[str(number)] = point
        needed = self._team.from_root(lambda: [*self._replayed, *(held for held, _ in self._live)])
        for unneeded in self._points.keys() & set(map(str, set(range(number)) - set(needed))):
            self._points[unneeded].datasets = None
        folder.commit()
        if self._team.any(job.settings.must_stop()):
            raise Stopped


def _codec_named(name: str, like: object) -> Codec:
    for value in values.walk(like):
        if isinstance(value, Flow) and value.codec.name == name:
            return value.codec
    raise BadValue(f"it holds a dataset of {name}, and the first state has none of that type")
