"""The one file that says what a checkpoint holds. Replacing it is what makes a saved point count."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from xxhash import xxh3_128

from mapred.errors import UsageError
from mapred.io.atomic import replace_file

NAME = "mapred-checkpoint.json"
FORMAT = 1

Files: TypeAlias = dict[str, str]
"""The fingerprint of each file, by name."""


@dataclass
class Point:
    """A finished reduce, or the last finished round of an `iterate`."""

    name: str
    counters: dict[str, int]
    datasets: list[Files] | None
    """A file for each rank that saved it. None once no restart can need them."""
    values: Files = field(default_factory=dict)
    """The file with the rest of a round's state."""
    rounds: int = 0
    done: bool = False


@dataclass
class Manifest:
    facts: dict[str, str] = field(default_factory=dict)
    """What the job was given: its code, its arguments and the like."""
    inputs: Files = field(default_factory=dict)
    points: dict[str, Point] = field(default_factory=dict)
    """By their number in the driver's order."""

    @property
    def files(self) -> Files:
        groups = [files for point in self.points.values() for files in (*(point.datasets or ()), point.values)]
        return {name: checksum for files in groups for name, checksum in files.items()}

    def save(self, folder: Path) -> None:
        content = asdict(self)
        with replace_file(folder / NAME, sync=True) as file:
            file.write(json.dumps({"format": FORMAT, "checksum": _checksum(content), "content": content}).encode())

    @staticmethod
    def parse(data: bytes, folder: Path) -> "Manifest":
        try:
            found = json.loads(data)
            if found["format"] != FORMAT:
                raise refusal(folder, f"{NAME} is in format {found['format']}, and this mapred reads format {FORMAT}")
            content = found["content"]
            intact = found["checksum"] == _checksum(content)
        except (ValueError, KeyError, TypeError, RecursionError):
            intact = False
        if not intact:
            raise refusal(folder, f"{folder / NAME} is damaged")
        points = {number: Point(**point) for number, point in content["points"].items()}
        return Manifest(content["facts"], content["inputs"], points)


def _checksum(content: Any) -> str:
    return xxh3_128(json.dumps(content).encode()).hexdigest()


def refusal(folder: Path, reason: str) -> UsageError:
    return UsageError(f"cannot continue from the checkpoint in {folder}: {reason}; remove that folder to start afresh")
