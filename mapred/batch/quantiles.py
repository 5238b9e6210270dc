"""Quantiles that are linear between two values as numpy's are, but do not overflow however far apart those lie."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.errors import UsageError, brief
from mapred.types.casts import EXACT_FLOATS


def require_quantile(q: object) -> float:
    """Check the argument of `quantile`, and give it as a float."""
    if isinstance(q, bool) or not isinstance(q, int | float | np.integer | np.floating) or not 0 <= q <= 1:
        raise UsageError(f"quantile needs a number from 0 to 1, such as 0.5 for the median, not {brief(q)}")
    return float(q)


def row_quantiles(matrix: NDArray[Any], q: float) -> NDArray[Any]:
    """Find the quantile of each row of floats, 64-bit integers or times. It reorders the rows."""
    last = matrix.shape[1] - 1
    position, fraction = divmod(q * last, 1)
    below = int(position)
    above = below + 1 if fraction else below

    if matrix.dtype.kind == "f":
        matrix.partition(sorted({below, above, last}), axis=1)
        has_nan = np.isnan(matrix[:, last])
        return np.where(has_nan, np.nan, _between_floats(matrix[:, below], matrix[:, above], fraction))
    if matrix.dtype.kind in "iu":
        matrix.partition(sorted({below, above}), axis=1)
        return _between_integers(matrix[:, below], matrix[:, above], fraction)
    ticks = matrix.view(np.int64)
    ticks.partition(sorted({below, above}), axis=1)
    return _between_ticks(ticks[:, below], ticks[:, above], fraction).view(matrix.dtype)


def _between_floats(lower: NDArray[Any], upper: NDArray[Any], fraction: float) -> NDArray[Any]:
    """Interpolate from the nearer of two floats, or by weights where their difference is not finite."""
    with np.errstate(all="ignore"):
        span = upper - lower
        from_nearer = lower + span * fraction if fraction < 0.5 else upper - span * (1 - fraction)
        # This rounds worse, but cannot overflow.
        weighted = lower * (1 - fraction) + upper * fraction if fraction else lower
    return np.where(np.isfinite(span), from_nearer, weighted)


def _between_integers(lower: NDArray[Any], upper: NDArray[Any], fraction: float) -> NDArray[Any]:
    """Interpolate between integers, and give floats. Two large ones of opposite signs are handled exactly."""
    found = _between_floats(lower.astype(np.float64), upper.astype(np.float64), fraction)
    may_cancel_out = (lower < -EXACT_FLOATS) & (upper > EXACT_FLOATS)
    for row in np.flatnonzero(may_cancel_out):
        found[row] = int(lower[row]) + (int(upper[row]) - int(lower[row])) * Fraction(fraction)
    return found


def _between_ticks(lower: NDArray[np.int64], upper: NDArray[np.int64], fraction: float) -> NDArray[np.int64]:
    """Interpolate between times. As in numpy, the step is from the nearer one, and is rounded down to a tick."""
    spans = upper.view(np.uint64) - lower.view(np.uint64)
    share = min(fraction, 1 - fraction)
    is_long = spans > EXACT_FLOATS
    steps = (np.where(is_long, 0, spans) * share).astype(np.int64)
    steps[is_long] = [int(span * Fraction(share)) for span in spans[is_long].tolist()]
    return lower + steps if fraction < 0.5 else upper - steps
