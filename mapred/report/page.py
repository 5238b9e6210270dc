"""The page that --report writes. It has no script, and loads nothing."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import Ints
from mapred.metrics.series import Series, by_name
from mapred.metrics.steps import PHASES, Floats, Step, imbalance
from mapred.metrics.units import amount, duration
from mapred.report.charts import (
    WHOLE_SHARE,
    deviations,
    load_chart,
    memory_chart,
    phase_bar,
    ranks_chart,
    rounds_chart,
    timeline_lane,
)
from mapred.report.explain import scaling
from mapred.report.summary import advice_for, timing

_LEAST_DEVIATION = 0.01  # A chart of loads reaches at least this far each way from the mean.

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 940px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; padding-top: .8em; border-top: 1px solid #8885 }
h1, h2, td, .advice, .timeline span { overflow-wrap: anywhere }
h3 { font-size: 1em; margin: 1.3em 0 .4em }
.row { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(340px, 100%), 1fr)); gap: 0 2em }
figure { margin: 0; max-width: 460px }
.advice { padding: .5em .8em; background: #e69f0028; border-left: 4px solid #e69f00 }
table { border-collapse: collapse }
th, td { padding: .15em 0 .15em 1.5em; text-align: right; font-variant-numeric: tabular-nums }
th:first-child, td:first-child { padding-left: 0; text-align: left }
td:first-child { font-family: ui-monospace, monospace; font-size: .9em }
td + td { white-space: nowrap }
svg text { font-size: 12px; fill: currentColor } svg line { stroke: #888a }
.timeline { display: grid; grid-template-columns: fit-content(30%) 1fr max-content; gap: .3em 1em; align-items: center }
.timeline svg { background: #8882 } .timeline svg + span { text-align: right }
.axis { display: flex; justify-content: space-between; grid-column: 2; font-size: 12px }
.legend span { margin-right: 1.2em; white-space: nowrap }
.planned, .map { fill: #0072b2 } .some { fill: #0072b266 } .hashed { fill: #999 } .balance { fill: #cc79a7 }
.busy { fill: #0072b2 } .helping { fill: #e69f00 } .idle { fill: #8883 } .timeline .lanes { background: none }
.exchange { fill: #e69f00 } .group { fill: #56b4e9 } .reduce { fill: #009e73 }
"""


class _TimelineRow(NamedTuple):
    """A lane of the timeline: its name in HTML, its spans of seconds, and its CSS class."""

    name: str
    spans: list[tuple[float, float]]
    kind: str


class _LoadFigure(NamedTuple):
    """A chart of loads: what placed the keys, each rank's load, and the bars' CSS class."""

    name: str
    load: Floats
    kind: str


def page(
    name: str, steps: list[Step], seconds: float, peak_memory: Ints, shares: NDArray[np.uint8], counters: dict[str, int]
) -> str:
    """Give the HTML of the page for a job that took so many seconds.

    `peak_memory` has each rank's most resident bytes, and `shares` its idle and helping share of each slot of time.
    """
    ranks = len(peak_memory)
    sections = [_timeline(steps, seconds, shares), _memory(peak_memory)]
    for series in by_name(steps):
        sections += _section(series)
    if counters:
        rows = ((counter, f"{total:,}") for counter, total in counters.items())
        sections += ["<h2>Counters</h2>", _table(("counter", "total"), rows)]

    passes = sum(step.is_pass for step in steps)
    counts = f"{_counted(len(steps) - passes, 'step', 'steps')} and {_counted(passes, 'pass', 'passes')}"
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(name)}</title><style>{_STYLE}</style><h1>{escape(name)}</h1>"
        f"<p>{counts} on {_counted(ranks, 'rank', 'ranks')}, in <b>{duration(seconds)}</b>.</p>\n"
        + "\n".join(sections)
        + "</html>\n"
    )


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def _timeline_rows(steps: list[Step], seconds: float) -> list[_TimelineRow]:
    """Give a lane for each name of a step or a pass, and one for the time between them, which is the driver's."""
    spans_by_name: dict[str, list[tuple[float, float]]] = {}
    gaps = []
    reached = 0.0
    for step in sorted(steps, key=lambda step: step.start):
        spans_by_name.setdefault(step.name, []).append((step.start, step.end))
        gaps.append((reached, max(reached, step.start)))
        reached = max(reached, step.end)
    gaps.append((reached, seconds))

    rows = [_TimelineRow(escape(name), spans, "planned") for name, spans in spans_by_name.items()]
    return [*rows, _TimelineRow("the driver", gaps, "hashed")]


def _timeline(steps: list[Step], seconds: float, shares: NDArray[np.uint8]) -> str:
    """Draw the lanes of the steps and the driver, and below those a lane for each rank."""
    cells = []
    for row in _timeline_rows(steps, seconds):
        spent = sum(end - start for start, end in row.spans)
        lane = timeline_lane(row.spans, seconds, row.kind)
        cells.append(f"<span>{row.name}</span>{lane}<span>{duration(spent)}</span>")

    axis = "".join(f"<span>{label}</span>" for label in ("0", duration(seconds / 2), duration(seconds)))
    idle = shares[:, 0].mean() / WHOLE_SHARE
    legend = "".join(f"<span>{_swatch(state)} {state}</span> " for state in ("busy", "helping", "idle"))
    ranks = f"<span>{_span_of_ranks(len(shares))}</span>{ranks_chart(shares, seconds)}<span>{idle:.0%} idle</span>"
    footer = f'<div class="axis">{axis}</div><div class="axis legend"><div>{legend}</div></div>'
    return f'<h3>Timeline</h3><div class="timeline">{"".join(cells)}{ranks}{footer}</div>'


def _span_of_ranks(count: int) -> str:
    return "rank 0" if count == 1 else f"ranks 0 to {count - 1:,}, from the top"


def _swatch(kind: str) -> str:
    """Draw a legend's small square in the colour of a CSS class."""
    return f'<svg width="10" height="10"><rect class="{kind}" width="10" height="10"/></svg>'


def _memory(peaks: Ints) -> str:
    """Give the section on the ranks' peak memory."""
    most = f"<b>{amount(peaks.max(), 'B')}</b> on rank {peaks.argmax():,}"
    caption = f"The most is {most}, and the mean {amount(peaks.mean(), 'B')}"
    return f"<h3>Peak memory</h3><figure><figcaption>{caption}</figcaption>{memory_chart(peaks)}</figure>"


def _section(series: Series) -> Iterator[str]:
    """Give the parts of the section on all runs of one step or pass."""
    yield f"<h2>{escape(series.title)}</h2>"
    yield f"<p>{timing(series)}.</p>"
    yield from (f'<p class="advice">{escape(advice)}</p>' for advice in advice_for(series))
    if not series.is_pass:
        yield from _shuffle(series)


def _shuffle(series: Series) -> Iterator[str]:
    """Give what a step's section has beyond that of a pass: its volumes, loads, phases and heaviest keys."""
    mapped = series.total("mapped").sum()
    moved = series.total("pairs").sum()
    sent = series.total("bytes_sent").sum()
    spilled = series.total("spilled_bytes")
    spills = "nothing spilled"
    if spilled.any():
        spills = f"{amount(spilled.sum(), 'B')} spilled on {np.count_nonzero(spilled):,} of the ranks"
    yield f"<p>{amount(mapped)} pairs, {amount(moved)} shuffled, {amount(sent, 'B')} sent, {spills}.</p>"

    forecast = series.forecast
    if forecast:
        yield f"<h3>Predicted load on {len(forecast.load):,} ranks</h3>"
        yield _loads("auto", forecast.load, forecast.hash_load)
        ratios = {**forecast.balancers, "lower bound": forecast.lower_bound}
        ratio_rows = ((name, f"{ratio:.3f}") for name, ratio in ratios.items())
        yield _table(("balancer", "fullest rank over the mean"), ratio_rows)
        yield f"<p>{scaling(forecast)}</p>"
    else:
        which_run = " in the most uneven run" if len(series.runs) > 1 else ""
        yield f"<h3>Load{which_run}</h3>"
        yield _loads(series.worst.balancer, series.worst.load, series.worst.skew.hash_load)

    yield f'<div class="row"><div>{"".join(_times(series))}</div><div>'
    if series.heaviest:
        rows = ((key.label, f"{key.pairs:,}", amount(key.cost), str(key.pieces)) for key in series.heaviest)
        yield "<h3>Heaviest keys</h3>" + _table(("key", "pairs", "cost", "pieces"), rows)
    yield "</div></div>"


def _loads(balancer: str, load: Floats, hashed: Floats | None) -> str:
    """Draw the loads under a balancer, and beside them on the same scale those under hashing, if they are known."""
    charts = [_LoadFigure(balancer, load, "planned")]
    if hashed is not None:
        charts.append(_LoadFigure("hashing alone", hashed, "hashed"))

    found = np.concatenate([deviations(chart.load) for chart in charts])
    low = min(found.min(), -_LEAST_DEVIATION)
    high = max(found.max(), _LEAST_DEVIATION)
    figures = (
        f"<figure><figcaption>{escape(name)}: the fullest rank is {_excess(imbalance(load))} the mean"
        f"</figcaption>{load_chart(load, low, high, kind)}</figure>"
        for name, load, kind in charts
    )
    return f'<div class="row">{"".join(figures)}</div>'


def _excess(ratio: float) -> str:
    """Spell a ratio to the mean as a percentage over it, or from 10 on as a multiple of it."""
    return f"<b>{ratio - 1:.1%}</b> over" if ratio < 10 else f"<b>{ratio:,.0f}</b> times"


def _times(series: Series) -> Iterator[str]:
    """Give the parts that show a step's time by phase, in all and for each run."""
    seconds = [series.seconds(phase) for phase in PHASES]
    yield f'<h3>Time by phase, on the slowest rank</h3>{phase_bar(seconds)}<p class="legend">'
    for phase, spent in zip(PHASES, seconds, strict=True):
        yield f"<span>{_swatch(phase)} {phase} {duration(spent)}</span> "
    yield "</p>"
    if len(series.runs) > 1:
        runs = np.array(series.runs)
        yield f"<figure>{rounds_chart(runs)}</figure>"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["".join(f"<th>{head}</th>" for head in heads)]
    lines += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table>{body}</table>"
