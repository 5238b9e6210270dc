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
_FIRST_LINE_BYTES = 1 << 16
_PLACE = re.compile(r"(?P<file>.*?)(?::(?P<line>\d+)|, row (?P<row>\d+))?(?: through (?P<through>.*))?", re.DOTALL)


class Reject(NamedTuple):
    """One bad record, with the function that failed on it and the error."""

    function: str
    error: str
    record: str
    """The record as JSON."""
    where: str
    """The record's place in the input as a message gives it, or "" if that is not known."""

    @staticmethod
    def of(function: str, error: str, record: Any, where: str) -> "Reject":
        """Make the reject for a record that JSON can hold. A very long record is cut short."""
        text = json.dumps(record)
        if len(text) > _LONGEST_RECORD:
            text = json.dumps(f"{text[:_LONGEST_RECORD]}...")
        return Reject(function, error, text, where)

    @staticmethod
    def parse(text: str) -> "Reject":
        """Rebuild a reject from its `str`."""
        fields, _, where = text.partition("\n")
        function, error, record = json.loads(fields)
        return Reject(function, error, record, where)

    def __str__(self) -> str:
        """Give a line of JSON, and then the place as plain text, which a moved record's owner has yet to fill in."""
        fields = json.dumps([self.function, self.error, self.record])
        return f"{fields}\n{self.where}"

    @property
    def identity(self) -> tuple[str, ...]:
        """The fields that are the same in every pass that meets this reject. The error's text may not be."""
        return self.function, self.record, self.where

    def row(self) -> dict[str, Any]:
        """Give the JSON object that lists this reject in the file."""
        place = _PLACE.fullmatch(self.where)
        assert place
        line = int(place["line"]) if place["line"] else None
        row: dict[str, Any] = {"file": place["file"] or None, "line": line}
        if place["row"]:
            row["row"] = int(place["row"])
        if place["through"]:
            row["through"] = place["through"]
        return row | {"function": self.function, "error": self.error, "record": json.loads(self.record)}


class Rejects:
    """The rejects of one job, each as its text. One that several passes meet is listed once."""

    def __init__(self, comm: Communicator, path: Path | None, most: int) -> None:
        """`path` is the file of rejects, without which a bad record is an error. More than `most` end the job."""
        self._comm = comm
        self.path = path
        self._most = most
        self.unshared: list[tuple[str, int]] = []
        """The rejects that this rank has met since the ranks last shared theirs, each with how often."""
        self._unshared_count = 0
        self.recent: Counter[str] = Counter()
        """The rejects that the ranks have shared since this was last cleared."""
        self._listed: Counter[tuple[str, ...]] = Counter()
        """How often the file lists each reject's identity."""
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
        """Empty the file as the job's work begins. That suits a restart too, which lists the saved rejects again."""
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
        has_reached_multiple = times > 0 and self._unshared_count % (self._most + 1) < times
        if has_reached_multiple:
            # A NUL marks a moved record, whose place has yet to be filled in.
            placed = {text: number for text, number in self._met().items() if "\0" not in text}
            new = self._unlisted(placed)
            if len(new) > self._most:
                self._append(new)
                raise self._too_many(new[-1])

    def _met(self) -> Counter[str]:
        """Sum how often this rank has met each unshared reject, leaving out those that were taken back."""
        met: Counter[str] = Counter()
        for reject, times in self.unshared:
            met[reject] += times
        return +met  # Only the positive counts.

    def share(self) -> None:
        """Collective: list in the file the rejects that all ranks have met since they last shared."""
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
        """List the rejects of one step, each given with how often it was met. All ranks must call it alike."""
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
        """Give the rejects that the file lacks, in the input's order. Only one with no place can be listed twice."""
        seen: Counter[tuple[str, ...]] = Counter()
        new = []
        for reject in sorted(map(Reject.parse, Counter(met).elements()), key=_position):
            seen[reject.identity] += 1
            times_seen = seen[reject.identity]
            is_repeat = bool(reject.where) and times_seen > 1
            if not is_repeat and times_seen > self._listed[reject.identity]:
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
    """Give the key that sorts rejects into the order of the input."""
    row = reject.row()
    line_or_row = row["line"] or row.get("row", 0)
    return row["file"] or "", line_or_row, reject


def _require_replaceable(path: Path) -> None:
    """Refuse a file that holds anything but rejects, so that a slip on the command line cannot empty an input."""
    if not os.path.isfile(path):
        return
    with writing(path), open(path, "rb") as file:
        start = file.readline(_FIRST_LINE_BYTES)
    if start and not (start.startswith(b'{"file": ') and b', "function": ' in start):
        raise UsageError(f"{path} holds something other than rejects, which would replace it; name another file")
