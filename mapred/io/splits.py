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
_UNCUT_SHARES = 1.5  # A range that cannot be cut gets a warning if it is larger than so many ranks' shares.


class _DeclaredRows(NamedTuple):
    """The rows that one rank has counted in a file that declares how many it has."""

    file_index: int
    declared: int
    found: int


class _UncutRange(NamedTuple):
    """A range that is far more than a rank's share, and the warning about it."""

    size: int
    notice: bytes


class _Findings(NamedTuple):
    """What one rank has seen of its share, and others need to know. msgpack carries it, so its tuples are plain."""

    end_states: bytes
    """The quoting state at the end of the share, for each at its start."""
    is_quoted: bool
    """Whether the share has a cut in a file in which quotes may hold line ends."""
    rows: Sequence[tuple[int, int, int]]
    """The fields of a `_DeclaredRows` for each file that declares its number of rows."""
    notices: tuple[int, bytes] | None
    """How many files have a notice, and the first notice."""
    uncut: tuple[int, bytes] | None
    """The fields of the largest `_UncutRange`, if there is one."""


@dataclass
class _Survey:
    """What a rank has seen so far of its share."""

    chains: list[list[int]] = field(default_factory=lambda: [[state] for state in STATES])
    """For each quoting state that the share may start in, the states at the bounds of its splits."""
    is_quoted: bool = False
    declared_rows: dict[int, int] = field(default_factory=dict)
    """The number of rows that a file says it has, by the file's index."""
    found_rows: Counter[int] = field(default_factory=Counter)
    """The rows of those files in this share. They are counted now, because no rank sees all of a file in a pass."""
    noticed_files: int = 0
    first_notice: bytes = b""
    uncut: _UncutRange | None = None

    def findings(self) -> _Findings:
        notices = (self.noticed_files, self.first_notice) if self.noticed_files else None
        return _Findings(
            end_states=bytes(chain[-1] for chain in self.chains),
            is_quoted=self.is_quoted,
            rows=[_DeclaredRows(index, rows, self.found_rows[index]) for index, rows in self.declared_rows.items()],
            notices=notices,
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
        """Collective: cut files of these sizes into `count` splits, and survey those of this rank.

        `new_reader` is given a file's index and its size, and inspects the file. No more than `most_readers` readers
        are kept. The files with an index in `whole` are opened for only one split.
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
        own_splits = comm.share_of(range(self.count))
        self._own_ranges = {split: self._surveyed_ranges(split, survey) for split in own_splits}

        findings = _shared_findings(comm, survey.findings())
        self._require_declared_rows(findings)
        if any(each.is_quoted for each in findings):
            self._states = _start_states(comm, survey, findings)
        if comm.rank == 0:
            _give_notices(findings)

    def __getitem__(self, split: int) -> list[tuple[int, FileRange]]:
        """A split's ranges, each with the index of its file."""
        if split in self._own_ranges:
            found = list(self._own_ranges[split])
        else:
            found = [(index, each) for index, ranges in self._ranges_by_file(split) for each in ranges]
        if self._states and found:
            index, first_range = found[0]
            if first_range.start:  # Only the first range can start inside its file.
                found[0] = index, first_range._replace(state=self._states[split])
        return found

    def reader(self, index: int) -> Reader:
        """The reader of the file with this index, which has inspected it."""
        if index not in self._readers:
            if len(self._readers) >= self._most_readers:
                self._readers.popitem()  # The latest goes, because each pass starts with the earliest again.
            size = int(self._offsets[index + 1] - self._offsets[index])
            self._readers[index] = self._new_reader(index, size)
            self._comm.poll()
        return self._readers[index]

    def _start(self, split: int) -> int:
        """Give the offset at which a split starts, in the bytes of all files laid end to end."""
        return self._total * split // self.count

    def _ranges_by_file(self, split: int) -> Iterator[tuple[int, list[FileRange]]]:
        """The index of each file that has bytes in a split, with the ranges that those stand for."""
        start = self._start(split)
        stop = self._start(split + 1)
        if start >= stop:
            return
        first_file, last_file = (self._offsets.searchsorted([start, stop - 1], "right") - 1).tolist()
        for index in range(first_file, last_file + 1):
            file_start, file_stop = self._offsets[index : index + 2].tolist()
            if index not in self._whole:
                start_in_file = max(start, file_start) - file_start
                stop_in_file = min(stop, file_stop) - file_start
                yield index, self.reader(index).split(start_in_file, stop_in_file)
            elif file_start >= start:
                yield index, self.reader(index).split(0, file_stop - file_start)

    def _surveyed_ranges(self, split: int, survey: _Survey) -> list[tuple[int, FileRange]]:
        """The ranges of one of this rank's splits. All that other ranks must know of them goes into `survey`."""
        found = []
        ends: Sequence[int] = STATES  # The quoting state so far, for each state that the split may start in.
        for index, ranges in self._ranges_by_file(split):
            reader = self.reader(index)
            if reader.notice and self._offsets[index] >= self._start(split):
                survey.noticed_files += 1
                survey.first_notice = survey.first_notice or _message(reader, reader.notice)
            if reader.declared_rows is not None:
                survey.declared_rows[index] = reader.declared_rows
            for file_range in ranges:
                with naming(reader.path):
                    transition = reader.transition(file_range)
                    if reader.declared_rows is not None:
                        survey.found_rows[index] += reader.count_rows(file_range)
                if transition:
                    survey.is_quoted = True
                    ends = [transition[STATES.index(state)] for state in ends]
                else:
                    ends = [0] * len(ends)
                self._note_if_uncut(index, file_range, survey)
                found.append((index, file_range))
                self._comm.poll()

        for chain in survey.chains:
            chain.append(ends[STATES.index(chain[-1])])
        return found

    def _note_if_uncut(self, index: int, file_range: FileRange, survey: _Survey) -> None:
        """Keep a notice about the largest range that is far more than a rank's share."""
        reader = self.reader(index)
        largest = survey.uncut.size if survey.uncut else _UNCUT_SHARES * self._total / self._comm.size
        if index in self._whole:
            size = reader.size
            notice = _NO_RANGES
        else:
            size = file_range.size
            notice = f"{reader.why_uncut}, so other ranks are idle while one reads it"
        if reader.why_uncut and size > max(largest, reader.least_noticed):
            survey.uncut = _UncutRange(size, _message(reader, notice))

    def _require_declared_rows(self, findings: list[_Findings]) -> None:
        """Refuse a file in which all ranks together have found another number of rows than it declares."""
        found: Counter[tuple[int, int]] = Counter()
        for each in findings:
            for index, declared, rows in each.rows:
                found[index, declared] += rows
        for (index, declared), rows in found.items():
            if rows != declared:
                remedy = "get a whole copy, or correct its size line"
                raise input_error(self.reader(index).path, f"declares {declared:,} entries, but has {rows:,}; {remedy}")


def _shared_findings(comm: Communicator, mine: _Findings) -> list[_Findings]:
    """Collective: give the findings of every rank, or none if no rank has found anything of note."""
    is_news = mine.is_quoted or bool(mine.rows or mine.notices or mine.uncut)
    if not comm.any(is_news):
        return []
    return [_Findings(*each) for each in comm.allgather(mine)]


def _start_states(comm: Communicator, survey: _Survey, findings: list[_Findings]) -> bytes:
    """Collective: give the quoting state at the start of every split. A rank needs them all, as it may steal any."""
    state = 0
    for earlier in findings[: comm.rank]:
        state = earlier.end_states[STATES.index(state)]
    chain = survey.chains[STATES.index(state)]
    return b"".join(comm.allgather_bytes(bytes(chain[:-1])))


def _message(reader: Reader, text: str) -> bytes:
    return f"{reader.path}: {text}".encode(errors="backslashreplace")


def _give_notices(findings: list[_Findings]) -> None:
    """Log the first notice about how a file is read, and the one about the largest range that cannot be cut."""
    notices = [each.notices for each in findings if each.notices]
    if notices:
        _, first_notice = notices[0]
        others = sum(count for count, _ in notices) - 1
        likewise = f" (and likewise in {others} more files)" if others else ""
        log.warning("%s%s", first_notice.decode(), likewise)

    uncut = [each.uncut for each in findings if each.uncut]
    if uncut:
        _, notice = max(uncut)
        log.warning("%s", notice.decode())
