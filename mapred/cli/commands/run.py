"""The run command."""

import json
import os
from typing import Any

from mapred.api.context import Context
from mapred.cli.invocation import Call
from mapred.comm.communicator import Team
from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.io.atomic import replace_file
from mapred.io.output import check_target
from mapred.metrics.steps import stats


def execute(team: Team, call: Call) -> None:
    perform(team, call)._summarize()


def perform(team: Team, call: Call, **changes: Any) -> Context:
    """Collective: run the driver, and write its output and the files about the run."""
    options = call.options
    team.from_root(lambda: _check_targets(options))
    ctx = call.open(team, **changes)
    result = call.drive(ctx)
    if result is not None:
        (result.sort() if options["sort"] else result)._write(options["output"])
    elif options["output"]:
        ctx._job.warn("output", f"the driver returned nothing, so {options['output']} is not written")
    with ctx._job.call("the end of the driver"):
        ctx._job.progress.clear()
    if team.rank == 0:
        _describe(ctx._job, call)
    return ctx


def _check_targets(options: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail when the work is done."""
    check_target(options["output"])
    for path in filter(None, (options["stats"], options["report"])):
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise UsageError(f"cannot write {path}: name a file in a folder that exists")


def _describe(job: Job, call: Call) -> None:
    if path := call.options["stats"]:
        with replace_file(path) as file:
            file.write(json.dumps(stats(job.steps, job.team.size)).encode() + b"\n")
    if path := call.options["report"]:
        from mapred.report.page import page

        with replace_file(path) as file:
            file.write(page(call.name, job.team.size, job.steps, job.counters.values).encode(errors="replace"))
