"""Deciding whether a saved point still holds, by comparing its lineage with what this run has recorded."""

import json
from dataclasses import dataclass

from mapred.checkpoint.files.dependencies import FileDependencies
from mapred.checkpoint.files.loop_outputs import LoopOutputs
from mapred.checkpoint.files.step_files import StepFiles
from mapred.checkpoint.gathering import allgather_unless_equal
from mapred.checkpoint.manifest import LINEAGE_VERSION, Difference, Lineage
from mapred.checkpoint.values.dependencies import ValueDependencies
from mapred.checkpoint.version1 import value_dependencies as version1
from mapred.comm.communicator import Communicator
from mapred.io.own_files import OwnFiles


@dataclass(frozen=True)
class LineageComparison:
    """Compares a saved lineage with what a `LineageRecorder` holds when the driver reaches that point."""

    comm: Communicator
    own_files: OwnFiles
    values: ValueDependencies
    old_values: version1.Format1Dependencies | None
    """The values that the steps read, in the form of version 1, if any saved point is of that version."""
    inputs: dict[str, str]
    """The fingerprints of the files that the driver has read since the last saved point."""
    files: FileDependencies
    outputs: LoopOutputs
    step_files: StepFiles

    def difference(self, saved: Lineage, *, finished: bool) -> Difference | None:
        """Collective: say why a saved point does not hold, if so. A loop with rounds left to run is not `finished`."""
        found = self._difference_of_values(saved)
        if not found:
            return self._difference_of_files(saved, finished=finished)

        new_inputs = self.inputs.keys() - saved.inputs.keys()
        if found.refused and new_inputs:
            return Difference(f"the input {min(new_inputs)} is new", refused=True)
        return found

    def _difference_of_files(self, saved: Lineage, *, finished: bool) -> Difference | None:
        """Collective: find a change to the files that a point wrote, or else to those that it depends on."""
        written = [*saved.written, *saved.outputs]
        if written:
            emptied_by_rank = allgather_unless_equal(self.comm, self.step_files.first_emptied(written))
            emptied = next(filter(None, emptied_by_rank), None)
            if emptied:
                return Difference(f"the driver has emptied or removed {emptied}, which the saved work wrote")

        reason = None
        if saved.outputs:
            reason = self.comm.broadcast(lambda: self.outputs.first_change(saved, finished))
        with self.own_files.as_written(saved.outputs):
            reason = reason or self.files.first_change(saved.files)
        return Difference(reason) if reason else None

    def _difference_of_values(self, saved: Lineage) -> Difference | None:
        """Collective: find a changed value. A lineage of version 1 that holds is given the values as they are now."""
        now = self.values.of_all_ranks(allgather_unless_equal(self.comm, self.values.entries))
        same_ranks = saved.ranks == self.comm.size
        if saved.version > LINEAGE_VERSION:
            return Difference("a later version of mapred has saved it")
        if saved.version == LINEAGE_VERSION:
            data = self.comm.broadcast(
                lambda: json.dumps(self.values.difference(saved.values, now, same_ranks=same_ranks))
            )
            fields = json.loads(data)
            return Difference(*fields) if fields else None

        found = self._difference_in_version_1(saved)
        if not found:
            saved.values = now
            saved.ranks = self.comm.size
            saved.version = LINEAGE_VERSION
        return found

    def _difference_in_version_1(self, saved: Lineage) -> Difference | None:
        """Collective: find a changed value, by the fingerprints of version 1."""
        assert self.old_values
        for name in saved.changed_variables:
            if self.comm.any(not self.values.may_be_filled(name)):
                return Difference(f"the saved work has changed {name}")

        self.old_values.ignored.update(saved.changed_variables)
        now = version1.of_all_ranks(allgather_unless_equal(self.comm, self.old_values.entries))
        compared = {name: entry for name, entry in now.items() if name not in saved.changed_variables}
        return version1.difference(saved.values, compared, same_ranks=saved.ranks == self.comm.size)
