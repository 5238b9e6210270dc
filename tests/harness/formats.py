"""Reading files in this process, as one rank and without MPI."""

from contextlib import nullcontext
from unittest import mock

import pytest

from mapred.comm.communicator import Communicator
from mapred.errors import JobError
from mapred.io import files
from mapred.io.options import ReadOptions
from mapred.io.output.write import check_target, write
from mapred.io.own_files import OwnFiles
from mapred.io.targets import Target
from mapred.storage.memory import Memory
from mapred.types.annotations import datatype_for


class Alone:
    """A communicator of one rank that does not start MPI."""

    rank, size = 0, 1

    def allgather(self, value):
        return [value]

    allgather_bytes = allgather

    def allreduce(self, value):
        return value

    any = gather_bytes = allreduce

    def call(self, name):
        return nullcontext()

    share_of = Communicator.share_of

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
    datatype = datatype_for(record)
    names = list(map(str, paths if isinstance(paths, list) else [paths]))
    source = files.open_source(OwnFiles().inputs(names), datatype, ReadOptions(**options), Memory(1 << 26), names)
    with mock.patch.multiple(files, SPLIT_BYTES=split or 1 << 40, SPLITS_PER_RANK=1):
        count = source.prepare(Alone())
    return [item for split in range(count) for column, _ in source.read(split) for item in datatype.decode(column)]


def save(path, record, rows, partition_by=(), memory=1 << 24, **options):
    datatype, target = datatype_for(record), Target(path, tuple(partition_by), **options)
    check_target(target)
    write(Alone(), Memory(memory), datatype, [datatype.encode(rows[:1]), datatype.encode(rows[1:])], target)
    return path


def refusal(paths, record, **options):
    with pytest.raises(JobError) as caught:
        read(paths, record, **options)
    return str(caught.value)
