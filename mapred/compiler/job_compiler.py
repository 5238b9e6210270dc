"""What the functions of one job share: whether compiling is allowed, LLVM, the runtime and the stats."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mapred.errors import UsageError
from mapred.metrics.functions import FunctionStats
from mapred.metrics.progress import Progress
from mapred.storage.memory import Memory

if TYPE_CHECKING:
    from mapred.compiler.jit import MachineCode
    from mapred.kernels.runtime import Runtime

MODES = ("auto", "always", "never")
_LLVM_BYTES = 72 << 20  # Most of it is pages of the library's file.


def require_mode(mode: str) -> str:
    """Give back a value of --compile, or raise UsageError if it is none of the MODES."""
    if mode not in MODES:
        raise UsageError(f"{mode!r} is not a way to compile; give --compile or MAPRED_COMPILE {', '.join(MODES)}")
    return mode


class Compiler:
    """What the functions of one job share on one rank."""

    def __init__(self, mode: str, memory: Memory, progress: Progress, poll: Callable[[], None]) -> None:
        self.mode = mode
        self.memory = memory
        self.progress = progress
        self._poll = poll
        self.functions: dict[tuple[str, str], FunctionStats] = {}
        """The stats of each function, by its name and its place."""
        self.unlisted: dict[tuple[str, str], FunctionStats] = {}
        """The stats of the functions that are not reported, such as fused stages."""
        self.calls = 0
        """How many methods of the API have started. Between two, the driver may change what a function reads."""
        self.impure_runs = 0
        """How often user code that may have side effects has run. That too may change what a function reads."""
        self.pending_seconds = 0.0
        """The time spent looking for such changes since a function last ran that may have made them."""
        self.loaded = False
        """Whether LLVM is loaded."""
        self.seconds = 0.0
        """What compiling has taken so far."""
        self.compiling: Callable[[], AbstractContextManager[None]] = nullcontext
        """A function that gives the context manager to enter around each attempt to compile."""
        self._charge = max(0, _LLVM_BYTES - memory.budget // 8)
        """What LLVM takes from the share for stored data. The shares leave 1/8 of a budget under the promised peak."""

    @cached_property
    def runtime(self) -> Runtime:
        from mapred.kernels.runtime import Runtime

        return Runtime(self.memory.objects, self._poll)

    def note_impure_code(self) -> None:
        """Say that user code has run which is not known to be free of side effects."""
        self.impure_runs += 1

    def objection(self) -> str | None:
        """Give the reason why the user wants every function in the interpreter, if there is one."""
        if self.mode == "never":
            return "--compile is never"
        if self.mode == "auto" and is_traced():
            return "a debugger or a coverage tracer is running"
        return None

    def obstacle(self) -> str | None:
        """Give the reason why nothing may be compiled now, if there is one."""
        objection = self.objection()
        if objection:
            return objection
        if not self.loaded and self._charge > max(0, self.memory.free):
            return "--memory leaves no room for the compiler"
        if not _memory_may_be_executable():
            return "this system does not let a process make machine code"
        return None

    def machine_code(self, text: str) -> MachineCode:
        """Compile LLVM's text. The first call loads LLVM, and charges it to the memory budget."""
        from mapred.compiler import jit

        if not self.loaded:
            self.loaded = True
            self.memory.free -= self._charge
        return jit.machine_code(text)


def _memory_may_be_executable() -> bool:
    """Tell whether this process may make memory executable.

    SELinux's deny_execmem and systemd's MemoryDenyWriteExecute forbid it. LLVM would not report that, but crash.
    """
    try:
        mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC).close()
    except PermissionError:
        return False
    return True


def is_traced() -> bool:
    """Tell whether a debugger or a coverage tracer is running."""
    monitoring: Any = getattr(sys, "monitoring", None)  # from Python 3.12
    tools = (monitoring.DEBUGGER_ID, monitoring.COVERAGE_ID) if monitoring else ()
    return sys.gettrace() is not None or any(monitoring.get_tool(tool) for tool in tools)
