"""Gathering a value from every rank as JSON, which, unlike msgpack, takes the lone surrogates in a file's name."""

import json
from typing import Any

from mapred.comm.communicator import Communicator


def allgather_json(comm: Communicator, value: Any) -> list[Any]:
    """Collective: give every rank's value."""
    return list(map(json.loads, comm.allgather_bytes(json.dumps(value).encode())))


def allgather_unless_equal(comm: Communicator, value: Any) -> list[Any]:
    """Collective: give every rank's value or, at the cost of one agreement, just the one that they all have."""
    data = json.dumps(value).encode()
    are_equal = comm.isame(data)
    if are_equal():
        return [json.loads(data)]
    return list(map(json.loads, comm.allgather_bytes(data)))
