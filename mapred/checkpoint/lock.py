"""The lock that keeps a second job out of a checkpoint folder, and that a dead job does not hold.

`flock` ends with its process, but some cluster file systems lack it or keep it within one node. So the holder also
writes its name into the lock file and touches the file every second. A job that finds the name of another node
watches the file, and takes over once it has stood still for a while. A holder that was only stalled then finds
another name there before it next writes.
"""

import errno
import fcntl
import gc
import os
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

from mapred.checkpoint.private_files import open_private
from mapred.errors import UsageError
from mapred.io.atomic import sync_file

NAME = ".mapred-checkpoint.lock"
_BEAT, _LEASE = 1.0, 15.0  # seconds
_GRACE = 1.0  # How long a job that was just killed may take to die.


class Lock:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder.absolute() / NAME
        self._name = f"{os.getpid()} {os.uname().nodename} {_process_space()} {os.urandom(8).hex()}"
        self._descriptor: int | None = None
        try:
            descriptor = open_private(self._path, os.O_RDWR | os.O_CREAT)
        except OSError:
            if os.access(folder, os.W_OK):
                raise
            return  # A job that cannot write here disturbs no other.
        try:
            self._acquire(descriptor)
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptor, stop = descriptor, threading.Event()
        threading.Thread(target=_beat, args=(self._path, stop), name="mapred checkpoint lock", daemon=True).start()
        self._finalizer = weakref.finalize(self, _release, self._path, self._name, descriptor, stop)
        _held.add(self)

    def _acquire(self, descriptor: int) -> None:
        locked = self._flock(descriptor)
        if (holder := _holder(self._path)) and self._is_alive(holder, locked):
            raise self._in_use()
        os.ftruncate(descriptor, 0)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(self._name.encode())
            sync_file(file)

    def _flock(self, descriptor: int) -> bool:
        """Take the lock, or say that the file system has none."""
        deadline = time.monotonic() + _GRACE
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EACCES):
                    return False
            if time.monotonic() > deadline:
                raise self._in_use()
            gc.collect()  # The holder may be a Context that this program dropped without closing.
            time.sleep(_GRACE / 10)

    def _is_alive(self, holder: str, locked: bool) -> bool:
        pid, *place = holder.split()[:3] or [""]
        on_this_node = place == self._name.split()[1:3] and pid.isdigit()
        if on_this_node and (locked or not _is_running(int(pid))):
            return False
        first, deadline = _touched(self._path), time.monotonic() + _LEASE
        while time.monotonic() < deadline and _holder(self._path):
            if _touched(self._path) != first:
                return bool(_holder(self._path))
            time.sleep(_BEAT / 4)
        return False

    def require_held(self) -> None:
        if self._descriptor is not None and _holder(self._path) != self._name:
            raise self._in_use()

    def release(self) -> None:
        if self._descriptor is not None:
            self._finalizer()

    def _in_use(self) -> UsageError:
        holder = _holder(self._path).split()
        who = f" (process {holder[0]} on {holder[1]})" if len(holder) > 1 else ""
        return UsageError(
            f"the checkpoint in {self._folder} is in use by another job{who}; wait for it, or name another folder"
        )


_held: "weakref.WeakSet[Lock]" = weakref.WeakSet()


def _disown() -> None:
    """A forked child shares its parent's flock, and would keep it past the parent's death."""
    for lock in _held:
        if lock._descriptor is not None and lock._finalizer.detach():
            os.close(lock._descriptor)


os.register_at_fork(after_in_child=_disown)


def _process_space() -> str:
    """What tells apart containers that share a host name but not their process ids."""
    try:
        return str(os.stat("/proc/self/ns/pid").st_ino)
    except OSError:
        return "-"


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return True


def _holder(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""


def _touched(path: Path) -> int:
    with open(path, "rb") as file:  # NFS asks its server when a file is opened, and else answers from its cache.
        return os.fstat(file.fileno()).st_mtime_ns


def _beat(path: Path, stop: threading.Event) -> None:
    while not stop.wait(_BEAT):
        with suppress(OSError):
            os.utime(path)


def _release(path: Path, name: str, descriptor: int, stop: threading.Event) -> None:
    stop.set()
    with suppress(OSError):
        if _holder(path) == name:
            os.ftruncate(descriptor, 0)
    os.close(descriptor)
