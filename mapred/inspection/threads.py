"""Inspecting from a background thread."""

import threading
import warnings
from contextlib import AbstractContextManager, nullcontext


def hide_warnings_in_main_thread() -> AbstractContextManager[object]:
    """A block that hides warnings in the main thread. In others it does nothing, as threads share the filters."""
    if threading.current_thread() is threading.main_thread():
        return warnings.catch_warnings(action="ignore")
    return nullcontext()
