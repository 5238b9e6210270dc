"""Reading files in this process, as one rank and without MPI."""

from unittest import mock

import pytest

from mapred.errors import JobError
from mapred.io import files as inputs
from mapred.io.files import ReadOptions, find_files, open_source
from mapred.types.annotations import codec_for


class Alone:
    """A team of one rank that does not start MPI."""

    rank, size = 0, 1

    def allgather(self, value):
        return [value]

    def funnel(self, messages):
        return iter(messages)

    def from_root(self, compute):
        return compute()

    def tick(self):
        pass

    agree = tick


def read(paths, record, *, split=None, **options):
    """The records, read in splits of `split` bytes, or else each file in one."""
    source = open_source(
        find_files(paths if isinstance(paths, list) else [paths]), codec_for(record), ReadOptions(**options)
    )
    with mock.patch.multiple(inputs, SPLIT_BYTES=split or 1 << 40, _SPLITS_PER_RANK=1):
        sizes = source.prepare(Alone())
    return [item for index in range(len(sizes)) for batch in source.read(index) for item in batch]


def refusal(paths, record, **options):
    with pytest.raises(JobError) as caught:
        read(paths, record, **options)
    return str(caught.value)
