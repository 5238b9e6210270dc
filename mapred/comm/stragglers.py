"""Which hosts rank 0 is waiting for. A rank that has waited long in an agreement tells it so, once."""

import time

import numpy as np

from mapred.comm.agreement import Agreement
from mapred.comm.hosts import Hosts
from mapred.comm.messages import Messages, Tag

_LONG_SECONDS = 2.0
_MESSAGE_SECONDS = 0.5  # Rank 0 gives the others so much longer.


class Stragglers:
    """The record of which ranks wait in an agreement, from which rank 0 can name the hosts that are late."""

    def __init__(self, agreement: Agreement, messages: Messages, hosts: Hosts) -> None:
        self._agreement = agreement
        self._messages = messages
        self._hosts = hosts
        is_root = agreement.rank == 0
        known_ranks = agreement.size if is_root else 1
        self._waits_in = np.full(known_ranks, -1)
        """The number of the last agreement that each rank has said it waits in. Other ranks know only their own."""
        watcher = self._receive if is_root else self._tell
        agreement.watchers.append(watcher)

    def _tell(self) -> None:
        """Tell rank 0, once for each agreement, that this rank has waited long in it."""
        count = self._agreement.count
        if self._waited() > _LONG_SECONDS and self._waits_in[0] != count:
            self._waits_in[0] = count
            self._messages.send(0, Tag.WAITING, count.to_bytes(8, "little"))

    def _receive(self) -> None:
        """On rank 0, note what the other ranks have told."""
        while self._messages.has_come(Tag.WAITING):
            message = self._messages.try_receive(Tag.WAITING)
            if message is None:
                break
            self._waits_in[message.sender] = int.from_bytes(message.data.tobytes(), "little")

    def _waited(self) -> float:
        """Give the seconds that this rank has waited in the present agreement, or 0."""
        since = self._agreement.waiting_since
        return 0.0 if since is None else time.monotonic() - since

    def names(self) -> str:
        """On rank 0, list the hosts with ranks that have not come to the agreement, if it has waited long for them."""
        late_ranks = 1 + np.flatnonzero(self._waits_in[1:] != self._agreement.count)
        if len(late_ranks) and self._waited() > _LONG_SECONDS + _MESSAGE_SECONDS:
            return self._hosts.names_of(late_ranks)
        return ""
