"""Time limits as users write them."""

from mapred.metrics.units import parse_duration


def test_durations():
    assert list(map(parse_duration, ["90", "1.5m", "2h", "1:30", "1:00:00", "1-00:00:01"])) == [
        90,
        90,
        7200,
        90,
        3600,
        86401,
    ]
