"""Records that a reader has refused or a function has raised on, and the JSON Lines file that lists them."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mapred.comm.communicator import Communicator
from mapred.errors import JobError, UsageError
from mapred.io.atomic import sync_file, writing

MOST_REJECTS = 1000
_LONGEST_RECORD = 1 << 20  # characters of JSON
_PLACE = re.compile(r"(?P<file>.*?)(?::(?P<line>\d+)|, row (?P<row>\d+))?(?: through (?P<through>.*))?", re.DOTALL)


class Reject(NamedTuple):
    function: str
    error: str
    record: str
    """The record as JSON."""
    where: str
    """Its place in the input as a message gives it, or nothing if that is not known."""

    @staticmethod
    def of(function: str, error: str, record: Any, where: str) -> "Reject":
        text = json.dumps(record)
        if len(text) > _LONGEST_RECORD:
            text = json.dumps(f"{text[:_LONGEST_RECORD]}...")
        return Reject(function, error, text, where)

    @staticmethod
    def parse(text: str) -> "Reject":
        fields, _, where = text.partition("\n")
        function, error, record = json.loads(fields)
        return Reject(function, error, record, where)

    def __str__(self) -> str:
        """Its place is spelled as it is, because the rank that owns a moved record has yet to fill that in."""
        return f"{json.dumps(self[:-1])}\n{self.where}"

    @property
    def identity(self) -> tuple[str, ...]:
        """What is the same in every pass. An error's text may not be."""
        return self.function, self.record, self.where

    def row(self) -> dict[str, Any]:
        """What the file says of it."""
        place = _PLACE.fullmatch(self.where)
        assert place
        row: dict[str, Any] = {"file": place["file"] or None, "line": place["line"] and int(place["line"])}
        if place["row"]:
            row["row"] = int(place["row"])
        if place["through"]:
            row["through"] = place["through"]
        return row | {"function": self.function, "error": self.error, "record": json.loads(self.record)}


class Rejects:
    """The rejects of one job, each as its text. One that several passes meet is listed once."""

    def __init__(self, comm: Communicator, path: Path | None, most: int) -> None:
        """Without a path, a bad record is an error."""
        self._comm = comm
        self.path = path
        self._most = most
        self.unshared: list[tuple[str, int]] = []
        """Those that this rank has met since the ranks last shared theirs, each with how often."""
        self._unshared_count = 0
        self.recent: Counter[str] = Counter()
        """Those that the ranks have shared since this was last cleared."""
        self._listed: Counter[tuple[str, ...]] = Counter()
        self._must_start = path is not None and comm.rank == 0
        if path and comm.rank == 0:
            _require_replaceable(path)

    @property
    def count(self) -> int:
        return self._listed.total()

    def require_unread(self, files: Iterable[str]) -> None:
        """Refuse an input that has the file of rejects among it."""
        if self.path and self._comm.rank == 0 and os.path.realpath(self.path) in map(os.path.realpath, files):
            raise UsageError(f"{self.path} is read, and the rejects would replace it; give --rejects another name")

    def start(self) -> None:
        """The job's work begins. The file starts empty, as a restart lists the saved rejects too."""
        if self.path and self._must_start:
            self._must_start = False
            with writing(self.path):
                self.path.write_bytes(b"")

    def add(self, reject: str, times: int = 1) -> None:
        """Note a reject or, with a negative number, take it back. Past the limit, this fails at once."""
        self._require_file()
        self.unshared.append((reject, times))
        self._unshared_count += times
        # Several passes may have met the same ones, so the count is only a bound, and is checked at each multiple.
        if times > 0 and self._unshared_count % (self._most + 1) < times:
            new = self._unlisted({text: number for text, number in self._met().items() if "\0" not in text})
            if len(new) > self._most:
                self._append(new)
                raise self._too_many(new[-1])

    def _met(self) -> Counter[str]:
        met: Counter[str] = Counter()
        for reject, times in self.unshared:
            met[reject] += times
        return +met

    def share(self) -> None:
        """Collective: list what the ranks have met."""
        if self.path is None or not self._comm.any(self._unshared_count > 0):
            return
        met: Counter[str] = Counter()
        for data in self._comm.allgather_bytes(json.dumps(self._met()).encode()):
            met.update(json.loads(data))
        self.forget_unshared()
        self.restore(met)

    def forget_unshared(self) -> None:
        self.unshared.clear()
        self._unshared_count = 0

    def restore(self, met: Mapping[str, int]) -> None:
        """On all ranks alike: list the rejects of one step."""
        if not met:
            return
        self._require_file()
        self.recent |= Counter(met)
        new = self._unlisted(met)
        self._listed.update(reject.identity for reject in new)
        if self._comm.rank == 0:
            self._append(new)
        if new and self.count > self._most:
            raise self._too_many(new[-1])

    def _unlisted(self, met: Mapping[str, int]) -> list[Reject]:
        """Those that the file lacks, in the order of the input. Only records without a place can be there twice."""
        seen: Counter[tuple[str, ...]] = Counter()
        new = []
        for reject in sorted(map(Reject.parse, Counter(met).elements()), key=_position):
            seen[reject.identity] += 1
            times = 1 if reject.where else seen[reject.identity]
            if times == seen[reject.identity] > self._listed[reject.identity]:
                new.append(reject)
        return new

    def _append(self, rejects: Iterable[Reject]) -> None:
        assert self.path
        lines = "".join(f"{json.dumps(reject.row(), ensure_ascii=False)}\n" for reject in rejects)
        with writing(self.path), open(self.path, "ab") as file:
            file.write(lines.encode(errors="backslashreplace"))  # In JSON too, that is how to spell a lone surrogate.
            sync_file(file)

    def _require_file(self) -> None:
        if self.path is None:
            raise UsageError(
                "the checkpoint holds work from which records were set aside; give --rejects again, or remove its "
                "folder to start afresh"
            )

    def _too_many(self, last: Reject) -> JobError:
        place = f"{last.where}: " if last.where else ""
        return JobError(
            f"{place}{last.function} failed with {last.error}, which makes more than {self._most:,} bad records; "
            f"see {self.path} and put the cause right, or raise --max-rejects",
            function=last.function,
            where=last.where or None,
        )


def crash_file(rejects: str | Path, launch: str) -> Path:
    """Where the runs of one command list the records that have killed a process."""
    return Path(rejects).with_name(f".mapred-crashes-{launch}")


def _position(reject: Reject) -> tuple[Any, ...]:
    row = reject.row()
    return row["file"] or "", row["line"] or row.get("row", 0), reject


def _require_replaceable(path: Path) -> None:
    """A slip on the command line must not empty an input."""
    if not os.path.isfile(path):
        return
    with writing(path), open(path, "rb") as file:
        start = file.readline(1 << 16)
    if start and not (start.startswith(b'{"file": ') and b', "function": ' in start):
        raise UsageError(f"{path} holds something other than rejects, which would replace it; name another file")
