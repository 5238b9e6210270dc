"""The check command: an app's faults, found on a sample and on one rank."""

from mapred.api.context import job_of
from mapred.cli.app import load_driver
from mapred.cli.commands.reducer_checker import ReducerChecker
from mapred.cli.invocation import Invocation
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.errors import printable
from mapred.report.functions import with_all_obstacles

__all__ = ["execute", "load_driver"]

_SAMPLE = 10_000
_ROUNDS = 3


def execute(comm: Communicator, invocation: Invocation) -> None:
    if comm.rank:
        return
    checker = ReducerChecker()
    sample = invocation.options["sample"] or _SAMPLE
    ctx = invocation.open(
        Communicator(mpi.library().COMM_SELF),
        checker,
        dry_run=True,
        combine=False,
        balancer="hash",
        compile=invocation.options["compile"] or "always",
        most_records=sample,
        most_rounds=_ROUNDS,
    )
    result = invocation.drive(ctx)
    rows = 0 if result is None else result.count()

    app = printable(invocation.name)
    print(f"{app}: the signatures fit, and up to {sample:,} records of each input gave {rows:,} rows")
    for (name, law), keys in checker.tried.items():
        noun = "keys" if keys > 1 else "key"
        print(f"{printable(name)}: {law} held on random splits of {keys:,} {noun}")
    for stats in job_of(ctx).compiler.functions.values():
        print(*with_all_obstacles(stats), sep="\n")
