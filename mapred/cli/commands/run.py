"""The run command."""

import json
import os
from contextlib import closing
from typing import Any

from mapred.api.context import Context
from mapred.cli.app import load_driver
from mapred.cli.invocation import Invocation
from mapred.comm.communicator import Communicator
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.execution.observer import Observer
from mapred.io.atomic import replace_file
from mapred.io.output.write import check_target
from mapred.metrics.functions import gathered
from mapred.report.observers import LoadObserver

__all__ = ["execute", "load_driver", "perform"]


def execute(comm: Communicator, invocation: Invocation) -> None:
    perform(comm, invocation, LoadObserver() if invocation.options["report"] else Observer())._summarize()


def perform(comm: Communicator, invocation: Invocation, observer: Observer, **changes: Any) -> Context:
    """Collective: run the driver, and write its output and the files about the run."""
    options = invocation.options
    comm.broadcast(lambda: _check_targets(options))
    ctx = invocation.open(comm, observer, **changes)
    for path in filter(None, (options["output"], options["stats"], options["report"])):
        ctx._job.own_files.will_write(path)
    with closing(ctx._job.checkpointer):
        result = invocation.drive(ctx)
        if result is not None:
            (result.sort() if options["sort"] else result)._write(options["output"], options["partition-by"] or ())
        elif options["output"]:
            ctx._job.warn("output", f"the driver returned nothing, so {options['output']} is not written")
        with ctx._job.call("the end of the driver"):
            ctx._job.progress.clear()
    if options["stats"] or options["report"]:
        ctx._job.history.close()
    functions = gathered(comm, ctx._job.compiler.functions.values()) if options["stats"] else []
    if comm.rank == 0:
        _describe(ctx._job, invocation, functions)
    return ctx


def _check_targets(options: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail when the work is done."""
    check_target(options["output"], options["partition-by"] or ())
    for path in filter(None, (options["stats"], options["report"])):
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise UsageError(f"cannot write {path}: name a file in a folder that exists")


def _describe(job: Job, invocation: Invocation, functions: list[dict[str, object]]) -> None:
    if path := invocation.options["stats"]:
        with replace_file(path) as file:
            file.write(json.dumps(job.history.stats() | {"functions": functions}).encode() + b"\n")
    if path := invocation.options["report"]:
        from mapred.report.page import page

        history = job.history
        html = page(invocation.name, history.steps, history.seconds, history.peak_memory, job.counters.values)
        with replace_file(path) as file:
            file.write(html.encode(errors="replace"))
