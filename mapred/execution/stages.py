"""The lazy methods of a dataset, as stages of its pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import Struct, array_of, fields_of
from mapred.errors import UsageError
from mapred.execution.pipeline import Pipeline
from mapred.types.datatype import DataType
from mapred.types.records import StructType, pair_of
from mapred.udf import origins
from mapred.udf.functions import Mapper
from mapred.udf.mapper import MapperRunner


class LazyStage(ABC):
    name: str
    datatype: DataType
    """That of its results."""
    producer: str = ""
    """How a message introduces that type, unless it is as before."""
    function: object = None
    """The user's, as it was given."""

    @abstractmethod
    def __call__(self, chunk: Chunk) -> Iterator[Chunk]: ...

    @property
    def definition(self) -> list[object]:
        """What decides its results, for a checkpoint."""
        return [type(self).__name__, self.datatype.name, self.function]


class Map(LazyStage):
    def __init__(self, function: object, runner: MapperRunner) -> None:
        self.function, self._runner, self.name = function, runner, runner.name
        self.datatype = runner.types.gives.datatype
        self.producer = f"{runner.name} {'yields' if isinstance(function, Mapper) else 'gives'}"

    def __call__(self, chunk: Chunk) -> Iterator[Chunk]:
        return self._runner(chunk)


class Filter(LazyStage):
    def __init__(self, function: object, runner: MapperRunner) -> None:
        self.function, self._runner, self.name, self.datatype = function, runner, "filter", runner.given

    def __call__(self, chunk: Chunk) -> Iterator[Chunk]:
        rows = np.flatnonzero(array_of(self._runner.column(chunk)))
        if len(rows) == len(chunk.column):
            yield chunk
        elif len(rows):
            yield Chunk(chunk.column[rows], chunk.origin and origins.picked(chunk.origin, rows))


class KeyBy(LazyStage):
    def __init__(self, function: object, runner: MapperRunner) -> None:
        self.function, self._runner, self.name = function, runner, "key_by"
        self.datatype, self.producer = pair_of(runner.types.gives.datatype, runner.given), "key_by gives"

    def __call__(self, chunk: Chunk) -> Iterator[Chunk]:
        for rows, keys in self._runner.aligned(chunk):
            origin = chunk.origin and origins.starting_at(chunk.origin, rows.start)
            yield Chunk(Struct(keys, chunk.column[rows]), origin)


class Half(LazyStage):
    """The keys or the values of pairs."""

    def __init__(self, name: Literal["keys", "values"], pairs: Pipeline) -> None:
        if not (isinstance(pairs.datatype, StructType) and pairs.datatype.is_pair):
            raise UsageError(
                f"{name} needs pairs, which are plain tuples: tuple[K, V], but {pairs.producer} {pairs.datatype.name}; "
                "make them with key_by, or pick a field with map"
            )
        self.name, self.producer, self._position = name, f"{name} gives", int(name == "values")
        self.datatype = pairs.datatype.children[self._position]

    def __call__(self, chunk: Chunk) -> Iterator[Chunk]:
        yield Chunk(fields_of(chunk.column)[self._position], chunk.origin)
