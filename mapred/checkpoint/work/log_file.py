"""One rank's log of one step's work in one run. It only grows, and a reader stops where a kill has cut it short.

A log is a row of frames, each behind its length and its xxh3-64, in 8 bytes each. A frame of JSON comes first:

| JSON | meaning |
|---|---|
| `{"head": ...}` | the first frame: a `Head` |
| `{"values": ...}` | the second: the fingerprints of what the functions read |
| `{"files": ..., "written": ...}` | the files that the later pieces were made from, and those that they wrote |
| `{"piece": ..., "frames": N}` | a piece's `Label`; the next N frames are its messages |
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from xxhash import xxh3_64_digest

from mapred.checkpoint.manifest import refusal
from mapred.checkpoint.private_files import open_private, replace_private
from mapred.checkpoint.work.pieces import KeptPiece, Label, Piece, needed
from mapred.columns.column import Bytes, array_of
from mapred.io.atomic import sync_file, sync_folder, writing

_LENGTH_BYTES = 8
_HEADER_BYTES = 16  # A frame's length, and its checksum.


class Head(NamedTuple):
    """The first frame of a log: how the run that wrote it was laid out."""

    format: int
    ranks: int
    splits: dict[str, int]
    """Into how many splits each input was cut, by its identity."""
    redone_for: str
    """Why the logs that this one has replaced did not hold."""


class Contents(NamedTuple):
    """All of a log that is whole."""

    head: Head
    lineage: list[dict[str, Any]]
    """The frames that say what the pieces were made from."""
    pieces: list[Piece]


def step_of(name: str) -> str:
    """The start of a log's name, which is the same for all ranks and runs."""
    return name.rsplit("-", 4)[0]


def rank_of(name: str) -> int:
    """The rank that has written the log with this name."""
    return int(name.split("-")[-2])


def read_head(path: Path) -> Head | None:
    """Read the head of a log, or give None if the log is gone or its head is not whole."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        frame = next(_frames(file), None)
        if frame is not None:
            return Head(*json.loads(frame)["head"])
    return None


def read_contents(path: Path) -> Contents | None:
    """Read a log up to its first damaged frame, or give None if not even its head is whole."""
    head = read_head(path)
    if head is None:
        return None
    contents = Contents(head, lineage=[], pieces=[])
    with open(path, "rb") as file:
        frames = _frames(file)
        next(frames)  # The head.
        offset = file.tell()
        for entry in map(json.loads, frames):
            if "piece" not in entry:
                contents.lineage.append(entry)
            else:
                whole_frames = sum(1 for _ in islice(frames, entry["frames"]))
                if whole_frames == entry["frames"]:
                    label = Label(*entry["piece"])
                    contents.pieces.append(Piece(label, log=path.name, offset=offset, nbytes=file.tell() - offset))
            offset = file.tell()
    return contents


def read_piece(folder: Path, piece: Piece) -> Iterator[Bytes]:
    """The messages of a piece that `read_contents` has found."""
    path = folder / piece.log
    end = piece.offset + piece.nbytes
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(piece.offset)
        for frame in islice(_frames(file, end), 1, None):  # The first frame is the label.
            yield np.frombuffer(frame, np.uint8)
        if file.tell() == end:
            return
    raise refusal(folder, f"{path} has changed while the job ran", "run the same command again")


def _frames(file: BinaryIO, stop: int | None = None) -> Iterator[bytes]:
    """Yield the frames before the offset `stop`, up to the first that is damaged. The file is left after the last."""
    end = os.fstat(file.fileno()).st_size
    limit = min(end, stop or end)
    while file.tell() + _HEADER_BYTES <= limit:
        start = file.tell()
        header = file.read(_HEADER_BYTES)
        length = int.from_bytes(header[:_LENGTH_BYTES], "little")
        is_whole = start + _HEADER_BYTES + length <= end
        data = file.read(length) if is_whole else b""
        if xxh3_64_digest(data) != header[_LENGTH_BYTES:]:
            file.seek(start)
            return
        yield data


def _write_frame(file: BinaryIO, data: bytes | memoryview) -> None:
    file.write(len(data).to_bytes(_LENGTH_BYTES, "little") + xxh3_64_digest(data))
    file.write(data)


def _write_entries(file: BinaryIO, entries: Iterable[dict[str, Any]]) -> None:
    for entry in entries:
        _write_frame(file, json.dumps(entry).encode())


def drop_pieces(path: Path, contents: Contents) -> None:
    """Cut a log down to its lineage, which the newer pieces in other logs still depend on."""
    file = BytesIO()
    _write_entries(file, [{"head": contents.head}, *contents.lineage])
    replace_private(path, file.getvalue())


class Syncer:
    """A thread that brings logs to the disk, so that a rank does not wait for that."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "mapred log sync")
        self._started: list[Future[None]] = []

    def start(self, path: Path, replaced: Path | None) -> None:
        """Sync a log, and then remove the one that it has replaced."""
        self._started.append(self._thread.submit(_sync, path, replaced))

    def wait(self) -> None:
        """Wait for all syncs that have been started. It raises JobError if one has failed."""
        while self._started:
            self._started.pop(0).result()


def _sync(path: Path, replaced: Path | None) -> None:
    with writing(path), suppress(FileNotFoundError):  # Its step may have been saved whole by now.
        with open(path, "r+b") as file:
            sync_file(file)
        sync_folder(str(path.parent))
    if replaced:
        replaced.unlink(missing_ok=True)


class LogWriter:
    """Appends to one rank's log of one step. Each rewrite of the log is a new file, with the next generation."""

    def __init__(self, folder: Path, stem: str, head: Head, syncer: Syncer) -> None:
        """`stem` is the log's name up to its generation."""
        self._folder = folder
        self._stem = stem
        self._syncer = syncer
        self._generation = 0
        self._unwritten: list[dict[str, Any]] = [{"head": head}]
        """The head and the entries of the lineage that the file does not have yet."""
        self._lineage: list[dict[str, Any]] = []
        """The head and the entries of the lineage that the file has."""
        self._pieces: list[Piece] = []

    @property
    def path(self) -> Path:
        return self._folder / f"{self._stem}-{self._generation}.log"

    def add_lineage(self, entry: dict[str, Any]) -> None:
        self._unwritten.append(entry)

    def append(self, kept: Sequence[KeptPiece]) -> None:
        """Write these pieces. If most of the log would then be needless, it starts anew with the rest."""
        pieces: list[Piece | KeptPiece] = [*self._pieces, *kept]
        live = [piece for piece in needed(pieces) if isinstance(piece, Piece)]
        replaced = None
        live_bytes = sum(piece.nbytes for piece in live)
        written_bytes = sum(piece.nbytes for piece in self._pieces)
        if 2 * live_bytes < written_bytes:
            replaced = self.path
            self._generation += 1
            self._unwritten = self._lineage + self._unwritten
            self._lineage = []
            self._pieces = []

        with writing(self.path), open(self.path, "ab", opener=open_private) as file:
            _write_entries(file, self._unwritten)
            self._lineage += self._unwritten
            self._unwritten = []
            if replaced:
                for piece in live:
                    self._copy(file, piece)
            for label, frames in kept:
                offset = file.tell()
                _write_entries(file, [{"piece": label, "frames": len(frames)}])
                for frame in frames.drain():
                    _write_frame(file, array_of(frame).data)
                self._pieces.append(Piece(label, self.path.name, offset, file.tell() - offset))
        self._syncer.start(self.path, replaced)

    def remove(self) -> None:
        with suppress(OSError):
            os.unlink(self.path)

    def _copy(self, file: BinaryIO, piece: Piece) -> None:
        """Copy a piece from the log's previous generation to the end of this file."""
        self._pieces.append(piece._replace(log=self.path.name, offset=file.tell()))
        with open(self._folder / piece.log, "rb") as earlier:
            earlier.seek(piece.offset)
            for frame in _frames(earlier, piece.offset + piece.nbytes):
                _write_frame(file, frame)
