"""The hidden file that says which files in a folder of parts are mapred's own, and whether they are all there."""

import json
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mapred.io.atomic import replace_file
from mapred.io.hive import is_partition, is_side_file
from mapred.io.reader import input_error
from mapred.io.targets import is_part
from mapred.metrics.log import log

MANIFEST = ".mapred-parts.json"


class Manifest(NamedTuple):
    parts: list[str]
    """Relative to the folder, in the order of their rows."""
    complete: bool

    @staticmethod
    def of(folder: str) -> "Manifest | None":
        path = os.path.join(folder, MANIFEST)
        try:
            with open(path, "rb") as file:
                found = json.load(file)
            return Manifest(list(filter(is_part, found["parts"])), found["complete"])
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise input_error(path, "is damaged; remove it") from None

    def save(self, folder: str) -> None:
        with replace_file(os.path.join(folder, MANIFEST)) as file:
            file.write(json.dumps(self._asdict()).encode())


def finished_parts(folder: str) -> list[str] | None:
    """The parts, or None if mapred did not write this folder."""
    if not (manifest := Manifest.of(folder)):
        return None
    if not manifest.complete:
        raise input_error(folder, "the job that wrote these parts did not finish; run it again")
    if other := next(others(folder, set(manifest.parts)), None):
        log.warning("%s: reading only the parts that mapred wrote, not %s", folder, other)
    return manifest.parts


def others(folder: str, parts: Collection[str], inside: str = "") -> Iterator[str]:
    """What a folder and its partitions hold beside these parts, and a reader of tables would not pass over."""
    for name in sorted(os.listdir(os.path.join(folder, inside))):
        relative = os.path.join(inside, name)
        if relative in parts or name.startswith(".") or is_side_file(name):
            continue
        if is_partition(name) and os.path.isdir(path := os.path.join(folder, relative)) and not os.path.islink(path):
            yield from others(folder, parts, relative)
        else:
            yield relative
