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
_BEAT = 1.0  # The seconds between two touches of the lock file.
_LEASE = 15.0  # The seconds without a touch after which the holder counts as dead.
_GRACE = 1.0  # How long a job that was just killed may take to die.


class Lock:
    """The lock on a checkpoint folder. Making one takes the lock, or raises UsageError if a live job has it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder.absolute() / NAME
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

        self._descriptor = descriptor
        stop = threading.Event()
        threading.Thread(target=_heartbeat, args=(self._path, stop), name="mapred checkpoint lock", daemon=True).start()
        self._finalizer = weakref.finalize(self, _release, self._path, self._name, descriptor, stop)
        _held.add(self)

    def _acquire(self, descriptor: int) -> None:
        locked = self._flock(descriptor)
        holder = _read_holder(self._path)
        if holder and self._is_alive(holder, locked):
            raise self._in_use()
        os.ftruncate(descriptor, 0)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(self._name.encode())
            sync_file(file)

    def _flock(self, descriptor: int) -> bool:
        """Take the `flock`, or give False if the file system has none. It raises if another job keeps holding it."""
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
        """Whether the job that the lock file names still runs. `locked` says that this job has got the `flock`."""
        pid, *place = holder.split()[:3] or [""]
        own_place = self._name.split()[1:3]  # The host and its space of process ids.
        on_this_node = place == own_place and pid.isdigit()
        if on_this_node and (locked or not _is_running(int(pid))):
            return False

        first = _modified_at(self._path)
        deadline = time.monotonic() + _LEASE
        while time.monotonic() < deadline and _read_holder(self._path):
            if _modified_at(self._path) != first:
                return bool(_read_holder(self._path))
            time.sleep(_BEAT / 4)
        return False

    def require_held(self) -> None:
        """Raise UsageError if another job has taken the lock over."""
        if self._descriptor is not None and _read_holder(self._path) != self._name:
            raise self._in_use()

    def release(self) -> None:
        if self._descriptor is not None:
            self._finalizer()

    def _in_use(self) -> UsageError:
        holder = _read_holder(self._path).split()
        who = f" (process {holder[0]} on {holder[1]})" if len(holder) > 1 else ""
        return UsageError(
            f"the checkpoint in {self._folder} is in use by another job{who}; wait for it, or name another folder"
        )


_held: "weakref.WeakSet[Lock]" = weakref.WeakSet()


def _disown() -> None:
    """Close the locks in a forked child, which shares its parent's flock and would keep it past the parent's death."""
    for lock in _held:
        if lock._descriptor is not None and lock._finalizer.detach():
            os.close(lock._descriptor)


os.register_at_fork(after_in_child=_disown)


def _process_space() -> str:
    """Identify the namespace of process ids, which tells apart containers that share a host name."""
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


def _read_holder(path: Path) -> str:
    """The name in the lock file, which is empty if no job holds the lock."""
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""


def _modified_at(path: Path) -> int:
    with open(path, "rb") as file:  # NFS asks its server when a file is opened, and else answers from its cache.
        return os.fstat(file.fileno()).st_mtime_ns


def _heartbeat(path: Path, stop: threading.Event) -> None:
    """Touch the lock file again and again, until `stop` is set."""
    while not stop.wait(_BEAT):
        with suppress(OSError):
            os.utime(path)


def _release(path: Path, name: str, descriptor: int, stop: threading.Event) -> None:
    stop.set()
    with suppress(OSError):
        if _read_holder(path) == name:
            os.ftruncate(descriptor, 0)
    os.close(descriptor)
