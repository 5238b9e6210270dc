"""-n: starting the ranks, and starting them again after a failure."""

import os
import shutil
import signal
import stat
import sys
import time
from typing import Any

from mapred.cli.options import PROCESSES, Parser, may_have
from mapred.cli.terminal import WIDTH_VARIABLE, terminal_width
from mapred.comm import launchers, mpi
from mapred.errors import Stopped, UsageError

_FINAL = (0, UsageError.status, Stopped.status)  # No retry follows these statuses.
# Open MPI refuses more ranks than cores unless told: version 4 by the first, and version 5 by the second.
# That must name the usual mapping too, or it puts all ranks on the first node.
_OVERSUBSCRIBE = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": "slot:oversubscribe",
}


def ranks_to_start(words: list[str]) -> int:
    """Give the N of -n N, or 0 if there is none or this process is one of those ranks."""
    parser = Parser("python -m mapred run")
    parser.add_argument("-n", dest=PROCESSES.name)
    known, _ = parser.parse_known_args(words)
    given = known.processes
    ranks = PROCESSES.value(given) or 0
    launched = launchers.launched()
    if not ranks or not launched:
        return ranks
    if launched.size == 1 and ranks > 1:  # A step of one task, which may hold many cores.
        return ranks
    if given and ranks != (launched.size or mpi.world().size):
        raise UsageError(f"-n {ranks} starts the ranks itself, so leave it out under mpiexec or srun")
    return 0


def launch(ranks: int, command: str, words: list[str]) -> int:
    """Run a command on so many ranks, again after a failure if --retries allows, and give its exit status."""
    from mapred.cli.attempt import Attempt, Signals

    line = [_mpiexec(), "-n", str(ranks), sys.executable, "-m", "mapred", command, *_without_colons(words)]
    launchers.leave_slurm_step()
    env = {
        **_OVERSUBSCRIBE,
        **os.environ,
        launchers.SIZE_VARIABLE: str(ranks),
        launchers.TERMINAL_VARIABLE: "1" if os.isatty(1) else "",
        WIDTH_VARIABLE: str(terminal_width()),
    }
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # mpiexec would swallow the standard input of a shell loop.
    if stat.S_ISFIFO(os.fstat(1).st_mode):
        _relay_output()
    launch = os.urandom(8).hex()
    env[launchers.LAUNCH_VARIABLE] = launch

    signals = Signals()
    started = time.monotonic()
    status = Attempt(line, env, launch, signals).status()

    options: dict[str, Any] = {}
    if may_have("retries", words) and status not in _FINAL and not signals.fatal:
        # Only the app can tell whether --retries is the engine's, and it is not loaded here without need.
        options = _options(command, words)
    retries = options.get("retries") or 0
    for retry in range(1, retries + 1):
        from mapred.cli.allocation import without_lost_nodes

        env, lost = without_lost_nodes(env)
        if signals.fatal:
            break
        env[launchers.ELAPSED_VARIABLE] = str(time.monotonic() - started)
        without = f", without {', '.join(lost)}" if lost else ""
        print(f"mapred: the job has failed; retry {retry} of {retries}{without}", file=sys.stderr, flush=True)
        status = Attempt(line, env, launch, signals).status()
        if status in _FINAL or signals.fatal:
            break
    if options.get("rejects"):
        from mapred.io.rejects import crash_file

        crash_file(options["rejects"], launch).unlink(missing_ok=True)
    if status in _FINAL or not signals.fatal:
        return status
    if signals.fatal == signal.SIGTERM and may_have("checkpoint", words):
        return Stopped.status
    return 128 + signals.fatal  # This is what a shell gives for a process that a signal has ended.


def _mpiexec() -> str:
    """Find the mpiexec beside Python, where an MPI wheel puts it, or else on the PATH."""
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join(folders))
    if mpiexec is None:
        raise UsageError("-n needs mpiexec; run `pip install mpich`, or on a cluster load its MPI module")
    return mpiexec


def _without_colons(words: list[str]) -> list[str]:
    """Join a colon that is a flag's value to its flag. To mpiexec, a lone colon starts another program."""
    joined: list[str] = []
    for word in words:
        if word != ":":
            joined.append(word)
        elif joined and joined[-1].startswith("--") and "=" not in joined[-1]:
            joined[-1] += "=:"
        else:
            raise UsageError("mpiexec cannot pass on a lone ':'; for a file of that name, write ./:")
    return joined


def _relay_output() -> None:
    """Put a reader that never leaves between mpiexec and the pipe. If `head` closed that, mpiexec would fail loudly."""
    ours, theirs = os.pipe()
    relay = ["sh", "-c", "exec 3<&0; (cat; cat >/dev/null) <&3 2>/dev/null &"]
    shell = os.posix_spawnp("sh", relay, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, ours, 0)])
    os.waitpid(shell, 0)
    os.dup2(theirs, 1)


def _options(command: str, words: list[str]) -> dict[str, Any]:
    """Load the app to learn the engine's options. There are none if that fails."""
    from mapred.cli.app import load_driver
    from mapred.cli.invocation import Invocation

    try:
        return Invocation(command, words, load_driver, speaking=False).options
    except Exception:  # The ranks met it too, and have said so.
        return {}
