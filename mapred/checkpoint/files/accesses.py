"""Learning what the user's code reads, writes and lists, from Python's audit events.

No event tells of a look at a file's status or at the environment. So while the user's functions run, those pass through
wrappers.
"""

import glob
import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache, wraps
from types import FrameType
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias
from weakref import WeakSet

from mapred.udf.signatures import Signature
from mapred.udf.user_modules import PACKAGE, installed_folders

Action: TypeAlias = Literal["read", "write", "append", "empty", "list", "match", "exists", "status", "environment"]


class Access(NamedTuple):
    """One use of a file, a folder or an environment variable by the user's code."""

    action: Action
    name: str
    """A path, a glob's pattern or an environment variable."""


class AccessListener(Protocol):
    """An object that is told of each access while it listens."""

    def note_access(self, access: Access, caller: FrameType | None) -> None:
        """Note an access by the user's code. `caller` is the frame of that code, if it is known."""


class _CallSite(NamedTuple):
    """How the user's code came to make an access."""

    caller: FrameType | None
    through: list[str]
    """The names of the library functions between the caller and the access, from the inside out."""


class _EarlyListener:
    """Keeps what is accessed before the job has a checkpoint."""

    def __init__(self) -> None:
        self.accesses: dict[Access, None] = {}

    def note_access(self, access: Access, caller: FrameType | None) -> None:
        self.accesses[access] = None


_EXISTENCE = {"exists", "lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink"}
_STATUS = {"stat", "lstat", "getsize", "getmtime"}
_LOOKUPS = {"get", "getenv", "__contains__", "expandvars", "setdefault"}
_GLOBS = {"glob", "rglob", "_iglob"}
_FSSPEC_THREAD = "fsspecIO"
_RUNNERS = os.path.join(PACKAGE, "udf", "")
_listeners: "WeakSet[AccessListener]" = WeakSet()
_early = _EarlyListener()


def listen_early() -> None:
    """Keep the accesses from now on for the next listener, such as those that an app makes while it is imported."""
    _add_hook()
    _listeners.add(_early)


def listen(listener: AccessListener) -> None:
    """Tell a listener of each access, until it is dropped or stops listening."""
    _add_hook()
    _listeners.discard(_early)
    for access in _early.accesses:
        listener.note_access(access, None)
    _early.accesses.clear()
    _listeners.add(listener)


def stop_listening(listener: AccessListener) -> None:
    _listeners.discard(listener)


class _Wrapping:
    """A block in which listeners also learn of looks at a file's status and at the environment. Blocks may overlap."""

    def __init__(self) -> None:
        self._open = 0
        """How many blocks are open."""

    def __enter__(self) -> None:
        self._open += 1
        if self._open == 1:
            self._unwrapped = os.stat, os.lstat, type(os.environ)
            os.stat = _wrapped(os.stat)
            os.lstat = _wrapped(os.lstat)
            os.environ.__class__ = _WatchedEnvironment

    def __exit__(self, *exception: object) -> None:
        self._open -= 1
        if not self._open:
            os.stat, os.lstat, os.environ.__class__ = self._unwrapped


wrapping = _Wrapping()


@cache
def _wrapped(function: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
    """Wrap `os.stat` or `os.lstat` in a function that tells the listeners when the user's code looks at a path."""

    @wraps(function)
    def watched(path: Any, **options: Any) -> os.stat_result:
        call = None if isinstance(path, int) else _call_site(sys._getframe(1))
        if call:
            called = call.through[-1] if call.through else "stat"
            if called in _EXISTENCE:
                _tell_listeners(Access("exists", os.fsdecode(path)), call)
            elif called in _STATUS:
                _tell_listeners(Access("status", os.fsdecode(path)), call)
        return function(path, **options)

    for supported in os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks:
        if function in supported:
            supported.add(watched)
    return watched


class _WatchedEnvironment(os._Environ):  # type: ignore[type-arg]
    """The class of `os.environ` while it is watched, which tells the listeners of each variable that is looked up.

    A copy of the whole environment is not watched, as it holds the launcher's variables, which always differ.
    """

    _copying_at: object = None
    """The code and the instruction that last asked for all keys."""

    def keys(self) -> Any:
        caller = sys._getframe(1)
        _WatchedEnvironment._copying_at = caller.f_code, caller.f_lasti  # `dict` looks each key up from there.
        return super().keys()

    def __getitem__(self, name: str) -> Any:
        frame = sys._getframe(1)
        call = _call_site(frame)
        if call and isinstance(name, str):
            is_lookup = not call.through or call.through[-1] in _LOOKUPS
            if is_lookup and self._copying_at != (frame.f_code, frame.f_lasti):
                _tell_listeners(Access("environment", name), call)
        return super().__getitem__(name)


@cache
def _add_hook() -> None:
    """Add the audit hook, just once for a process, because it cannot be removed."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    """The audit hook: tell the listeners of the accesses that an event stands for, if the user's code caused it."""
    if event not in _EVENTS or not _listeners:
        return
    call = _call_site(sys._getframe().f_back)
    if call is None:
        return
    for action, path in _EVENTS[event](*arguments):
        is_part_of_a_glob = action == "list" and not _GLOBS.isdisjoint(call.through)
        if isinstance(path, int) or is_part_of_a_glob:
            continue
        name = "." if path is None else os.fsdecode(path)
        _tell_listeners(Access(action, name), call)


def _accesses_of_open(path: Any, mode: str | None, flags: int) -> Iterator[tuple[Action, Any]]:
    if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        yield "read", path
    if flags & os.O_APPEND:
        yield "append", path
    elif flags & (os.O_WRONLY | os.O_RDWR):
        action: Action = "empty" if flags & (os.O_TRUNC | os.O_EXCL) else "write"
        yield action, path


def _escaped(folder: Any) -> str:
    return glob.escape(os.fsdecode(folder))


def _accesses_of_glob(pattern: Any, recursive: bool, root: Any, descriptor: int | None) -> list[tuple[Action, Any]]:
    return [("match", os.path.join(_escaped(root or ""), os.fsdecode(pattern)))]


_EVENTS: dict[str, Callable[..., Any]] = {
    "open": _accesses_of_open,
    "os.listdir": lambda path: [("list", path)],
    "os.scandir": lambda path: [("list", path)],
    "glob.glob/2": _accesses_of_glob,
    "pathlib.Path.glob": lambda folder, pattern: [("match", os.path.join(_escaped(folder), pattern))],
    "pathlib.Path.rglob": lambda folder, pattern: [("match", os.path.join(_escaped(folder), "**", pattern))],
    "os.mkdir": lambda path, *_: [("write", path)],
    "os.remove": lambda path, folder: [("empty", path)] if folder == -1 else [],  # Else it is part of a tree.
    "os.rename": lambda source, target, *_: [("empty", source), ("empty", target)],
    "shutil.rmtree": lambda path, *_: [("empty", path)],
}
"""For each audit event, a function from its arguments to the actions and the paths that it stands for."""


def _call_site(frame: FrameType | None) -> _CallSite | None:
    """Find the user's code that makes an access, by going up the stack from this frame.

    It gives None if mapred or the import system makes the access, as those are accounted for in other ways.
    """
    through: list[str] = []
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_RUNNERS):  # mapred calls a library's function for the user.
            break
        if file.startswith((PACKAGE, "<frozen importlib")):
            return None
        if not _is_library(file, frame.f_globals.get("__name__", "")):
            return _CallSite(frame, through)
        if frame.f_back is None and threading.current_thread().name == _FSSPEC_THREAD:
            return None  # A store's client looks for its keys, which may well change from run to run.
        through.append(frame.f_code.co_name)
        frame = frame.f_back
    return _CallSite(None, through)


def _is_library(file: str, module: str) -> bool:
    return file.startswith(("<frozen ", *installed_folders())) and module not in Signature.modules


def _tell_listeners(access: Access, call: _CallSite) -> None:
    for listener in list(_listeners):
        listener.note_access(access, call.caller)
