"""The few lines that end a run. The rounds of a step are added up, so their number does not matter."""

from mapred.errors import printable
from mapred.metrics.series import Series
from mapred.metrics.skipped import Skipped
from mapred.metrics.steps import PHASES, HeavyKey, imbalance
from mapred.metrics.units import amount, duration

_COLUMNS_SHOWN = 12
_UNEVEN = 1.25  # A step gets advice once it takes this many times the best possible.
_NOTICEABLE_SECONDS = 0.5
_SHORT_PASS_SECONDS = 0.1  # The summary leaves out a pass that takes less.


def advice_for(series: Series) -> list[str]:
    """Give the advice about a step or a pass: its warning, why ranks were idle, and whether it spilled."""
    found = [series.warning] if series.warning else []
    if series.over_best > _UNEVEN and series.elapsed - series.best > _NOTICEABLE_SECONDS:
        found += _why_ranks_were_idle(series)
    if series.total("spilled_bytes").any():
        found.append("data went to scratch; more --memory or more nodes would be faster")
    return found


def _why_ranks_were_idle(series: Series) -> list[str]:
    """Give one piece of advice on why work did not move to idle ranks, or none if no cause is known."""
    lost = f"ranks were idle for {duration(series.elapsed - series.best)}"
    if series.static_balancer:
        return [f"{lost}, as no work moves under {series.static_balancer}; use --balancer auto"]
    if series.obstacle:
        return [f"{lost}, and work could not move to them: {series.obstacle}"]
    if series.pinned:
        return [f"{lost}, and work could not move to them: {series.pinned}; rebalance() lets it"]
    return []


def timing(series: Series) -> str:
    """Describe a step's time, how that compares with the best possible, and how much of its work has moved."""
    lent = series.total("lent_seconds").sum()
    text = f"{duration(series.elapsed)}, {series.over_best:.2f} times the best possible"
    if not lent:
        return text
    busy = series.total("busy").sum()
    return f"{text}; other ranks took over {lent / (lent + busy):.0%} of the work"


def summary(steps: list[Series], counters: dict[str, int]) -> list[str]:
    """Give the lines about each step, each pass that took long or skipped input, and each counter."""
    lines = []
    for series in steps:
        if not series.is_pass:
            lines += _step(series)
        elif series.elapsed >= _SHORT_PASS_SECONDS or series.skipped:
            lines.append(f"{series.title}: {timing(series)}{_at(series)}")
        else:
            continue
        if series.skipped:
            lines.append(f"  not read: {_listed(Skipped.of(series.skipped))}")
        lines += [f"  advice: {advice}" for advice in advice_for(series)]
    return lines + [f"counter {name}: {value:,}" for name, value in counters.items()]


def _step(series: Series) -> list[str]:
    """Give the lines about one step: its volumes and balance, its time, its phases and its heaviest key."""
    mapped = series.total("mapped").sum()
    moved = series.total("pairs").sum()
    spilled = series.total("spilled_bytes").sum()
    spills = f", {amount(spilled, 'B')} spilled" if spilled else ""
    balance = f"balance {imbalance(series.worst.load):.3f}"

    lines = [
        f"{series.title}: {amount(mapped)} pairs, {amount(moved)} shuffled, {balance}{spills}{_at(series)}",
        f"  {timing(series)}",
        "  " + ", ".join(f"{phase} {duration(series.seconds(phase))}" for phase in PHASES),
    ]
    if series.heaviest:
        lines.append(f"  heaviest key: {described(series.heaviest[0])}")
    return lines


def _at(series: Series) -> str:
    return f", at {series.place}" if series.place else ""


def _listed(skipped: Skipped) -> str:
    """List how many files, row groups and columns were not read, with the names of the first columns."""
    counts = {"file": skipped.files, "row group": skipped.row_groups, "column": len(skipped.columns)}
    text = ", ".join(_counted(count, unit) for unit, count in counts.items() if count)
    if not skipped.columns:
        return text
    names = ", ".join(map(printable, skipped.columns[:_COLUMNS_SHOWN]))
    if len(skipped.columns) > _COLUMNS_SHOWN:
        names += ", ..."
    return f"{text} ({names})"


def _counted(count: int, noun: str) -> str:
    """Spell a count with its noun, as in "1 file" or "2,000 files"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def described(key: HeavyKey) -> str:
    """Describe a heavy key: its label, its number of pairs, and its pieces if it was split."""
    split = f", split in {key.pieces}" if key.pieces > 1 else ""
    return f"{key.label}, {_counted(key.pairs, 'pair')}{split}"
