"""What the summary and `check` say of compiling."""

from collections.abc import Iterable

from mapred.errors import printable
from mapred.metrics.functions import FunctionStats
from mapred.metrics.units import duration

_NOTICEABLE_SECONDS = 0.5


def slow_functions(functions: Iterable[FunctionStats]) -> list[str]:
    """A line for each function that took real time in the interpreter."""
    slow = (each for each in functions if each.seconds >= _NOTICEABLE_SECONDS)
    return [f"{described(each)} ({duration(each.seconds)} in the interpreter)" for each in slow]


def described(stats: FunctionStats) -> str:
    if stats.reason:
        return printable(f"{stats.name}: not compiled: {stats.reason}")
    left = f", but left {stats.interpreted_records:,} of its records to the interpreter"
    return printable(f"{stats.name}: compiled{left if stats.interpreted_records else ''}")


def with_all_obstacles(stats: FunctionStats) -> list[str]:
    """The same line, and one for each further obstacle in the function."""
    return [described(stats), *(printable(f"  also {obstacle}") for obstacle in stats.other_obstacles)]
