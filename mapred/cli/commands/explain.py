"""The explain command: a run that writes nothing, and plans each step again for another number of ranks."""

import json

from mapred.cli.app import load_driver
from mapred.cli.commands.run import perform
from mapred.cli.invocation import Invocation
from mapred.comm.communicator import Communicator
from mapred.errors import printable
from mapred.report.explain import as_json, as_text
from mapred.report.observers import ForecastObserver

__all__ = ["execute", "load_driver"]


def execute(comm: Communicator, invocation: Invocation) -> None:
    ranks = invocation.options["ranks"] or comm.size
    steps = perform(comm, invocation, ForecastObserver(ranks), dry_run=True).steps
    if comm.rank == 0:
        wants_json = invocation.options["json"]
        lines = [json.dumps(as_json(steps, ranks))] if wants_json else as_text(steps, ranks)
        print("\n".join(map(printable, lines)), flush=True)
