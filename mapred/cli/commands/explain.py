"""The explain command."""

import json

from mapred.cli.commands.run import perform
from mapred.cli.invocation import Call
from mapred.comm.communicator import Team
from mapred.report.explain import as_json, as_text


def execute(team: Team, call: Call) -> None:
    ranks = call.options["ranks"] or team.size
    steps = perform(team, call, forecast=ranks)._job.steps
    if team.rank == 0:
        print(
            json.dumps(as_json(steps, ranks)) if call.options["json"] else "\n".join(as_text(steps, ranks)), flush=True
        )
