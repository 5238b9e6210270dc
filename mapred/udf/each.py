"""The reducer behind `reducers.each`, which gives each field of its values to a ready-made reducer of its own."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Generic, Never, TypeAlias, TypeVar

from mapred.batch.batch import Batch, fields_of_batch, zipped
from mapred.batch.groups import Groups, distinct_groups, fields_of_groups
from mapred.udf.functions import BoundReducer, Options, Reducer
from mapred.udf.signatures import Call, Signature

K = TypeVar("K")
V = TypeVar("V")
Members_co = TypeVar("Members_co", covariant=True)
Member: TypeAlias = Reducer[Any, Any]


class Each(Reducer[Callable[[Never], Never], None], Generic[Members_co]):
    """A reducer of records that has a member, a ready-made reducer, for each field.

    For a type checker, its parameter is the tuple of its members, which `Dataset.reduce` matches with the fields.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        name = f"each({', '.join(member.signature.name for member in members)})"

        def results(groups: Groups[K, V]) -> Batch[Any]:
            return _by_field(result_of, members, fields_of_groups(groups, len(members)))

        results.__name__ = name  # Stats and checkpoints know a step by this name.
        super().__init__(Signature(results, {}), Options(members=members))

    @property
    def definition(self) -> list[object]:
        return [self.options.partition, *(member.definition for member in self._members)]

    def bound(self, call: Call | None) -> BoundReducer:
        whole = super().bound(call)
        if call is None or not all(map(_combines, self._members)):
            return whole
        return self._combined(call)

    def _combined(self, call: Call) -> BoundReducer:
        """Bind the same reducer as one whose state is the tuple of its members' states."""
        members = self._members

        def states(groups: Groups[K, V]) -> Batch[Any]:
            return _by_field(state_of, members, fields_of_groups(groups, len(members)))

        def merge(groups: Groups[K, V]) -> Batch[Any]:
            return _by_field(merged, members, fields_of_groups(groups, len(members)))

        def finish(states: Batch[V]) -> Batch[Any]:
            return _by_field(finished, members, fields_of_batch(states))

        states.__name__ = self.signature.name
        options = replace(self.options, combinable=True, merge=merge, finish=finish)
        reducer = Reducer[Any, Any](Signature(states, {}), options)
        bound = reducer.bound(call._replace(function=states))
        assert bound.finish
        return bound._replace(finish=bound.finish._replace(name=bound.name))


def _combines(member: Member) -> bool:
    """Tell whether a member can reduce a key's values in subsets."""
    return member.options.combinable and not member.options.distinct


def _by_field(
    apply: Callable[[Member, Any], Batch[Any]], members: Iterable[Member], fields: Iterable[Any]
) -> Batch[Any]:
    """Call `apply` with each member and its field, and zip the results into a Batch of tuples."""
    return zipped(list(map(apply, members, fields)))


def result_of(member: Member, groups: Groups[Any, Any]) -> Batch[Any]:
    """Reduce all of each key's values to its result."""
    if member.options.distinct:
        return finished(member, state_of(member, distinct_groups(groups)))
    return finished(member, state_of(member, groups))


def state_of(member: Member, groups: Groups[Any, Any]) -> Batch[Any]:
    """Reduce some of each key's values to a state."""
    states: Batch[Any] = member.signature.function(groups)
    return states


def merged(member: Member, states: Groups[Any, Any]) -> Batch[Any]:
    """Join each key's states."""
    merge = member.options.merge or member.signature.function
    joined: Batch[Any] = merge(states)
    return joined


def finished(member: Member, states: Batch[Any]) -> Batch[Any]:
    """Turn each key's last state into its result."""
    if not member.options.finish:
        return states
    results: Batch[Any] = member.options.finish(states)
    return results
