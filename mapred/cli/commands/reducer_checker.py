"""Trying what `combinable` and `merge` promise: that splitting a key's values does not change its result."""

import dataclasses
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mapred.columns.column import Column, concat
from mapred.columns.grouping import GroupedValues, Runs
from mapred.errors import JobError, brief
from mapred.execution.observer import Observer
from mapred.udf.reducer import ReducerRunner

_KEYS = 100  # Half are the largest, and half are drawn at random.
_VALUES = 40  # of each key
_TRIES = 8  # for each key and law
_MOST_CUTS = 3
_TOLERANCE = 1e-6  # Sums of floats differ with the order of their terms.

Subsets: TypeAlias = list[list[Any]]


class _Outcome(NamedTuple):
    """A key's results when its values are reduced at once, and when they are reduced in subsets."""

    whole: list[Any]
    split: list[Any]


class ReducerChecker(Observer):
    """Tries a reducer's laws on the keys that it is about to get. It raises the smallest counterexample it finds."""

    def __init__(self) -> None:
        self.tried: Counter[tuple[str, str]] = Counter()
        """The number of keys, by reducer and law."""
        self._chance = random.Random(0)

    def reducing(self, runner: ReducerRunner, keys: GroupedValues) -> None:
        runs = keys.runs()
        laws = {}
        if runner.options.combinable:
            laws["combinable"] = _CheckedKey.combined
        if runner.options.merge:
            laws["merge"] = _CheckedKey.merged

        largest = np.argsort(-runs.sizes, kind="stable")[: _KEYS // 2].tolist()
        drawn = self._draw(len(runs), most=_KEYS // 2)
        for row in sorted({*largest, *drawn}):
            one = runs.take(slice(row, row + 1))
            picks = np.array(self._draw(len(one.values), most=_VALUES))
            key = _CheckedKey(runner, one)
            values = runner.types.value.decode(one.values[picks])
            for name, law in laws.items():
                self.tried[runner.name, name] += 1
                # A sample may hold few of a key's values, where the whole input has many.
                enough = values if len(values) > 1 else values * 3
                for subsets in self._splits(enough):
                    key.require(name, law, subsets)

    def _draw(self, count: int, *, most: int) -> list[int]:
        """Draw distinct positions among `count`, as many as there are up to `most`."""
        return self._chance.sample(range(count), min(count, most))

    def _splits(self, values: list[Any]) -> Iterator[Subsets]:
        """Give some random ways to put the values into subsets."""
        for _ in range(_TRIES):
            self._chance.shuffle(values)
            cut_count = self._chance.randint(1, min(_MOST_CUTS, len(values) - 1))
            cuts = sorted(self._chance.sample(range(1, len(values)), cut_count))
            yield [values[start:stop] for start, stop in pairwise([0, *cuts, len(values)])]


class _CheckedKey:
    """One key, for which the reducer can be run on any values. `combined` and `merged` are the two laws."""

    def __init__(self, runner: ReducerRunner, runs: Runs) -> None:
        self._runner = runner
        self._encoded = runs.keys
        (self._key,) = runner.keys.values(runs.keys)

    def _reduced(self, runner: ReducerRunner, values: Column, span: slice = slice(None)) -> Column:
        runs = Runs(self._encoded, np.array([len(values)]), values)
        found = runner.of_runs(runner.in_order(runs.grouped()), [span]) if len(values) else ()
        return concat([runner.types.gives.datatype.empty(), *(column for _, column in found)])

    def _of_values(self, values: list[Any], span: slice = slice(None)) -> Column:
        return self._reduced(self._runner, self._runner.types.value.encode(values), span)

    def _merged(self, results: list[Column]) -> Column:
        if len(results) == 1:
            return results[0]
        return self._reduced(self._runner.merging, concat(results))

    def _finished(self, states: Column) -> list[Any]:
        keys = self._encoded[np.zeros(len(states), np.int64)]
        return self._runner.reducer.result.decode(self._runner.finished(keys, states))

    def _outcome(self, subsets: Subsets, split: Column) -> _Outcome:
        """Finish both ways' states. Those may differ, as lists in another order do, so long as they finish alike."""
        whole = self._of_values(_joined(subsets))
        return _Outcome(self._finished(whole), self._finished(split))

    def combined(self, subsets: Subsets) -> _Outcome:
        """Reduce each subset, and then reduce those results."""
        partial = list(map(self._of_values, subsets))
        return self._outcome(subsets, self._reduced(self._runner, concat(partial)))

    def merged(self, subsets: Subsets) -> _Outcome:
        """Reduce each subset, or as many parts, and then merge those results."""
        values = _joined(subsets)
        count = len(subsets)
        if self._runner.types.form == "part":
            partial = [self._of_values(values, slice(piece, None, count)) for piece in range(count)]
        else:
            partial = list(map(self._of_values, subsets))
        if count > 3:  # A merge is also given what it gave.
            partial[:2] = [self._merged(partial[:2])]
        return self._outcome(subsets, self._merged(partial))

    def require(self, name: str, law: Callable[["_CheckedKey", Subsets], _Outcome], subsets: Subsets) -> None:
        """Raise a JobError if the law fails for these subsets, after shrinking them while it still does."""

        def broken(subsets: Subsets) -> bool:
            return not _same_items(*law(self, subsets))

        if not broken(subsets):
            return
        while smaller := next(filter(broken, _without_one(subsets)), None):
            subsets = smaller

        runner = self._runner
        gives_many = runner.types.gives.many
        whole, split = (brief(results if gives_many else results[0]) for results in law(self, subsets))
        pieces = f"{len(subsets)} parts" if runner.types.form == "part" else " and ".join(map(brief, subsets))
        if name == "combinable":
            claim = "is not combinable"
            then = "reduced again"
        else:
            claim = "has a wrong merge="
            then = "merged"
        raise JobError(
            f"{runner.name} {claim}: for key {brief(self._key)}, the values {brief(_joined(subsets))} give {whole}, "
            f"but reduced as {pieces} and then {then} they give {split}",
            function=runner.name,
        )


def _joined(subsets: Subsets) -> list[Any]:
    return [value for subset in subsets for value in subset]


def _without_one(subsets: Subsets) -> Iterator[Subsets]:
    """Give each way to drop one value, or to join two neighbouring subsets."""
    for position, subset in enumerate(subsets):
        before = subsets[:position]
        after = subsets[position + 1 :]
        for dropped in range(len(subset)):
            shorter = subset[:dropped] + subset[dropped + 1 :]
            smaller = [each for each in (*before, shorter, *after) if each]
            if smaller:
                yield smaller
        if before:
            yield [*before[:-1], before[-1] + subset, *after]


def _same_items(first: list[Any], second: list[Any]) -> bool:
    """Tell whether two lists of results match in some order, as that of a key's results is unspecified."""
    left = list(second)
    for item in first:
        match = next((position for position, other in enumerate(left) if _close(item, other)), None)
        if match is None:
            return False
        del left[match]
    return not left


def _close(first: Any, second: Any) -> bool:
    """Tell whether two results are equal, but for the rounding of any floats in them."""
    if first is None or second is None:
        return first is second
    if dataclasses.is_dataclass(type(first)):
        return _close(dataclasses.astuple(first), dataclasses.astuple(second))
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(_close(first[key], second[key]) for key in first)
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(_close, first, second))
    if isinstance(first, float | np.inexact | np.ndarray):
        array = np.asarray(first)
        if array.dtype.kind in "fc":
            tolerance = max(_TOLERANCE, 100 * float(np.finfo(array.dtype).eps))
            is_same_shape = array.shape == np.shape(second)
            return is_same_shape and np.allclose(array, second, rtol=tolerance, atol=1e-9, equal_nan=True)
        return np.array_equal(first, second)
    return bool(first == second)
