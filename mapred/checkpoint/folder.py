"""A checkpoint folder: data files that never change, and the manifest that names them."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from mapred.checkpoint import format1
from mapred.checkpoint.file_fingerprints import MISSING, fingerprint, fingerprints
from mapred.checkpoint.journal import HEAD, JournalWriter, read_head, read_journal
from mapred.checkpoint.lock import NAME as LOCK
from mapred.checkpoint.lock import Lock
from mapred.checkpoint.manifest import FORMAT, DataFile, Files, Manifest, changed, refusal
from mapred.columns.column import Column
from mapred.columns.serialize import frame_parts, from_frame
from mapred.comm.communicator import Communicator
from mapred.io.atomic import writing
from mapred.types.datatype import DataType

_REMOVABLE = re.compile(
    rf"point-\d+-round-\d+-\w+-rank-\d+\.frames|journal-[0-9a-f]{{12}}\.jsonl|\.{re.escape(HEAD)}\.\w+\.tmp"
)


class Folder:
    def __init__(self, comm: Communicator, path: Path, facts: dict[str, str]) -> None:
        """Collective: open or make the folder, refusing one that is in use, damaged or saved by another job."""
        self._comm, self.path, self._real_path = comm, path, os.path.realpath(path)
        self._journal = JournalWriter(path)
        self._lock: Lock | None = None
        self.old_facts: format1.Facts | None = None
        """What a manifest of format 1 knows, until the first commit replaces it."""
        try:
            self._open(facts)
        except BaseException:
            self.close()
            raise

    def _open(self, facts: dict[str, str]) -> None:
        format, content = json.loads(self._comm.broadcast(self._lock_and_read))
        if format == 1:
            self.manifest = format1.manifest(content)
            self.old_facts = format1.Facts(self._comm, self.path, content, facts)
            for name in self.old_facts.edited:
                del self.manifest.facts[name]
        else:
            self.manifest = Manifest(content["facts"])
            for change in content["changes"]:
                self.manifest.apply(change)
        for name, value in facts.items():
            self.require(name, value)
            self.manifest.facts[name] = value
        inputs = dict(self.old_facts.inputs) if self.old_facts else {}
        for point in self.manifest.points.values():
            inputs |= point.inputs
        self._require_unchanged(inputs, "the input {} has changed", "the input {} is missing")
        self.checked_inputs = inputs
        saved = {str(self.path / name): file.fingerprint for name, file in self.manifest.files.items()}
        self._require_unchanged(saved, "{} is damaged", "{} is missing")

    def _lock_and_read(self) -> str:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = Lock(self.path)
            head = read_head(self.path)
            if head and head[0] == 1:
                return json.dumps(head)
            manifest = read_journal(self.path, head[1]) if head else Manifest({})
        return json.dumps([FORMAT, {"facts": manifest.facts, "changes": manifest.snapshot()}])

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def owns(self, real_path: str) -> bool:
        folder, name = os.path.split(real_path)
        return folder == self._real_path and (name in (HEAD, LOCK) or bool(_REMOVABLE.fullmatch(name)))

    def _require_unchanged(self, files: dict[str, str], different: str, missing: str) -> None:
        for path, found in fingerprints(self._comm, list(files)).items():
            if found != files[path]:
                raise refusal(self.path, (missing if found == MISSING else different).format(path))

    def require(self, name: str, value: str) -> None:
        """Refuse a fact that was recorded otherwise. Rank 0 speaks for all."""
        if self._comm.rank == 0 and (earlier := self.manifest.facts.get(name, value)) != value:
            raise refusal(self.path, changed(name, earlier, value))

    def require_lock(self) -> None:
        """Collective: refuse to go on if another job has taken the folder over."""
        if self._lock:
            self._lock.require_held()
        self._comm.agree("lock")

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
        return {name: DataFile(found) for files in self._comm.allgather(mine) for name, found in files.items()}

    def read(self, files: Iterable[tuple[str, DataFile]], datatype: DataType | None) -> Iterator[Column]:
        """The columns of a dataset of this type or, with None, of a round's plain values."""
        for name, saved in files:
            if saved.format == 1:
                yield from format1.read_frames(self.path / name, datatype)
                continue
            with open(self.path / name, "rb") as file:
                while size := file.read(8):
                    yield from_frame(np.frombuffer(file.read(int.from_bytes(size, "little")), np.uint8))

    def commit(self) -> None:
        """Collective: save the manifest's changes, and then remove the files of ours that it no longer names."""
        manifest, journal = self.manifest, self._journal.name
        if self._lock:
            self._lock.require_held()
            self._journal.commit(manifest)
            if journal != self._journal.name:  # Now and then, also what a job that was killed left behind.
                ours = set(filter(_REMOVABLE.fullmatch, os.listdir(self.path)))
                manifest.unused = ours - manifest.files.keys() - {self._journal.name}
            for name in manifest.unused:
                with suppress(OSError):
                    os.unlink(self.path / name)
        manifest.changes, manifest.unused, self.old_facts = [], set(), None
        self._comm.agree("commit")  # The next point's files must not look like leftovers.
