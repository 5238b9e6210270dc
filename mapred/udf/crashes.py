"""The records at which functions have killed their processes. The runs of one command under --retries share them."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from mapred.columns.column import Column, Ints
from mapred.comm.communicator import Communicator
from mapred.udf import call_ids


class CrashedRecords:
    """The file of crashes. It has a line of JSON for each: the function, and digests of the records of its call."""

    def __init__(self, comm: Communicator, path: Path) -> None:
        """Collective: read the crashes of earlier runs on one rank, and broadcast them."""
        self._path = path
        self._crashes: defaultdict[str, Counter[int]] = defaultdict(Counter)

        def read() -> str:
            return path.read_text("ascii") if path.exists() else ""

        text = comm.broadcast(read)
        whole_lines = text.split("\n")[:-1]
        for line in whole_lines:
            function, digests = json.loads(line)
            self._crashes[function].update(digests)

    def add(self, function: str, records: Column) -> None:
        """Tell later runs that this process dies in a call with these records."""
        digests = call_ids.of_records(records)[:, 0]
        line = json.dumps([function, sorted(set(digests.tolist()))])
        with open(self._path, "a", encoding="ascii") as file:
            file.write(f"{line}\n")

    def counts(self, function: str, records: Column) -> Ints | None:
        """Count how often each record has been in a call of this function that crashed. Give None if none has."""
        crashes = self._crashes.get(function)
        if not crashes:
            return None
        digests = call_ids.of_records(records)[:, 0]
        rows = np.flatnonzero(np.isin(digests, np.array(list(crashes), np.uint64)))
        if not len(rows):
            return None
        counts = np.zeros(len(records), np.int64)
        counts[rows] = [crashes[digest] for digest in digests[rows].tolist()]
        return counts
