"""-n: starting the ranks, and starting them again after a failure."""

import os
import shutil
import signal
import stat
import sys

from mapred.cli.options import PROCESSES, Parser
from mapred.cli.terminal import WIDTH_VARIABLE, terminal_width
from mapred.comm import launchers, mpi
from mapred.errors import Stopped, UsageError

_FINAL = (0, UsageError.status, Stopped.status)
# Open MPI refuses more ranks than cores unless told: version 4 by the first, and version 5 by the second.
_OVERSUBSCRIBE = {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}


def ranks_to_start(words: list[str]) -> int:
    """The N of -n N, or 0 if there is none or this process is one of those ranks."""
    parser = Parser("python -m mapred run")
    parser.add_argument("-n", dest=PROCESSES.name)
    given = parser.parse_known_args(words)[0].processes
    ranks, launched = PROCESSES.value(given) or 0, launchers.launched()
    if not ranks or not launched:
        return ranks
    if launched.size == 1 and ranks > 1:  # A step of one task, which may hold many cores.
        return ranks
    if given and ranks != (launched.size or mpi.world().size):
        raise UsageError(f"-n {ranks} starts the ranks itself, so leave it out under mpiexec or srun")
    return 0


def launch(ranks: int, command: str, words: list[str]) -> int:
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))
    if mpiexec is None:
        raise UsageError("-n needs mpiexec; run `pip install mpich`, or on a cluster load its MPI module")
    line = [mpiexec, "-n", str(ranks), sys.executable, "-m", "mapred", command, *_without_colons(words)]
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
    if "MAPRED_RETRIES" not in env and not any(word.startswith("--retries") for word in words):
        os.execve(mpiexec, line, env)
    env[launchers.LAUNCH_VARIABLE] = os.urandom(8).hex()
    status, attempt = _wait_for(line, env), 0
    # Only the app can tell whether --retries is the engine's, and it is not loaded here without need.
    retries = 0 if status in _FINAL else _retries(command, words)
    while status not in _FINAL and (attempt := attempt + 1) <= retries:
        print(f"mapred: the job ended with status {status}; retry {attempt} of {retries}", file=sys.stderr, flush=True)
        status = _wait_for(line, env)
    return status if status in _FINAL else 1


def _without_colons(words: list[str]) -> list[str]:
    """To mpiexec, a lone colon starts another program, so one that is a flag's value is joined to the flag."""
    joined = [""]
    for word in words:
        if word == ":" and not (joined[-1].startswith("--") and "=" not in joined[-1]):
            raise UsageError("mpiexec cannot pass on a lone ':'; for a file of that name, write ./:")
        joined += [f"{joined.pop()}=:" if word == ":" else word]
    return joined[1:]


def _relay_output() -> None:
    """Put a reader that never leaves between mpiexec and the pipe. If `head` closed that, mpiexec would fail loudly."""
    ours, theirs = os.pipe()
    relay = ["sh", "-c", "exec 3<&0; (cat; cat >/dev/null) <&3 2>/dev/null &"]
    os.waitpid(os.posix_spawnp("sh", relay, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, ours, 0)]), 0)
    os.dup2(theirs, 1)


def _retries(command: str, words: list[str]) -> int:
    from mapred.cli.app import load_driver
    from mapred.cli.invocation import Invocation

    try:
        return Invocation(command, words, load_driver, speaking=False).options["retries"] or 0
    except Exception:  # The ranks met it too, and have said so.
        return 0


def _wait_for(line: list[str], env: dict[str, str]) -> int:
    """Run the job, passing signals on to it. One that is meant to end it also ends the retrying."""
    child, seen = os.posix_spawn(line[0], line, env), []

    def forward(number: int, frame: object) -> None:
        seen.append(number)
        os.kill(child, number)

    earlier = {number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)}
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for number, handler in earlier.items():
        signal.signal(number, handler)
    if fatal := [number for number in seen if number != signal.SIGUSR1]:
        raise SystemExit(128 + fatal[0])
    return status
