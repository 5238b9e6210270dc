"""Numbers as people read them."""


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
