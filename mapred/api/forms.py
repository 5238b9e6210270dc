"""The forms of mappers and reducers, for a type checker. `udf.signatures` reads the same from a function at run time.

A decorated function keeps its own type inside Mapper or Reducer, and is matched against these where it is used. That is
what lets a type checker bind a generic function's TypeVars anew at each call.
"""

from collections.abc import Callable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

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
"""A mapper that takes a T or a Batch of them, and the side inputs P, and returns R."""
OfBatch: TypeAlias = Mapper[Callable[[Batch[T]], Batch[R]]]
"""A mapper of batches that stands in for a function from one T to one R."""
PerKey: TypeAlias = (
    Reducer[Callable[Concatenate[K, list[V], P], R], Finish]
    | Reducer[Callable[Concatenate[K, Batch[V], P], R], Finish]
    | Reducer[Callable[Concatenate[K, Iterator[V], P], R], Finish]
    | Reducer[Callable[Concatenate[K, Part[V], P], R], Finish]
)
"""A reducer that takes one K, its values of V and the side inputs P, and returns R."""
ManyKeys: TypeAlias = Reducer[Callable[Concatenate[Groups[K, V], P], Batch[R]], Finish]
"""A reducer that takes Groups and the side inputs P, and returns one R for each key."""
Finished: TypeAlias = ManyKeys[K, V, P, R, Finish] | PerKey[K, V, P, Iterator[R], Finish] | PerKey[K, V, P, R, Finish]
"""A reducer of any form, whose states of R go through Finish."""
OfField: TypeAlias = Reducer[Callable[[Groups[Any, V]], Batch[R]], None]
"""A member of `reducers.each`, which turns a field of V into one of R."""
PastEight: TypeAlias = tuple[Any, Any, Any, Any, Any, Any, Any, Any, Any, *tuple[Any, ...]]
"""The members of an `each` that has more than `Dataset.reduce` has overloads for."""

# The fields of a tuple that `reducers.each` takes, and of the one that it gives.
V1 = TypeVar("V1")
V2 = TypeVar("V2")
V3 = TypeVar("V3")
V4 = TypeVar("V4")
V5 = TypeVar("V5")
V6 = TypeVar("V6")
V7 = TypeVar("V7")
V8 = TypeVar("V8")
R1 = TypeVar("R1")
R2 = TypeVar("R2")
R3 = TypeVar("R3")
R4 = TypeVar("R4")
R5 = TypeVar("R5")
R6 = TypeVar("R6")
R7 = TypeVar("R7")
R8 = TypeVar("R8")
