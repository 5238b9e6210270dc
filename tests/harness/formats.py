"""Reading files in this process, as one rank and without MPI."""

from unittest import mock

import pytest

from mapred.errors import JobError
from mapred.io import files
from mapred.io.options import ReadOptions
from mapred.io.paths import find_files
from mapred.types.annotations import datatype_for


class Alone:
    """A communicator of one rank that does not start MPI."""

    rank, size = 0, 1

    def allgather(self, value):
        return [value]

    def parallel_map(self, work, items):
        return list(map(work, items))

    def stream_to_root(self, messages):
        return iter(messages)

    def broadcast(self, compute):
        return compute()

    def poll(self):
        pass

    agree = poll


def read(paths, record, *, split=None, **options):
    """The records, read in splits of `split` bytes, or else each file in one."""
    datatype, names = datatype_for(record), find_files(paths if isinstance(paths, list) else [paths])
    source = files.open_source(names, datatype, ReadOptions(**options))
    with mock.patch.multiple(files, SPLIT_BYTES=split or 1 << 40, SPLITS_PER_RANK=1):
        sizes = source.prepare(Alone())
    return [item for split in range(len(sizes)) for column, _ in source.read(split) for item in datatype.decode(column)]


def refusal(paths, record, **options):
    with pytest.raises(JobError) as caught:
        read(paths, record, **options)
    return str(caught.value)
