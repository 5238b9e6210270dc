"""Writing a dataset as a job's output."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mapred.columns.column import Column
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.io.filesystem import real_path
from mapred.io.output import write as output
from mapred.io.targets import Target


def write(job: Job, pipeline: Pipeline, target: Target) -> None:
    """Collective: write a pipeline's records to a target. A dry run works them out, and writes nothing."""
    job.comm.agree(repr(target))
    if job.settings.dry_run:
        for _ in pipeline.columns(job, "write"):
            pass
        return

    if target.mode == "append":
        target = replace(target, append_id=job.name_append())
    job.comm.broadcast(lambda: _check_target(job, target))
    output.require_shared_target(job.comm, target)

    columns = _checked(job, pipeline.columns(job, "write"))
    added = output.write(job.comm, job.memory, pipeline.datatype, columns, target, _cutter(job, target))
    if target.path is not None:
        job.own_files.written.add(real_path(target.path))
        job.checkpointer.note_output(target.path, added=added if target.keeps_parts else None)


def _cutter(job: Job, target: Target) -> output.Cutter | None:
    """Give the function that cuts the rows into parts of one size, if the target asks for that."""
    if target.rows_per_part is None:
        return None
    from mapred.operators.part_sizes import cut_into_parts

    return partial(cut_into_parts, job, target.rows_per_part)


def _checked(job: Job, columns: Iterator[Column]) -> Iterator[Column]:
    """Collective: give the same columns. They end only if the ranks together have not set too many records aside."""
    yield from columns
    job.rejects.share()
    job.before_commit()


def _check_target(job: Job, target: Target) -> None:
    output.check_target(target)
    if target.path is not None:
        job.own_files.require_unread(target.path)
