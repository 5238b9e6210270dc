"""Mappers and reducers: a user's function, its types and its options."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, update_wrapper
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, get_origin

import numpy as np
from numpy.typing import NDArray

from mapred.balance import BalancerName, require_balancer
from mapred.batch.batch import Batch
from mapred.batch.groups import Groups
from mapred.compiler.interface import stood_for
from mapred.errors import brief, require_flag
from mapred.types.datatype import DataType
from mapred.udf.fit import require_merge_fit, require_one_argument
from mapred.udf.side_inputs import SideInputs, unborrowed
from mapred.udf.signatures import (
    Call,
    Form,
    MapperTypes,
    NotYetDefined,
    ReducerTypes,
    Signature,
    mapper_types,
    reducer_types,
)

F_co = TypeVar("F_co", bound=Callable[..., Any], covariant=True)
Finish_co = TypeVar("Finish_co", covariant=True)
Cost: TypeAlias = Callable[[NDArray[np.float64]], NDArray[np.floating[Any]]]


class Function(Generic[F_co]):
    """A decorated function, which can still be called as it was written."""

    def __init__(self, signature: Signature) -> None:
        update_wrapper(self, signature.function, updated=())
        self.signature = signature
        if not signature.is_mapreds:
            Signature.modules.add(signature.module)
        with suppress(NotYetDefined):  # An annotation may name a class that the module defines further down.
            self.check()

    def check(self) -> None:
        """Refuse a signature that cannot work."""

    if TYPE_CHECKING:
        __call__: F_co
    else:

        def __call__(self, *args, **kwargs):
            return self.signature.function(*args, **{name: unborrowed(value) for name, value in kwargs.items()})

    @property
    def definition(self) -> list[object]:
        """The user's code, and the options, that decide its results."""
        return [self.signature.function]

    def snapshot(self, side_inputs: Mapping[str, Any]) -> SideInputs:
        """Make a deep copy of these side inputs. Raises UsageError if the function cannot take them."""
        signature = self.signature
        try:
            signature.python.bind(*signature.positional, **side_inputs)
        except TypeError as error:
            raise signature.error(f"cannot take these side inputs: {error}") from None
        try:
            return SideInputs(side_inputs)
        except (TypeError, ValueError, copy.Error) as error:
            # The error for a Dataset has its own remedy.
            remedy = "" if "Dataset" in str(error) else "; pass what cannot be copied as borrow(x)"
            raise signature.error(f"cannot take these side inputs: {error}{remedy}") from None

    def bind(self, side_inputs: SideInputs) -> Callable[..., Any]:
        """Give the function with these side inputs bound as keywords."""
        function = self.signature.function
        if side_inputs.values:
            return partial(function, **side_inputs.values)
        return function


stood_for.register(Function, lambda function: function.signature.function)


class Driver(Function[Any]):
    """The function that every rank runs."""


class Mapper(Function[F_co]):
    """A function that `@mapper` has decorated. It takes one record or one Batch."""

    @cached_property
    def types(self) -> MapperTypes:
        """The types in its annotations. One that is generic is given as int, until `types_in` settles it."""
        return mapper_types(self.signature)

    def check(self) -> None:
        _ = self.types

    def types_in(self, call: Call) -> MapperTypes:
        """Give its types for one call, with generic ones settled. Raises UsageError if it cannot take the records."""
        return mapper_types(self.signature, call)


@dataclass(frozen=True)
class Options:
    """The options of a reducer: the keywords of `@reducer` and `using`, and what a ready-made one says of itself."""

    combinable: bool = False
    cost: Cost | None = None
    merge: Callable[..., Any] | None = None
    ordered: bool | Callable[[Any], Any] = False
    finish: Callable[[Any], Any] | None = None
    distinct: bool = False
    weigh: str = "values"
    quantile: float | None = None
    """The quantile that the reducer gives, if that is all it does. A key then need not fit in memory."""
    fold: str = ""
    """Which of the ready-made reducers it is, if a kernel knows that: "sum", "min", "max", "mean" or "count"."""
    members: Sequence["Reducer[Any, Any]"] = ()
    """The ready-made reducer for each field of the values, if that is all the reducer does."""
    balancer: str | None = None
    partition: Callable[[Batch[Any], int], Any] | None = None

    def __post_init__(self) -> None:
        for name in ("combinable", "distinct"):
            require_flag(name, getattr(self, name))
        if not callable(self.ordered):
            require_flag("ordered", self.ordered)


class Finish(NamedTuple):
    """A reducer's `finish`, which runs as a mapper over each key's last state."""

    name: str
    function: Callable[[Any], Any]
    types: MapperTypes


class BoundReducer(NamedTuple):
    """A reducer as one step uses it: with its side inputs bound, and no type left open."""

    name: str
    function: Callable[..., Any]
    types: ReducerTypes
    options: Options
    merge_form: Form = "list"
    """How its `merge` takes the results that it joins."""
    finish: Finish | None = None
    borrowed: Sequence[object] = ()
    """The values among its side inputs that were given with `borrow`."""

    @property
    def result(self) -> DataType:
        """The type of a key's final result, after any `finish`."""
        last_step = self.finish or self
        return last_step.types.gives.datatype

    @property
    def has_state(self) -> bool:
        """Whether it combines by turning values into states, which only its `merge` can join."""
        return self.options.combinable and self.options.merge is not None

    def merging(self) -> "BoundReducer":
        """Give this reducer's `merge`, as a reducer that may be applied again to its own results."""
        assert self.options.merge is not None
        gives = self.types.gives._replace(batched=self.merge_form == "groups")
        types = self.types._replace(value=gives.datatype, form=self.merge_form, gives=gives)
        name = self.name if self.function is self.options.merge else f"the merge= of {self.name}"
        options = replace(self.options, ordered=False, fold="")
        return self._replace(name=name, function=self.options.merge, types=types, options=options)


class Reducer(Function[F_co], Generic[F_co, Finish_co]):
    """A function that `@reducer` has decorated, with its options.

    For a type checker, its parameters are the types of its function and of its `finish`.
    """

    def __init__(self, signature: Signature, options: Options) -> None:
        self.options = options
        super().__init__(signature)

    def bound(self, call: Call | None) -> BoundReducer:
        """Settle the reducer's types for one call.

        Raises UsageError if it cannot take the records of this call or, with no call, if it can never work.
        """
        signature = self.signature
        options = self.options
        types = reducer_types(signature, call)
        settled = call is not None or not types.generic
        self._check_options(types, settled=settled)

        function = call.function if call else signature.function
        state = types.gives.datatype if settled else None
        finish = self._finish(state)
        bound = BoundReducer(signature.name, function, types, options, merge_form=self._merge_form(), finish=finish)

        if call and callable(options.ordered):
            require_one_argument(options.ordered, "ordered=", types.value)
        if call and options.combinable and options.merge:
            require_merge_fit(options.merge, signature.name, types.gives.datatype)
        return bound

    def _check_options(self, types: ReducerTypes, settled: bool) -> None:
        """Refuse options that do not go together. Types are compared only if they are `settled`, and not generic."""
        options = self.options
        error = self.signature.error
        if settled and options.combinable and not options.merge and not types.gives.datatype.compatible(types.value):
            raise error(
                f"is combinable, so it must give what it takes, {types.value.name}, not {types.gives.datatype.name}; "
                "or else give it a merge= that joins its results"
            )
        if options.combinable and (options.ordered or types.form == "part"):
            raise error("is combinable, so it sees any subset of the values: it cannot be ordered or take a Part")
        if options.merge and options.ordered and types.form != "part":
            raise error("is ordered, so its keys cannot be split into subsets; drop merge=, or take a Part")
        if options.merge and types.gives.many:
            raise error("has merge=, so it must return one result for a key, not an Iterator")
        if not all(callable(option) for option in (options.cost, options.merge, options.finish) if option is not None):
            raise error("needs functions for cost=, merge= and finish=, as in cost=lambda n: n**2")
        if options.weigh not in ("values", "bytes"):
            raise error(f'has weigh={options.weigh!r}; give "values" or "bytes"')

    def _merge_form(self) -> Form:
        """Find how the `merge` takes its results: as a key and a list, unless its annotation says Groups."""
        with suppress(TypeError, ValueError):  # There is none, or it is a builtin with no signature.
            merge = Signature(self.options.merge, self.signature.scope)  # type: ignore[arg-type]
            if len(merge.positional) == 1 and merge.positional[0].kind is not Parameter.VAR_POSITIONAL:
                first = merge.positional[0]
                if first.annotation is first.empty or get_origin(merge.hint(first.name)) is not Groups:
                    raise self.signature.error("needs a merge= that takes a key and a list of results, or Groups")
                return "groups"
        return "list"

    def _finish(self, state: DataType | None) -> Finish | None:
        """Check the `finish`, if there is one, and find its types for this type of state. None leaves that open."""
        function = self.options.finish
        if function is None:
            return None
        if not getattr(function, "__annotations__", None):
            raise self.signature.error("needs a finish= with annotations, which give its result's type; use a def")

        signature = Signature(function, self.signature.scope)
        call = Call(state, f"{self.signature.name} gives", function) if state else None
        types = mapper_types(signature, call)
        if types.gives.many or types.gives.batched != types.batched:
            raise signature.error("is a finish=, so it must turn one state into one result, or a Batch into a Batch")
        return Finish(f"the finish= of {self.signature.name}", function, types)

    def check(self) -> None:
        self.bound(None)

    @property
    def definition(self) -> list[object]:
        options = self.options
        return [
            *super().definition,
            options.merge,
            options.partition,
            options.ordered,
            options.finish,
            options.distinct,
        ]

    def using(
        self,
        *,
        balancer: BalancerName | None = None,
        partition: Callable[[Batch[Any], int], NDArray[np.integer[Any]] | Batch[int] | list[int]] | None = None,
    ) -> Self:
        """Give a copy of this reducer whose keys are placed on the ranks in another way.

        Args:
            balancer: the name of the balancer to use in place of the job's.
            partition: a function of a Batch of keys and the number of ranks, which gives a rank for each key. It
                cannot be given together with a balancer.

        Example:
            pairs.reduce(total.using(balancer="hash"))
        """
        if balancer is not None and partition is not None:
            raise self.signature.error("can use a balancer or a partition, not both")
        if partition is not None and not callable(partition):
            raise self.signature.error(
                f"needs a function of the keys and the ranks for partition=, not {brief(partition)}"
            )
        if balancer is not None:
            require_balancer(balancer)

        placed = copy.copy(self)
        placed.options = replace(self.options, balancer=balancer, partition=partition)
        return placed
