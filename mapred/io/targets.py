"""What the name of an output says about its format, and the names of a folder's parts."""

import os
import re

from mapred.io.hive import is_partition

SUFFIXES = (".tsv", ".csv", ".jsonl", ".parquet", ".npy", ".txt")
COMPRESSIONS = (".gz", ".bz2", ".zst")
_BINARY = (".parquet", ".npy")
_PART = re.compile(r"part-\d{5,}(\..+)")


def suffix_of(path: str) -> str | None:
    """Like .csv or .csv.gz. None if the path does not end in a format that mapred writes."""
    name, compression = os.path.splitext(path.lower())
    if compression not in COMPRESSIONS:
        return compression if compression in SUFFIXES else None
    format = os.path.splitext(name)[1]
    return format + compression if format in SUFFIXES and format not in _BINARY else None


def parts_suffix(folder: str) -> str:
    """That of the folder's name or, if it is a partition, of the table's. Failing that, .tsv."""
    above, name = os.path.split(os.path.normpath(folder))
    return parts_suffix(above) if is_partition(name) and not suffix_of(name) else suffix_of(name) or ".tsv"


def part_name(rank: int, suffix: str) -> str:
    return f"part-{rank:05}{suffix}"


def is_part(name: str, folder: str) -> bool:
    """Whether mapred could have given this name to a part in this folder."""
    found = _PART.fullmatch(name)
    return bool(found and found[1] in (".tsv", parts_suffix(folder)))


def folders_of_part(path: str) -> list[str]:
    """The outputs that a file may be a part of, innermost first. A partition may be written alone or with its table."""
    folder, name = os.path.split(path)
    if not is_part(name, folder):
        return []
    folders = [folder]
    while is_partition(os.path.basename(folders[-1])):
        folders.append(os.path.dirname(folders[-1]))
    return folders
