"""A rank's record of when it was busy, idle and helping."""

from itertools import count

import numpy as np

from mapred.metrics.timeline import SLOTS, Timeline


def test_states_nest_and_keep_their_places_however_long_the_job_is():
    timeline = Timeline()
    clock = iter([100.0, 200.0, 300.0, 400.0])
    timeline.now = lambda: next(clock)
    with timeline.state("idle"), timeline.state("helping"):
        pass
    assert timeline.seconds == {"busy": 100, "idle": 200, "helping": 100}
    idle, helping = timeline.shares(400.0).reshape(2, 4, SLOTS // 4).mean(axis=2) / 255
    assert np.allclose(idle, [0, 1, 0, 1], atol=0.02) and np.allclose(helping, [0, 0, 1, 0], atol=0.02)


def test_many_short_spans_add_up():
    timeline = Timeline()
    clock = (time for start in count(0, 4) for time in (start, start + 1))
    timeline.now = lambda: next(clock)
    for _ in range(24 * SLOTS):
        with timeline.state("idle"):
            pass
    idle, helping = timeline.shares(4 * 24 * SLOTS) / 255
    assert np.allclose(idle[:-1], 0.25, atol=0.02) and not helping.any()
