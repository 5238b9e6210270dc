"""What the summary and `check` say of compiling."""

from collections.abc import Iterable

from mapred.errors import printable
from mapred.metrics.functions import FunctionStats
from mapred.metrics.units import duration

_NOTICEABLE_SECONDS = 0.5


def slow_functions(functions: Iterable[FunctionStats]) -> list[str]:
    """Give a line for each function that took a noticeable time in the interpreter."""
    slow = (each for each in functions if each.seconds >= _NOTICEABLE_SECONDS)
    return [f"{described(each)} ({duration(each.seconds)} in the interpreter)" for each in slow]


def described(stats: FunctionStats) -> str:
    """Say in a line whether a function was compiled, and if not, why."""
    if stats.reason:
        return printable(f"{stats.name}: not compiled: {stats.reason}")
    line = f"{stats.name}: compiled"
    if stats.interpreted_records:
        line += f", but left {stats.interpreted_records:,} of its records to the interpreter"
    return printable(line)


def with_all_obstacles(stats: FunctionStats) -> list[str]:
    """Give the line that describes a function, and one for each further obstacle to compiling it."""
    return [described(stats), *(printable(f"  also {obstacle}") for obstacle in stats.other_obstacles)]
