"""Running one join: it does what `choose` says, until that is a way which works."""

from collections.abc import Iterator, Sequence

import numpy as np

from mapred.balance import BALANCERS
from mapred.columns.column import Column, coalesced, fields_of
from mapred.execution.pipeline import Pipeline
from mapred.execution.scan import LocalInput
from mapred.execution.shuffle import Shuffle
from mapred.operators.join import choice as choices
from mapred.operators.join.broadcast import BroadcastJoin
from mapred.operators.join.choice import Choice, JoinStats, SideStats
from mapred.operators.join.key_filter import KeyFilter
from mapred.operators.join.matching import LEFT, RIGHT, JoinMatcher, opposite
from mapred.operators.join.partitioned import PartitionedJoin
from mapred.operators.join.recording import JoinRecording, digest_of_keys
from mapred.operators.join.result import HashJoinResult
from mapred.operators.join.shuffle_join import shuffle_join
from mapred.operators.join.side import Side
from mapred.shuffle.cache import SharedName
from mapred.storage.store import Store

_SIDES = "left", "right"


class JoinExecution:
    """One run of a join: its two sides, and what is known of them so far."""

    def __init__(self, shuffle: Shuffle, matcher: JoinMatcher, pipelines: Sequence[Pipeline], unmatched: Store) -> None:
        """Collective: estimate the sizes of the sides.

        `unmatched` gets the pairs of a build side that have no match, if the join keeps those.
        """
        job = shuffle.job
        kind = matcher.kind
        self._shuffle = shuffle
        self._step = shuffle.step
        self._matcher = matcher
        self._unmatched = unmatched
        self._pinned = pipelines[LEFT].pinned
        self._sides = (
            Side(shuffle, pipelines[LEFT], matcher.left.given),
            Side(shuffle, pipelines[RIGHT], matcher.right.given, has_values=kind.right_values),
        )

        sizes = np.zeros(2, np.int64)
        if not job.iterating:
            sizes = job.comm.allreduce(np.array([pipeline.input_bytes(job) for pipeline in pipelines], np.int64))
        left, right = (SideStats(int(sizes[side]), pipelines[side].is_filtered) for side in (LEFT, RIGHT))
        self._stats = JoinStats(
            kind,
            (left, right),
            ranks=job.observer.ranks or job.comm.size,
            memory=job.memory,
            wants_plan=BALANCERS[shuffle.balancer].planner != "auto",
            left_stays=bool(self._pinned),
            is_iterating=job.iterating,
            will_be_recorded=job.cache_for(self._step) is not None,
        )
        self._name: SharedName | None = None
        """What a recording goes by, if there is to be one."""
        self._known: JoinRecording | None = None
        """The recording of an earlier join with the same keys, if all ranks have one."""

    def run(self) -> LocalInput:
        """Collective: do what `choose` says until the join is done, and give this rank's rows of the result."""
        result = None
        while result is None:
            choice = choices.choose(self._stats)
            if choice.method == "shuffle":
                return self._shuffled()

            # The side that may be read now is the chosen one, or the probe side of a hash join.
            filtered_side = choice.side if choice.method == "read" else opposite(choice.side)
            key_filter = self._filter_for(filtered_side)
            if key_filter and key_filter.is_exact and self._is_decided_by_keys:
                return self._filtered(key_filter)
            if choice.method == "read":
                self._read(choice.side, key_filter)
            else:
                result = self._hash_join(choice, key_filter)
        return result

    @property
    def _is_decided_by_keys(self) -> bool:
        """Whether it is a semi or an anti join whose right side has been read."""
        return not self._matcher.kind.right_values and self._sides[RIGHT].is_read

    def _filter_for(self, side: int) -> KeyFilter | None:
        """Collective: give a filter of the other side's keys, if that is of use to a side that is yet to be read."""
        if self._sides[side].is_read:
            return None
        # Stored pairs are shared and not copied, so dropping some would save nothing.
        needs_all = self._matcher.kind.keeps_unmatched(side) or self._sides[side].is_stored
        if needs_all and not self._is_decided_by_keys:
            return None

        key_filter = self._keys_against(side)
        if key_filter and needs_all and not key_filter.is_exact:  # Only an exact filter can decide the join.
            return None
        return key_filter

    def _keys_against(self, side: int) -> KeyFilter | None:
        """Collective: build a filter for a side from the keys of the other, unless that would not repay its cost."""
        if not choices.repays_filter(self._stats, side):
            return None
        other = opposite(side)
        with self._step.phase("group"):
            return KeyFilter.of(self._shuffle, self._sides[other].pairs.first_fields, self._stats.sides[other].rows)

    def _read(self, side: int, key_filter: KeyFilter | None) -> None:
        """Collective: read a side. The keys of the left one may then filter a right side that was read before."""
        with self._step.phase("map"):
            if side == LEFT or choices.may_build_on_left(self._stats):
                self._sides[side].store(key_filter, may_be_built_on=not self._stats.is_iterating)
            else:
                self._sides[side].hold(key_filter, choices.largest_repeating(self._stats))
        self._share_stats()

        right = self._sides[RIGHT]
        is_recorded = self._name is not None
        if side == LEFT and right.is_read and not (self._matcher.kind.unmatched_right or is_recorded):
            key_filter = self._keys_against(RIGHT)
            if key_filter:
                right.filter(key_filter)
                self._share_stats()

    def _share_stats(self) -> None:
        """Collective: add up what is known of the sides. Once both are read, look for a recording of their keys."""
        job = self._shuffle.job
        are_read = all(side.is_read for side in self._sides)
        digest = b""
        with self._step.phase("group"):
            if are_read:
                digest = digest_of_keys(self._shuffle, [side.pairs for side in self._sides])
        sums = job.comm.iallreduce(np.array([_figures(side) for side in self._sides], np.int64))
        any_lacks_digest = job.comm.iany(not digest)

        self._name = None
        self._known = None
        if are_read:
            kind = "hash join", self._matcher.kind, self._shuffle.keys.datatype.name
            name, known = job.cache.look_up(job.comm, kind, digest)
            if not any_lacks_digest():
                self._name = name
                self._known = known

        left_sums, right_sums = sums().tolist()
        left = _updated(self._stats.sides[LEFT], self._sides[LEFT], left_sums)
        right = _updated(self._stats.sides[RIGHT], self._sides[RIGHT], right_sums)
        self._stats = self._stats._replace(sides=(left, right))

    def _filtered(self, key_filter: KeyFilter) -> LocalInput:
        """Collective: run a semi or an anti join, whose left side is yet to be read, by an exact filter alone."""
        left, right = self._sides
        is_semi = self._matcher.kind.matched
        self._step.mine["mapped"] += right.pairs.rows
        right.pairs = Store(self._shuffle.job.memory)

        def kept(pairs: Column) -> Column:
            self._step.mine["mapped"] += len(pairs)
            keys, values = fields_of(pairs[key_filter.rows_in(pairs, are_found=is_semi)])
            return pairs.with_children([self._matcher.key(keys), values])

        with self._step.phase("map"):
            key_range = key_filter.key_range if is_semi else None
            for pairs in coalesced(map(kept, left.scan(key_range))):
                left.append(pairs)
        self._step.balancer = "lookup"
        self._step.join = "bitmap of the right keys"
        return LocalInput(left.pairs, left.pairs.nbytes, self._pinned)

    def _hash_join(self, choice: Choice, key_filter: KeyFilter | None) -> LocalInput | None:
        """Collective: run the chosen hash join. If that fails, mark the build side as too large and give None."""
        job = self._shuffle.job
        build = self._sides[choice.side]
        probe = self._sides[opposite(choice.side)]
        matcher = self._matcher if choice.side == RIGHT else self._matcher.mirrored()
        join_class = BroadcastJoin if choice.method == "broadcast" else PartitionedJoin
        hash_join = join_class(self._shuffle, matcher, probe, build, choice)
        build_rows = build.pairs.rows

        self._step.plan_reused = self._known is not None and self._known.choice == choice
        result: HashJoinResult | None
        with job.sending(self._step, "exchange"):
            if self._known and self._step.plan_reused:
                result = hash_join.replay(self._known, self._unmatched)
            else:
                room = job.cache.budget if self._name else 0
                result = hash_join.run(self._probe_keys(probe, key_filter), self._unmatched, room)
        if result is None:
            build.is_too_large = True
            self._share_stats()
            return None

        if self._name and not self._step.plan_reused:
            job.cache.put(self._name, hash_join.recording, hash_join.recording.nbytes)
        self._step.balancer = "lookup"
        self._step.join = f"{choice.method} {_SIDES[choice.side]} side"
        self._step.mine["mapped"] += build_rows + probe.pairs.rows
        pinned = self._pinned if choice.side == RIGHT else ""
        return LocalInput(result, result.nbytes, pinned)

    def _probe_keys(self, probe: Side, key_filter: KeyFilter | None) -> Iterator[Column]:
        """Collective: give the encoded keys of each probe column. A side that is not yet read is stored on the way."""
        if probe.is_read:
            for keys in probe.encoded_keys():
                self._shuffle.job.comm.poll()
                yield keys
            return

        probe.is_read = True
        with self._step.phase("map"):
            for column in probe.columns(key_filter):
                for pairs in column.pieces(self._shuffle.job.memory.joined):
                    probe.pairs.append(pairs)
                    yield self._shuffle.keys.encode(fields_of(pairs)[0])

    def _shuffled(self) -> LocalInput:
        """Collective: join by a shuffle of both sides."""
        # The right side's memory is freed first. Only the list may refer to the writers, as `shuffle_join` empties it.
        writers = [self._sides[RIGHT].writer(), self._sides[LEFT].writer()]
        writers.reverse()
        result = shuffle_join(self._shuffle, self._matcher, writers)
        self._step.join = "shuffle of both sides"
        self._step.pinned = self._step.pinned or self._pinned
        return LocalInput(result, result.nbytes)


def _figures(side: Side) -> list[int]:
    """Give what this rank knows of a side, as numbers for the ranks to add up."""
    return [side.pairs.rows, side.footprint, side.repeats, side.has_long_values, side.is_too_large]


def _updated(stats: SideStats, side: Side, sums: list[int]) -> SideStats:
    """Give a side's statistics with the sums of all ranks' `_figures`."""
    rows, footprint, repeats, has_long_values, is_too_large = sums
    return stats._replace(
        is_read=side.is_read,
        rows=rows,
        footprint=footprint,
        repeats=bool(repeats),
        has_long_values=bool(has_long_values),
        is_too_large=bool(is_too_large),
    )
