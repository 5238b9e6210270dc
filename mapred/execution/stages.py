"""The lazy methods of a dataset, as stages of its pipeline."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from mapred.columns.chunk import Chunk, Origin
from mapred.columns.column import Ints, Struct, array_of, fields_of
from mapred.errors import UsageError
from mapred.execution.chain import Stage
from mapred.execution.pipeline import Pipeline, StageFactory
from mapred.types.datatype import DataType
from mapred.types.records import StructType, pair_of
from mapred.udf import origins
from mapred.udf.bindings import Use
from mapred.udf.functions import Mapper
from mapred.udf.mapper import MapperPass, MapperRunner
from mapred.udf.stage_node import StageNode
from mapred.udf.task import Sharing


class LazyStage(StageFactory):
    """A lazy method of a dataset. Checkpoints know it by the name of its class, among other things."""

    name: str
    datatype: DataType
    """The type of its results."""
    producer: str = ""
    """How a message introduces that type, unless it is as before."""
    function: object = None
    """The user's function, as it was given."""

    @property
    def signature(self) -> str:
        return f"{type(self).__name__} {self.name} {self.datatype.name}"

    @property
    def definition(self) -> list[object]:
        """What decides its results, for a checkpoint."""
        return [type(self).__name__, self.datatype.name, self.function]


class UserStage(LazyStage):
    """A stage that calls a function of the user's."""

    method: Literal["map", "filter", "key_by"]

    def __init__(self, function: object, runner: MapperRunner, use: Use) -> None:
        self.function = function
        self._runner = runner
        self._use = use

    @abstractmethod
    def results(self, calls: MapperPass, chunk: Chunk, sharing: Sharing) -> Iterator[Chunk]:
        """Give the stage's results for a chunk. `calls` runs the user's function in this pass."""

    def open(self) -> Stage:
        runner = self._runner
        calls = runner.open(self._use.kept())
        node = StageNode(
            self.method,
            given=runner.given,
            datatype=self.datatype,
            closure=calls.closure,
            types=runner.types,
            tiers=runner.tiers,
        )
        return Stage(
            partial(self.results, calls),
            calls.kind,
            is_eager=runner.is_eager,
            takes_records=not runner.types.batched,
            node=node,
        )

    @property
    def function_name(self) -> str:
        return self._runner.name

    @property
    def signature(self) -> str:
        return f"{super().signature} of {self._runner.given.name}"

    @property
    def definition(self) -> list[object]:
        kept = [(variable.name, value) for variable, value in self._use.kept()]
        return [*super().definition, *kept]


class Map(UserStage):
    """Replaces each record with what a function gives or yields for it."""

    method = "map"

    def __init__(self, function: object, runner: MapperRunner, use: Use) -> None:
        super().__init__(function, runner, use)
        self.name = runner.name
        self.datatype = runner.types.gives.datatype
        verb = "yields" if isinstance(function, Mapper) else "gives"
        self.producer = f"{runner.name} {verb}"

    def results(self, calls: MapperPass, chunk: Chunk, sharing: Sharing) -> Iterator[Chunk]:
        return calls.results(chunk, sharing)


class Filter(UserStage):
    """Keeps the records for which a function is true."""

    name = method = "filter"
    is_filter = True

    def __init__(self, function: object, runner: MapperRunner, use: Use) -> None:
        super().__init__(function, runner, use)
        self.datatype = runner.given

    def results(self, calls: MapperPass, chunk: Chunk, sharing: Sharing) -> Iterator[Chunk]:
        kept = np.zeros(len(chunk.column), bool)
        for tested, verdicts in calls.aligned(chunk, sharing):
            kept[tested] = array_of(verdicts)
        rows = np.flatnonzero(kept)
        if len(rows) == len(chunk.column):
            yield chunk
        elif len(rows):
            yield Chunk(chunk.column[rows], _origin_of(chunk, rows))


class KeyBy(UserStage):
    """Pairs each record with the key that a function gives for it."""

    name = method = "key_by"
    producer = "key_by gives"

    def __init__(self, function: object, runner: MapperRunner, use: Use) -> None:
        super().__init__(function, runner, use)
        self.datatype = pair_of(runner.types.gives.datatype, runner.given)

    def results(self, calls: MapperPass, chunk: Chunk, sharing: Sharing) -> Iterator[Chunk]:
        for rows, keys in calls.aligned(chunk, sharing):
            yield Chunk(Struct(keys, chunk.column[rows]), _origin_of(chunk, rows))


def _origin_of(chunk: Chunk, rows: Ints | slice) -> Origin | None:
    """Give the origin of some of a chunk's rows, if the chunk has one."""
    return origins.picked(chunk.origin, rows) if chunk.origin else None


class Half(LazyStage):
    """The keys or the values of pairs."""

    def __init__(self, name: Literal["keys", "values"], pairs: Pipeline) -> None:
        if not (isinstance(pairs.datatype, StructType) and pairs.datatype.is_pair):
            raise UsageError(
                f"{name} needs pairs, which are plain tuples: tuple[K, V], but {pairs.producer} {pairs.datatype.name}; "
                "make them with key_by, or pick a field with map"
            )
        self.name = name
        self.producer = f"{name} gives"
        self._position = 0 if name == "keys" else 1
        self.datatype = pairs.datatype.children[self._position]
        self._node = StageNode(name, pairs.datatype, self.datatype)

    def open(self) -> Stage:
        return Stage(self._results, node=self._node)

    def _results(self, chunk: Chunk, sharing: Sharing) -> Iterator[Chunk]:
        yield Chunk(fields_of(chunk.column)[self._position], chunk.origin)
