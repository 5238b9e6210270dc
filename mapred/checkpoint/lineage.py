"""Recording what the driver does between two saved points. `comparison.py` checks that against a saved lineage."""

import decimal
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from mapred.checkpoint.comparison import LineageComparison
from mapred.checkpoint.files import accesses
from mapred.checkpoint.files.accesses import Access, Action
from mapred.checkpoint.files.dependencies import FileDependencies, FileReport
from mapred.checkpoint.files.fingerprints import fingerprint, fingerprints, portable, stamp
from mapred.checkpoint.files.keys import FileKey, FileKind
from mapred.checkpoint.files.loop_outputs import LoopOutputs
from mapred.checkpoint.files.named import possible_names, strings_at_top
from mapred.checkpoint.files.step_files import StepFiles
from mapred.checkpoint.folder import CheckpointFolder
from mapred.checkpoint.manifest import LINEAGE_VERSION, Difference, Lineage
from mapred.checkpoint.options import CheckpointOptions
from mapred.checkpoint.values.dependencies import ValueDependencies
from mapred.checkpoint.version1 import value_dependencies as version1
from mapred.columns.keys import encode_rows, hashes_of
from mapred.execution.checkpointer import Checkpointer
from mapred.execution.job import Job
from mapred.inspection.source.idle_code import is_idle_line
from mapred.inspection.values.fingerprints import Inspection
from mapred.inspection.values.reach import Kind
from mapred.io.filesystem import real_path
from mapred.io.urls import is_url
from mapred.storage.store import Store
from mapred.types.datatype import DataType
from mapred.udf.user_modules import code_files


class LineageRecorder(Checkpointer, ABC):
    """The half of a checkpointer that records what a point is made from. Its subclass saves and restores the points."""

    def __init__(self, job: Job, options: CheckpointOptions) -> None:
        """Collective: open the checkpoint folder, which must be from the same code and arguments."""
        self.job = job
        self.comm = job.comm
        code = _code_facts(code_files()) if job.comm.rank == 0 else {}
        self.folder = CheckpointFolder(job.comm, options.folder, {**options.arguments, **code})
        self.inside = False
        """Whether the driver is within a point. A restart skips what it does there, and so cannot compare it."""
        job.own_files.is_checkpoint = self.folder.owns

        lineages = [point.lineage for point in self.folder.manifest.points.values()]
        self._values = ValueDependencies(self._note_references, is_first_rank=job.comm.rank == 0)
        self._old_values: version1.Format1Dependencies | None = None
        """The values that the steps read, in the form of version 1, if any saved point is of that version."""
        if not self.folder.old_facts and any(lineage.version == 1 for lineage in lineages):
            self._old_values = version1.Format1Dependencies()

        self._files = FileDependencies(job.comm, job.own_files, (lineage.files for lineage in lineages))
        self._outputs = LoopOutputs(job.own_files)
        self._step_files = StepFiles()
        self._inputs: dict[str, str] = {}
        """The fingerprints of the files that the driver has read since the last saved point."""
        self._input_numbers = count(1)
        self._output_numbers = count(1)
        self._dataset_numbers = count(1)
        self._counters: dict[str, None] = {}
        """The names of the counters in the values since the last saved point."""
        self._past_a_point = False
        self._runs_functions = False
        """Whether the user's functions are running, so that an access to a file is a step's and not the driver's."""

    def close(self) -> None:
        accesses.stop_listening(self)
        self.folder.close()

    def number_dataset(self) -> int:
        return 0 if self.inside else next(self._dataset_numbers)

    def note_values(self, owner: str, values: Mapping[str, object]) -> None:
        if not self.inside:
            self._add_values({f"{name} of {owner}": value for name, value in values.items()}, same_call=False)
            return
        for value in values.values():  # A round must not pay for inspecting large side inputs.
            self._files.note_named(possible_names(strings_at_top(value)), folders=True)

    def note_step(self, step: object) -> None:
        if not self.inside:
            self._add_values({"the step of iterate": step}, same_call=True)

    def _add_values(self, values: dict[str, object], *, same_call: bool) -> None:
        self._values.add_values(values, same_call=same_call)
        if self._old_values:
            self._old_values.add_values(values)

    def _add_text(self, name: str, text: str, kind: Kind = "fact") -> None:
        """Add a text to the values, and also to those of version 1, which has this text too."""
        self._values.add_text(name, text, kind)
        if self._old_values:
            self._old_values.add_text(name, text, kind)

    def _note_references(self, found: Inspection, kind: Kind) -> None:
        """Note the files that an inspected value names or holds open, and the counters that it holds."""
        # A function sees many variables that are not its input, such as the folder that the job logs to.
        self._files.note_named(possible_names(found.paths) + possible_names(found.strings), folders=kind == "value")
        if self.comm.rank == 0:  # All ranks have the same code.
            self._files.note_named(possible_names(found.constants), folders=False)

        for file in found.files:
            name = getattr(file, "name", None)
            if not file.closed and isinstance(name, str) and os.path.isfile(name):
                action: Action = "write" if file.writable() else "read"
                self._files.note_access(Access(action, name), by_step=True)
                if file.writable():
                    self._step_files.note_written(name)

        if found.counters:
            counters = self.job.counters
            names = [name for counter in found.counters for name in counters.values if counters[name] is counter]
            self._values.add_text("the choice of counters", ascii(names), "variable")
            self._counters.update(dict.fromkeys(names))

    def note_access(self, access: Access, caller: FrameType | None) -> None:
        """Record an access of the user's code. A mere look counts only in a step, and only if its result is used."""
        is_look = access.action in ("exists", "status", "environment")
        if is_look and caller and is_idle_line(caller.f_code.co_filename, caller.f_code, caller.f_lineno):
            return
        self.note_for_work(access)
        if is_look and not self._runs_functions:
            return
        self._files.note_access(access, by_step=self._runs_functions)
        if self.inside and access.action in ("write", "append", "empty"):
            self._step_files.note_written(access.name)
        elif access.action == "empty":
            self._step_files.note_emptied(access.name)

    @abstractmethod
    def note_for_work(self, access: Access) -> None:
        """Pass an access on to the work that is being saved inside a step, if there is any."""

    def first_emptied(self, paths: list[str]) -> str | None:
        """The first of these files that this run has emptied or removed."""
        return self._step_files.first_emptied(map(portable, map(os.path.realpath, paths)))

    def note_skipped(self, keys: Iterable[str], written: Iterable[str]) -> None:
        """Note that saved work which this run skips has used these file keys, and written these files."""
        self._files.note_skipped(map(FileKey.parse, keys))
        for path in written:
            self._files.note_access(Access("write", path), by_step=True)
            self._step_files.note_written(path)

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            with self._running_functions():
                yield
                if self.job.scheduler.is_sharing and not self.inside:
                    self.comm.agree()  # What this rank does for others while it waits must be watched too.
        finally:
            if not self.inside:
                self._end_call(is_saved=True)  # The work of the call may have been saved.

    @contextmanager
    def _running_functions(self) -> Iterator[None]:
        """A block in which accesses count as those of a step. Such blocks may nest."""
        if self._runs_functions:
            yield
            return
        self._runs_functions = True
        try:
            with accesses.wrapping:
                yield
        finally:
            self._runs_functions = False

    def note_files(self, names: Sequence[str], files: Sequence[str], how: str) -> str:
        if self.inside:
            if self.comm.rank == 0:
                self._note_read_by_round(names, files)
            return self._input_digest(files, how, {})

        # What the job has written follows from what it was given before, and its parts vary with the ranks.
        is_written = self.job.own_files.is_written
        written = set(self.comm.broadcast(lambda: [index for index, file in enumerate(files) if is_written(file)]))
        own = [files[index] for index in sorted(written)]
        others = [file for index, file in enumerate(files) if index not in written]
        if self.folder.old_facts:
            self.folder.old_facts.note_files(files, how, written=bool(written))

        name = f"input {next(self._input_numbers)}"
        self._add_text(f"the files of {name}", xxh3_128_hexdigest(ascii(others).encode()))
        self._add_text(f"the way {name} is read", how)
        if written:
            self._add_text(f"the name of {name}", ascii(list(names)), "value")
            self._note_mixed_input(name, own)

        known = self.folder.inputs
        known |= fingerprints(self.comm, [file for file in others if file not in known])
        self._inputs |= {file: known[file] for file in others}
        self._files.note_inputs(others)
        return self._input_digest(files, how, self._inputs | fingerprints(self.comm, own))

    def _input_digest(self, files: Sequence[str], how: str, contents: Mapping[str, str]) -> str:
        """Collective: give a digest of an input. A file that is not in `contents` counts by its size and its time."""

        def digest() -> str:
            versions = [(file, contents.get(file) or stamp(file)) for file in files]
            return xxh3_128_hexdigest(ascii([how, versions]).encode())

        return self.comm.broadcast(digest)

    def _note_mixed_input(self, name: str, files: Sequence[str]) -> None:
        """Collective: add the content of those of these files that lie in a folder with parts from before the job."""
        mixed = self.comm.broadcast(lambda: [index for index, file in enumerate(files) if self._files.is_mixed(file)])
        if mixed:
            contents = sorted(fingerprints(self.comm, [files[index] for index in mixed]).values())
            self._values.add_text(f"the content of {name}", xxh3_128_hexdigest(ascii(contents).encode()), "value")

    def _note_read_by_round(self, names: Sequence[str], files: Sequence[str]) -> None:
        """On rank 0: note that a round reads these files, which it has found under these names."""
        for name in set(names) - set(files):
            self._files.note("glob", name)
        for file in files:
            output = self.job.own_files.written_as(file)
            if output:
                self._outputs.note_read(file)
            kind: FileKind = "object" if is_url(file) else "read"
            if output is None or self._files.is_mixed(file):
                self._files.note(kind, file)
            else:
                self._files.note(kind, output)

    def note_output(self, path: str, *, added: str | None = None) -> None:
        self._files.note_access(Access("write", path), by_step=True)
        if added is not None:
            self._files.note_mixed(path)
        if not self.inside:
            target = portable(real_path(path))
            self._values.add_text(f"the dataset that goes into {target}", str(next(self._output_numbers)), "output")
        elif self.comm.rank == 0:
            self._outputs.note_written(path, added)

    def note_rows(self, datatype: DataType, store: Store) -> None:
        if self.inside:
            return
        if self.folder.old_facts:
            self.folder.old_facts.note_rows(datatype, store)

        # A sum, so that it does not matter how the rows are shared among the ranks.
        sums = []
        order = xxh3_128()
        for column in store:
            hashes = hashes_of(encode_rows(column))
            sums.append(hashes.sum())
            order.update(hashes.tobytes())

        rows, checksum = self.comm.allreduce(np.array([store.rows, np.sum(sums, dtype=np.uint64)], np.uint64))
        name = self._add_input(f"{rows} rows from from_local with checksum {checksum:x}")
        self._values.add_text(f"the order of the rows of {name}", order.hexdigest(), "order")
        self._values.add_text(f"the type of {name}", datatype.name, "value")

    def note_input(self, description: str) -> None:
        if not self.inside:
            if self.folder.old_facts:
                self.folder.old_facts.note_input(description)
            self._add_input(description)

    def _add_input(self, description: str) -> str:
        """Add the description of the driver's next input to the values, and give the name of that input."""
        # After a point, the driver may have made it from results, whose floats can differ between runs.
        kind: Kind = "value" if self._past_a_point else "fact"
        name = f"input {next(self._input_numbers)}"
        self._add_text(name, description, kind)
        return name

    def note_point(self, name: str, datatypes: Sequence[DataType]) -> None:
        """Note that the driver has reached a point, whose datasets have these types."""
        loaded = self._files.note_new_modules()
        if self.folder.old_facts:
            for fact, checksum in _code_facts(loaded).items():
                self.folder.require(fact, checksum)

        values = self._values
        values.add_functions_in_side_inputs()
        if values.reads_counters:
            for counter in self._counters:
                values.add_text(f"the counter {counter}", str(self.job.counters[counter].value), "variable")
        context = decimal.getcontext()
        values.add_text("the context of decimal", f"{context.prec} {context.rounding}", "value")
        self._add_text("the step", ascii([name, *(datatype.name for datatype in datatypes)]), "value")

    @contextmanager
    def within_point(self) -> Iterator[None]:
        """A block in which the driver is inside a point."""
        self.inside = True
        try:
            with self._running_functions():
                yield
        finally:
            self.inside = False
            self._past_a_point = True
            self._files.end_point()

    def pass_point(self, *, is_saved: bool) -> None:
        """Note that the driver has left a point. If that is not saved, what was recorded counts for the next point."""
        self._end_call(is_saved=is_saved)
        if is_saved:
            self._values.clear()
            self._inputs = {}
            self._counters = {}
            if self._old_values:
                self._old_values.clear()

    def _end_call(self, *, is_saved: bool) -> None:
        self._values.end_call(is_saved=is_saved)
        # A restart repeats whatever has been written since the last save.
        self._outputs.take()
        self._step_files.take()

    def obstacle(self, *, is_loop: bool) -> str | None:
        """Say why a restart could not skip this rank's work so far, or give None if it could."""
        opaque = self._values.opaque or self._files.opaque
        if opaque:
            return f"{opaque}, so no later step is saved either; if that does not change, pass it through borrow()"
        name = self._values.first_changed(is_loop=is_loop)
        if name:
            remedy = "keep that in the state of iterate" if is_loop else "use a counter or functools.cache"
            return f"it changes {name}; {remedy} or, if it cannot change the result, pass it through borrow()"
        return None

    def report(self, *, first: bool, thorough: bool) -> dict[str, Any]:
        """Give this rank's part of a lineage.

        Only the `first` report of a point has the values. A `thorough` one looks for folders that the job itself has
        changed.
        """
        values = self._values.entries if first else {}
        return {
            "values": values,
            "files": self._files.report(thorough),
            "outputs": self._outputs.take(),
            "written": self._step_files.take(),
        }

    def lineage_of(self, reports: Sequence[dict[str, Any]], *, first: bool) -> Lineage:
        """Combine the ranks' reports into a lineage. It is collective if the reports name files."""
        values = self._values.of_all_ranks([report["values"] for report in reports])
        files = self._files.of_all_ranks([FileReport(*report["files"]) for report in reports])
        outputs, carried = reports[0]["outputs"]
        inputs = self._inputs if first else {}
        written = sorted({path for report in reports for path in report["written"]})
        return Lineage(
            ranks=self.comm.size,
            values=values,
            inputs=inputs,
            files=files,
            outputs=outputs,
            carried=carried,
            version=LINEAGE_VERSION,
            written=written,
        )

    def difference(self, saved: Lineage, finished: bool) -> Difference | None:
        """Collective: say why a saved point does not hold, if so. A loop with rounds left to run is not `finished`."""
        comparison = LineageComparison(
            comm=self.comm,
            own_files=self.job.own_files,
            values=self._values,
            old_values=self._old_values,
            inputs=self._inputs,
            files=self._files,
            outputs=self._outputs,
            step_files=self._step_files,
        )
        return comparison.difference(saved, finished=finished)

    def take_on(self, saved: Lineage) -> None:
        """Go on as if the point with this lineage, which holds, had just run."""
        self.job.own_files.written.update(map(real_path, saved.outputs))
        self._files.rely_on(set(map(FileKey.parse, saved.files)))


def _code_facts(files: dict[str, str]) -> dict[str, str]:
    """Give a fact with the fingerprint of each module's file. `files` has the paths by the modules' names."""
    return {f"the code of {name} ({Path(file).name})": fingerprint(file) for name, file in files.items()}
