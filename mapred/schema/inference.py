"""A record type for a whole input, from a bounded look at some of its files."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mapred.errors import JobError, printable
from mapred.io.files import format_of
from mapred.io.hive import named_paths, partition_values
from mapred.io.options import ReadOptions
from mapred.io.reader import input_error, naming
from mapred.metrics.log import log, without_warnings
from mapred.schema import guess
from mapred.schema.cells import of_cells
from mapred.schema.guess import FileGuess, Guess
from mapred.schema.json_lines import of_json_lines
from mapred.schema.sampling import Sampler
from mapred.schema.source_code import datatype_of, source_code
from mapred.schema.text_tables import of_text
from mapred.storage.memory import Memory
from mapred.types.fields import normalized

MOST_FILES = 100
MOST_ROWS = 50_000
MOST_BYTES = 16 << 20


class Schema(NamedTuple):
    """The type that was found for an input's rows, and notes for the user about it."""

    row: Guess
    notes: Sequence[str]

    @property
    def text(self) -> str:
        """The Python source that declares `Row`, below the notes as comments."""
        comments = "".join(f"# {printable(note)}\n" for note in self.notes)
        return f"{comments}\n{source_code(self.row)}".lstrip("\n")


def infer_schema(
    names: Sequence[str], files: Sequence[str], options: ReadOptions, memory: Memory, least_rows: int = 0
) -> Schema:
    """Find a type that reads the files which the user's `names` stand for. It does not communicate.

    It looks at no fewer than `least_rows` of the first file, however large they are.
    """
    if not files:
        raise input_error(names[0], "holds no files")
    samplers = _samplers(files, options, memory, least_rows)
    with without_warnings():
        found = list(map(_of_file, samplers))

    row = guess.merged((each.row for each in found), found[0].mixed)
    if not row.annotation:
        where = f" in the group {options.group!r}" if options.group else ""
        raise input_error(names[0], f"has no rows or columns{where} to tell a type from")
    row = _with_partitions(row, names, files, options)

    notes = _about_the_sample(found, len(files))
    notes += dict.fromkeys(note for each in found for note in each.notes)
    return Schema(_verified(row, samplers), notes)


def _samplers(files: Sequence[str], options: ReadOptions, memory: Memory, least_rows: int) -> list[Sampler]:
    """Pick files evenly from the first to the last, and share the limits on rows and bytes among them."""
    count = min(len(files), MOST_FILES)
    last = len(files) - 1
    chosen = [files[index * last // max(1, count - 1)] for index in range(count)]
    samplers = [
        Sampler(path, options, memory, most_rows=MOST_ROWS // count, most_bytes=MOST_BYTES // count) for path in chosen
    ]
    if least_rows > samplers[0].most_rows:
        samplers[0] = samplers[0]._replace(most_rows=least_rows, most_bytes=sys.maxsize)
    return samplers


def _of_file(sampler: Sampler) -> FileGuess:
    """Guess the type of one file's rows, by its format."""
    format = format_of(sampler.path, sampler.options)
    # The imports are lazy, because Arrow and h5py take long to load.
    with naming(sampler.path):
        if format == "parquet":
            from mapred.schema.parquet import of_parquet

            return of_parquet(sampler)
        if format == "hdf5":
            from mapred.schema.hdf5 import of_hdf5

            return of_hdf5(sampler)
        if format == "npy":
            from mapred.schema.arrays import of_npy

            return of_npy(sampler.path)
        if format == "jsonl":
            return of_json_lines(sampler)
        return of_text(sampler, format)


def _with_partitions(row: Guess, names: Sequence[str], files: Sequence[str], options: ReadOptions) -> Guess:
    """Add a field for each `name=value` folder inside what the user has named."""
    named = named_paths(names)
    a_file_in_each_folder = {os.path.dirname(file): file for file in files}.values()
    values = defaultdict(list)
    for file in a_file_in_each_folder:
        for name, value in partition_values(file, named).items():
            values[name].append(value)

    fields = row.fields
    if not fields:
        return row
    taken = set(map(normalized, fields))
    for name, cells in values.items():
        if normalized(name) not in taken:
            is_absent = len(cells) < len(a_file_in_each_folder)
            found = of_cells(cells, replace(options, decimal=".")).optional(is_absent)
            fields[name] = found._replace(may_be_absent=is_absent)
    return guess.record(fields)


def _about_the_sample(found: Sequence[FileGuess], files: int) -> list[str]:
    """Give a note on how much of the input was looked at. There is none if metadata has settled it all."""
    counts = [each.sampled_rows for each in found if each.sampled_rows is not None]
    is_whole = len(found) == files and all(each.is_whole for each in found)
    if is_whole:
        return ["Inferred from a sample that held every row."] if counts else []
    rows = f"the first {sum(counts):,} rows" if counts else "the metadata"
    of_files = f" of {len(found):,} of the {files:,} files" if files > 1 else ""
    return [f"Inferred from a sample: {rows}{of_files}. Other rows may need a wider type, or | None."]


def _verified(row: Guess, samplers: Sequence[Sampler]) -> Guess:
    """Give the row, or a plain tuple if only that reads the files, as when a CSV file has no header."""
    fault = _fault(row, samplers)
    if fault is None:
        return row
    if row.names[:1] == ("f0",):
        placeholders = ", ".join(["{}"] * len(row.children))
        by_position = Guess(f"tuple[{placeholders}]", row.children)
        if _fault(by_position, samplers) is None:
            return by_position
    log.warning("this type does not read all of the input: %s", fault)
    return row


def _fault(row: Guess, samplers: Sequence[Sampler]) -> JobError | None:
    """Read the samples as this type, and give the first error, if there is one."""
    datatype = datatype_of(row)
    try:
        with without_warnings():
            for sampler in samplers:
                sampler.read(datatype)
    except JobError as error:
        return error
    return None
