"""The engine's flags. Each is also a MAPRED_* variable."""

import argparse
import os
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple, NoReturn

from mapred.balance import BALANCERS
from mapred.errors import UsageError
from mapred.io.urls import public_name, require_local
from mapred.metrics.units import parse_duration, parse_timeout, parse_whole

COMMANDS = {
    "run": "run an app",
    "explain": "predict how evenly an app's work would spread over any number of ranks",
    "check": "try an app's signatures and reducers on a sample",
    "schema": "print a class that reads some files",
    "head": "print the first rows of some files",
    "generate": "write a random graph, points or keys",
}
_ALL = tuple(COMMANDS)
_RUNS = ("run", "explain")  # explain writes nothing, but takes the flags of the run it predicts.
WITHOUT_APP = ("schema", "head")
_WRITING = (*_RUNS, "generate")
_COMPILING = (*_RUNS, "check")
_READING = (*_COMPILING, *WITHOUT_APP)
_BOOLEANS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def _whole(least: int, most: int) -> Callable[[str], int]:
    return partial(parse_whole, least=least, most=most)


def _local(text: str) -> str:
    require_local(text, "it")
    return text


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise UsageError(f"{text!r} is not 1 or 0")
    return _BOOLEANS[text.lower()]


class Option(NamedTuple):
    """One of the engine's flags, with the commands that take it."""

    name: str
    commands: tuple[str, ...]
    metavar: str | None
    """What the help calls its value. A switch has None."""
    help: str
    parse: Callable[[str], Any] = str
    short: str | None = None

    @property
    def variable(self) -> str:
        return f"MAPRED_{self.name.upper().replace('-', '_')}"

    def value(self, given: str | bool | None) -> Any:
        """Parse what the command line gave or else the option's variable. Give None if neither is set."""
        if isinstance(given, bool):
            return given
        if given is not None:
            text = given
            source = self.short or f"--{self.name}"
        elif os.environ.get(self.variable):
            text = os.environ[self.variable]
            source = self.variable
        else:
            return None
        parse = self.parse if self.metavar else _boolean
        try:
            return parse(text)
        except UsageError as error:
            raise UsageError(f"{source}: {error}") from None


PROCESSES = Option(
    "processes", _ALL, "RANKS", "start this many ranks; leave it out under mpiexec or srun", _whole(1, 1 << 20), "-n"
)
OPTIONS = (
    Option(
        "output", _WRITING, "OUT", "a .tsv, .csv, .jsonl, .parquet, .npy or .txt file or folder/", public_name, "-o"
    ),
    Option("partition-by", _WRITING, "A,B", "the fields that become name=value subfolders", lambda t: t.split(",")),
    Option("mode", _WRITING, "HOW", "if the folder has parts: overwrite, overwrite_partitions or append"),
    Option("rows-per-part", _WRITING, "N", "cut a folder into parts of this many rows", _whole(1, 1 << 62)),
    Option("sort", _WRITING, None, "sort the output"),
    PROCESSES,
    Option("ranks", ("explain",), "P", "the number of ranks to predict for", _whole(1, 1 << 16)),
    Option("json", ("explain",), None, "print the prediction as JSON"),
    Option("sample", ("check",), "N", "the records to take from each input (default 10000)", _whole(1, 1 << 40)),
    Option("balancer", _RUNS, "NAME", f"one of {', '.join(BALANCERS)} (default auto)"),
    Option("exchange", _RUNS, "HOW", "direct, grid (two hops, for many ranks) or auto (default)"),
    Option("compile", _COMPILING, "WHEN", "compile functions to machine code: auto (default), always or never"),
    Option("no-combine", _RUNS, None, "shuffle every pair, even for a combinable reducer"),
    Option("stats", _RUNS, "FILE.json", "write each step's figures for each rank", _local),
    Option("report", _RUNS, "FILE.html", "write a page that shows loads, times and heavy keys", _local),
    Option("quiet", _ALL, None, "leave out progress and the summary"),
    Option("memory", _ALL, "SIZE", "each rank's budget, like 256M or 4G; past it, data spills"),
    Option("scratch", _ALL, "DIR", "where data spills to", _local),
    Option("checkpoint", _RUNS, "DIR", "save the job's work here, and continue from it", _local),
    Option("save-every", ("run",), "T", "how often to save the work inside a step (default 5m)", parse_duration),
    Option("retries", ("run",), "N", "with -n, start again this often after a failure", _whole(0, 1 << 20)),
    Option("time-limit", ("run",), "T", "after this long, like 90s or 2h, save the work and stop", parse_duration),
    Option("host-timeout", _ALL, "T", "fail once a host has been silent for this long (default 2m)", parse_timeout),
    Option("rejects", _RUNS, "FILE.jsonl", "list bad records here, and go on without them", _local),
    Option("max-rejects", _RUNS, "N", "fail past this many bad records (default 1000)", _whole(0, 1 << 40)),
    Option("format", _READING, "NAME", "the input's format, if not that of its suffix"),
    Option("encoding", _READING, "E", "the input's text encoding (default utf-8)"),
    Option("errors", _READING, "HOW", "on a bad record: raise (default), skip or replace"),
    Option("sep", _READING, "CHAR", "the separator of a table's columns"),
    Option("header", _READING, None, "whether a table starts with a row of names"),
    Option("footer", _READING, "N", "the last rows of each table to drop, such as totals", _whole(0, 1 << 20)),
    Option("comment", _READING, "CHARS", "the characters that start a comment line"),
    Option("quote", _READING, "CHAR", "the quote character of a table, or '' for none"),
    Option("escape", _READING, "CHAR", "the character before a quote inside quotes; Spark writes a backslash"),
    Option("decimal", _READING, "CHAR", "the decimal mark: . or ,"),
    Option("dates", _READING, "PATTERN", "how dates are written, like %%d/%%m/%%Y"),
    Option("group", _READING, "NAME", "the group, or the one dataset, to read in an HDF5 file"),
)


class HelpShown(BaseException):
    """The user asked only for help. Not an Exception, because it is no failure."""


class Parser(argparse.ArgumentParser):
    """An argument parser that raises in place of exiting, so that only one rank speaks."""

    def __init__(self, prog: str = "", description: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, formatter_class=formatter, add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")

    def add_engine_options(self, command: str, taken: Collection[str] = ()) -> None:
        """Add the command's flags, except those that the app has taken for itself."""
        group = self.add_argument_group("engine options (each is also a MAPRED_* variable)")
        group.add_argument(
            *(flag for flag in ("-h", "--help") if flag not in taken),
            action="store_true",
            dest="help",
            help="show this help",
        )
        for option in OPTIONS:
            flags = [flag for flag in _flags_of(option) if flag not in taken]
            if command in option.commands and flags:
                group.add_argument(*flags, dest=option.name, default=None, help=option.help, **_kind_of(option))


def _flags_of(option: Option) -> list[str]:
    flags = [option.short] if option.short else []
    # -n has no long form, as the launcher reads it without knowing which flags the app has taken.
    if option is not PROCESSES:
        flags.append(f"--{option.name}")
    return flags


def _kind_of(option: Option) -> dict[str, Any]:
    """Give the keywords that tell argparse whether an option takes a value or is a switch."""
    if option.metavar:
        return {"metavar": option.metavar}
    if option.name == "header":
        return {"action": argparse.BooleanOptionalAction}
    return {"action": "store_true"}


def may_have(name: str, words: Iterable[str]) -> bool:
    """Tell whether an option seems to be given. Once the app is loaded, the flag may turn out to be the app's own."""
    (option,) = (option for option in OPTIONS if option.name == name)
    return bool(os.environ.get(option.variable)) or any(word.partition("=")[0] == f"--{name}" for word in words)


def resolved(command: str, parsed: argparse.Namespace) -> dict[str, Any]:
    """Give every option's value by name: None if it was not given, or is not the command's."""
    values = dict.fromkeys(option.name for option in OPTIONS)
    for option in OPTIONS:
        if command in option.commands:
            values[option.name] = option.value(getattr(parsed, option.name, None))
    return values
