"""Run Python as a user does: in other processes, under a real mpiexec, with a timeout."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
ROOT = Path(__file__).resolve().parents[2]
# Open MPI refuses root and more ranks than cores unless told, and starts faster when kept to one node.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": "slot:oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
}
# Containers often turn this off, and compiling mapred anew doubles the time that a rank takes to start.
KEEP_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


def start(*args, ranks=3, env=None, **options):
    """Start Python with these arguments, under mpiexec unless `ranks` is None."""
    command = [*([MPIEXEC, "-n", ranks] if ranks else []), sys.executable, *args]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        list(map(str, command)),
        env={**OPEN_MPI, **os.environ, **KEEP_BYTECODE, **(env or {})},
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


def wait_for(condition, timeout=30, explain=str):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.01)


def ranks_of(pid):
    """The processes at the bottom of a launcher's tree."""
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [rank for child in children for rank in ranks_of(child)] or [pid]


def python(*args, timeout=90, **options):
    return finish(start(*args, **options), timeout)


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done
