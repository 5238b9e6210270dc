"""The few lines that end a run. The rounds of a step are added up, so their number does not matter."""

from mapred.metrics.series import Series
from mapred.metrics.steps import PHASES, HeavyKey, imbalance
from mapred.metrics.units import amount, duration

_UNEVEN = 1.25
_NOTICEABLE_SECONDS = 1.0


def advice_for(series: Series) -> list[str]:
    found = [series.warning] if series.warning else []
    balancer = series.balancer
    uneven = imbalance(series.worst.load) > _UNEVEN
    if not found and uneven and balancer in ("hash", "prefix", "fine", "fragment", "local") and _slow(series, "reduce"):
        found.append("the load is uneven; try --balancer auto")
    elif not uneven and balancer != "steal" and _slow(series, "reduce") and _lopsided(series, "reduce"):
        found.append("some ranks reduce far longer than planned; give the reducer a cost=, or try --balancer steal")
    if balancer != "steal" and _slow(series, "map") and _lopsided(series, "map"):
        found.append("some ranks map far longer than others; try --balancer steal, or rebalance() the input")
    if series.total("spilled_bytes").any():
        found.append("data went to scratch; more --memory or more nodes would be faster")
    return found


def _slow(series: Series, phase: str) -> bool:
    return series.seconds(phase) > _NOTICEABLE_SECONDS


def _lopsided(series: Series, phase: str) -> bool:
    return imbalance(series.total(phase)) > _UNEVEN


def summary(steps: list[Series], counters: dict[str, int]) -> list[str]:
    lines = []
    for series in steps:
        mapped, moved, spilled = (series.total(name).sum() for name in ("mapped", "pairs", "spilled_bytes"))
        spills = f", {amount(spilled, 'B')} spilled" if spilled else ""
        balance = f"balance {imbalance(series.worst.load):.3f}"
        lines.append(f"{series.title}: {amount(mapped)} pairs, {amount(moved)} shuffled, {balance}{spills}")
        lines.append("  " + ", ".join(f"{phase} {duration(series.seconds(phase))}" for phase in PHASES))
        lines += [f"  heaviest key: {described(key)}" for key in series.heaviest[:1]]
        lines += [f"  advice: {advice}" for advice in advice_for(series)]
    return lines + [f"counter {name}: {value:,}" for name, value in counters.items()]


def described(key: HeavyKey) -> str:
    split = f", split in {key.pieces}" if key.pieces > 1 else ""
    return f"{key.label}, {key.pairs:,} pair{'' if key.pairs == 1 else 's'}{split}"
