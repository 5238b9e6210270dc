"""A command line, read: the app's driver, its arguments and the engine's options."""

import inspect
import logging
import os
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args, get_origin

from mapred.api.context import Context
from mapred.api.dataset import Dataset
from mapred.api.opening import open_job
from mapred.balance import require_balancer
from mapred.checkpoint.options import SAVE_EVERY, CheckpointOptions
from mapred.cli.options import COMMANDS, WITHOUT_APP, HelpShown, Parser, may_have, resolved
from mapred.cli.parameters import Parameters
from mapred.cli.stopping import save_nothing, stop_requests
from mapred.cli.terminal import terminal_width
from mapred.comm.channel import RUNNING, SAVING, launcher_channel
from mapred.comm.communicator import Communicator
from mapred.comm.ring import HOST_TIMEOUT
from mapred.compiler.job_compiler import require_mode
from mapred.errors import UsageError, user_code
from mapred.execution.job import Settings
from mapred.execution.observer import Observer
from mapred.io.options import ReadOptions
from mapred.io.rejects import MOST_REJECTS
from mapred.metrics.log import log
from mapred.shuffle.transfer import require_exchange
from mapred.storage.memory import parse_size
from mapred.udf.functions import Driver


class Invocation:
    """The words after a command, parsed: `name` is the app's, `arguments` its driver's and `options` the engine's."""

    def __init__(self, command: str, words: list[str], load_driver: Callable[[str], Driver], speaking: bool) -> None:
        """`load_driver` finds what the first word names. Only a `speaking` rank prints help."""
        self._speaking = speaking
        self.name, words = self._split(command, words)
        if may_have("checkpoint", words):
            from mapred.checkpoint.files.accesses import listen_early

            listen_early()  # A restart must know which files the app reads while it is imported.
        self._driver = load_driver(self.name)
        parameters = Parameters(self._driver.signature)

        program = f"python -m mapred {command} {self.name}".rstrip()
        parser = Parser(program.replace("%", "%%"), parameters.description)
        taken = parameters.add_to(parser)
        parser.add_engine_options(command, taken)
        self._help_if_asked(parser, set(words) - set(taken))
        parsed = parser.parse_intermixed_args(words)
        self.arguments = parameters.values(parsed)
        self.options = resolved(command, parsed)

    def _split(self, command: str, words: list[str]) -> tuple[str, list[str]]:
        """Take the app's name out of the words, and give both. Only the engine's flags can come before it."""
        if command in WITHOUT_APP:
            return "", words
        if words and not words[0].startswith("-"):
            return words[0], words[1:]
        parser = Parser(f"python -m mapred {command}", COMMANDS[command])
        if command == "generate":
            metavar = "KIND"
            kinds = "rmat, gnm, points, zipf or sales"
        else:
            metavar = "APP"
            kinds = "a module name or a .py file"
        parser.add_argument("name", metavar=metavar, nargs="?", help=kinds)
        parser.add_engine_options(command)
        known, _ = parser.parse_known_args(words)
        if known.name is None:
            self._help_if_asked(parser, set(words))
            parser.error(f"name what to {command}: {kinds}")
        others = list(words)
        others.remove(known.name)
        return known.name, others

    def _help_if_asked(self, parser: Parser, words: set[str]) -> None:
        if words & {"-h", "--help"}:
            if self._speaking:
                parser.print_help()
            raise HelpShown

    def open(self, comm: Communicator, observer: Observer, **changes: Any) -> Context:
        """Collective: open a Context with the options of this call, and these changes to its settings."""
        self._check_options()
        log.setLevel(logging.WARNING if self.options["quiet"] else logging.INFO)
        settings = replace(self._settings(), **changes)
        if settings.rejects and settings.dry_run:
            settings = replace(settings, rejects=Path(os.devnull))

        checkpoint = None
        if self.options["checkpoint"] and not settings.dry_run:
            checkpoint = self._checkpoint_options()
        else:
            save_nothing()
        if comm.rank == 0:
            launcher_channel().say(SAVING if checkpoint else RUNNING)
        return Context(open_job(comm, settings, observer, checkpoint))

    def _check_options(self) -> None:
        """Refuse an option that means nothing without another."""
        options = self.options
        for name in "time-limit", "save-every":
            if options[name] is not None and not options["checkpoint"]:
                raise UsageError(f"--{name} saves the job's work, so it needs --checkpoint")
        if options["max-rejects"] is not None and not options["rejects"]:
            raise UsageError("--max-rejects limits the records that are set aside, so it needs --rejects")
        if options["retries"] and not options["processes"]:
            raise UsageError("--retries needs -n, because only the process that started the ranks can do so again")

    def _settings(self) -> Settings:
        options = self.options
        reading = {field.name: options[field.name] for field in fields(ReadOptions)}
        return Settings(
            balancer=require_balancer(options["balancer"] or "auto"),
            exchange=require_exchange(options["exchange"] or "auto"),
            compile=require_mode(options["compile"] or "auto"),
            keep_steps=bool(options["stats"] or options["report"]),
            combine=not options["no-combine"],
            memory=options["memory"] and parse_size(options["memory"]),
            scratch=options["scratch"] and Path(options["scratch"]),
            reading=ReadOptions(**{name: value for name, value in reading.items() if value is not None}),
            terminal=0 if options["quiet"] else terminal_width(),
            host_timeout=options["host-timeout"] or HOST_TIMEOUT,
            rejects=options["rejects"] and Path(options["rejects"]),
            most_rejects=MOST_REJECTS if options["max-rejects"] is None else options["max-rejects"],
            launch_id=launcher_channel().launch if options["retries"] else None,
        )

    def _checkpoint_options(self) -> CheckpointOptions:
        options = self.options
        facts = {"the app": Path(self.name).name}
        for name, value in self.arguments.items():
            facts[f"the argument {name}"] = _shown(value)
        save_every = SAVE_EVERY if options["save-every"] is None else options["save-every"]
        return CheckpointOptions(Path(options["checkpoint"]), facts, save_every, stop_requests(options["time-limit"]))

    def drive(self, ctx: Context) -> Dataset[Any] | None:
        """Run the driver. A plain value that it returns is one row of output, and a list is a row for each item."""
        signature = self._driver.signature
        bound = inspect.BoundArguments(signature.python, {signature.positional[0].name: ctx, **self.arguments})
        with user_code(signature.name):
            result = signature.function(*bound.args, **bound.kwargs)
        if result is None or isinstance(result, Dataset):
            return result
        hint = signature.hint("return")
        if get_origin(hint) is list:
            rows = result
            row_type = get_args(hint)[0]
        else:
            rows = [result]
            row_type = hint
        return ctx.from_local(rows if ctx.rank == 0 else [], row_type)


def _shown(value: object) -> str:
    """Spell an argument of the driver as checkpoints record it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return ascii(str(value))
