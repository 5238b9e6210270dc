"""Opening the Job behind a Context, from a program's arguments or from the command line's settings."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from mapred.api.usage import require_path
from mapred.balance import require_balancer
from mapred.checkpoint.options import SAVE_EVERY, CheckpointOptions
from mapred.comm import mpi
from mapred.comm.communicator import Communicator
from mapred.comm.ring import HOST_TIMEOUT
from mapred.compiler.job_compiler import require_mode
from mapred.errors import UsageError, brief
from mapred.execution.job import Job, Settings
from mapred.execution.observer import Observer
from mapred.io.rejects import MOST_REJECTS
from mapred.io.urls import require_local
from mapred.metrics.units import parse_duration, parse_timeout, parse_whole
from mapred.shuffle.transfer import require_exchange
from mapred.storage.memory import parse_size

T = TypeVar("T")


def open_job(comm: Communicator, settings: Settings, observer: Observer, checkpoint: CheckpointOptions | None) -> Job:
    """Collective: make a job, and open its checkpoint if it has one."""
    job = Job(comm, settings, observer)
    if settings.rejects:
        job.own_files.will_write(os.fspath(settings.rejects))
    if checkpoint:
        from mapred.checkpoint.checkpointer import FolderCheckpointer

        job.checkpointer = FolderCheckpointer(job, checkpoint)
    return job


def open_programs_job(comm: object, settings: Settings, checkpoint: object) -> Job:
    """Collective: open a job for a program that has called `Context` itself."""
    folder = _path("checkpoint", checkpoint)
    save_every = _variable("MAPRED_SAVE_EVERY", parse_duration, SAVE_EVERY)
    saving = None
    if folder:
        saving = CheckpointOptions(folder, {"the program's command line": repr(sys.argv[1:])}, save_every)
    given: Any = mpi.world() if comm is None else comm
    if not (isinstance(given, mpi.library().Intracomm) and given):
        raise UsageError(f"a Context needs an mpi4py intracommunicator that this rank is in, not {brief(comm)}")
    ranks = Communicator(given)
    with ranks.call("Context()"):
        return open_job(ranks, settings, Observer(), saving)


def programs_settings(
    *, balancer: object, exchange: object, memory: object, scratch: object, rejects: object
) -> Settings:
    """Complete the arguments of `Context` from the environment."""
    budget = _option(memory, "MAPRED_MEMORY", None)
    parse_count = partial(parse_whole, least=0, most=1 << 40)
    return Settings(
        balancer=require_balancer(_option(balancer, "MAPRED_BALANCER", "auto")),
        exchange=require_exchange(_option(exchange, "MAPRED_EXCHANGE", "auto")),
        compile=require_mode(os.environ.get("MAPRED_COMPILE") or "auto"),
        memory=None if budget is None else parse_size(budget),
        scratch=_path("scratch", _option(scratch, "MAPRED_SCRATCH", None)),
        host_timeout=_variable("MAPRED_HOST_TIMEOUT", parse_timeout, HOST_TIMEOUT),
        rejects=_path("rejects", _option(rejects, "MAPRED_REJECTS", None)),
        most_rejects=_variable("MAPRED_MAX_REJECTS", parse_count, MOST_REJECTS),
    )


def _option(given: Any, variable: str, default: Any) -> Any:
    """Give an option of `Context` as it was passed or, if it was not, as the environment has it."""
    if given is None or (isinstance(given, str) and not given):
        return os.environ.get(variable) or default
    return given


def _variable(name: str, parse: Callable[[str], T], default: T) -> T:
    """Read a setting that a program takes only from the environment."""
    text = os.environ.get(name)
    if not text:
        return default
    try:
        return parse(text)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _path(option: str, given: object) -> Path | None:
    """Check an option that names a local file or folder. None and "" both turn it off."""
    if given is None:
        return None
    path = require_path(option, given)
    require_local(path, option)
    return Path(path) if path else None
