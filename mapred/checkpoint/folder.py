"""A checkpoint folder: data files that never change, and the manifest that names them."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mapred.checkpoint import data_file, format1
from mapred.checkpoint.files.fingerprints import MISSING, fingerprint, fingerprints
from mapred.checkpoint.journal import HEAD, JournalWriter, read_head, read_journal
from mapred.checkpoint.lock import NAME as LOCK
from mapred.checkpoint.lock import Lock
from mapred.checkpoint.manifest import DataFiles, Manifest, changed, concealed, refusal
from mapred.checkpoint.private_files import FOLDER_MODE, replace_private
from mapred.checkpoint.released_apps import without_replaced_code
from mapred.columns.column import Column
from mapred.comm.communicator import Communicator
from mapred.io.atomic import writing
from mapred.io.hosts import require_shared
from mapred.types.datatype import DataType

FINISHED = "finished"
_IDENTITY = "mapred-checkpoint.id"
_DATA_FILE = re.compile(r"(?P<stem>point-\d+-round-\d+-\w+(?:-[0-9a-f]{8})?)-rank-\d+\.frames")
_LOG = re.compile(r"step(-\d+){4}-[0-9a-f]{8}-rank-\d+-\d+\.log")
_MANIFEST_FILE = re.compile(rf"journal-[0-9a-f]{{12}}\.jsonl|\.{re.escape(HEAD)}\.\w+\.tmp")
_PATTERNS = _DATA_FILE, _LOG, _MANIFEST_FILE


class CheckpointFolder:
    """An open checkpoint folder. Every rank has its manifest, and rank 0 holds its lock and writes its journal."""

    def __init__(self, comm: Communicator, path: Path, facts: dict[str, str]) -> None:
        """Collective: open or make the folder, refusing one that is in use, damaged or saved by another job."""
        self._comm = comm
        self.path = path
        self._real_path = os.path.realpath(path)
        self._lock: Lock | None = None
        self.old_facts: format1.Format1Facts | None = None
        """What a manifest of format 1 knows, until the first commit replaces it."""
        self.inputs: dict[str, str] = {}
        """The fingerprints of the input files, as far as they are known."""
        try:
            self._open(facts)
        except BaseException:
            self.close()
            raise

    def _open(self, facts: dict[str, str]) -> None:
        require_shared(self._comm, str(self.path), "a checkpoint", "name a folder on one that they do")
        # With a tag of its own in its files' names, a run cannot overwrite what another has saved.
        self.tag, head = self._comm.broadcast(lambda: (os.urandom(4).hex(), self._lock_and_read()))
        format, content = json.loads(head)
        self._load_manifest(format, content, facts)

        for name, value in facts.items():
            self.require(name, value)
            self.manifest.facts[name] = concealed(value)
        self._require_same_inputs()

        self._journal = JournalWriter(self.path, content.get("journal", ""))
        left_behind, logs = self._comm.broadcast(self._leftovers_and_logs)
        self.logs: list[str] = logs
        """The names of the logs of work that earlier runs have left."""
        self.remove(self._comm.share_of(left_behind))

    def _load_manifest(self, format: int, content: dict[str, Any], facts: dict[str, str]) -> None:
        """Collective: build the manifest from what `_lock_and_read` has read. `facts` are those of this run."""
        if format == 1:
            self.manifest = format1.manifest(content)
            self.old_facts = format1.Format1Facts(self._comm, self.path, content, facts)
            self.inputs |= self.old_facts.inputs
            for name in self.old_facts.edited:
                del self.manifest.facts[name]
        else:
            self.manifest = Manifest(without_replaced_code(content["facts"]))
            for change in content["changes"]:
                self.manifest.apply(change)

    def _require_same_inputs(self) -> None:
        """Collective: refuse the checkpoint if an input file of a saved point is missing or has changed."""
        for point in self.manifest.points.values():
            self.inputs |= point.lineage.inputs
        for path, found in fingerprints(self._comm, list(self.inputs)).items():
            if found != self.inputs[path]:
                problem = "is missing" if found == MISSING else "has changed"
                raise refusal(self.path, f"the input {path} {problem}")

    def _lock_and_read(self) -> str:
        """On rank 0: lock the folder, and give the JSON of its format and its content, with the journal's changes."""
        with writing(self.path):
            self.path.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            self._lock = Lock(self.path)
            head = read_head(self.path)
            if head is None:  # Logs of work may be saved before any point is, and the head names their format.
                JournalWriter(self.path, "").commit(Manifest({}))
                head = read_head(self.path)
                assert head

            format, content = head
            if format != 1:  # Format 1 has no journal.
                content = content | {"changes": read_journal(self.path, content)}
            return json.dumps([format, content])

    def _leftovers_and_logs(self) -> tuple[list[str], list[str]]:
        """List the checkpoint's files that the manifest does not name, as a killed job leaves them, and the logs."""
        stems = {files.stem for files in self.manifest.files}
        names = os.listdir(self.path)
        data = []
        for name in names:
            match = _DATA_FILE.fullmatch(name)
            if match and match["stem"] not in stems:
                data.append(name)
        journals = [name for name in names if _MANIFEST_FILE.fullmatch(name) and name != self._journal.name]
        return data + journals, sorted(filter(_LOG.fullmatch, names))

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(OSError):
                os.unlink(self.path / name)

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    @cached_property
    def identity(self) -> str:
        """Collective at its first use: a random text that all runs of the job share, or FINISHED after its end."""

        def read_or_make() -> str:
            path = self.path / _IDENTITY
            if not path.exists():
                replace_private(path, os.urandom(16).hex().encode())
            return path.read_text("ascii", "replace")

        return self._comm.broadcast(read_or_make)

    def mark_finished(self) -> None:
        """On rank 0: record that a job that has appended to an output has come to its end."""
        replace_private(self.path / _IDENTITY, FINISHED.encode())

    def owns(self, real_path: str) -> bool:
        """Whether a path is one of the files that a checkpoint keeps in this folder."""
        folder, name = os.path.split(real_path)
        is_ours = name in (HEAD, LOCK, _IDENTITY) or any(each.fullmatch(name) for each in _PATTERNS)
        return folder == self._real_path and is_ours

    def require(self, name: str, value: str) -> None:
        """Refuse the checkpoint if it has recorded another value for this fact. Only rank 0 compares."""
        earlier = self.manifest.facts.get(name, value)
        if self._comm.rank == 0 and concealed(earlier) != concealed(value):
            raise refusal(self.path, changed(name, earlier, value))

    def write(self, label: str, columns: Iterable[Column], ranks: int) -> DataFiles:
        """Write this rank's columns, if it is one of the first `ranks` ranks. It does not communicate."""
        files = DataFiles(f"{label}-{self.tag}", ranks)
        if self._comm.rank < ranks:
            data_file.write(self.path / files.name(self._comm.rank), columns)
        return files

    def read(self, files: DataFiles, ranks: Iterable[int], datatype: DataType | None) -> Iterator[Column]:
        """Read what these ranks wrote of a dataset of this type or, if the type is None, of a round's plain values."""
        for rank in ranks:
            path = self.path / files.name(rank)
            if not path.is_file():
                raise refusal(self.path, f"{path} is missing")

            if files.fingerprints:  # The file is of format 1.
                is_intact = fingerprint(str(path)) == files.fingerprints[rank]
                columns = format1.read_frames(path, datatype)
            else:
                is_intact = data_file.is_intact(path)
                columns = data_file.read(path)
            if not is_intact:
                raise refusal(self.path, f"{path} is damaged")
            yield from columns

    def discard(self, unsaved: Iterable[DataFiles]) -> None:
        """Remove what this rank has written of these files, unless a saved point uses them."""
        self.remove(files.name(self._comm.rank) for files in unsaved if files not in self.manifest.files)

    def commit(self) -> None:
        """Collective: save the manifest's changes, and then remove the files that it no longer names.

        All ranks must have met in a collective since they wrote the files that the changes name.
        """
        comm = self._comm
        manifest = self.manifest
        if self._lock:
            self._lock.require_held()
            self._journal.commit(manifest)
        comm.agree("commit")

        for files in manifest.unused:  # Each rank removes its own, and its share of those of ranks that are gone.
            self.remove(map(files.name, range(comm.rank, files.ranks, comm.size)))
        manifest.changes = []
        manifest.unused = set()
        self.old_facts = None
