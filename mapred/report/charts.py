"""The page's drawings, as inline SVG. Each has a bounded number of marks, however many ranks or rounds there are."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Ints
from mapred.metrics.steps import PHASES, Floats
from mapred.metrics.units import amount, duration

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 440, 190, 58, 10, 24
_INNER_WIDTH, _INNER_HEIGHT = _WIDTH - _LEFT - 8, _HEIGHT - _TOP - _BOTTOM
_MOST_BARS = 128
_MOST_LANES = 64
_HIGHEST_LANE, _LANES_HEIGHT = 15, 400
_FINEST_GAP = 1 / 300  # of a timeline's width


def deviations(load: Floats) -> Floats:
    """Each rank's load over the mean, less 1."""
    return load / load.mean() - 1 if load.any() else np.zeros(len(load))


def load_chart(load: Floats, low: float, high: float, kind: str) -> str:
    """Bars up or down from the mean. Where ranks must share a bar, it spans their extremes."""
    found, marks = deviations(load), []
    groups = np.array_split(np.arange(len(load)), min(len(load), _MOST_BARS))

    def y(deviation: float) -> float:
        return _TOP + _INNER_HEIGHT * (high - deviation) / (high - low)

    for position, ranks in enumerate(groups):
        least, most = found[ranks].min(), found[ranks].max()
        label = _label(ranks, f"{least:+.1%}", f"{most:+.1%}")
        marks.append(
            _bar(position, len(groups), y(max(most, 0)), max(y(min(least, 0)), y(max(most, 0)) + 1), kind, label)
        )
    ticks = [(y(edge), _deviation(edge)) for edge in (low, high) if abs(y(edge) - y(0)) > 14]
    return _frame(marks, [*ticks, (y(0), "mean")], "rank", len(load), "Each rank's load around the mean")


def memory_chart(peaks: Ints) -> str:
    """A bar for each rank. Where ranks must share one, it is paler from their least to their most."""
    groups, marks = np.array_split(np.arange(len(peaks)), min(len(peaks), _MOST_BARS)), []
    scale, floor = _INNER_HEIGHT / max(peaks.max(), 1), _TOP + _INNER_HEIGHT
    for position, ranks in enumerate(groups):
        least, most = peaks[ranks].min(), peaks[ranks].max()
        label = _label(ranks, amount(least, "B"), amount(most, "B"))
        marks.append(_bar(position, len(groups), floor - scale * least, floor, "planned", label))
        if most > least:
            marks.append(_bar(position, len(groups), floor - scale * most, floor - scale * least, "some", label))
    return _frame(
        marks, [(_TOP, amount(peaks.max(), "B")), (floor, "0")], "rank", len(peaks), "Each rank's peak memory"
    )


def timeline_lane(spans: Iterable[tuple[float, float]], total: float, kind: str) -> str:
    """Rising spans of seconds, on a line of `total` seconds. Those too close to tell apart are drawn as one."""
    merged: list[list[float]] = []
    for start, end in spans:
        if merged and start - merged[-1][1] < _FINEST_GAP * total:
            merged[-1][1] = end
        else:
            merged.append([start, end])
    marks = (
        f'<rect class="{kind}" x="{start / total:.2%}" width="{max((end - start) / total, 0.001):.2%}" height="14">'
        f"<title>{duration(start)} to {duration(end)}</title></rect>"
        for start, end in merged
    )
    return f'<svg role="img" aria-label="When it ran" width="100%" height="14">{"".join(marks)}</svg>'


def ranks_chart(shares: NDArray[np.uint8], seconds: float) -> str:
    """A lane for each rank, from the `shares` of its timeline. Each slot is a stack of its busy and its helping part.

    Where ranks must share a lane, it shows their mean.
    """
    groups = np.array_split(np.arange(len(shares)), min(len(shares), _MOST_LANES))
    height = min(_HIGHEST_LANE, _LANES_HEIGHT // len(groups))
    lanes = []
    for position, ranks in enumerate(groups):
        idle, helping = shares[ranks].mean(axis=0) / 255
        busy = np.clip(1 - idle - helping, 0, 1)
        states = {"busy": busy, "helping": helping, "idle": idle}
        parts = (f"{name} {duration(seconds * share.mean())}" for name, share in states.items())
        label = f"{_ranks(ranks)}: {', '.join(parts)}"
        areas = _area(np.ones(len(idle)), "idle") + _area(busy + helping, "helping") + _area(busy, "busy")
        place = f"translate(0 {(position + 1) * height - 1}) scale(1 {1 - height})"
        lanes.append(f'<g transform="{place}"><title>{label}</title>{areas}</g>')
    total = height * len(groups)
    return (
        f'<svg class="lanes" role="img" aria-label="When each rank was busy, helping or idle" width="100%" '
        f'height="{total}" viewBox="0 0 {shares.shape[2]} {total}" preserveAspectRatio="none">{"".join(lanes)}</svg>'
    )


def _area(heights: Floats, kind: str) -> str:
    """The area under steps of width 1 and these heights, which are from 0 to 1."""
    steps = []
    end = 0
    for height, slots in groupby(heights.round(1).tolist()):
        end += len(list(slots))
        steps.append(f"V{height:g}H{end}")
    return f'<path class="{kind}" d="M0 0{"".join(steps)}V0z"/>'


def rounds_chart(seconds: Floats) -> str:
    """A stack of phases (across) for each run (down). Where runs must share a stack, it is the slowest one's."""
    totals, marks = seconds.sum(axis=1), []
    groups = np.array_split(np.arange(len(seconds)), min(len(seconds), _MOST_BARS))
    scale, floor = _INNER_HEIGHT / max(totals.max(), 1e-9), _TOP + _INNER_HEIGHT
    for position, runs in enumerate(groups):
        run = runs[totals[runs].argmax()]
        for phase, spent, top in zip(PHASES, seconds[run], floor - scale * seconds[run].cumsum(), strict=True):
            marks.append(
                _bar(position, len(groups), top, top + scale * spent, phase, f"run {run}, {phase}: {duration(spent)}")
            )
    return _frame(
        marks, [(_TOP, duration(totals.max())), (floor, "0")], "run", len(seconds), "Time by phase in each run"
    )


def phase_bar(seconds: Sequence[float]) -> str:
    """The phases side by side."""
    widths = 100 * np.array(seconds) / max(sum(seconds), 1e-9)
    marks = (
        f'<rect class="{phase}" x="{stop - width:.2f}%" width="{width:.2f}%" height="22"><title>{phase}</title></rect>'
        for phase, width, stop in zip(PHASES, widths, widths.cumsum(), strict=True)
    )
    return f'<svg role="img" aria-label="Time by phase" width="100%" height="22">{"".join(marks)}</svg>'


def _deviation(deviation: float) -> str:
    if deviation >= 9:
        return f"{deviation + 1:,.0f}×"
    return f"{deviation:+.1%}" if abs(deviation) < 0.9995 else f"{deviation:+.0%}"


def _label(ranks: Ints, least: str, most: str) -> str:
    return f"{_ranks(ranks)}: {most}" if len(ranks) == 1 else f"{_ranks(ranks)}: {least} to {most}"


def _ranks(ranks: Ints) -> str:
    return f"rank {ranks[0]:,}" if len(ranks) == 1 else f"ranks {ranks[0]:,} to {ranks[-1]:,}"


def _bar(position: int, count: int, top: float, bottom: float, kind: str, label: str) -> str:
    step = _INNER_WIDTH / count
    place = (
        f'x="{_LEFT + (position + 0.1) * step:.2f}" y="{top:.1f}" width="{0.8 * step:.2f}" height="{bottom - top:.1f}"'
    )
    return f'<rect class="{kind}" {place}><title>{label}</title></rect>'


def _frame(marks: Iterable[str], ticks: Iterable[tuple[float, str]], across: str, count: int, title: str) -> str:
    right = _LEFT + _INNER_WIDTH
    tokens = (
        f'<line x1="{_LEFT}" x2="{right}" y1="{y:.1f}" y2="{y:.1f}"/>'
        f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{label}</text>'
        for y, label in ticks
    )
    sharing = f"up to {-(-count // _MOST_BARS):,} {across}s a bar" if count > _MOST_BARS else ""
    return (
        f'<svg role="img" aria-label="{title}" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(tokens)}{"".join(marks)}'
        f'<text x="{(_LEFT + right) // 2}" y="{_HEIGHT - 6}" text-anchor="middle" opacity=".6">{sharing}</text>'
        f'<text x="{_LEFT}" y="{_HEIGHT - 6}">{across} 0</text>'
        f'<text x="{right}" y="{_HEIGHT - 6}" text-anchor="end">{across} {count - 1:,}</text></svg>'
    )
