"""From a command line to an exit status."""

import gc
import logging
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import NoReturn

from mapred.cli import launcher
from mapred.cli.options import COMMANDS, HelpShown, may_have
from mapred.cli.stopping import finish_regardless, listen_for_stop, warning_of_stops
from mapred.cli.terminal import terminal_width
from mapred.comm import mpi
from mapred.comm.channel import launcher_channel
from mapred.comm.launchers import launched, skip_memory_hooks
from mapred.errors import JobError, Stopped, UsageError
from mapred.io.urls import hide_secrets_in
from mapred.metrics.log import log

_INTERRUPTED = 130
_USAGE = "usage: python -m mapred COMMAND ...\n\n{}\n\nEach command has a --help.".format(
    "\n".join(f"  {name:10}{purpose}" for name, purpose in COMMANDS.items())
)


def dispatch(argv: list[str]) -> int:
    """Run the command that these words give, and give its exit status."""
    command = argv[0] if argv else ""
    words = argv[1:]
    for word in argv:
        hide_secrets_in(word)
    launch = launched()
    first = launch is None or launch.rank == 0
    listen_for_stop(may_save=may_have("checkpoint", words))
    channel = launcher_channel()
    status = _status_of(command, words, first=first)
    finish_regardless()
    if first:
        channel.say(status)
    return status


def _status_of(command: str, words: list[str], *, first: bool) -> int:
    """Start the ranks, or do this rank's part. Only the `first` process of a launch prints."""
    try:
        if command in ("-h", "--help"):
            if first:
                print(_USAGE)
            return 0
        if command == "--version":
            if first:
                print(import_module("importlib.metadata").version("mapred"))
            return 0
        if command not in COMMANDS:
            fault = f"there is no command {command!r}" if command else "name a command"
            raise UsageError(f"{fault}\n{_USAGE}")
        ranks = launcher.ranks_to_start(words)
        if ranks:
            return launcher.launch(ranks, command, words)
        return _on_every_rank(command, words)
    except JobError as error:
        if first:
            _say(error)
        return error.status
    except KeyboardInterrupt:
        if first:
            _say("interrupted")
        launch = launched()
        if launch and launch.size != 1:
            mpi.abort(_INTERRUPTED)
        return _INTERRUPTED


def _on_every_rank(command: str, words: list[str]) -> int:
    """Collective: start MPI, run the command, and give its exit status."""
    # What loads now lives to the end, so the garbage collector need never look at it. That saves a tenth of the start.
    gc.disable()
    from mapred.cli.invocation import Invocation
    from mapred.comm.agreement import CLOSING
    from mapred.comm.communicator import Communicator

    gc.freeze()
    gc.enable()
    skip_memory_hooks()
    comm = Communicator(mpi.world())
    comm.agreement.give_up = _give_up
    _log_to_stderr()
    try:
        with comm.call(CLOSING):
            module = import_module(f"mapred.cli.commands.{command}")
            invocation = Invocation(command, words, module.load_driver, speaking=comm.rank == 0)
            warning = nullcontext() if invocation.options["checkpoint"] else warning_of_stops(comm)
            with warning:
                module.execute(comm, invocation)
    except HelpShown:
        pass
    except Stopped:
        if comm.rank == 0:
            _say("saved the work so far and stopped; the same command continues from there")
        return Stopped.status
    except JobError as error:
        if comm.rank == 0:
            _say(error)
        if command == "check" and error.function:
            return JobError.status  # To `check`, a wrong signature is a finding and not a wrong call.
        return error.status
    return 0


def _give_up(error: JobError) -> NoReturn:
    """Report an error that the other ranks cannot be told of in time, and abort them all."""
    _say(error)
    launcher_channel().say(error.status)
    mpi.abort(error.status)


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{_line_start()}mapred: %(message)s"))
    log.addHandler(handler)
    log.propagate = False


def _say(message: object) -> None:
    print(f"{_line_start()}mapred: {message}", file=sys.stderr, flush=True)


def _line_start() -> str:
    """Give what a message starts with: on a terminal, the codes that wipe out a progress bar."""
    return "\r\x1b[K" if terminal_width() else ""
