"""Learning which files the user's code opens, from Python's audit events."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

from mapred.checkpoint.user_modules import PACKAGE

_OPENING_FOR_OTHERS = ("pathlib", "tempfile", "gzip", "bz2", "lzma", "numpy.")
_listeners: list[Callable[[str, bool], None]] = []


@contextmanager
def listening(listener: Callable[[str, bool], None]) -> Iterator[None]:
    """Tell the listener of each path that is opened in this block, and whether that is for writing."""
    _add_hook()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@cache
def _add_hook() -> None:
    """Once for a process, because an audit hook cannot be removed."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _listeners or isinstance(arguments[0], int):
        return
    caller: FrameType | None = sys._getframe().f_back
    while caller and caller.f_globals.get("__name__", "").startswith(_OPENING_FOR_OTHERS):
        caller = caller.f_back
    # What mapred and the import system open is accounted for in other ways.
    if caller and not caller.f_code.co_filename.startswith((PACKAGE, "<frozen importlib")):
        for listener in set(_listeners):
            listener(os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
