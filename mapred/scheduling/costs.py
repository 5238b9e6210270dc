"""What has been learned of the time that one kind of item takes."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapred.columns.column import Column
from mapred.columns.keys import Hashes
from mapred.columns.weights import mean_row_bytes
from mapred.metrics.steps import Floats

_SAMPLES = 32  # The exponent is fitted to this many of the latest samples.
_RECENT = 4  # The factor is fitted to only this many, so that it follows costs that change along the input.
_SHORTEST_SAMPLE = 0.001  # seconds. A shorter one is mostly the engine's own time.
_LINEAR_PRIOR = 0.02  # It pulls the exponent towards 1 while the sizes seen are much alike.
_ALIKE = 0.1  # Sizes whose logarithms differ by less say nothing of the exponent.
_STEEPEST = 3.0  # the largest exponent
_MOST_REMEMBERED = 4096  # costly items
_LEAST_SECONDS = 1e-10  # An item counts as at least this long, since 0 has no logarithm.
_AS_EXPECTED = 1.5  # Quick items that are within this factor of their expected time teach nothing.
_WEIGHING_SECONDS = 0.05  # The bytes of a row are measured again after this much work.
_RECENT_SECONDS = 0.02  # So much new work halves the weight of what came before.


class _Measurement(NamedTuple):
    """One sample: the logarithms of an item's size and of its time."""

    log_size: float
    log_seconds: float


class _PowerLaw(NamedTuple):
    """An item takes `factor * size ** exponent` seconds."""

    factor: float
    exponent: float


class OutputRate:
    """How many bytes of results a second of recent work has given."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._bytes = 0.0
        self._row_bytes = 0
        self._unweighed_seconds = 0.0

    def observe(self, seconds: float, column: Column) -> None:
        """Note that `seconds` of work have given this column. Rows are weighed only now and then, as that is slow."""
        self._unweighed_seconds += seconds
        if len(column) and (not self._row_bytes or self._unweighed_seconds > _WEIGHING_SECONDS):
            self._row_bytes = mean_row_bytes(column)
            self._unweighed_seconds = 0.0

        kept = _RECENT_SECONDS / (_RECENT_SECONDS + seconds)
        self._seconds = kept * self._seconds + seconds
        self._bytes = kept * self._bytes + len(column) * self._row_bytes

    @property
    def bytes_per_second(self) -> float:
        return self._bytes / self._seconds if self._seconds else 0.0


class Costs:
    """A model of the time that the items of one kind take.

    An item takes `factor * size ** exponent` seconds, as in Gufler's reducer complexity, unless its time is `known`.
    """

    def __init__(self) -> None:
        self._samples: deque[_Measurement] = deque(maxlen=_SAMPLES)
        self._law: _PowerLaw | None = _PowerLaw(factor=0.0, exponent=1.0)
        """The fit to the samples, or None if it is out of date."""
        self.output = OutputRate()
        self.passes = 0
        """How many passes or steps have had items of this kind."""
        self.known: dict[int, float] = {}
        """The seconds that each costly item took when it last ran, by the item's identity."""

    def observe(self, seconds: float, items: int, size: float) -> None:
        """Note that a number of `items`, of this mean size, have taken `seconds` in all."""
        seconds_each = max(seconds / items, _LEAST_SECONDS)
        expected = self.seconds(size)
        is_as_expected = expected / _AS_EXPECTED < seconds_each < expected * _AS_EXPECTED
        if seconds_each < _SHORTEST_SAMPLE and is_as_expected:
            return
        if seconds >= _SHORTEST_SAMPLE or seconds_each < expected:
            self._samples.append(_Measurement(math.log(size), math.log(seconds_each)))
            self._law = None

    def seconds(self, size: float) -> float:
        """Estimate how long an item of this size takes. That is 0 until some item has been timed."""
        law = self._fitted()
        return law.factor * math.pow(size, law.exponent)

    def seconds_of_each(self, sizes: Floats) -> Floats:
        """Estimate how long an item of each of these sizes takes."""
        law = self._fitted()
        return law.factor * sizes**law.exponent

    def remember(self, identity: int, seconds: float | None) -> None:
        """Keep the time of a costly item or, with None, forget an item that is no longer costly."""
        self.known.pop(identity, None)
        if seconds is not None:
            self.known[identity] = seconds
        if len(self.known) > _MOST_REMEMBERED:
            oldest = next(iter(self.known))
            del self.known[oldest]

    def known_seconds(self, identities: Hashes) -> Floats:
        """Give the remembered time of each of these items, or 0 for one that has none."""
        return np.array([self.known.get(identity, 0.0) for identity in identities.tolist()])

    def _fitted(self) -> _PowerLaw:
        """Give the power law, which is first fitted again if there are new samples."""
        if self._law is None:
            log_sizes, log_seconds = zip(*self._samples, strict=True)
            exponent = _slope(log_sizes, log_seconds)
            level = _mean(log_seconds[-_RECENT:]) - exponent * _mean(log_sizes[-_RECENT:])
            self._law = _PowerLaw(math.exp(level), exponent)
        return self._law


def _slope(log_sizes: Sequence[float], log_seconds: Sequence[float]) -> float:
    """Give the least-squares slope of log time against log size, which is the exponent, within its limits."""
    if max(log_sizes) - min(log_sizes) < _ALIKE:
        return 1.0
    deviations = np.array(log_sizes) - _mean(log_sizes)
    slope = (deviations @ log_seconds + _LINEAR_PRIOR) / (deviations @ deviations + _LINEAR_PRIOR)
    return min(max(float(slope), 0.0), _STEEPEST)


def _mean(numbers: Sequence[float]) -> float:
    return sum(numbers) / len(numbers)
