"""The join step: its types, and the rows that can match nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mapred.columns.chunk import Chunk
from mapred.columns.column import Struct, fields_of
from mapred.errors import BadValue, UsageError, brief
from mapred.execution.job import Job
from mapred.execution.pipeline import EngineStage, Pipeline
from mapred.execution.scan import LocalInput
from mapred.execution.shuffle import Shuffle
from mapred.operators.cogroup import require_sides
from mapred.operators.join.execution import JoinExecution
from mapred.operators.join.matching import KINDS, LEFT, RIGHT, Conversion, JoinMatcher
from mapred.storage.store import Store
from mapred.types.keys import KeyEncoder
from mapred.types.nested import optional
from mapred.types.nulls import narrowed, narrowest, never_null, widest
from mapred.types.records import pair_of
from mapred.types.scalars import BOOL


def join(job: Job, left: Pipeline, right: Pipeline, *, how: str, default: Any, nulls_match: bool) -> Pipeline:
    """Collective: match the pairs of `left` by key with those of `right`, as the kind of join `how` says."""
    matcher = _matcher(job, left, right, how, default, nulls_match)
    unmatched = Store(job.memory)
    sides = [_matchable(left, LEFT, matcher, unmatched), _matchable(right, RIGHT, matcher, unmatched)]

    with job.step("join", job.settings.balancer) as step:
        shuffle = Shuffle(job, step, KeyEncoder(matcher.key.given), job.settings.balancer)
        matched = JoinExecution(shuffle, matcher, sides, unmatched).run()

    # The pairs that can match nothing are not shuffled, so they stay on their ranks if their side must.
    converted = [side for side, given in zip(sides, [left, right], strict=True) if side is not given]
    pinned = max((side.pinned for side in converted), default="")
    return Pipeline(matcher.datatype, (matched, LocalInput(unmatched, unmatched.nbytes, pinned)), "the join gives")


def _matcher(job: Job, left: Pipeline, right: Pipeline, how: str, default: Any, nulls_match: bool) -> JoinMatcher:
    """Check a join's arguments, and work out its types."""
    if not isinstance(how, str) or how not in KINDS:
        raise UsageError(f"a join has no how={brief(how)}; choose from {', '.join(map(repr, KINDS))}")
    if default is not None and how != "left":
        raise UsageError(f"a join takes a default only with how='left', not with how={how!r}; drop one of the two")
    kind = KINDS[how]
    (left_key, left_value), (right_key, right_value) = require_sides("join", left, right)

    matched_key = narrowest(left_key, right_key) if nulls_match else never_null(left_key)
    if kind.unmatched_right:  # Some rows have a right key, and no left value.
        key = Conversion(matched_key, widest(left_key, right_key))
        lefts = Conversion(left_value, optional(left_value))
    else:
        key = Conversion(matched_key, left_key)
        lefts = Conversion(left_value, left_value)
    chunk_bytes = 2 * job.memory.joined
    if not kind.right_values:
        return JoinMatcher(kind, key, lefts, Conversion(BOOL, BOOL, default=True), chunk_bytes)

    result = optional(right_value) if kind.unmatched_left and default is None else right_value
    fillers = [default] if kind.unmatched_left else []
    try:
        result.encode(fillers)
    except BadValue as error:
        raise UsageError(
            f"the default of a join must fit the right side's values: {error}; give one that does, or none for None"
        ) from None
    return JoinMatcher(kind, key, lefts, Conversion(right_value, result, default), chunk_bytes)


def _matchable(pipeline: Pipeline, side: int, matcher: JoinMatcher, unmatched: Store) -> Pipeline:
    """Give one side without the pairs whose keys hold a None that nothing can match.

    Those go to `unmatched`, if the join keeps them. What is left has keys of the type that both sides are matched in.
    """
    (given, value) = pipeline.datatype.children
    wanted = matcher.key.given
    if given == wanted and given.name == wanted.name:
        return pipeline
    narrow = narrowest(given, wanted)
    keeps_unmatched = matcher.kind.keeps_unmatched(side)

    def stage(chunk: Chunk) -> Iterator[Chunk]:
        keys, values = fields_of(chunk.column)
        fits, narrow_keys = narrowed(keys, given, narrow)
        if not fits.all():
            if keeps_unmatched:
                rows = np.flatnonzero(~fits)
                for column in matcher.unmatched(side, matcher.key.result.cast(given, keys[rows]), values[rows]):
                    unmatched.append(column)
            rows = np.flatnonzero(fits)
            narrow_keys = narrow_keys[rows]
            values = values[rows]
        if len(values):
            yield Chunk(Struct(wanted.cast(narrow, narrow_keys), values))

    return pipeline.then(EngineStage(stage, is_local=True), pair_of(wanted, value), pipeline.producer)
