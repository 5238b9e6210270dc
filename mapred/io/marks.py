"""The hidden marks that say which files in a folder are the parts that mapred wrote, and whether they are all there.

A mark is an empty file, because Polars refuses a folder that holds any other file beside the data. Its name stands for
a run of ranks: `.mapred-csv-0-3` for parts 0, 1 and 2. The top of a partitioned table has one for no ranks.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from mapred.errors import JobError
from mapred.io.hive import is_partition, is_side_file
from mapred.io.reader import input_error
from mapred.io.targets import part_name
from mapred.metrics.log import log

UNFINISHED = ".mapred-unfinished"
"""It is there while old and new parts are mixed."""
_MARK = re.compile(r"\.mapred-([a-z0-9.]+)-(\d{1,7})-(\d{1,7})")
_OLD_MANIFEST = ".mapred-parts.json"  # Version 0.1 listed the parts in this.


class Listing(NamedTuple):
    """What is in one folder, by name."""

    marks: list[str]
    parts: list[str]
    """All that the marks stand for, in the order of their rows."""
    others: list[str]
    """Without those that a reader of tables passes over."""
    is_whole: bool

    @property
    def has_partitions(self) -> bool:
        """Whether mapred wrote it as the top of a partitioned table."""
        return any(mark.endswith("-0-0") for mark in self.marks)

    @staticmethod
    def of(folder: str, names: Sequence[str]) -> "Listing":
        marks = list(filter(None, map(_MARK.fullmatch, names)))
        runs = sorted((int(mark[2]), int(mark[3]), f".{mark[1]}") for mark in marks)
        parts = [part_name(rank, suffix) for first, stop, suffix in runs for rank in range(first, stop)]
        old, is_whole = _old_manifest(folder) if _OLD_MANIFEST in names else ([], True)
        ours = dict.fromkeys(parts + old)
        return Listing(
            [mark[0] for mark in marks] + [_OLD_MANIFEST] * (_OLD_MANIFEST in names),
            list(ours),
            sorted(name for name in names if not (name in ours or name.startswith(".") or is_side_file(name))),
            is_whole and UNFINISHED not in names,
        )


def _old_manifest(folder: str) -> tuple[list[str], bool]:
    try:
        with open(path := os.path.join(folder, _OLD_MANIFEST), "rb") as file:
            manifest = json.load(file)
        return [name for name in manifest["parts"] if re.fullmatch(r"part-\d{5,}\.tsv", name)], manifest["complete"]
    except (ValueError, KeyError, TypeError):
        raise input_error(path, "is damaged; remove it") from None


def marks_for(ranks: Iterable[int], suffix: str) -> list[str]:
    """For the parts of these ranks, which must rise."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda item: item[1] - item[0])]
    return [f".mapred-{suffix[1:]}-{first}-{stop}" for first, stop in [(r[0], r[-1] + 1) for r in runs] or [(0, 0)]]


def entries_to_read(folder: str, listing: Listing) -> list[str]:
    """Of a folder that mapred wrote, only its parts or else its partitions."""
    if not listing.is_whole:
        raise unfinished(folder)
    if not listing.marks:
        return listing.others
    wanted = list(filter(is_partition, listing.others)) if listing.has_partitions else listing.parts
    if unread := sorted(set(listing.others) - set(wanted)):
        log.warning("%s: reading only the parts that mapred wrote, not %s", folder, unread[0])
    return wanted


def unfinished(folder: str) -> JobError:
    return input_error(folder, "the job that wrote these parts did not finish; run it again")


def listings(table: str, inside: str = "") -> Iterator[tuple[str, Listing]]:
    """Those of a folder and of all its partitions, by relative path. A partition is not among the `others`."""
    folder = os.path.join(table, inside)
    with os.scandir(folder) as found:
        entries = list(found)
    listing = Listing.of(folder, [entry.name for entry in entries])
    partitions = {entry.name for entry in entries if entry.is_dir(follow_symlinks=False) and is_partition(entry.name)}
    yield inside, listing._replace(others=[name for name in listing.others if name not in partitions])
    for name in filter(partitions.__contains__, listing.others):
        yield from listings(table, os.path.join(inside, name))
