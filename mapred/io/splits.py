"""Cutting files into splits, with no rank listing any but its own.

The files' bytes, laid end to end, are cut into equal splits. So a split is one range of a large file or several small
files, and any rank can work out which from the files' sizes. A rank opens only the files that it reads.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mapred.columns.column import offsets_of
from mapred.comm.communicator import Communicator
from mapred.io.reader import FileRange, Reader, input_error, naming
from mapred.kernels.csv import STATES
from mapred.metrics.log import log

_NO_RANGES = "its server sends no ranges, so one rank downloads all of it"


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


@dataclass
class _Survey:
    """What a rank has seen so far of its share."""

    chains: list[list[int]] = field(default_factory=lambda: [[state] for state in STATES])
    """For each quoting state at the start of the share, those at its splits' bounds."""
    is_quoted: bool = False
    declared_rows: dict[int, int] = field(default_factory=dict)
    """By the index of each file that says how many rows it has."""
    found_rows: Counter[int] = field(default_factory=Counter)
    """They are counted now because, while the job runs, no rank sees all of a file."""
    noticed_files: int = 0
    first_notice: bytes = b""
    uncut: tuple[int, bytes] | None = None

    def findings(self) -> _Findings:
        return _Findings(
            end_states=bytes(chain[-1] for chain in self.chains),
            is_quoted=self.is_quoted,
            rows=[(index, rows, self.found_rows[index]) for index, rows in self.declared_rows.items()],
            notices=(self.noticed_files, self.first_notice) if self.noticed_files else None,
            uncut=self.uncut,
        )


class Splits:
    """The file ranges of any split, and their readers."""

    def __init__(
        self,
        comm: Communicator,
        sizes: Sequence[int],
        new_reader: Callable[[int, int], Reader],
        most_readers: int,
        count: int,
        whole: Container[int] = (),
    ) -> None:
        """Collective. `new_reader` is given a file's index and its size, and inspects the file.

        No more than `most_readers` are kept. The files with an index in `whole` are opened for only one split.
        """
        self._comm = comm
        self._offsets = offsets_of(sizes)
        self._total = int(self._offsets[-1])
        self._new_reader = new_reader
        self._most_readers = most_readers
        self._readers: dict[int, Reader] = {}
        self.count = count
        self._whole = whole
        self._states = b""
        """The quoting state at the start of each split, unless all are 0."""
        survey = _Survey()
        own = comm.share_of(range(self.count))
        self._own_ranges = {split: self._surveyed_ranges(split, survey) for split in own}
        mine = survey.findings()
        is_news = mine.is_quoted or bool(mine.rows or mine.notices or mine.uncut)
        findings = [_Findings(*each) for each in comm.allgather(mine)] if comm.any(is_news) else []
        self._require_declared_rows(findings)
        if any(each.is_quoted for each in findings):
            state = 0
            for each in findings[: comm.rank]:
                state = each.end_states[STATES.index(state)]
            # Those of all splits, because a rank may steal any.
            self._states = b"".join(comm.allgather_bytes(bytes(survey.chains[STATES.index(state)][:-1])))
        if comm.rank == 0:
            _give_notices(findings)

    def __getitem__(self, split: int) -> list[tuple[int, FileRange]]:
        """A split's ranges, each with the index of its file."""
        if split in self._own_ranges:
            found = list(self._own_ranges[split])
        else:
            found = [(index, each) for index, ranges in self._ranges_by_file(split) for each in ranges]
        if self._states and found and found[0][1].start:  # The others start their files.
            found[0] = found[0][0], found[0][1]._replace(state=self._states[split])
        return found

    def reader(self, index: int) -> Reader:
        """The reader of the file with this index, which has inspected it."""
        if index not in self._readers:
            if len(self._readers) >= self._most_readers:
                self._readers.popitem()  # The latest goes, because each pass starts with the earliest again.
            self._readers[index] = self._new_reader(index, int(self._offsets[index + 1] - self._offsets[index]))
            self._comm.poll()
        return self._readers[index]

    def _start(self, split: int) -> int:
        return self._total * split // self.count

    def _ranges_by_file(self, split: int) -> Iterator[tuple[int, list[FileRange]]]:
        """The index of each file that has bytes in a split, with the ranges that those stand for."""
        start = self._start(split)
        stop = self._start(split + 1)
        first, last = self._offsets.searchsorted([start, stop - 1], "right").tolist()
        for index in range(first - 1, last) if start < stop else ():
            begin, end = self._offsets[index : index + 2].tolist()
            if index not in self._whole:
                yield index, self.reader(index).split(max(start, begin) - begin, min(stop, end) - begin)
            elif begin >= start:
                yield index, self.reader(index).split(0, end - begin)

    def _surveyed_ranges(self, split: int, survey: _Survey) -> list[tuple[int, FileRange]]:
        """The ranges of one of this rank's splits. All that other ranks must know of them goes into `survey`."""
        found = []
        ends: Sequence[int] = STATES
        for index, ranges in self._ranges_by_file(split):
            reader = self.reader(index)
            if reader.notice and self._offsets[index] >= self._start(split):
                survey.noticed_files += 1
                survey.first_notice = survey.first_notice or _message(reader, reader.notice)
            if reader.declared_rows is not None:
                survey.declared_rows[index] = reader.declared_rows
            for file_range in ranges:
                with naming(reader.path):
                    step = reader.transition(file_range)
                    if reader.declared_rows is not None:
                        survey.found_rows[index] += reader.count_rows(file_range)
                survey.is_quoted |= bool(step)
                ends = [step[STATES.index(state)] if step else 0 for state in ends]
                self._note_if_uncut(index, file_range, survey)
                found.append((index, file_range))
                self._comm.poll()
        for chain in survey.chains:
            chain.append(ends[STATES.index(chain[-1])])
        return found

    def _note_if_uncut(self, index: int, file_range: FileRange, survey: _Survey) -> None:
        """Keep a notice about the largest range that is far more than a rank's share."""
        reader = self.reader(index)
        largest = survey.uncut[0] if survey.uncut else 1.5 * self._total / self._comm.size
        size = reader.size if index in self._whole else file_range.size
        if reader.why_uncut and size > max(largest, reader.least_noticed):
            notice = f"{reader.why_uncut}, so other ranks are idle while one reads it"
            survey.uncut = size, _message(reader, _NO_RANGES if index in self._whole else notice)

    def _require_declared_rows(self, findings: list[_Findings]) -> None:
        found: Counter[tuple[int, int]] = Counter()
        for index, declared, rows in (item for each in findings for item in each.rows):
            found[index, declared] += rows
        for (index, declared), rows in found.items():
            if rows != declared:
                remedy = "get a whole copy, or correct its size line"
                raise input_error(self.reader(index).path, f"declares {declared:,} entries, but has {rows:,}; {remedy}")


def _message(reader: Reader, text: str) -> bytes:
    return f"{reader.path}: {text}".encode(errors="backslashreplace")


def _give_notices(findings: list[_Findings]) -> None:
    if notices := [each.notices for each in findings if each.notices]:
        others = sum(count for count, _ in notices) - 1
        log.warning("%s%s", notices[0][1].decode(), f" (and likewise in {others} more files)" if others else "")
    if uncut := [each.uncut for each in findings if each.uncut]:
        log.warning("%s", max(uncut)[1].decode())
