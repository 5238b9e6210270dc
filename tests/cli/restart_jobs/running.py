"""Running each job of a module with a checkpoint of its own, and printing what became of them as JSON."""

import json
import logging
import os
import sys
from pathlib import Path

from mpi4py import MPI

from mapred import Context, JobError, borrow

WORK = borrow([])
"""A job adds to this whenever work that could have been saved is done."""
SETTING = int(os.environ["SETTING"])


def put(path, content):
    """Have a file written as if by another program, whose writes the job does not see."""
    if MPI.COMM_WORLD.rank == 0:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(str(content))
    MPI.COMM_WORLD.Barrier()


def count(ctx, keep):
    """How many of the first ten numbers a filter keeps, by a step that is saved."""
    return ctx.range(10).filter(keep).map(lambda i: WORK.append(i) or i, int).distinct().count()


def rounds(ctx, step, first=0):
    return ctx.iterate(lambda state, round: (WORK.append(round) or step(state), False), first, max_rounds=3)


def run(namespace):
    said = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: said.append(record.getMessage())
    logging.getLogger("mapred").addHandler(handler)
    outcomes = {}
    for name, job in list(namespace.items()):
        if not name.startswith("job_") or name[4:] not in (os.environ.get("ONLY") or name[4:]).split():
            continue
        WORK.clear()
        said.clear()
        try:
            with Context(checkpoint=os.environ["SAVED"] and Path(os.environ["SAVED"], name)) as ctx:
                result = repr(job(ctx, SETTING))
        except JobError as error:
            result = f"failed: {error}"
        worked = any(MPI.COMM_WORLD.allgather(bool(WORK)))
        outcomes[name[4:]] = {"result": result, "worked": worked, "said": list(said)}
    if MPI.COMM_WORLD.rank == 0:
        json.dump(outcomes, sys.stdout)
