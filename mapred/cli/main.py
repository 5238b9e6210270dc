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
    command, words = argv[0] if argv else "", argv[1:]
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
    try:
        if command in ("-h", "--help", "--version"):
            if first:
                print(_USAGE if command != "--version" else import_module("importlib.metadata").version("mapred"))
            return 0
        if command not in COMMANDS:
            raise UsageError(f"{f'there is no command {command!r}' if command else 'name a command'}\n{_USAGE}")
        if ranks := launcher.ranks_to_start(words):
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
            with nullcontext() if invocation.options["checkpoint"] else warning_of_stops(comm):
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
        # To `check`, a wrong signature is a finding and not a wrong call.
        return JobError.status if command == "check" and error.function else error.status
    return 0


def _give_up(error: JobError) -> NoReturn:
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
    """On a terminal, what wipes out a progress bar."""
    return "\r\x1b[K" if terminal_width() else ""
