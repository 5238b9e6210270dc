"""Two datasets of pairs under one key table: the cogroup step, and what a join builds on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mapred.balance.workload import Workload
from mapred.columns.column import Column, Struct, concat, offsets_of
from mapred.columns.group_ids import KeyTable, arranged
from mapred.columns.grouping import GroupedValues
from mapred.columns.nested import List
from mapred.errors import JobError, UsageError, brief
from mapred.execution.job import Job
from mapred.execution.pipeline import Pipeline
from mapred.execution.shuffle import Shuffle
from mapred.metrics.units import amount
from mapred.shuffle.reader import LargeKey, ShuffleReader, read_partitions
from mapred.storage.limits import room_under_peak
from mapred.storage.store import Store
from mapred.types.datatype import LONGEST_VALUE, DataType
from mapred.types.keys import KeyEncoder
from mapred.types.nested import ListType
from mapred.types.nulls import never_null, widest
from mapred.types.records import StructType, pair_of

_REMEDY = "a cogroup gives each key as one record, so reduce each side first, or use a join"
_COPIES = 2  # of a large key's values: as they are read back, and as one list


class WholeKeys(NamedTuple):
    """Both sides of some keys, which they number alike. A side may have no values for some of them."""

    left: GroupedValues
    right: GroupedValues


class KeyOnDisk(NamedTuple):
    """Both sides of one key that does not fit in memory."""

    left: LargeKey
    right: LargeKey


def cogroup(job: Job, left: Pipeline, right: Pipeline) -> Pipeline:
    """Collective: give each key of either side, with a list of its left values and a list of its right values."""
    (left_key, left_value), (right_key, right_value) = require_sides("cogroup", left, right)
    keys = KeyEncoder(widest(left_key, right_key))
    result = Store(job.memory)

    with job.step("cogroup", job.settings.balancer) as step:
        shuffle = Shuffle(job, step, keys, job.settings.balancer)
        writers = [shuffle.collect(left, left_value), shuffle.collect(right, right_value)]
        readers = shuffle.move(writers, Workload(), _REMEDY).readers
        del writers  # Their pairs have been sent.

        with step.phase("group"):
            for sides in cogrouped(readers):
                if isinstance(sides, KeyOnDisk):
                    result.append(_large_record(job, keys, (left_value, right_value), sides))
                else:
                    result.extend(Struct(keys.decode(sides.left.keys), Struct(_lists(sides.left), _lists(sides.right))))
                job.comm.poll()

    datatype = pair_of(keys.datatype, pair_of(ListType(list, left_value), ListType(list, right_value)))
    return Pipeline.of(datatype, result, "the cogroup gives")


def require_sides(operator: str, left: Pipeline, right: Pipeline) -> tuple[Sequence[DataType], Sequence[DataType]]:
    """Check that the pairs of two datasets can be matched by key, and give the key and value types of each."""
    for side, pipeline in ("left", left), ("right", right):
        if not (isinstance(pipeline.datatype, StructType) and pipeline.datatype.is_pair):
            raise UsageError(
                f"a {operator} takes pairs, which are plain tuples, but has {left.datatype.name} on its left and "
                f"{right.datatype.name} on its right; give the {side} side a key with key_by(f, K)"
            )

    left_key = left.datatype.children[0]
    right_key = right.datatype.children[0]
    if not never_null(left_key).compatible(never_null(right_key)):
        remedy = left_key.remedy_for(right_key, "convert one side's keys with map(f, U)")
        raise UsageError(
            f"a {operator} needs keys of one type, but has {left_key.name} on its left and {right_key.name} on its "
            f"right{remedy}"
        )
    return left.datatype.children, right.datatype.children


def cogrouped(readers: Sequence[ShuffleReader]) -> Iterator[WholeKeys | KeyOnDisk]:
    """Give all that has arrived of two sides, as many keys at a time as fit in memory."""
    for left, right in read_partitions(readers):
        if isinstance(left, LargeKey) and isinstance(right, LargeKey):
            yield KeyOnDisk(left, right)
        else:
            assert isinstance(left, GroupedValues) and isinstance(right, GroupedValues)
            if left.keys is right.keys:
                yield WholeKeys(left, right)
            else:
                yield _under_one_table(left, right)


def _under_one_table(left: GroupedValues, right: GroupedValues) -> WholeKeys:
    """Renumber the right side's keys, so that both sides have the same keys under the same group ids."""
    table = KeyTable(left.keys)
    table.reserve(max(len(left.keys), len(right.keys)))
    table.intern(left.keys)  # They are distinct, so they keep their ids.
    group_ids = table.intern(right.keys)
    keys = table.keys
    parts = [part._replace(ids=group_ids.take(part.ids)) for part in right.parts]
    return WholeKeys(GroupedValues(keys, left.parts), GroupedValues(keys, parts))


def _lists(side: GroupedValues) -> Column:
    """Give a list of values for each key."""
    offsets = offsets_of(side.sizes)
    return List.from_offsets(offsets, arranged(side.parts, offsets))


def _large_record(job: Job, keys: KeyEncoder, values: Sequence[DataType], sides: KeyOnDisk) -> Column:
    """Load the record of a key whose values are on disk, or fail if there is no room for it."""
    key = sides.left.key
    bytes_by_side = [sum(runs.values.nbytes for runs in side.pieces()) for side in sides]
    too_long = max(bytes_by_side) > LONGEST_VALUE
    needed = _COPIES * sum(bytes_by_side)
    if too_long or needed > max(job.memory.whole_key, room_under_peak(job.memory)):
        where = f"key {brief(keys.values(key)[0])}"
        limit = "a list may hold (1 GiB)" if too_long else "--memory allows"
        raise JobError(
            f"{where}: its {sum(side.size for side in sides):,} values need about {amount(needed, 'B')}, which is "
            f"more than {limit}; {_REMEDY}",
            where=where,
        )

    lists = []
    for value, side in zip(values, sides, strict=True):
        items = concat([value.empty(), *(runs.values for runs in side.pieces())])
        lists.append(List.from_offsets(np.array([0, side.size]), items))
    return Struct(keys.decode(key), Struct(*lists))
