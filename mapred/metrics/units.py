"""Numbers as people read and write them."""

import re

from mapred.errors import UsageError

_SHORTEST_TIMEOUT = 1
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def amount(number: float, unit: str = "") -> str:
    """Spell a number with three digits and a metric prefix: 12.3M, or with a unit, 12.3 MB."""
    for prefix in ("", "k", "M", "G", "T", "P"):  # noqa: B007
        if number < 999.5:
            break
        number /= 1000
    space = " " if unit else ""
    return f"{number:.3g}{space}{prefix}{unit}"


def duration(seconds: float) -> str:
    """Spell a length of time, as in 0.25 s, 42 s, 3 min 5 s or 2 h 10 min."""
    if seconds < 10:
        return f"{seconds:.2f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {seconds} s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min"


def parse_duration(text: str) -> float:
    """Give the seconds in a text such as 90, 90s, 30m, 1.5h, 1:30:00 or 2-12:00:00."""
    with_unit = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text)
    if with_unit:
        number, unit = with_unit.groups()
        return float(number) * _SECONDS_IN[unit or "s"]
    as_in_slurm = re.fullmatch(r"(?:(?:(?P<d>\d+)-)?(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d+)", text)
    if as_in_slurm:
        return sum(int(as_in_slurm[unit] or 0) * seconds for unit, seconds in _SECONDS_IN.items())
    raise UsageError(f"{text!r} is not a length of time; write it like 90s, 30m, 2h or 1:30:00")


def parse_timeout(text: str) -> float:
    seconds = parse_duration(text)
    if seconds < _SHORTEST_TIMEOUT:
        raise UsageError(
            f"{text!r} is too short to tell a silent host from a slow network; give {_SHORTEST_TIMEOUT}s or more"
        )
    return seconds


def parse_whole(text: str, least: int, most: int) -> int:
    is_number = text.isascii() and text.isdigit() and len(text) < 20
    if not (is_number and least <= int(text) <= most):
        raise UsageError(f"{text!r} is not a whole number from {least} to {most:,}")
    return int(text)
