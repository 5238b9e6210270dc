"""What the commands `schema` and `head` share: a look at an input, on one rank and with no app."""

from pathlib import Path

from mapred.api.context import Context, job_of
from mapred.api.usage import require_inputs
from mapred.cli.invocation import Invocation
from mapred.columns.column import Column, concat
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.execution.observer import Observer
from mapred.io.files import first_columns
from mapred.schema.inference import infer_schema
from mapred.schema.source_code import datatype_of
from mapred.types.datatype import DataType


def look(comm: Communicator, invocation: Invocation) -> None:
    """Run a command's driver on rank 0 alone, in a job that writes nothing."""
    if comm.rank == 0:
        alone = Communicator(mpi.library().COMM_SELF)
        ctx = invocation.open(alone, Observer(), dry_run=True)
        invocation.drive(ctx)


class Input:
    """Files that have no declared record type, with the `schema` that is inferred for them."""

    def __init__(self, ctx: Context, paths: list[Path], least_rows: int = 0) -> None:
        """The schema goes by at least so many of the first rows."""
        job = job_of(ctx)
        self._memory = job.memory
        self._options = job.settings.reading
        self._names = require_inputs(paths)
        self._files = job.own_files.inputs(self._names)
        self.schema = infer_schema(self._names, self._files, self._options, self._memory, least_rows)

    def first_rows(self, count: int) -> tuple[DataType, Column]:
        """Read the first rows, and no more than that takes. The fields go by the names that the files have for them."""
        datatype = datatype_of(self.schema.row, always_alias=True)
        columns = [datatype.empty()]
        for column in first_columns(self._files, datatype, self._options, self._memory, self._names):
            columns.append(column[:count])
            count -= len(column)
            if count <= 0:
                break
        return datatype, concat(columns)
