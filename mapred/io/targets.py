"""Where output goes, what its name says about its format, and the names of a folder's parts."""

import os
import re
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from mapred.errors import UsageError, brief
from mapred.io.hive import is_partition

Mode: TypeAlias = Literal["overwrite", "overwrite_partitions", "append"]

SUFFIXES = (".tsv", ".csv", ".jsonl", ".parquet", ".npy", ".txt")
COMPRESSIONS = (".gz", ".bz2", ".zst")
_BINARY = (".parquet", ".npy")
_PART = re.compile(r"part-(?P<number>\d{5,})(?P<suffix>\..+)")
_OTHER_FORMATS = re.compile(
    r"\.(arrows?|avro|bin|bp|bson|cdf|db|delta|duckdb|feather|fits|geojson|geoparquet|h5|hdf5?|html?|iceberg|ipc|json"
    r"|lance|mat|msgpack|mtx|nc4?|ndjson|npz|ods|orc|parq|pickle|pkl|pq|pt|root|safetensors|sqlite3?|tab|tfrecords?"
    r"|xls[bmx]?|xml|ya?ml|zarr|7z|br|bz2|bzip2|deflate|gz|gzip|lz4|lzma|lzo|snappy|tar|tgz|xz|zip|zst|zstd)"
)


@dataclass(frozen=True)
class Target:
    """The arguments of one write."""

    path: str | None
    """A file, a folder that ends in a slash, or None for standard output."""
    partition_by: tuple[str, ...] = ()
    mode: Mode | None = None
    rows_per_part: int | None = None
    append_id: str | None = None
    """16 hexadecimal digits that are the same when a restart repeats this append, which then replaces its parts."""

    def __post_init__(self) -> None:
        if self.mode not in (None, *get_args(Mode)):
            raise UsageError(f"mode is {brief(self.mode)}, but must be one of {', '.join(get_args(Mode))}")
        if self.is_folder:
            return
        remedy = f"end its name in /, as in {self.path or 'out.parquet'}/"
        if self.partition_by:
            raise UsageError(f"partitions need a folder for the output; {remedy}")
        if self.rows_per_part:
            raise UsageError(f"parts of a given size need a folder for the output; {remedy}")
        if self.keeps_parts:
            raise UsageError(f"the mode {self.mode} needs a folder for the output; {remedy}")

    @property
    def is_folder(self) -> bool:
        return self.path is not None and self.path.endswith("/")

    @property
    def folder(self) -> str:
        """The path, for code that writes folders only."""
        assert self.path is not None
        return self.path

    @property
    def keeps_parts(self) -> bool:
        """Whether earlier parts may stay beside the new ones."""
        return self.mode in ("overwrite_partitions", "append")


def suffix_of(path: str) -> str | None:
    """Give a path's suffix, like .csv or .csv.gz. None if it is not that of a format that mapred writes."""
    name, last = os.path.splitext(path.lower())
    if last in SUFFIXES:
        return last
    format = os.path.splitext(name)[1]
    if last in COMPRESSIONS and format in SUFFIXES and format not in _BINARY:
        return format + last
    return None


def parts_suffix(folder: str) -> str:
    """Give the suffix of a folder's parts: that of its name or, for a partition, of its table's name, or .tsv."""
    above, name = os.path.split(os.path.normpath(folder))
    suffix = suffix_of(name)
    if suffix:
        return suffix
    return parts_suffix(above) if is_partition(name) else ".tsv"


def names_other_format(folder: str) -> bool:
    """Whether a folder's name ends in the suffix of a format, or of a compression, that mapred does not write."""
    above, name = os.path.split(os.path.normpath(folder))
    if is_partition(name):
        return names_other_format(above)
    last_suffix = os.path.splitext(name.lower())[1]
    return not suffix_of(name) and bool(_OTHER_FORMATS.fullmatch(last_suffix))


def part_name(number: int, suffix: str) -> str:
    return f"part-{number:05}{suffix}"


def part_number(name: str) -> int:
    """The number in the name of a part."""
    found = _PART.fullmatch(name)
    assert found
    return int(found["number"])


def is_part(name: str, folder: str) -> bool:
    """Whether mapred could have given this name to a part in this folder."""
    found = _PART.fullmatch(name)
    return bool(found and found["suffix"] in (".tsv", parts_suffix(folder)))


def folders_of_part(path: str) -> list[str]:
    """The outputs that a file may be a part of, innermost first. A partition may be written alone or with its table."""
    folder, name = os.path.split(path)
    if not is_part(name, folder):
        return []
    folders = [folder]
    while is_partition(os.path.basename(folders[-1])):
        folders.append(os.path.dirname(folders[-1]))
    return folders
