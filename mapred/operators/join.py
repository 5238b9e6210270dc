"""The join step. Unique keys on the right make it a lookup; otherwise both sides are shuffled."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mapred.balance.workload import Floats, Sizes, Workload
from mapred.columns.column import BATCH_BYTES, Column, Struct, concat, offsets_of
from mapred.columns.group_ids import KeyTable
from mapred.columns.grouping import GroupedValues, Runs
from mapred.errors import BadValue, UsageError
from mapred.execution.job import Job
from mapred.execution.pipeline import Branch, LocalInput, Pipeline
from mapred.execution.shuffle import Shuffle
from mapred.operators.lookup_join import look_up
from mapred.shuffle.reader import LargeKey, read_partitions
from mapred.storage.store import StoredRuns
from mapred.types.datatype import DataType
from mapred.types.keys import KeyEncoder
from mapred.types.nested import OptionalType
from mapred.types.records import StructType, pair_of


def join(job: Job, left: Pipeline, right: Pipeline, how: str, default: Any) -> Pipeline:
    """Collective: pairs of a key and (a left value, a right value). In a left join, `default` stands for no match."""
    (key, left_value), right_value = _require_pairs(left, right, how, default), right.datatype.children[1]
    if how == "left" and default is None and not isinstance(right_value, OptionalType):
        right_value = OptionalType(right_value)
    try:
        filler = right_value.encode([default] if how == "left" else [])
    except BadValue as error:
        raise UsageError(f"the default of a join must fit the right side's values: {error}") from None
    with job.step("join", job.settings.balancer) as step:
        shuffle = Shuffle(job, step, KeyEncoder(key), job.settings.balancer)
        rights = shuffle.collect(right, right_value)
        product: Any = look_up(shuffle, left, rights, filler)
        if product is None:
            # A left join cuts only its left side, as a piece must see every match to know that there is none.
            work = Workload(_cost, cuttable=(0,) if how == "left" else (0, 1), name="join")
            remedy = "the balancers auto and steal split keys, but a left join only along its left side"
            readers = shuffle.move([shuffle.collect(left, left_value), rights], work, remedy).readers
            del rights
            product = _Product(job, shuffle.keys, filler)
            with step.phase("group"):
                for sides in read_partitions(readers):
                    product.add(sides, readers[1].empty)
    datatype = pair_of(key, pair_of(left_value, right_value))
    return Pipeline(datatype, (Branch(LocalInput(product, product.nbytes)),), "the join gives")


def _require_pairs(left: Pipeline, right: Pipeline, how: str, default: Any) -> Sequence[DataType]:
    if how not in ("inner", "left") or (how == "inner" and default is not None):
        raise UsageError(f"a join is how='inner', or how='left' with or without a default; got how={how!r}")
    for side, pipeline in ("left", left), ("right", right):
        if not (isinstance(pipeline.datatype, StructType) and pipeline.datatype.is_pair):
            given = f"{pipeline.producer} {pipeline.datatype.name}"
            raise UsageError(f"a join takes pairs, which are plain tuples, but on its {side} {given}")
    if not (key := left.datatype.children[0]).compatible(other := right.datatype.children[0]):
        raise UsageError(f"a join needs keys of one type, but has {key.name} on its left and {other.name} on its right")
    return left.datatype.children


def _cost(sizes: Sizes) -> Floats:
    return sizes[:, 0] * sizes[:, 1] + sizes[:, 0] + sizes[:, 1]


class _Product:
    """The two sides as they arrived. Their product is made a batch at a time, whenever it is read."""

    def __init__(self, job: Job, keys: KeyEncoder, filler: Column) -> None:
        self._keys, self._filler = keys, filler
        self._sides = StoredRuns(job.memory), StoredRuns(job.memory)
        self._blocks: list[list[range]] = []
        """The runs of each side that hold the same keys."""
        self.nbytes = 0
        """About the size of the product."""

    def add(self, sides: Sequence[GroupedValues | LargeKey], empty: Runs) -> None:
        starts = [len(stored) for stored in self._sides]
        for stored, side in zip(self._sides, sides, strict=True):
            for runs in side.pieces() if isinstance(side, LargeKey) else [side.runs()]:
                stored.append(runs)
                self.nbytes += runs.values.nbytes
        if len(self._sides[1]) == starts[1]:
            self._sides[1].append(empty)
        self._blocks.append([range(start, len(stored)) for start, stored in zip(starts, self._sides, strict=True)])

    def __iter__(self) -> Iterator[Column]:
        for lefts, rights in self._blocks:
            for left in map(self._sides[0].__getitem__, lefts):
                for right in map(self._sides[1].__getitem__, rights):
                    yield from self._multiplied(left, right)

    def _multiplied(self, left: Runs, right: Runs) -> Iterator[Column]:
        table = KeyTable(right.keys)
        table.intern(right.keys)
        partners = table.intern(left.keys, adding=False)  # -1, for no match, picks the filler.
        starts, widths = right.offsets[partners], np.append(right.sizes, len(self._filler))[partners]
        keys, values = self._keys.decode(left.keys), concat([right.values, self._filler])
        ends = offsets_of(left.sizes * widths)
        row_bytes = sum(column.nbytes // max(1, len(column)) for column in (keys, left.values, values))
        step = max(1, BATCH_BYTES // max(1, row_bytes))
        for start in range(0, ends[-1], step):
            stop = min(start + step, ends[-1])
            first, last = np.searchsorted(ends, start, "right") - 1, np.searchsorted(ends, stop)
            key = np.repeat(np.arange(first, last), np.diff(ends[first : last + 1].clip(start, stop)))
            row, match = np.divmod(np.arange(start, stop) - ends[key], widths[key])
            yield from Struct(
                keys[key], Struct(left.values[left.offsets[key] + row], values[starts[key] + match])
            ).pieces()
