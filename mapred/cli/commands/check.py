"""The check command: an app's faults, found on a sample and on one rank."""

from mapred.cli.commands.reducer_checker import Audit
from mapred.cli.invocation import Call
from mapred.comm import mpi
from mapred.comm.communicator import Team

_SAMPLE = 10_000


def execute(team: Team, call: Call) -> None:
    if team.rank:
        return
    audit, sample = Audit(), call.options["sample"] or _SAMPLE
    alone = Team(mpi.library().COMM_SELF)
    result = call.drive(call.open(alone, sample=sample, audit=audit, combine=False, balancer="hash"))
    rows = 0 if result is None else result.count()
    print(f"{call.name}: the signatures fit, and up to {sample:,} records of each input gave {rows:,} rows")
    for (name, law), keys in audit.tried.items():
        print(f"{name}: {law} held on random splits of {keys:,} key{'s' if keys > 1 else ''}")
