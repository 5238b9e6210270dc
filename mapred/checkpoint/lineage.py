"""Taking down what the driver does between two saved points, which decides whether the later one still holds."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path, PurePath

import numpy as np
from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.file_dependencies import Dependencies
from mapred.checkpoint.file_fingerprints import code_files, fingerprint, fingerprints
from mapred.checkpoint.folder import Folder
from mapred.checkpoint.manifest import Point
from mapred.checkpoint.options import CheckpointOptions
from mapred.checkpoint.value_dependencies import Difference, Given, Kind, Record, difference
from mapred.checkpoint.value_fingerprints import MOST_NAMES, Inspection
from mapred.columns.keys import encode_rows, hashes_of
from mapred.execution.checkpointer import Checkpointer
from mapred.execution.job import Job
from mapred.storage.store import Store
from mapred.types.datatype import DataType


class Recorder(Checkpointer):
    """The half of a checkpointer that is told things."""

    def __init__(self, job: Job, options: CheckpointOptions) -> None:
        """Collective."""
        self._job, self._comm = job, job.comm
        code = _code_facts(code_files()) if job.comm.rank == 0 else {}
        self._folder = Folder(job.comm, options.folder, {**options.arguments, **code})
        job.own_files.is_checkpoint = self._folder.owns
        self._dependencies = Dependencies(job.comm, job.own_files)
        self._given = Given(job.comm, self._note_named)
        self._inputs: dict[str, str] = {}
        self._outputs: list[str] = []
        self._input_numbers, self._dataset_numbers = count(1), count(1)
        self._inside = False
        """Whether the driver is within a point. A restart skips what it does there, and so cannot compare it."""
        self._past_a_point = False

    def close(self) -> None:
        self._folder.close()

    def number_dataset(self) -> int:
        return 0 if self._inside else next(self._dataset_numbers)

    def note_values(self, owner: str, values: Mapping[str, object]) -> None:
        if not self._inside:
            self._given.add_values({f"{name} of {owner}": value for name, value in values.items()})
            return
        for value in values.values():  # A round must not pay for inspecting large side inputs.
            if _may_name_files(value):
                self._note_named(Inspection(value), "value")

    def note_step(self, step: object) -> None:
        if not self._inside:
            self._given.add_values({"the step of iterate": step}, with_code=False)

    def _note_named(self, found: Inspection, kind: Kind) -> None:
        # A function sees many variables that are not its input, such as the folder that the job logs to.
        self._dependencies.note_named(found.paths, found.strings, folders=kind == "value")

    def watching(self) -> AbstractContextManager[None]:
        return self._dependencies.watching()

    def note_files(self, names: Sequence[str], files: Sequence[str], how: str) -> None:
        # What the job has written follows from what it was given before, and its parts vary with the ranks.
        written = set(self._comm.broadcast(lambda: self._written_among(files)))
        others = [file for index, file in enumerate(files) if index not in written]
        if self._inside:
            for kind, paths in ("glob", set(names) - set(files)), ("file", others):
                for path in paths if self._comm.rank == 0 else ():
                    self._dependencies.note(kind, path)
            return
        if self._folder.old_facts:
            self._folder.old_facts.note_files(files, how, bool(written))
        name = f"input {next(self._input_numbers)}"
        self._given.add_text(f"the files of {name}", xxh3_128_hexdigest(ascii(others).encode()))
        self._given.add_text(f"the way {name} is read", how)
        if written:
            self._given.add_text(f"the name of {name}", ascii(list(names)), "value")
        known = self._folder.checked_inputs
        known |= fingerprints(self._comm, [file for file in others if file not in known])
        self._inputs |= {file: known[file] for file in others}

    def _written_among(self, files: Sequence[str]) -> list[int]:
        return [index for index, file in enumerate(files) if self._job.own_files.is_written(file)]

    def note_output(self, path: str) -> None:
        self._dependencies.note_output(path)
        if self._inside:
            self._outputs.append(os.path.relpath(path))

    def note_rows(self, datatype: DataType, store: Store) -> None:
        if self._inside:
            return
        if self._folder.old_facts:
            self._folder.old_facts.note_rows(datatype, store)
        # A sum, so that it does not matter how the rows are shared among the ranks.
        sums = [hashes_of(encode_rows(column)).sum() for column in store]
        rows, checksum = self._comm.allreduce(np.array([store.rows, np.sum(sums, dtype=np.uint64)], np.uint64))
        self._add_input(f"{rows} rows from from_local with checksum {checksum:x}")

    def note_input(self, description: str) -> None:
        if not self._inside:
            if self._folder.old_facts:
                self._folder.old_facts.note_input(description)
            self._add_input(description)

    def _add_input(self, description: str) -> None:
        # After a point, the driver may have made it from results, whose floats can differ between runs.
        kind: Kind = "value" if self._past_a_point else "fact"
        self._given.add_text(f"input {next(self._input_numbers)}", description, kind)

    def _record(self, name: str, datatypes: Sequence[DataType]) -> Record:
        """Collective: all that the driver has given for the point that it is at."""
        loaded = self._dependencies.new_modules()
        if self._folder.old_facts:
            for fact, checksum in _code_facts(loaded).items():
                self._folder.require(fact, checksum)
        self._given.add_text("the step", ascii([name, *(datatype.name for datatype in datatypes)]), "value")
        return self._given.record()

    def _difference(self, saved: Point, now: Record) -> Difference | None:
        """Collective: why a saved point does not hold."""
        found = difference(saved.given, now, same_ranks=saved.ranks == self._comm.size)
        if found and found.refused and (new := self._inputs.keys() - saved.inputs.keys()):
            return Difference(f"the input {min(new)} is new", refused=True)
        if found:
            return found
        reason = self._dependencies.first_change(saved.dependencies)
        return Difference(reason) if reason else None


def _may_name_files(value: object) -> bool:
    if isinstance(value, list | tuple | set | frozenset | dict):
        items = value.values() if isinstance(value, dict) else value
        return len(items) <= MOST_NAMES and any(isinstance(item, str | PurePath) for item in items)
    return isinstance(value, str | PurePath)


def _code_facts(files: dict[str, str]) -> dict[str, str]:
    return {f"the code of {name} ({Path(file).name})": fingerprint(file) for name, file in files.items()}
