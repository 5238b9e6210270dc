"""The ways a job ends early."""

import json
import os
import re
import reprlib
import sys
from collections.abc import Callable
from traceback import TracebackException, walk_stack
from types import FrameType
from typing import TypeAlias

_PACKAGE = os.path.dirname(__file__) + os.sep
_brief = reprlib.Repr()
_brief.maxstring = 80
_brief.maxother = 80
_brief.maxlong = 80
# C0 and C1 controls, line separators, marks that reorder text, and the surrogates that stand for a name's odd bytes.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_stand_ins: dict[str, str] = {}


def brief(value: object) -> str:
    """Spell a value for a message: its repr, cut to about a line."""
    if type(value) is str:
        value = without_secrets(value)
    return _brief.repr(value)


def keep_secret(secret: str, stand_in: str) -> None:
    """Have messages show something else for this text, as where a traceback quotes a URL with its password."""
    _stand_ins[secret] = stand_in


def without_secrets(text: str) -> str:
    """Replace each text that was given to `keep_secret`. The longest go first, as one may hold another."""
    for secret in sorted(_stand_ins, key=len, reverse=True):
        text = text.replace(secret, _stand_ins[secret])
    return text


def printable(text: str, keep: str = "") -> str:
    """Spell a text's control characters as in a repr, except those to `keep`, so that it cannot steer a terminal."""

    def spelled(found: re.Match[str]) -> str:
        character = found[0]
        if character in keep:
            return character
        return ascii(character).strip("'")

    return _CONTROL.sub(spelled, without_secrets(text))


class JobError(Exception):
    """A failure in user code, a value or a file. Every rank raises the same one.

    Raise one yourself to end a job with a message and no traceback: `raise JobError("--k must be at least 1")`.

    Attributes:
        message: what happened, in a line.
        rank: the rank that failed, or None if the fault is not one rank's.
        host: the host of that rank, if the job has several.
        function: the mapper, reducer or driver that was running, if any.
        where: the key, or the file and line, that it was working on, if known.
        traceback: the original traceback as text; empty when the message says it all.
    """

    status = 1

    def __init__(
        self,
        message: str,
        *,
        rank: int | None = None,
        host: str | None = None,
        function: str | None = None,
        where: str | None = None,
        traceback: str = "",
    ) -> None:
        if isinstance(message, str):  # A user may pass anything, as to any exception.
            message = without_secrets(message)
        super().__init__(message)
        self.message = message
        self.rank = rank
        self.host = host
        self.function = function
        self.where = where
        self.traceback = without_secrets(traceback)

    def __str__(self) -> str:
        text = str(self.message)
        if self.host:
            text += f" (rank {self.rank} on {self.host})"
        elif self.traceback and self.rank is not None:
            text += f" (rank {self.rank})"
        if self.traceback:
            text += f"\n{self.traceback.rstrip()}"
        if self.where:  # The text may have lines of its own, but a name in it does not start one.
            text = text.replace(self.where, printable(self.where))
        return printable(text, keep="\n\t")


class UsageError(JobError):
    """The JobError for a wrong call: an option, an argument or a signature. The command ends with status 2 on it."""

    status = 2


class Crash(JobError):
    """A function has killed its process. That rank comes to no agreement, so the one that raises this aborts."""


def require_flag(name: str, value: object) -> bool:
    """Check that an option's value is a bool of Python's or numpy's. Otherwise "no" would be taken for true."""
    kind = type(value)
    is_numpy_bool = kind.__module__ == "numpy" and kind.__name__ == "bool"  # This module loads before numpy.
    if kind is not bool and not is_numpy_bool:
        raise UsageError(f"{name} is {brief(value)}, but must be True or False")
    return bool(value)


class BadValue(ValueError):
    """A value does not fit the type declared for it."""


class OutOfRange(BadValue):
    """A number is too large for the type declared for it."""


class Stopped(BaseException):
    """The job was asked to stop, and this rank has saved its work. Not an Exception, so that no driver catches it."""

    status = 75


Failure: TypeAlias = JobError | Stopped
"""An exception that one rank raises, and that the next agreement has all the others raise."""


class user_code:
    """A block that calls the user's code. Whatever goes wrong in it leaves as a JobError that names `function`.

    `where` gives the record or the key that the code is at. It is called only after a failure, and `on_crash` only
    if the code kills the process.
    """

    def __init__(
        self, function: str, where: Callable[[], str | None] = lambda: None, on_crash: Callable[[], None] = lambda: None
    ) -> None:
        self.function = function
        self.where = where
        self.on_crash = on_crash

    def __enter__(self) -> None:
        self._frame: FrameType | None = sys._getframe(1)
        _blocks[self._frame] = self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _blocks.pop(self._frame, None)
        self._frame = None
        if isinstance(error, Exception | SystemExit) and not isinstance(error, JobError):
            raise wrap_error(error, self.function, self.where()) from error


_blocks: dict[FrameType | None, user_code] = {}
"""The open blocks by their frames. Generators take turns, so only the stack tells which one is running."""


def running_block(frame: FrameType | None) -> user_code | None:
    """Find the innermost `user_code` block that a frame runs in."""
    for caller, _line in walk_stack(frame):
        if caller in _blocks:
            return _blocks[caller]
    return None


def wrap_error(error: BaseException, function: str | None = None, where: str | None = None) -> JobError:
    """Make the JobError that reports an exception, with the function and the record or key it was at."""
    if isinstance(error, JobError):
        return error
    place = f"{where}: " if where else ""
    if isinstance(error, BadValue):
        culprit = f"{function}: " if function else ""
        return JobError(f"{place}{culprit}{error}", function=function, where=where)
    if isinstance(error, SystemExit):
        argument = "" if error.code is None else brief(error.code)
        event = f"called sys.exit({argument})"
    else:
        event = f"raised {type(error).__name__}: {error}"
    message = f"{place}{function or 'the job'} {event}"
    return JobError(message, function=function, where=where, traceback=_users_traceback(error))


def as_failure(error: BaseException) -> Failure:
    return error if isinstance(error, Stopped) else wrap_error(error)


_FAILURES = Stopped, UsageError, Crash, JobError  # A subclass comes before its base.
_ERROR_FIELDS = "message", "rank", "host", "function", "where", "traceback"


def packed_error(error: Failure) -> bytes:
    """Turn an error into bytes for another rank, which calls `unpacked_error`."""
    names = () if isinstance(error, Stopped) else _ERROR_FIELDS
    kind = next(kind for kind in _FAILURES if isinstance(error, kind))
    fields = {name: getattr(error, name) for name in names}
    return json.dumps([kind.__name__, fields]).encode()  # Unlike msgpack, JSON takes a file name's lone surrogates.


def unpacked_error(data: bytes | bytearray) -> Failure:
    name, fields = json.loads(data)
    kind = next(kind for kind in _FAILURES if kind.__name__ == name)
    return kind(**fields)


def _users_traceback(error: BaseException) -> str:
    """Format the traceback from the first frame that is not mapred's own, or all of it if there is none."""
    trace = TracebackException.from_exception(error)
    for position, frame in enumerate(trace.stack):
        if not frame.filename.startswith((_PACKAGE, "mapred/", "<frozen")):
            del trace.stack[:position]
            break
    return "".join(trace.format())
