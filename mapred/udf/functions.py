"""Mappers and reducers: a user's function, its types and its options."""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, update_wrapper
from typing import Any, Generic, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from mapred.balance import BalancerName, require_balancer
from mapred.batch.batch import Batch
from mapred.types.datatype import DataType
from mapred.types.records import StructType
from mapred.udf.signatures import MapperTypes, NotYetDefined, ReducerTypes, Signature, mapper_types, reducer_types

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
R = TypeVar("R")
P = ParamSpec("P")
Cost: TypeAlias = Callable[[NDArray[np.float64]], NDArray[np.floating[Any]]]


class Function:
    """A decorated function, which can still be called as it was written."""

    def __init__(self, signature: Signature) -> None:
        update_wrapper(self, signature.function, updated=())
        self.signature = signature
        with suppress(NotYetDefined):
            self.check()

    def check(self) -> None:
        """Refuse a signature that cannot work."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.signature.function(*args, **kwargs)

    @property
    def definition(self) -> list[object]:
        """The user's code, and the options, that decide its results."""
        return [self.signature.function]

    def bind(self, side_inputs: Mapping[str, Any]) -> Callable[..., Any]:
        """The function with a snapshot of its side inputs."""
        signature = self.signature
        try:
            signature.python.bind(*signature.positional, **side_inputs)
            snapshot = copy.deepcopy(dict(side_inputs))
        except (TypeError, ValueError, copy.Error) as error:
            raise signature.error(f"cannot take these side inputs: {error}") from None
        return partial(signature.function, **snapshot) if snapshot else signature.function


class Driver(Function):
    """The function that every rank runs."""


class Mapper(Function, Generic[T, U, P]):
    @cached_property
    def types(self) -> MapperTypes:
        return mapper_types(self.signature)

    def check(self) -> None:
        _ = self.types

    def require(self, datatype: DataType, producer: str) -> None:
        """Refuse records of another type. `producer` says where they come from, as in "words yields"."""
        if not datatype.compatible(self.types.takes):
            raise self.signature.error(f"takes {self.types.takes.name}, but {producer} {datatype.name}")


@dataclass(frozen=True)
class Options:
    combinable: bool = False
    cost: Cost | None = None
    merge: Callable[[Any, list[Any]], Any] | None = None
    ordered: bool = False
    balancer: str | None = None
    partition: Callable[[Batch[Any], int], Any] | None = None


class Reducer(Function, Generic[K, V, R, P]):
    def __init__(self, signature: Signature, options: Options) -> None:
        self.options = options
        super().__init__(signature)

    @cached_property
    def types(self) -> ReducerTypes:
        types, options, error = reducer_types(self.signature), self.options, self.signature.error
        if options.combinable and not types.gives.datatype.compatible(types.value):
            raise error(
                f"is combinable, so it must give what it takes, {types.value.name}, not {types.gives.datatype.name}"
            )
        if options.combinable and (options.ordered or types.form == "part"):
            raise error("is combinable, so it sees any subset of the values: it cannot be ordered or take a Part")
        if options.merge and options.ordered and types.form != "part":
            raise error("is ordered, so its keys cannot be split into subsets; drop merge=, or take a Part")
        if options.merge and types.gives.many:
            raise error("has merge=, so it must return one result for a key, not an Iterator")
        if not all(callable(option) for option in (options.cost, options.merge) if option is not None):
            raise error("needs functions for cost= and merge=, as in cost=lambda n: n**2")
        return types

    def check(self) -> None:
        _ = self.types

    @property
    def definition(self) -> list[object]:
        return [*super().definition, self.options.merge, self.options.partition, self.options.ordered]

    def require(self, datatype: DataType, producer: str) -> None:
        """Refuse anything but pairs of this reducer's types."""
        types, error = self.types, self.signature.error
        if not (isinstance(datatype, StructType) and datatype.is_pair):
            wanted = f"tuple[{types.key.name}, {types.value.name}]"
            raise error(f"takes pairs, which are plain tuples: {wanted}, but {producer} {datatype.name}")
        for part, given, taken in zip(("keys", "values"), datatype.children, (types.key, types.value), strict=True):
            if not given.compatible(taken):
                raise error(f"takes {part} of {taken.name}, but {producer} {datatype.name}")

    def using(
        self,
        *,
        balancer: BalancerName | None = None,
        partition: Callable[[Batch[K], int], NDArray[np.integer[Any]] | Batch[int] | list[int]] | None = None,
    ) -> Self:
        """This reducer with its keys placed by a given balancer, or by `partition(keys, ranks)`: a rank for each."""
        if balancer and partition:
            raise self.signature.error("can use a balancer or a partition, not both")
        placed = copy.copy(self)
        placed.options = replace(self.options, balancer=balancer and require_balancer(balancer), partition=partition)
        return placed
