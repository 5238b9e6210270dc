"""The result of a hash join, whose rows are made whenever it is read."""

from collections.abc import Iterable, Iterator

from mapred.columns.column import Column, Ints, Primitive, array_of, fields_of, offsets_of, spans_of
from mapred.columns.group_ids import GroupIds
from mapred.operators.join.matching import JoinMatcher
from mapred.storage.memory import Memory
from mapred.storage.store import Store


class HashJoinResult:
    """The probe side, and the build values that it needs."""

    def __init__(self, memory: Memory, matcher: JoinMatcher, probe: Store) -> None:
        self._matcher = matcher
        self._probe = probe
        self._matches = Store(memory)
        """For each probe column, the group ids that `JoinMatcher.joined` takes."""
        self._values = Store(memory)
        self._sizes = Store(memory)
        """One column with the size of each run of build values, if there are runs."""
        self._sources: list[int] = []
        """For each probe column, which of `_values` its matches are rows of."""

    @property
    def nbytes(self) -> int:
        return self._probe.nbytes

    def add_build_values(self, values: Column) -> None:
        self._values.append(self._matcher.with_filler(values))

    def set_runs(self, sizes: Ints) -> None:
        """Say that the only build values lie in runs of these sizes, and that a match is the number of a run."""
        self._sizes.append(Primitive(sizes))

    def add_matches(self, by_column: Iterable[GroupIds]) -> None:
        """Add the matches of the next probe columns, which refer to the build values that were added last."""
        for matches in by_column:
            self._matches.append(Primitive(matches))
            self._sources.append(len(self._values) - 1)

    def __iter__(self) -> Iterator[Column]:
        loaded = -1
        values = self._matcher.right.result.empty()
        spans = None
        if len(self._sizes):
            spans = spans_of(offsets_of(array_of(self._sizes[0])))

        for pairs, matches, source in zip(self._probe, self._matches, self._sources, strict=True):
            if source != loaded:
                loaded = source
                values = self._values[source]
            keys, probe_values = fields_of(pairs)
            yield from self._matcher.joined(keys, probe_values, array_of(matches), values, spans)
