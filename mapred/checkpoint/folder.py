"""A checkpoint folder: data files that never change, and the manifest that names them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mapred.checkpoint.fingerprints import MISSING, fingerprint, fingerprints
from mapred.checkpoint.manifest import NAME, Files, Manifest, refusal
from mapred.columns.column import Column
from mapred.columns.serialize import frame_parts, from_frame
from mapred.comm.communicator import Communicator
from mapred.io.atomic import writing

_OURS = re.compile(rf"point-\d+-round-\d+-\w+-rank-\d+\.frames|\.{re.escape(NAME)}\.\w+\.tmp")


class Folder:
    def __init__(self, comm: Communicator, path: Path, facts: dict[str, str]) -> None:
        """Collective: open or make the folder, refusing one that is damaged or was saved by another job."""
        self._comm, self.path = comm, path
        data = comm.broadcast(self._stored_manifest)
        self.manifest = Manifest() if data is None else Manifest.parse(data, path)
        for name, value in facts.items():
            self.require(name, value)
        self._require_unchanged(self.manifest.inputs, "the input {} has changed", "the input {} is missing")
        saved = {str(path / name): checksum for name, checksum in self.manifest.files.items()}
        self._require_unchanged(saved, "{} is damaged", "{} is missing")

    def _stored_manifest(self) -> bytes | None:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            return (self.path / NAME).read_bytes() if (self.path / NAME).exists() else None

    def _require_unchanged(self, files: Files, changed: str, missing: str) -> None:
        for path, found in fingerprints(self._comm, list(files)).items():
            if found != files[path]:
                raise refusal(self.path, (missing if found == MISSING else changed).format(path))

    def require(self, name: str, value: str) -> None:
        """Record a fact, or refuse if it was recorded otherwise. Rank 0 speaks for all."""
        if self._comm.rank == 0 and (earlier := self.manifest.facts.setdefault(name, value)) != value:
            readable = max(len(earlier), len(value)) <= 200 and not re.fullmatch("[0-9a-f]{32}", value)
            raise refusal(self.path, f"{name} has changed{f' from {earlier} to {value}' if readable else ''}")

    def add_inputs(self, paths: Sequence[str]) -> None:
        """Collective: record files that must not change. Those already recorded were checked on opening."""
        self.manifest.inputs |= fingerprints(self._comm, [path for path in paths if path not in self.manifest.inputs])

    def write(self, point: int, rounds: int, part: int | str, columns: Iterable[Column] | None) -> Files:
        """Collective: a file for each rank that gives columns. Each frame follows its length, in 8 bytes."""
        name = f"point-{point}-round-{rounds}-{part}-rank-{self._comm.rank}.frames"
        mine = {}
        if columns is not None:
            with writing(self.path / name), open(self.path / name, "wb") as file:
                for parts in map(frame_parts, columns):
                    file.write(sum(map(len, parts)).to_bytes(8, "little"))
                    file.writelines(part.data for part in parts)
                file.flush()
                os.fsync(file.fileno())
            mine[name] = fingerprint(str(self.path / name))
        return {name: checksum for files in self._comm.allgather(mine) for name, checksum in files.items()}

    def read(self, names: Iterable[str]) -> Iterator[Column]:
        for name in names:
            with open(self.path / name, "rb") as file:
                while size := file.read(8):
                    yield from_frame(np.frombuffer(file.read(int.from_bytes(size, "little")), np.uint8))

    def commit(self) -> None:
        """Collective: save the manifest, and then remove the files of ours that it does not name."""
        if self._comm.rank == 0:
            self.manifest.save(self.path)
            for name in set(filter(_OURS.fullmatch, os.listdir(self.path))) - self.manifest.files.keys():
                with suppress(OSError):
                    os.unlink(self.path / name)
        self._comm.agree("commit")  # The next point's files must not look like leftovers.
