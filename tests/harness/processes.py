"""Run mapred as a user does: in other processes, under a real mpiexec, with a timeout."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
ROOT = Path(__file__).resolve().parent.parent
# Open MPI refuses root and more ranks than cores unless told, and starts faster when kept to one node.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
}
PRELUDE = """\
import os, random, sys, time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from typing import Annotated, NamedTuple
import numpy as np
from numpy.typing import NDArray
from mapred import *
"""


def start(*args, ranks=3, env=None, **options):
    """Start Python with these arguments, under mpiexec unless `ranks` is None."""
    command = [*([MPIEXEC, "-n", ranks] if ranks else []), sys.executable, *args]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        list(map(str, command)),
        env={**OPEN_MPI, **os.environ, **(env or {})},
        encoding="utf-8",
        start_new_session=True,
        **{**pipes, **options},
    )


def finish(process, timeout=90):
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def wait_for(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def python(*args, timeout=90, **options):
    return finish(start(*args, **options), timeout)


def on_ranks(ranks, **options):
    """Run a test's body on every rank of an mpiexec. Its parameters must have a literal repr."""

    def decorate(test):
        @functools.wraps(test)
        def launch(**arguments):
            call = f"import {test.__module__} as tests; tests.{test.__name__}.__wrapped__(**{arguments!r})"
            env = {"PYTHONPATH": str(ROOT / "tests"), "PYTHONWARNINGS": "error"}
            succeeded(python("-m", "mpi4py", "-c", call, ranks=ranks, env=env, **options))

        return launch

    return decorate


def mapred(*args, **options):
    return python("-m", "mapred", *args, **options)


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done


def rows(*args, **options):
    """The rows of a job that must succeed."""
    succeeded(mapred("run", *args, "-o", "result.jsonl", **options))
    return [json.loads(line) for line in Path("result.jsonl").read_bytes().splitlines()]


def table(*args, **options):
    """The pairs of a job that must succeed and give each key once."""
    found = rows(*args, **options)
    result = {tuple(row["key"]) if isinstance(row["key"], list) else row["key"]: row["value"] for row in found}
    assert len(result) == len(found)
    return result


def failure(*args, status=(1, 2), **options):
    """What a job that must fail says."""
    done = mapred("run", *args, timeout=30, **options)
    assert done.returncode in status, (done.returncode, done.stderr)
    return done.stderr


def steps(path="stats.json"):
    return json.loads(Path(path).read_text())["steps"]


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def app(*sources, name="app.py"):
    """Write a module that has the usual imports, then these sources."""
    return write(name, PRELUDE + "".join(map(textwrap.dedent, sources)))
