"""What `explain` prints."""

from collections.abc import Iterator

from mapred.metrics.series import Series, by_name
from mapred.metrics.steps import Forecast, Step
from mapred.report.summary import described

_KEYS_SHOWN = 5


def as_json(steps: list[Step], ranks: int) -> dict[str, object]:
    """Give the forecasts for so many ranks as JSON, with an entry for each step that a balancer places."""
    entries = []
    for step in steps:
        forecast = step.skew.forecast
        if not forecast:
            continue
        entries.append(
            {
                "name": step.name,
                "lower_bound": forecast.lower_bound,
                "balancers": forecast.balancers,
                "useful_ranks": forecast.useful_ranks,
                "staying": forecast.staying,
                "heaviest": [{"key": key.label, "pairs": key.pairs, "cost": key.cost} for key in step.skew.heaviest],
            }
        )
    return {"ranks": ranks, "steps": entries}


def as_text(steps: list[Step], ranks: int) -> Iterator[str]:
    """Give the forecasts for so many ranks as lines of text, with a paragraph for each name of a step."""
    yield f"Predicted for {ranks:,} ranks: the most loaded rank's cost over the mean."
    for series in by_name(steps):
        yield ""
        yield from _paragraph(series)


def _paragraph(series: Series) -> Iterator[str]:
    """Give the lines about the runs of one step: how each balancer would do, and the heaviest keys."""
    forecast = series.forecast
    if forecast is None:
        way = f"; {series.worst.join}" if series.worst.join else ""
        yield f"{series.name} ({series.balancer}): needs no balancer{way}"
        return

    runs = len(series.runs)
    which_run = f" (the most skewed of {runs} runs)" if runs > 1 else ""
    yield f"{series.name}{which_run}"
    for balancer, ratio in forecast.balancers.items():
        yield f"  {balancer:12}{ratio:9.3f}"
    yield f"  {'lower bound':12}{forecast.lower_bound:9.3f}  with every key whole"
    yield f"  {scaling(forecast)}"

    if forecast.staying is not None:
        running = len(series.worst.load)
        yield (
            f"  On these {running:,} ranks, local leaves {forecast.staying:.0%} of the data where it is, "
            f"and the others about {1 / running:.0%}."
        )
    for key in series.heaviest[:_KEYS_SHOWN]:
        yield f"  heavy key: {described(key._replace(pieces=1))}"


def scaling(forecast: Forecast) -> str:
    """Say in a sentence how many ranks a step can use."""
    ranks = "ranks" if forecast.useful_ranks > 1 else "rank"
    past = f"Past {forecast.useful_ranks:,} {ranks}"
    if forecast.splittable:
        return f"{past}, more help only under auto, online or steal, which split the heaviest keys."
    return f"{past}, more stop helping: the heaviest key alone takes that long."
