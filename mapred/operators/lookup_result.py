"""The result of a lookup join, whose rows are made whenever it is read."""

from collections.abc import Iterator

from mapred.columns.column import Column, Ints, Primitive, array_of, fields_of, offsets_of, spans_of
from mapred.columns.group_ids import GroupIds
from mapred.operators.matching import Matcher
from mapred.storage.memory import Memory
from mapred.storage.store import Store


class LookupJoin:
    """The left side, and the right values that it needs."""

    def __init__(self, memory: Memory, matcher: Matcher, lefts: Store) -> None:
        self._matcher, self._lefts, self.nbytes = matcher, lefts, lefts.nbytes
        self._matches, self._rights, self._sizes = Store(memory), Store(memory), Store(memory)
        self._sources: list[int] = []
        """For each left column, which of `_rights` its matches are rows of."""

    def add_rights(self, values: Column) -> None:
        self._rights.append(self._matcher.with_filler(values))

    def set_runs(self, sizes: Ints) -> None:
        """Say that the only right values lie in runs of these sizes, and that a match is the number of a run."""
        self._sizes.append(Primitive(sizes))

    def add_matches(self, matches: GroupIds) -> None:
        """Those of the next left column, among the right values that were added last."""
        self._matches.append(Primitive(matches))
        self._sources.append(len(self._rights) - 1)

    def __iter__(self) -> Iterator[Column]:
        loaded, rights = -1, self._matcher.filler
        spans = spans_of(offsets_of(array_of(self._sizes[0]))) if len(self._sizes) else None
        for pairs, matches, source in zip(self._lefts, self._matches, self._sources, strict=True):
            if source != loaded:
                loaded, rights = source, self._rights[source]
            keys, lefts = fields_of(pairs)
            yield from self._matcher.joined(keys, lefts, array_of(matches), rights, spans)
