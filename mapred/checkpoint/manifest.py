"""What a checkpoint holds: its saved points, and the changes to them that have yet to be written."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from mapred.errors import UsageError

FORMAT = 2


class DataFile(NamedTuple):
    fingerprint: str
    format: int = FORMAT
    """A folder that an earlier version began holds files of its format too."""


Files: TypeAlias = dict[str, DataFile]
Change: TypeAlias = dict[str, Any]


@dataclass
class Point:
    """A finished reduce, or the last finished round of an `iterate`."""

    name: str
    counters: dict[str, int] = field(default_factory=dict)
    """What it added to each."""
    datasets: list[Files] | None = None
    """A file for each rank that saved it. None once no restart can need them."""
    values: Files = field(default_factory=dict)
    """The file with the rest of a round's state."""
    rounds: int = 0
    done: bool = False
    ranks: int = 0
    """How many ranks `given` is from."""
    given: dict[str, Any] = field(default_factory=dict)
    """What the driver gave mapred since the point before."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The fingerprints of the files that the driver read since then, which must not change."""
    dependencies: dict[str, str | None] = field(default_factory=dict)
    """The fingerprints of other files, folders and globs that it was made from. None for one that the job changes."""
    outputs: list[str] = field(default_factory=list)
    """What its rounds wrote."""

    @property
    def files(self) -> Files:
        return {name: file for files in (*(self.datasets or ()), self.values) for name, file in files.items()}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Point":
        def files(plain: dict[str, Any]) -> Files:
            return {name: DataFile(*file) for name, file in plain.items()}

        point = Point(**fields)
        datasets = None if point.datasets is None else list(map(files, point.datasets))
        return replace(point, datasets=datasets, values=files(point.values))


class Manifest:
    """Every change takes time in proportion to itself, and not to the number of points."""

    def __init__(self, facts: dict[str, str]) -> None:
        self.facts = facts
        """What the job was started with: its code and its arguments."""
        self.points: dict[int, Point] = {}
        """By their number in the driver's order, which they are also listed in."""
        self.changes: list[Change] = []
        self.unused: set[str] = set()
        """The data files that the changes have left without a point."""
        self._uses: Counter[str] = Counter()

    @property
    def files(self) -> Files:
        return {name: file for point in self.points.values() for name, file in point.files.items()}

    def holds(self, files: Files) -> bool:
        return all(self._uses[name] for name in files)

    def add(self, number: int, point: Point) -> None:
        """Add a point in place of all from this number on."""
        self.apply({"add": number, "point": vars(point)})

    def add_round(self, number: int, point: Point) -> None:
        """Move a loop on. `point` has only the dependencies and the outputs that are new."""
        self.apply({"round": number, "point": vars(point)})

    def drop_datasets(self, number: int) -> None:
        self.apply({"drop": number})

    def cut(self, number: int) -> None:
        """Forget the points from this number on."""
        self.apply({"cut": number})

    def apply(self, change: Change) -> None:
        self.changes.append(change)
        if "cut" in change:
            self._cut(change["cut"])
        elif "drop" in change:
            self._put(change["drop"], replace(self.points[change["drop"]], datasets=None))
        elif "add" in change:
            self._cut(change["add"])
            self._put(change["add"], Point.from_json(change["point"]))
        else:
            self._cut(change["round"] + 1)
            old, new = self.points[change["round"]], Point.from_json(change["point"])
            old.dependencies.update(new.dependencies)
            old.outputs.extend(new.outputs)
            progress = {name: vars(new)[name] for name in ("counters", "datasets", "values", "rounds", "done")}
            self._put(change["round"], replace(old, **progress))

    def snapshot(self) -> list[Change]:
        """The changes that lead from nothing to this."""
        return [{"add": number, "point": vars(point)} for number, point in self.points.items()]

    def _cut(self, number: int) -> None:
        while self.points and next(reversed(self.points)) >= number:
            self._release(self.points.popitem()[1])

    def _put(self, number: int, point: Point) -> None:
        if number in self.points:
            self._release(self.points[number])
        self.points[number] = point
        self._uses.update(point.files.keys())
        self.unused.difference_update(point.files)

    def _release(self, point: Point) -> None:
        for name in point.files:
            self._uses[name] -= 1
            if not self._uses[name]:
                del self._uses[name]
                self.unused.add(name)


def refusal(folder: Path, reason: str, remedy: str = "remove that folder to start afresh") -> UsageError:
    return UsageError(f"cannot continue from the checkpoint in {folder}: {reason}; {remedy}")


def changed(name: str, earlier: str, value: str) -> str:
    """How a message says that a fact has changed. It shows the two values, unless they are long or are checksums."""
    readable = max(len(earlier), len(value)) <= 200 and not re.fullmatch("[0-9a-f]{32}", value)
    return f"{name} has changed{f' from {earlier} to {value}' if readable else ''}"
