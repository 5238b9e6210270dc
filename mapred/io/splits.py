"""Cutting files into splits, with no rank listing any but its own.

The files' bytes, laid end to end, are cut into equal splits. So a split is one range of a large file or several small
files, and any rank can work out which from the files' sizes. A rank opens only the files that it reads.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mapred.columns.column import offsets_of
from mapred.comm.communicator import Communicator
from mapred.io.reader import FileRange, Reader, input_error, log, naming
from mapred.io.source import SPLITS_PER_RANK
from mapred.kernels.csv import STATES

SPLIT_BYTES = 4 << 20
_WORTH_A_NOTICE = 1 << 20


class _Findings(NamedTuple):
    """What one rank has seen of its share, and others need to know."""

    end_states: bytes
    """The quoting state at the end of the share, for each at its start."""
    is_quoted: bool
    """Whether it has a cut in a file in which quotes may hold line ends."""
    rows: list[tuple[int, int, int]]
    """For each file that declares its number of rows: its index, that number, and the rows in this share."""
    notices: tuple[int, bytes] | None
    """How many files have a notice, and the first."""
    uncut: tuple[int, bytes] | None
    """The size of a range that is far more than a share, and a notice about it."""


class Splits:
    def __init__(self, comm: Communicator, sizes: Sequence[int], new_reader: Callable[[int, int], Reader]) -> None:
        """Collective. `new_reader` is given a file's index and its size."""
        self._comm, self._offsets, self._new_reader = comm, offsets_of(sizes), new_reader
        self._total = int(self._offsets[-1])
        self.per_rank = max(SPLITS_PER_RANK, -(-self._total // (comm.size * SPLIT_BYTES)))
        self._own = range(comm.rank * self.per_rank, (comm.rank + 1) * self.per_rank)
        self._readers: dict[int, Reader] = {}
        self._own_ranges = {split: list(self._ranges(split)) for split in self._own}
        self._states = b""
        """The quoting state at the start of each split, unless all are 0."""
        chains, is_quoted = self._chains()
        mine = _Findings(bytes(chain[-1] for chain in chains), is_quoted, self._rows(), self._notices(), self._uncut())
        is_news = is_quoted or bool(mine.rows or mine.notices or mine.uncut)
        findings = [_Findings(*each) for each in comm.allgather(mine)] if comm.any(is_news) else []
        self._require_declared_rows(findings)
        if any(each.is_quoted for each in findings):
            state = 0
            for each in findings[: comm.rank]:
                state = each.end_states[STATES.index(state)]
            # Those of all splits, because a rank may steal any.
            self._states = b"".join(comm.allgather_bytes(bytes(chains[STATES.index(state)][:-1])))
        if comm.rank == 0:
            _give_notices(findings)

    def __getitem__(self, split: int) -> list[tuple[Reader, FileRange]]:
        ranges = self._own_ranges[split] if split in self._own else self._ranges(split)
        found = [(self._readers[index], file_range) for index, file_range in ranges]
        if self._states and found and found[0][1].start:  # The others start their files.
            found[0] = found[0][0], found[0][1]._replace(state=self._states[split])
        return found

    def _start(self, split: int) -> int:
        return self._total * split // (self.per_rank * self._comm.size)

    def _ranges(self, split: int) -> Iterator[tuple[int, FileRange]]:
        """With the index of each one's file, whose reader is then ready."""
        start, stop = self._start(split), self._start(split + 1)
        first, last = self._offsets.searchsorted([start, stop - 1], "right").tolist()
        for index in range(first - 1, last) if start < stop else ():
            begin, end = self._offsets[index : index + 2].tolist()
            if index not in self._readers:
                self._readers[index] = reader = self._new_reader(index, end - begin)
                with naming(reader.path):
                    reader.inspect()
                self._comm.poll()
            for file_range in self._readers[index].split(max(start, begin) - begin, min(stop, end) - begin):
                yield index, file_range

    def _share(self) -> Iterator[tuple[int, FileRange]]:
        return (item for ranges in self._own_ranges.values() for item in ranges)

    def _chains(self) -> tuple[list[list[int]], bool]:
        """For each quoting state at the start of this rank's share, those at its splits' bounds. Also `is_quoted`."""
        chains, is_quoted = [[state] for state in STATES], False
        for ranges in self._own_ranges.values():
            ends: Sequence[int] = STATES
            for index, file_range in ranges:
                reader = self._readers[index]
                with naming(reader.path):
                    step = reader.transition(file_range)
                is_quoted |= bool(step)
                ends = [step[STATES.index(state)] if step else 0 for state in ends]
                self._comm.poll()
            for chain in chains:
                chain.append(ends[STATES.index(chain[-1])])
        return chains, is_quoted

    def _rows(self) -> list[tuple[int, int, int]]:
        """They are counted now because, while the job runs, no rank sees all of a file."""
        found: Counter[int] = Counter()
        for index, file_range in self._share():
            if (reader := self._readers[index]).declared_rows is not None:
                with naming(reader.path):
                    found[index] += reader.count_rows(file_range)
                self._comm.poll()
        declared = ((index, reader.declared_rows) for index, reader in self._readers.items())
        return [(index, rows, found[index]) for index, rows in declared if rows is not None]

    def _require_declared_rows(self, findings: list[_Findings]) -> None:
        found: Counter[tuple[int, int]] = Counter()
        for index, declared, rows in (item for each in findings for item in each.rows):
            found[index, declared] += rows
        for (index, declared), rows in found.items():
            if rows != declared:
                path, remedy = self._new_reader(index, 1).path, "get a whole copy, or correct its size line"
                raise input_error(path, f"declares {declared:,} entries, but has {rows:,}; {remedy}")

    def _notices(self) -> tuple[int, bytes] | None:
        """Of the files that start in this rank's share."""
        start = self._start(self._own.start)
        noticed = [each for index, each in self._readers.items() if each.notice and self._offsets[index] >= start]
        return (len(noticed), _message(noticed[0], noticed[0].notice)) if noticed else None

    def _uncut(self) -> tuple[int, bytes] | None:
        sizes = ((file_range.size, index) for index, file_range in self._share() if self._readers[index].why_uncut)
        size, index = max(sizes, default=(0, 0))
        if size <= max(1.5 * self._total / self._comm.size, _WORTH_A_NOTICE):
            return None
        reader = self._readers[index]
        return size, _message(reader, f"{reader.why_uncut}, so other ranks are idle while one reads it")


def _message(reader: Reader, text: str) -> bytes:
    return f"{reader.path}: {text}".encode(errors="backslashreplace")


def _give_notices(findings: list[_Findings]) -> None:
    if notices := [each.notices for each in findings if each.notices]:
        others = sum(count for count, _ in notices) - 1
        log.warning("%s%s", notices[0][1].decode(), f" (and likewise in {others} more files)" if others else "")
    if uncut := [each.uncut for each in findings if each.uncut]:
        log.warning("%s", max(uncut)[1].decode())
