"""What a checkpoint holds: its saved points, and the changes to them that have yet to be written.

Every rank has the manifest, and makes the same changes to it. Its size does not depend on the number of ranks.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from mapred.errors import UsageError

FORMAT = 3
LINEAGE_VERSION = 2
_LONGEST_SHOWN = 200  # A message shows a fact of up to so many characters.


class Difference(NamedTuple):
    """Why a saved point does not hold."""

    reason: str
    refused: bool = False
    """Whether the restart ends with an error. Otherwise it redoes the point."""


class DataFiles(NamedTuple):
    """The files of one dataset: one from each rank that saved it."""

    stem: str
    ranks: int
    fingerprints: tuple[str, ...] = ()
    """The fingerprint of each file, only for format 1, whose files do not hold their own checksum."""

    def name(self, rank: int) -> str:
        return f"{self.stem}-rank-{rank}.frames"


@dataclass
class Lineage:
    """What a point was made from."""

    ranks: int = 0
    """How many ranks `values` is from."""
    values: dict[str, Any] = field(default_factory=dict)
    """The fingerprints of what the driver gave mapred since the point before."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The fingerprints of the files that the driver read since the point before, which must not change."""
    files: dict[str, str | None] = field(default_factory=dict)
    """The fingerprints of other files, folders and environment variables. None for what the job itself changes."""
    outputs: dict[str, str] = field(default_factory=dict)
    """The outputs that the point's rounds wrote, each with its stamp."""
    carried: list[str] = field(default_factory=list)
    """What a round read of the job's output without having written it itself."""
    changed_variables: list[str] = field(default_factory=list)
    """Only in version 1: the variables that the user's functions changed while the point ran."""
    version: int = 1
    """The version of the method by which `values` was fingerprinted."""
    redone_for: str = ""
    """Why the point that this one has replaced did not hold."""
    written: list[str] = field(default_factory=list)
    """The files that the point's functions wrote from Python."""

    def to_json(self) -> dict[str, Any]:
        """Give the fields to save, with those that version 1 lacks inside `values`.

        A mapred that knows only that version then redoes the point.
        """
        fields = dict(vars(self))
        added = {name: fields.pop(name) for name in ("version", "redone_for", "written")}
        if self.version > 1:
            fields["values"] = {**added, "values": self.values}
        return fields

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Lineage":
        if "version" in fields["values"]:
            fields = fields | fields["values"]
        return Lineage(**fields)

    def extend(self, later: "Lineage") -> None:
        """Take in what a later round of the same loop has added."""
        self.files |= later.files
        self.outputs |= later.outputs
        self.carried += later.carried
        self.changed_variables += later.changed_variables
        self.written += later.written


@dataclass
class Point:
    """A finished reduce, or the last finished round of an `iterate`."""

    name: str
    counters: dict[str, int] = field(default_factory=dict)
    """What the point added to each counter."""
    datasets: list[DataFiles] | None = None
    """The files of each dataset of the result, or None once no restart can need them."""
    state: DataFiles | None = None
    """The file of the plain values in a round's state."""
    rounds: int = 0
    done: bool = False
    lineage: Lineage = field(default_factory=Lineage)
    rejects: dict[str, int] = field(default_factory=dict)
    """The records that the point has set aside."""

    @property
    def files(self) -> list[DataFiles]:
        files = list(self.datasets or ())
        if self.state:
            files.append(self.state)
        return files

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "lineage": self.lineage.to_json()}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Point":
        def files(plain: Any) -> DataFiles:
            stem, ranks, fingerprints = plain[:3]
            return DataFiles(stem, ranks, tuple(fingerprints))

        point = Point(**{**fields, "lineage": Lineage.from_json(fields["lineage"])})
        datasets = None if point.datasets is None else list(map(files, point.datasets))
        state = files(point.state) if point.state else None
        return replace(point, datasets=datasets, state=state)


class Manifest:
    """The saved points of a job. A change takes time in proportion to its own size, not to the number of points."""

    def __init__(self, facts: dict[str, str]) -> None:
        self.facts = facts
        """What the job was started with: its code and its arguments."""
        self.points: dict[int, Point] = {}
        """The points by their number in the driver's order, which they are also listed in."""
        self.changes: list[str] = []
        """The changes that have yet to be written, each as a line of JSON."""
        self.files: Counter[DataFiles] = Counter()
        """How many points use each set of files."""
        self.unused: set[DataFiles] = set()
        """The files that the changes have left without a point."""

    def add(self, number: int, point: Point) -> None:
        """Add a point in place of all from this number on."""
        self._change({"add": number, "point": point.to_json()})

    def add_round(self, number: int, point: Point) -> None:
        """Replace a loop's point by that of its next round. The lineage of `point` has only what is new."""
        self._change({"round": number, "point": point.to_json()})

    def drop_datasets(self, number: int) -> None:
        self._change({"drop": number})

    def cut(self, number: int) -> None:
        """Forget the points from this number on."""
        self._change({"cut": number})

    def snapshot(self) -> list[str]:
        """Give the changes that would build this manifest from an empty one."""
        return [json.dumps({"add": number, "point": point.to_json()}) for number, point in self.points.items()]

    def _change(self, change: dict[str, Any]) -> None:
        self.changes.append(json.dumps(change))
        self.apply(self.changes[-1])

    def apply(self, line: str) -> None:
        """Make the change that a line of the journal describes."""
        match json.loads(line):
            case {"cut": number}:
                self._cut(number)
            case {"drop": number}:
                self._put(number, replace(self.points[number], datasets=None))
            case {"add": number, "point": fields}:
                self._cut(number)
                self._put(number, Point.from_json(fields))
            case {"round": number, "point": fields}:
                self._cut(number + 1)
                point = Point.from_json(fields)
                lineage = self.points[number].lineage
                lineage.extend(point.lineage)
                self._put(number, replace(point, lineage=lineage))

    def _cut(self, number: int) -> None:
        while self.points and next(reversed(self.points)) >= number:
            _, point = self.points.popitem()
            self._release(point)

    def _put(self, number: int, point: Point) -> None:
        if number in self.points:
            self._release(self.points[number])
        self.points[number] = point
        self.files.update(point.files)
        self.unused.difference_update(point.files)

    def _release(self, point: Point) -> None:
        """Count one use less of each of a point's files, and note those that are left without any."""
        for files in point.files:
            self.files[files] -= 1
            if not self.files[files]:
                del self.files[files]
                self.unused.add(files)


def refusal(folder: Path, reason: str, remedy: str = "remove that folder to start afresh") -> UsageError:
    """Make the error for a checkpoint that a job cannot continue from."""
    return UsageError(f"cannot continue from the checkpoint in {folder}: {reason}; {remedy}")


def changed(name: str, earlier: str, value: str) -> str:
    """Say that a fact has changed. The text shows the two values, unless they are long or are checksums."""
    is_long = max(len(earlier), len(value)) > _LONGEST_SHOWN
    if is_long or is_digest(earlier) or is_digest(value):
        return f"{name} has changed"
    return f"{name} has changed from {earlier} to {value}"


def is_digest(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None


def concealed(fact: str) -> str:
    """Give a fact as it is saved. An argument may be a password, so only a short number or a flag is saved in clear."""
    if is_digest(fact) or re.fullmatch(r"'(-?\d{1,3}(\.\d{1,3})?|True|False|None)'", fact):
        return fact
    return xxh3_128_hexdigest(fact.encode(errors="backslashreplace"))
