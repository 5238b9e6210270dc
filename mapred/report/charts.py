"""The page's drawings, as inline SVG. Each has a bounded number of marks, however many ranks or rounds there are."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Ints
from mapred.metrics.steps import PHASES, Floats
from mapred.metrics.units import amount, duration

# The size of a bar chart and the margins around its bars, in SVG's units, in which y grows downwards.
_WIDTH = 440
_HEIGHT = 190
_LEFT = 58
_RIGHT = 8
_TOP = 10
_BOTTOM = 24
_INNER_WIDTH = _WIDTH - _LEFT - _RIGHT
_INNER_HEIGHT = _HEIGHT - _TOP - _BOTTOM
_FLOOR = _TOP + _INNER_HEIGHT
_LABEL_HEIGHT = 14

_MOST_BARS = 128
_MOST_LANES = 64
_HIGHEST_LANE = 15
_LANES_HEIGHT = 400
_FINEST_GAP = 1 / 300  # of a timeline's width
_NARROWEST_SPAN = 0.001  # of a timeline's width
_LEAST_SECONDS = 1e-9  # A time is at least this long when it is divided by.

WHOLE_SHARE = 255
"""The byte that stands for all of a slot in the `shares` of a timeline."""


def deviations(load: Floats) -> Floats:
    """Give each rank's load over the mean, less 1."""
    if not load.any():
        return np.zeros(len(load))
    over_mean: Floats = load / load.mean()
    return over_mean - 1


def load_chart(load: Floats, low: float, high: float, kind: str) -> str:
    """Draw each rank's load as a bar up or down from the mean. Where ranks must share a bar, it spans their extremes.

    The axis runs from the deviation `low` to `high`, and `kind` is the bars' CSS class.
    """
    found = deviations(load)
    groups = _grouped(len(load), _MOST_BARS)

    def y(deviation: float) -> float:
        return _TOP + _INNER_HEIGHT * (high - deviation) / (high - low)

    marks = []
    for position, ranks in enumerate(groups):
        least = found[ranks].min()
        most = found[ranks].max()
        top = y(max(most, 0))
        bottom = max(y(min(least, 0)), top + 1)  # Even a bar of no height shows.
        label = _label(ranks, f"{least:+.1%}", f"{most:+.1%}")
        marks.append(_bar(position, len(groups), top=top, bottom=bottom, kind=kind, label=label))

    ticks = [(y(edge), _deviation(edge)) for edge in (low, high) if abs(y(edge) - y(0)) > _LABEL_HEIGHT]
    ticks.append((y(0), "mean"))
    return _frame(marks, ticks, across="rank", count=len(load), title="Each rank's load around the mean")


def memory_chart(peaks: Ints) -> str:
    """Draw each rank's peak memory as a bar. Where ranks must share one, it is paler from their least to their most."""
    groups = _grouped(len(peaks), _MOST_BARS)
    scale = _INNER_HEIGHT / max(peaks.max(), 1)

    marks = []
    for position, ranks in enumerate(groups):
        least = peaks[ranks].min()
        most = peaks[ranks].max()
        y_least = _FLOOR - scale * least
        y_most = _FLOOR - scale * most
        label = _label(ranks, amount(least, "B"), amount(most, "B"))
        marks.append(_bar(position, len(groups), top=y_least, bottom=_FLOOR, kind="planned", label=label))
        if most > least:
            marks.append(_bar(position, len(groups), top=y_most, bottom=y_least, kind="some", label=label))

    ticks = [(_TOP, amount(peaks.max(), "B")), (_FLOOR, "0")]
    return _frame(marks, ticks, across="rank", count=len(peaks), title="Each rank's peak memory")


def timeline_lane(spans: Iterable[tuple[float, float]], total: float, kind: str) -> str:
    """Draw spans of seconds, in order, on a line of `total` seconds. Those too close to tell apart become one."""
    merged: list[list[float]] = []
    for start, end in spans:
        if merged and start - merged[-1][1] < _FINEST_GAP * total:
            merged[-1][1] = end
        else:
            merged.append([start, end])
    marks = (
        f'<rect class="{kind}" x="{start / total:.2%}" '
        f'width="{max((end - start) / total, _NARROWEST_SPAN):.2%}" height="14">'
        f"<title>{duration(start)} to {duration(end)}</title></rect>"
        for start, end in merged
    )
    return f'<svg role="img" aria-label="When it ran" width="100%" height="14">{"".join(marks)}</svg>'


def ranks_chart(shares: NDArray[np.uint8], seconds: float) -> str:
    """Draw a lane for each rank, in which each slot of time is a stack of its busy and its helping part.

    `shares` has, for each rank, the idle and the helping share of each slot. Where ranks must share a lane, it shows
    their mean.
    """
    groups = _grouped(len(shares), _MOST_LANES)
    height = min(_HIGHEST_LANE, _LANES_HEIGHT // len(groups))

    lanes = []
    for position, ranks in enumerate(groups):
        idle, helping = shares[ranks].mean(axis=0) / WHOLE_SHARE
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
    """Draw the area under steps of width 1 and these heights, which are from 0 to 1."""
    steps = []
    end = 0
    for height, slots in groupby(heights.round(1).tolist()):
        end += len(list(slots))
        steps.append(f"V{height:g}H{end}")
    return f'<path class="{kind}" d="M0 0{"".join(steps)}V0z"/>'


def rounds_chart(seconds: Floats) -> str:
    """Draw a stack of phases for each run. Where runs must share a stack, it is the slowest one's.

    `seconds` has a row for each run and a column for each phase.
    """
    totals = seconds.sum(axis=1)
    groups = _grouped(len(seconds), _MOST_BARS)
    scale = _INNER_HEIGHT / max(totals.max(), _LEAST_SECONDS)

    marks = []
    for position, runs in enumerate(groups):
        run = runs[totals[runs].argmax()]
        tops = _FLOOR - scale * seconds[run].cumsum()
        for phase, spent, top in zip(PHASES, seconds[run], tops, strict=True):
            label = f"run {run}, {phase}: {duration(spent)}"
            marks.append(_bar(position, len(groups), top=top, bottom=top + scale * spent, kind=phase, label=label))

    ticks = [(_TOP, duration(totals.max())), (_FLOOR, "0")]
    return _frame(marks, ticks, across="run", count=len(seconds), title="Time by phase in each run")


def phase_bar(seconds: Sequence[float]) -> str:
    """Draw one bar with the phases side by side, each as wide as its share of the time."""
    widths = 100 * np.array(seconds) / max(sum(seconds), _LEAST_SECONDS)
    marks = (
        f'<rect class="{phase}" x="{stop - width:.2f}%" width="{width:.2f}%" height="22"><title>{phase}</title></rect>'
        for phase, width, stop in zip(PHASES, widths, widths.cumsum(), strict=True)
    )
    return f'<svg role="img" aria-label="Time by phase" width="100%" height="22">{"".join(marks)}</svg>'


def _grouped(count: int, most_groups: int) -> list[Ints]:
    """Divide the numbers of `count` ranks or runs into consecutive groups, each of which shares one mark."""
    return np.array_split(np.arange(count), min(count, most_groups))


def _deviation(deviation: float) -> str:
    """Spell a deviation from the mean for an axis: in percent, or as a multiple from ten times the mean on."""
    if deviation >= 9:
        return f"{deviation + 1:,.0f}×"
    return f"{deviation:+.1%}" if abs(deviation) < 0.9995 else f"{deviation:+.0%}"


def _label(ranks: Ints, least: str, most: str) -> str:
    """Give a bar's tooltip: its rank and value, or its ranks and the range of their values."""
    return f"{_ranks(ranks)}: {most}" if len(ranks) == 1 else f"{_ranks(ranks)}: {least} to {most}"


def _ranks(ranks: Ints) -> str:
    return f"rank {ranks[0]:,}" if len(ranks) == 1 else f"ranks {ranks[0]:,} to {ranks[-1]:,}"


def _bar(position: int, count: int, top: float, bottom: float, kind: str, label: str) -> str:
    """Draw the bar at `position` among `count`, from the y of its `top` to that of its `bottom`."""
    step = _INNER_WIDTH / count
    left = _LEFT + (position + 0.1) * step
    place = f'x="{left:.2f}" y="{top:.1f}" width="{0.8 * step:.2f}" height="{bottom - top:.1f}"'
    return f'<rect class="{kind}" {place}><title>{label}</title></rect>'


def _frame(marks: Iterable[str], ticks: Iterable[tuple[float, str]], across: str, count: int, title: str) -> str:
    """Put the axes around the bars of a chart.

    Each tick is a y and its label. The x axis has `count` things, which `across` names, such as "rank".
    """
    right = _LEFT + _INNER_WIDTH
    grid_lines = (
        f'<line x1="{_LEFT}" x2="{right}" y1="{y:.1f}" y2="{y:.1f}"/>'
        f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{label}</text>'
        for y, label in ticks
    )
    sharing = ""
    if count > _MOST_BARS:
        per_bar = -(-count // _MOST_BARS)  # Rounded up.
        sharing = f"up to {per_bar:,} {across}s a bar"
    return (
        f'<svg role="img" aria-label="{title}" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(grid_lines)}{"".join(marks)}'
        f'<text x="{(_LEFT + right) // 2}" y="{_HEIGHT - 6}" text-anchor="middle" opacity=".6">{sharing}</text>'
        f'<text x="{_LEFT}" y="{_HEIGHT - 6}">{across} 0</text>'
        f'<text x="{right}" y="{_HEIGHT - 6}" text-anchor="end">{across} {count - 1:,}</text></svg>'
    )
