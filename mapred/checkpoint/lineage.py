"""Recording what the driver does between two saved points, which decides whether the later one still holds."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from mapred.checkpoint.file_dependencies import FileDependencies
from mapred.checkpoint.file_fingerprints import fingerprint, fingerprints
from mapred.checkpoint.folder import Folder
from mapred.checkpoint.loop_outputs import LoopOutputs
from mapred.checkpoint.manifest import Lineage
from mapred.checkpoint.opened_files import listening
from mapred.checkpoint.options import CheckpointOptions
from mapred.checkpoint.user_modules import code_files
from mapred.checkpoint.value_dependencies import Difference, Kind, ValueDependencies, difference, of_all_ranks
from mapred.checkpoint.value_fingerprints import MOST_NAMES, Inspection
from mapred.columns.keys import encode_rows, hashes_of
from mapred.comm.communicator import Communicator
from mapred.execution.checkpointer import Checkpointer
from mapred.execution.job import Job
from mapred.storage.store import Store
from mapred.types.datatype import DataType


class LineageRecorder(Checkpointer):
    """The half of a checkpointer that is told things. Its subclass saves and restores the points."""

    def __init__(self, job: Job, options: CheckpointOptions) -> None:
        """Collective."""
        self.job, self.comm = job, job.comm
        code = _code_facts(code_files()) if job.comm.rank == 0 else {}
        self.folder = Folder(job.comm, options.folder, {**options.arguments, **code})
        self.inside = False
        """Whether the driver is within a point. A restart skips what it does there, and so cannot compare it."""
        job.own_files.is_checkpoint = self.folder.owns
        self._values = ValueDependencies(self._note_named)
        points = self.folder.manifest.points.values()
        self._files = FileDependencies(job.comm, job.own_files, (point.lineage.files for point in points))
        self._outputs = LoopOutputs(job.own_files)
        self._inputs: dict[str, str] = {}
        self._input_numbers, self._dataset_numbers = count(1), count(1)
        self._past_a_point = False

    def close(self) -> None:
        self.folder.close()

    def number_dataset(self) -> int:
        return 0 if self.inside else next(self._dataset_numbers)

    def note_values(self, owner: str, values: Mapping[str, object]) -> None:
        if not self.inside:
            self._values.add_values({f"{name} of {owner}": value for name, value in values.items()})
            return
        for value in values.values():  # A round must not pay for inspecting large side inputs.
            if _may_name_files(value):
                self._note_named(Inspection(value), "value")

    def note_step(self, step: object) -> None:
        self.note_values("iterate", {"the step": step})

    def _note_named(self, found: Inspection, kind: Kind) -> None:
        # A function sees many variables that are not its input, such as the folder that the job logs to.
        self._files.note_named(found.paths, found.strings, folders=kind == "value")
        self._files.note_named((), found.constants, folders=False)

    def watching(self) -> AbstractContextManager[None]:
        return listening(self._files.note_opened)

    def note_files(self, names: Sequence[str], files: Sequence[str], how: str) -> None:
        if self.inside:
            if self.comm.rank == 0:
                self._note_read_by_round(names, files)
            return
        # What the job has written follows from what it was given before, and its parts vary with the ranks.
        is_written = self.job.own_files.is_written
        written = set(self.comm.broadcast(lambda: [index for index, file in enumerate(files) if is_written(file)]))
        others = [file for index, file in enumerate(files) if index not in written]
        if self.folder.old_facts:
            self.folder.old_facts.note_files(files, how, bool(written))
        name = f"input {next(self._input_numbers)}"
        self._values.add_text(f"the files of {name}", xxh3_128_hexdigest(ascii(others).encode()))
        self._values.add_text(f"the way {name} is read", how)
        if written:
            self._values.add_text(f"the name of {name}", ascii(list(names)), "value")
        known = self.folder.inputs
        known |= fingerprints(self.comm, [file for file in others if file not in known])
        self._inputs |= {file: known[file] for file in others}
        self._files.ignore(others)

    def _note_read_by_round(self, names: Sequence[str], files: Sequence[str]) -> None:
        for name in set(names) - set(files):
            self._files.note("glob", name)
        for file in files:
            if self.job.own_files.is_written(file):
                self._outputs.note_read(file)
            else:
                self._files.note("file", file)

    def note_output(self, path: str, *, keeps_others: bool = False) -> None:
        self._files.note_opened(path, for_writing=True)
        if self.inside and self.comm.rank == 0:
            self._outputs.note_written(path)

    def note_rows(self, datatype: DataType, store: Store) -> None:
        if self.inside:
            return
        if self.folder.old_facts:
            self.folder.old_facts.note_rows(datatype, store)
        # A sum, so that it does not matter how the rows are shared among the ranks.
        sums = [hashes_of(encode_rows(column)).sum() for column in store]
        rows, checksum = self.comm.allreduce(np.array([store.rows, np.sum(sums, dtype=np.uint64)], np.uint64))
        self._add_input(f"{rows} rows from from_local with checksum {checksum:x}")

    def note_input(self, description: str) -> None:
        if not self.inside:
            if self.folder.old_facts:
                self.folder.old_facts.note_input(description)
            self._add_input(description)

    def _add_input(self, description: str) -> None:
        # After a point, the driver may have made it from results, whose floats can differ between runs.
        kind: Kind = "value" if self._past_a_point else "fact"
        self._values.add_text(f"input {next(self._input_numbers)}", description, kind)

    def note_point(self, name: str, datatypes: Sequence[DataType]) -> None:
        """The driver has reached a point, whose datasets have these types."""
        loaded = self._files.note_new_modules()
        if self.folder.old_facts:
            for fact, checksum in _code_facts(loaded).items():
                self.folder.require(fact, checksum)
        self._values.add_text("the step", ascii([name, *(datatype.name for datatype in datatypes)]), "value")

    @contextmanager
    def within_point(self) -> Iterator[None]:
        self.inside = True
        try:
            with self.watching():
                yield
        finally:
            self.inside = False
            self._files.end_point()

    def pass_point(self) -> None:
        """The point is saved. After one that is not, the next answers for all that was recorded."""
        self._values.clear()
        self._inputs, self._past_a_point = {}, True

    def report(self, *, first: bool, thorough: bool) -> dict[str, Any]:
        """This rank's part of a lineage.

        Only a point's `first` has the values. A `thorough` one looks for what the job itself has changed.
        """
        return {
            "values": self._values.entries if first else {},
            "changed": self._values.changed_variables() if thorough else [],
            "files": self._files.report(thorough),
            "outputs": self._outputs.take(),
        }

    def lineage_of(self, reports: Sequence[dict[str, Any]], *, first: bool) -> Lineage:
        """Collective if the reports name files."""
        changed = sorted({name for report in reports for name in report["changed"]})
        self._values.ignored.update(changed)
        values = of_all_ranks([report["values"] for report in reports])
        files = self._files.of_all_ranks([report["files"] for report in reports])
        outputs, carried = reports[0]["outputs"]
        return Lineage(self.comm.size, values, self._inputs if first else {}, files, outputs, carried, changed)

    def difference(self, saved: Lineage, finished: bool) -> Difference | None:
        """Collective: why a saved point does not hold. A loop is not `finished` if it has rounds left to run."""
        now = of_all_ranks(allgather_unless_equal(self.comm, self._values.entries))
        found = difference(saved.values, now, same_ranks=saved.ranks == self.comm.size)
        if found and found.refused and (new := self._inputs.keys() - saved.inputs.keys()):
            return Difference(f"the input {min(new)} is new", refused=True)
        if found:
            return found
        reason = self.comm.broadcast(lambda: self._outputs.first_change(saved, finished)) if saved.outputs else None
        with self.job.own_files.as_written(saved.outputs):
            reason = reason or self._files.first_change(saved.files)
        return Difference(reason) if reason else None

    def take_on(self, saved: Lineage) -> None:
        """A saved point holds, so go on as if it had just run."""
        self.job.own_files.written.update(map(os.path.realpath, saved.outputs))
        self._values.ignored.update(saved.changed_variables)
        self._files.rely_on(saved.files)


def allgather_unless_equal(comm: Communicator, value: Any) -> list[Any]:
    """Collective: every rank's value or, at the cost of one agreement, the one that they all have."""
    data = json.dumps(value).encode()  # Unlike msgpack, JSON takes a file name's lone surrogates.
    return list(map(json.loads, [data] if comm.isame(data)() else comm.allgather_bytes(data)))


def _may_name_files(value: object) -> bool:
    if isinstance(value, list | tuple | set | frozenset | dict):
        items = value.values() if isinstance(value, dict) else value
        return len(items) <= MOST_NAMES and any(isinstance(item, str | PurePath) for item in items)
    return isinstance(value, str | PurePath)


def _code_facts(files: dict[str, str]) -> dict[str, str]:
    return {f"the code of {name} ({Path(file).name})": fingerprint(file) for name, file in files.items()}
