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
_PROBES = 4  # keepalive probes that may go unanswered
_LONGEST_INTERVAL = 32767  # seconds, which is the most that Linux takes
_NEXT = 0  # This and the following number the two sides of a rank.
_PREVIOUS = 1
_DELAYS = 0.2, 0.7
"""How long the rank on each side of a lost one waits to speak. A launcher may end the job first, or the other rank."""
_LOOPBACK = b"127.0.0.1"


class Ring:
    """One rank's part of the ring. It listens from the start, and connects once it knows where the others listen."""

    def __init__(self, place: NDArray[Any]) -> None:
        """Start to listen, and add the port and the tokens to this rank's `place`."""
        self._neighbours = Neighbours()
        self._sockets: list[socket.socket] = []
        self._timeout = HOST_TIMEOUT
        self._tokens = os.urandom(2 * _TOKEN_BYTES)
        """The token that a caller must send, and then the one that it is answered with."""
        self.leave = weakref.finalize(self, _leave, self._neighbours, self._sockets)
        """Tell the neighbours that this rank's end is no failure. Python's exit does that too."""
        _rings.add(self)
        self._listener = _listener()
        if self._listener:
            self._sockets.append(self._listener)
            place["port"] = self._listener.getsockname()[1]
            place["tokens"] = self._tokens

    def join(self, places: NDArray[Any], hosts: Hosts, rank: int) -> None:
        """Start to watch both neighbours: connect to the next rank, and accept the previous one."""
        following = (rank + 1) % len(places)
        host = _LOOPBACK if hosts.is_here(following) else places["name"][following]
        address = (host, int(places["port"][following]))
        tokens = places["tokens"][following].tobytes()
        self._start(_NEXT, lambda: _connected(address, tokens), hosts, following)

        listener = self._listener
        if listener:
            previous = (rank - 1) % len(places)
            own_tokens = self._tokens
            self._start(_PREVIOUS, lambda: _accepted(listener, own_tokens), hosts, previous)

    def set_timeout(self, seconds: float) -> None:
        """Set for how long a neighbour's host may be silent, on present and later connections."""
        self._timeout = seconds
        for link in list(self._sockets):
            with suppress(OSError):  # It has been closed.
                _keep_alive(link, seconds)

    def _start(self, side: int, connect: Callable[[], socket.socket], hosts: Hosts, rank: int) -> None:
        """Start a thread that connects to the neighbour `rank` on this side, and then watches the connection."""
        host = printable(hosts.name_of(rank))
        if_dead = (
            f"mapred: rank {rank} on {host} has died, so the job ends; if it was killed, look for a lack of memory\n"
        )
        if_silent = f"mapred: the host {host} has been silent for longer than --host-timeout, so the job ends\n"
        last_word = launcher_channel().framed(JobError.status)
        dead_text = if_dead.encode() + last_word
        silent_text = if_silent.encode() + last_word

        ring = weakref.ref(self)  # The thread must not keep a ring alive whose job has been dropped.
        neighbours = self._neighbours
        sockets = self._sockets

        def watch() -> None:
            with suppress(OSError), connect() as link:
                link.settimeout(None)
                sockets.append(link)
                _keep_alive(link, getattr(ring(), "_timeout", HOST_TIMEOUT))
                neighbours.watch(side, link.fileno(), dead_text, silent_text, _DELAYS[side])

        threading.Thread(target=watch, name="mapred ring", daemon=True).start()


def _listener() -> socket.socket | None:
    """Listen on a free port, on the loopback alone if all ranks are on this node. Give None if that fails."""
    launch = launched()
    with suppress(OSError):
        if launch and launch.size == launch.local_size:
            return socket.create_server((_LOOPBACK, 0))
        if socket.has_dualstack_ipv6():
            return socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("", 0))
    return None


def _connected(address: Any, tokens: bytes) -> socket.socket:
    """Connect to the next rank, and exchange its tokens with it. Raise an OSError if that fails."""
    link = socket.create_connection(address, _CONNECT_SECONDS)
    link.sendall(tokens[:_TOKEN_BYTES])
    if not _receives(link, tokens[_TOKEN_BYTES:]):
        raise ConnectionError
    return link


def _accepted(listener: socket.socket, tokens: bytes) -> socket.socket:
    """Accept connections until one sends the first of the tokens, and answer that one with the second."""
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
    """Tell whether this token comes next on a connection. If it does not, close the connection."""
    with suppress(OSError):
        if link.recv(len(token)) == token:
            return True
    link.close()
    return False


def _keep_alive(link: socket.socket, seconds: float) -> None:
    """Have the kernel break the connection once the other host has not answered for about so long."""
    interval = min(max(1, round(seconds / (_PROBES + 1))), _LONGEST_INTERVAL)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    options = {"TCP_KEEPIDLE": interval, "TCP_KEEPINTVL": interval, "TCP_KEEPCNT": _PROBES}
    for name, value in options.items():
        if hasattr(socket, name):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _leave(neighbours: Neighbours, sockets: list[socket.socket]) -> None:
    """Say goodbye to the neighbours, and shut the connections down."""
    neighbours.leave()
    for link in sockets:
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)  # Its thread wakes up, and closes it.


_rings: "weakref.WeakSet[Ring]" = weakref.WeakSet()


def leave_all() -> None:
    """Leave every ring of this process, so that its end is not taken for a death."""
    for ring in list(_rings):
        ring.leave()


def _disown() -> None:
    """Close a forked child's copies of its parent's connections, which would keep them open past the parent's death."""
    for ring in _rings:
        ring.leave.detach()
        for link in ring._sockets:
            link.close()


os.register_at_fork(after_in_child=_disown)
