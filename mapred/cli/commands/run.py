"""The run command: an app's driver, its output, and the files about the run."""

import os
from contextlib import closing
from typing import Any

from mapred.api.context import job_of
from mapred.cli.app import load_driver
from mapred.cli.figures import check_figures, write_figures
from mapred.cli.invocation import Invocation
from mapred.cli.stopping import commit_regardless, finish_regardless
from mapred.comm.communicator import Communicator
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.execution.observer import Observer
from mapred.io.atomic import is_pipe_or_device
from mapred.io.output.write import check_target, require_shared_target
from mapred.io.targets import Target
from mapred.metrics.functions import gathered
from mapred.report.ending import log_summary
from mapred.report.observers import LoadObserver

__all__ = ["execute", "load_driver", "perform"]


def execute(comm: Communicator, invocation: Invocation) -> None:
    observer = LoadObserver() if invocation.options["report"] else Observer()
    log_summary(perform(comm, invocation, observer))


def perform(comm: Communicator, invocation: Invocation, observer: Observer, **changes: Any) -> Job:
    """Collective: run the driver, and write its output and the files about the run."""
    options = invocation.options
    partition_by = tuple(options["partition-by"] or ())
    target = Target(options["output"], partition_by, options["mode"], options["rows-per-part"])
    comm.broadcast(lambda: _check_targets(target, options))
    require_shared_target(comm, target)
    ctx = invocation.open(comm, observer, **changes)
    job = job_of(ctx)
    for path in _outputs(options):
        job.own_files.will_write(path)

    with closing(job.checkpointer):
        result = invocation.drive(ctx)
        if result is not None:
            if options["sort"]:
                result = result.sort()
            if target.path and not is_pipe_or_device(target.path):  # A reader that never comes must not hold a job up.
                job.before_commit = commit_regardless
            result._write(target)
        elif target.path:
            raise UsageError(f"the driver returned nothing to write to {target.path}; return a result, or leave out -o")
        finish_regardless()
        with job.call("the end of the driver"):
            job.progress.clear()
        job.checkpointer.note_success()

    if options["stats"] or options["report"]:
        job.history.close()
    functions = gathered(comm, job.compiler.functions.values()) if options["stats"] else []
    if comm.rank == 0:
        write_figures(job, invocation.name, options, functions)
    return job


def _outputs(options: dict[str, Any]) -> list[str]:
    """List the paths that the command writes once the driver has ended."""
    return [options[name] for name in ("output", "stats", "report") if options[name]]


def _check_targets(target: Target, options: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail when the work is done."""
    check_target(target)
    check_figures(options)
    others = map(os.path.realpath, _outputs(options))
    if options["rejects"] and os.path.realpath(options["rejects"]) in others:
        raise UsageError(
            f"{options['rejects']} is named for the rejects and for another output; give each its own file"
        )
