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

_KEYS, _VALUES, _TRIES = 100, 40, 8
_TOLERANCE = 1e-6  # Sums of floats differ with the order of their terms.

Subsets: TypeAlias = list[list[Any]]


class _Outcome(NamedTuple):
    whole: list[Any]
    split: list[Any]


class ReducerChecker(Observer):
    """Shown the keys that a reducer is about to get. It raises a JobError with the smallest counterexample."""

    def __init__(self) -> None:
        self.tried: Counter[tuple[str, str]] = Counter()
        """The number of keys, by reducer and law."""
        self._chance = random.Random(0)

    def reducing(self, runner: ReducerRunner, keys: GroupedValues) -> None:
        runs = keys.runs()
        laws = {"combinable": _CheckedKey.combined} if runner.options.combinable else {}
        laws |= {"merge": _CheckedKey.merged} if runner.options.merge else {}
        largest = np.argsort(-runs.sizes, kind="stable")[: _KEYS // 2].tolist()
        for row in sorted({*largest, *self._chance.sample(range(len(runs)), min(len(runs), _KEYS // 2))}):
            one = runs.take(slice(row, row + 1))
            picks = np.array(self._chance.sample(range(len(one.values)), min(len(one.values), _VALUES)))
            key, values = _CheckedKey(runner, one), runner.types.value.decode(one.values[picks])
            for name, law in laws.items():
                self.tried[runner.name, name] += 1
                # A sample may hold few of a key's values, where the whole input has many.
                for subsets in self._splits(values if len(values) > 1 else values * 3):
                    key.require(name, law, subsets)

    def _splits(self, values: list[Any]) -> Iterator[Subsets]:
        for _ in range(_TRIES):
            self._chance.shuffle(values)
            cuts = self._chance.sample(range(1, len(values)), self._chance.randint(1, min(3, len(values) - 1)))
            yield [values[start:stop] for start, stop in pairwise([0, *sorted(cuts), len(values)])]


class _CheckedKey:
    def __init__(self, runner: ReducerRunner, runs: Runs) -> None:
        self._runner, self._encoded = runner, runs.keys
        (self._key,) = runner.keys.values(runs.keys)

    def _reduced(self, runner: ReducerRunner, values: Column, span: slice = slice(None)) -> Column:
        runs = Runs(self._encoded, np.array([len(values)]), values)
        found = runner.of_runs(runner.in_order(runs.grouped()), [span]) if len(values) else ()
        return concat([runner.types.gives.datatype.empty(), *(column for _, column in found)])

    def _of_values(self, values: list[Any], span: slice = slice(None)) -> Column:
        return self._reduced(self._runner, self._runner.types.value.encode(values), span)

    def _merged(self, results: list[Column]) -> Column:
        return self._reduced(self._runner.merging, concat(results)) if len(results) > 1 else results[0]

    def _outcome(self, subsets: Subsets, split: Column) -> _Outcome:
        """States may differ, as lists in another order do, so long as they finish alike."""
        runner = self._runner
        whole_results, split_results = (
            runner.reducer.result.decode(runner.finished(self._encoded[np.zeros(len(states), np.int64)], states))
            for states in (self._of_values(_joined(subsets)), split)
        )
        return _Outcome(whole_results, split_results)

    def combined(self, subsets: Subsets) -> _Outcome:
        return self._outcome(subsets, self._reduced(self._runner, concat(list(map(self._of_values, subsets)))))

    def merged(self, subsets: Subsets) -> _Outcome:
        values, count = _joined(subsets), len(subsets)
        if self._runner.types.form == "part":
            partial = [self._of_values(values, slice(piece, None, count)) for piece in range(count)]
        else:
            partial = list(map(self._of_values, subsets))
        if count > 3:  # A merge is also given what it gave.
            partial[:2] = [self._merged(partial[:2])]
        return self._outcome(subsets, self._merged(partial))

    def require(self, name: str, law: Callable[["_CheckedKey", Subsets], _Outcome], subsets: Subsets) -> None:
        def broken(subsets: Subsets) -> bool:
            return not _same_items(*law(self, subsets))

        if not broken(subsets):
            return
        while smaller := next(filter(broken, _without_one(subsets)), None):
            subsets = smaller
        runner, many = self._runner, self._runner.types.gives.many
        whole, split = (brief(results if many else results[0]) for results in law(self, subsets))
        pieces = " and ".join(map(brief, subsets)) if runner.types.form != "part" else f"{len(subsets)} parts"
        claim, then = (
            ("is not combinable", "reduced again") if name == "combinable" else ("has a wrong merge=", "merged")
        )
        raise JobError(
            f"{runner.name} {claim}: for key {brief(self._key)}, the values {brief(_joined(subsets))} give {whole}, "
            f"but reduced as {pieces} and then {then} they give {split}",
            function=runner.name,
        )


def _joined(subsets: Subsets) -> list[Any]:
    return [value for subset in subsets for value in subset]


def _without_one(subsets: Subsets) -> Iterator[Subsets]:
    """Each way to drop one value or one cut."""
    for i, subset in enumerate(subsets):
        for j in range(len(subset)):
            if smaller := list(filter(None, [*subsets[:i], subset[:j] + subset[j + 1 :], *subsets[i + 1 :]])):
                yield smaller
        if i:
            yield [*subsets[: i - 1], subsets[i - 1] + subset, *subsets[i + 1 :]]


def _same_items(first: list[Any], second: list[Any]) -> bool:
    """In any order, as that of a key's results is unspecified."""
    left = list(second)
    for item in first:
        if (match := next((i for i, other in enumerate(left) if _close(item, other)), None)) is None:
            return False
        del left[match]
    return not left


def _close(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return first is second
    if dataclasses.is_dataclass(type(first)):
        return _close(dataclasses.astuple(first), dataclasses.astuple(second))
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(_close(first[key], second[key]) for key in first)
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(_close, first, second))
    if isinstance(first, float | np.inexact | np.ndarray) and (array := np.asarray(first)).dtype.kind in "fc":
        tolerance = max(_TOLERANCE, 100 * float(np.finfo(array.dtype).eps))
        return array.shape == np.shape(second) and np.allclose(array, second, tolerance, 1e-9, equal_nan=True)
    return bool(np.array_equal(first, second) if isinstance(first, np.ndarray) else first == second)
