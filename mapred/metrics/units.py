"""Numbers as people read and write them."""

import re

from mapred.errors import UsageError

_SHORTEST_TIMEOUT = 1


def amount(number: float, unit: str = "") -> str:
    """Three digits and a metric prefix: 12.3M, or with a unit, 12.3 MB."""
    for prefix in ("", "k", "M", "G", "T", "P"):  # noqa: B007
        if number < 999.5:
            break
        number /= 1000
    return f"{number:.3g}{' ' if unit else ''}{prefix}{unit}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def parse_duration(text: str) -> float:
    """Seconds, from text such as 90, 90s, 30m, 1.5h, 1:30:00 or 2-12:00:00."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd]?)", text):
        return float(match[1]) * {"m": 60, "h": 3600, "d": 86400}.get(match[2], 1)
    if match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text):
        return sum(int(part or 0) * unit for part, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
    raise UsageError(f"{text!r} is not a length of time; write it like 90s, 30m, 2h or 1:30:00")


def parse_timeout(text: str) -> float:
    seconds = parse_duration(text)
    if seconds < _SHORTEST_TIMEOUT:
        raise UsageError(
            f"{text!r} is too short to tell a silent host from a slow network; give {_SHORTEST_TIMEOUT}s or more"
        )
    return seconds


def parse_whole(text: str, least: int, most: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= most):
        raise UsageError(f"{text!r} is not a whole number from {least} to {most:,}")
    return int(text)
