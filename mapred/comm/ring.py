"""Ending the job when a rank dies or a host falls silent, which neither MPI nor every launcher does.

Each rank keeps an idle TCP connection to the next. The kernel closes it when a process dies, and answers its keepalive
probes however busy the process is. A connection counts only once both ends have shown a random token that they got
through MPI. Ranks that cannot reach each other this way just go unwatched.
"""

import os
import socket
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from mapred.comm.channel import launcher_channel
from mapred.comm.hosts import Hosts
from mapred.comm.launchers import launched
from mapred.errors import JobError, printable
from mapred.kernels.process import Neighbours

HOST_TIMEOUT = 120.0
_TOKEN_BYTES = 16
_CONNECT_SECONDS = 60.0
_TOKEN_SECONDS = 2.0  # A stranger that says nothing holds the next caller up for so long.
_PROBES = 4
_LONGEST_INTERVAL = 32767  # seconds, which is the most that Linux takes
_NEXT, _PREVIOUS = range(2)
_DELAYS = 0.2, 0.7
"""How long the rank on each side of a lost one waits to speak. A launcher may end the job first, or the other rank."""
_LOOPBACK = b"127.0.0.1"


class Ring:
    """One rank's part. It listens from the start, and connects once it knows where the others listen."""

    def __init__(self, place: NDArray[Any]) -> None:
        """It adds its port and its tokens to this rank's place."""
        self._neighbours = Neighbours()
        self._sockets: list[socket.socket] = []
        self._timeout = HOST_TIMEOUT
        self._tokens = os.urandom(2 * _TOKEN_BYTES)
        """What a caller must say, and what it is answered."""
        self.leave = weakref.finalize(self, _leave, self._neighbours, self._sockets)
        """Tell the neighbours that this rank's end is no failure. Python's exit does that too."""
        _rings.add(self)
        self._listener = _listener()
        if self._listener:
            self._sockets.append(self._listener)
            place["port"] = self._listener.getsockname()[1]
            place["tokens"] = self._tokens

    def join(self, places: NDArray[Any], hosts: Hosts, rank: int) -> None:
        following = (rank + 1) % len(places)
        address = _LOOPBACK if hosts.is_here(following) else places["name"][following], int(places["port"][following])
        tokens = places["tokens"][following].tobytes()
        self._start(_NEXT, lambda: _connected(address, tokens), hosts, following)
        if listener := self._listener:
            own_tokens = self._tokens
            self._start(_PREVIOUS, lambda: _accepted(listener, own_tokens), hosts, (rank - 1) % len(places))

    def set_timeout(self, seconds: float) -> None:
        self._timeout = seconds
        for link in list(self._sockets):
            with suppress(OSError):  # It has been closed.
                _keep_alive(link, seconds)

    def _start(self, side: int, connect: Callable[[], socket.socket], hosts: Hosts, rank: int) -> None:
        host = printable(hosts.name_of(rank))
        if_dead = (
            f"mapred: rank {rank} on {host} has died, so the job ends; if it was killed, look for a lack of memory\n"
        )
        if_silent = f"mapred: the host {host} has been silent for longer than --host-timeout, so the job ends\n"
        last_word = launcher_channel().framed(JobError.status)
        texts = [text.encode() + last_word for text in (if_dead, if_silent)]
        ring = weakref.ref(self)  # The thread must not keep a ring alive whose job has been dropped.
        neighbours = self._neighbours
        sockets = self._sockets

        def watch() -> None:
            with suppress(OSError), connect() as link:
                link.settimeout(None)
                sockets.append(link)
                _keep_alive(link, getattr(ring(), "_timeout", HOST_TIMEOUT))
                neighbours.watch(side, link.fileno(), texts[0], texts[1], _DELAYS[side])

        threading.Thread(target=watch, name="mapred ring", daemon=True).start()


def _listener() -> socket.socket | None:
    launch = launched()
    with suppress(OSError):
        if launch and launch.size == launch.local_size:
            return socket.create_server((_LOOPBACK, 0))
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", 0))
    return None


def _connected(address: Any, tokens: bytes) -> socket.socket:
    link = socket.create_connection(address, _CONNECT_SECONDS)
    link.sendall(tokens[:_TOKEN_BYTES])
    if not _receives(link, tokens[_TOKEN_BYTES:]):
        raise ConnectionError
    return link


def _accepted(listener: socket.socket, tokens: bytes) -> socket.socket:
    deadline = time.monotonic() + _CONNECT_SECONDS
    with listener:
        while True:
            listener.settimeout(max(deadline - time.monotonic(), 1e-3))
            link, _ = listener.accept()
            link.settimeout(_TOKEN_SECONDS)
            if _receives(link, tokens[:_TOKEN_BYTES]):
                with suppress(OSError):  # The rank has died already, which watching it will show.
                    link.sendall(tokens[_TOKEN_BYTES:])
                return link


def _receives(link: socket.socket, token: bytes) -> bool:
    """Whether this token comes next. If not, the connection is closed."""
    with suppress(OSError):
        if link.recv(len(token)) == token:
            return True
    link.close()
    return False


def _keep_alive(link: socket.socket, seconds: float) -> None:
    """Have the kernel break the connection once the other host has not answered for about so long."""
    interval = min(max(1, round(seconds / (_PROBES + 1))), _LONGEST_INTERVAL)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name, value in ("TCP_KEEPIDLE", interval), ("TCP_KEEPINTVL", interval), ("TCP_KEEPCNT", _PROBES):
        if hasattr(socket, name):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _leave(neighbours: Neighbours, sockets: list[socket.socket]) -> None:
    neighbours.leave()
    for link in sockets:
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)  # Its thread wakes up, and closes it.


_rings: "weakref.WeakSet[Ring]" = weakref.WeakSet()


def leave_all() -> None:
    for ring in list(_rings):
        ring.leave()


def _disown() -> None:
    """A forked child shares its parent's connections, and would keep them open past the parent's death."""
    for ring in _rings:
        ring.leave.detach()
        for link in ring._sockets:
            link.close()


os.register_at_fork(after_in_child=_disown)
