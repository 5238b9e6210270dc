"""The forms of mappers and reducers, for a type checker. `udf.signatures` reads the same from a function at run time.

A decorated function keeps its own type inside Mapper or Reducer, and is matched against these where it is used. That is
what lets a type checker bind a generic function's TypeVars anew at each call.
"""

from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar

from mapred.batch.batch import Batch, Part
from mapred.batch.groups import Groups
from mapred.udf.functions import Mapper, Reducer

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")
R = TypeVar("R")
P = ParamSpec("P")
Finish = TypeVar("Finish")

MapperOf: TypeAlias = Mapper[Callable[Concatenate[T, P], R]] | Mapper[Callable[Concatenate[Batch[T], P], R]]
"""Takes a T or a Batch of them, and the side inputs P, and returns R."""
OfBatch: TypeAlias = Mapper[Callable[[Batch[T]], Batch[R]]]
"""Stands in for a function from one T to one R."""
PerKey: TypeAlias = (
    Reducer[Callable[Concatenate[K, list[V], P], R], Finish]
    | Reducer[Callable[Concatenate[K, Batch[V], P], R], Finish]
    | Reducer[Callable[Concatenate[K, Iterator[V], P], R], Finish]
    | Reducer[Callable[Concatenate[K, Part[V], P], R], Finish]
)
"""Takes one K, its values of V and the side inputs P, and returns R."""
ManyKeys: TypeAlias = Reducer[Callable[Concatenate[Groups[K, V], P], Batch[R]], Finish]
"""Takes Groups and the side inputs P, and returns one R for each key."""
Finished: TypeAlias = ManyKeys[K, V, P, R, Finish] | PerKey[K, V, P, Iterator[R], Finish] | PerKey[K, V, P, R, Finish]
"""A reducer of any form, whose states of R go through Finish."""
