"""The hidden marks that say which files in a folder are the parts that mapred wrote, and whether they are all there.

A mark is an empty file, because Polars refuses a folder that holds any other file beside the data. Its name stands for
a run of parts: `.mapred-csv-0-3` for parts 0, 1 and 2. The top of a partitioned table has one for no parts. The marks
of an append that a restart may repeat end in its id.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from mapred.errors import JobError
from mapred.io.filesystem import open_file
from mapred.io.hive import is_partition, is_side_file
from mapred.io.reader import input_error
from mapred.io.targets import part_name, part_number, parts_suffix, suffix_of
from mapred.metrics.log import log

SUCCESS = "_SUCCESS"
"""The file that tells other programs that a folder is whole."""
UNFINISHED = ".mapred-unfinished"
"""The file that is there while old and new parts are mixed."""
STAGING = ".mapred-staging-"
"""The start of the name of a folder that holds a job's parts until all are written."""
_MARK = re.compile(r"\.mapred-(?P<format>[a-z0-9.]+)-(?P<first>\d{1,7})-(?P<stop>\d{1,7})(-[0-9a-f]{16})?")
_OLD_MANIFEST = ".mapred-parts.json"  # The earliest folders list their parts in this.


class Listing(NamedTuple):
    """What is in one folder, by name."""

    marks: dict[str, list[str]]
    """Each mark, with the parts that it stands for."""
    others: list[str]
    """The other entries, without those that a reader of tables passes over."""
    is_mixed: bool
    """Whether a write has replaced only some of the parts."""
    is_begun: bool
    """Whether a write has started here, and has neither ended nor been cleared away."""

    @property
    def parts(self) -> list[str]:
        """The names of all parts that the marks stand for, in the order of their rows."""
        names = dict.fromkeys(name for parts in self.marks.values() for name in parts)
        return sorted(names, key=part_number)

    @property
    def has_partitions(self) -> bool:
        """Whether mapred wrote the folder as the top of a partitioned table."""
        return any(mark.endswith("-0-0") for mark in self.marks)

    @staticmethod
    def of(folder: str, names: Sequence[str]) -> "Listing":
        """The listing of a folder that has these entries."""
        marks = {}
        for mark in filter(None, map(_MARK.fullmatch, sorted(names))):
            numbers = range(int(mark["first"]), int(mark["stop"]))
            marks[mark[0]] = [part_name(number, f".{mark['format']}") for number in numbers]
        is_complete = True
        if _OLD_MANIFEST in names:
            marks[_OLD_MANIFEST], is_complete = _old_manifest(folder)

        parts = {name for marked in marks.values() for name in marked}
        visible = (name for name in names if not (name.startswith(".") or is_side_file(name)))
        return Listing(
            marks,
            others=sorted(name for name in visible if name not in parts),
            is_mixed=UNFINISHED in names or not is_complete,
            is_begun=any(name.startswith(STAGING) for name in names),
        )


def _old_manifest(folder: str) -> tuple[list[str], bool]:
    """Read a folder's old manifest. Give the names of its parts, and whether its write was complete."""
    path = os.path.join(folder, _OLD_MANIFEST)
    try:
        with open_file(path) as file:
            manifest = json.load(file)
        parts = [name for name in manifest["parts"] if re.fullmatch(r"part-\d{5,}\.tsv", name)]
        return parts, manifest["complete"]
    except (ValueError, KeyError, TypeError):
        raise input_error(path, "is damaged; remove it") from None


def marks_for(numbers: Iterable[int], suffix: str, append_id: str | None) -> list[str]:
    """The marks for the parts with these numbers, which must rise."""
    start = f".mapred-{suffix[1:]}"
    end = f"-{append_id}" if append_id else ""
    marks = []
    # Within a run of consecutive numbers, a number minus its index stays the same.
    for _, items in groupby(enumerate(numbers), lambda item: item[1] - item[0]):
        run = [number for _, number in items]
        marks.append(f"{start}-{run[0]}-{run[-1] + 1}{end}")
    return marks or [f"{start}-0-0"]


def entries_of(folder: str, names: Sequence[str], *, is_output: bool) -> list[str]:
    """Give the entries of a folder that hold its records. If mapred wrote it, those are its parts or partitions.

    `is_output` says that this job writes the folder. Its parts are then from an earlier run, and the input may lie
    beside them.
    """
    listing = Listing.of(folder, names)
    if is_output:
        return sorted({*listing.others, *set(listing.parts).intersection(names)})
    if listing.is_mixed or (listing.is_begun and not listing.marks):
        raise unfinished(folder)
    if not listing.marks:
        return listing.others

    wanted = list(filter(is_partition, listing.others)) if listing.has_partitions else listing.parts
    unread = sorted(set(listing.others) - set(wanted))
    for name in unread:
        if _looks_like_data(name, folder):
            remedy = "move it out of the folder or, to read it too, name the files with a glob"
            raise input_error(folder, f"holds {name} beside the parts that mapred wrote; {remedy}")
    if unread:
        log.warning("%s: reading only the parts that mapred wrote, not %s", folder, unread[0])
    return wanted


def _looks_like_data(name: str, folder: str) -> bool:
    """Whether another program would take this entry of a folder of parts for more of the table."""
    if is_partition(name) and suffix_of(os.path.normpath(folder)):
        return True
    return suffix_of(name) == parts_suffix(folder)


def unfinished(folder: str) -> JobError:
    """The error for a folder whose write is still running, or was killed."""
    return input_error(folder, "the job that wrote these parts did not finish; run it again")


def listings(table: str, inside: str = "") -> Iterator[tuple[str, Listing]]:
    """The listings of a folder and of all its partitions, by relative path. A partition is not among the `others`."""
    folder = os.path.join(table, inside)
    with os.scandir(folder) as found:
        entries = list(found)
    listing = Listing.of(folder, [entry.name for entry in entries])
    partitions = {entry.name for entry in entries if entry.is_dir(follow_symlinks=False) and is_partition(entry.name)}
    yield inside, listing._replace(others=[name for name in listing.others if name not in partitions])
    for name in filter(partitions.__contains__, listing.others):
        yield from listings(table, os.path.join(inside, name))
