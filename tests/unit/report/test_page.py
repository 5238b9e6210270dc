"""The page about a run, from made-up steps."""

import numpy as np
from harness.pages import Parsed

from mapred.metrics.steps import MEASURES, PHASES, SCHEDULING, Skew, Step
from mapred.metrics.timeline import SLOTS
from mapred.report.charts import load_chart, ranks_chart
from mapred.report.page import page


def test_the_page_stays_small_for_many_ranks_and_rounds():
    chance = np.random.default_rng(0)
    ranks = {name: chance.random(16_384) for name in (*MEASURES, *PHASES, *SCHEDULING)}
    skew, peaks = Skew(hash_load=chance.random(16_384)), chance.integers(10**8, 10**9, 16_384)
    peaks[12_345] = 2 * 10**9
    steps = [Step("<b>", "auto", skew=skew, ranks=ranks, start=i, end=i + 0.75) for i in range(1000)]
    shares = chance.integers(0, 128, (16_384, 2, SLOTS), np.uint8)
    found = Parsed(html := page("<i>", steps, 1200.0, peaks, shares, {"<u>": 1}))
    assert len(html) < 300_000 and "rank 16,383" in found.text and not {"i", "u"} & set(found.tags)
    assert (
        "1,000 steps and 0 passes on 16,384 ranks, in 20 min 0 s" in found.text and "2 GB on rank 12,345" in found.text
    )
    assert "12 min 30 s" in found.text and "7 min 30 s" in found.text


def test_a_job_with_no_steps_has_a_page():
    html = page("job", [], 0.5, np.array([10**8]), np.zeros((1, 2, SLOTS), np.uint8), {})
    assert "0 steps and 0 passes on 1 rank, in 0.50 s" in Parsed(html).text


def test_a_ranks_lane_says_how_it_spent_its_time():
    shares = np.zeros((2, 2, SLOTS), np.uint8)
    shares[1, 0, : SLOTS // 2] = shares[1, 1, -SLOTS // 4 :] = 255
    chart = ranks_chart(shares, 8.0)
    assert "rank 0: busy 8.00 s, helping 0.00 s, idle 0.00 s" in chart
    assert "rank 1: busy 2.00 s, helping 2.00 s, idle 4.00 s" in chart


def test_the_axis_tells_small_deviations_apart():
    for edge, label in (0.015, ">+1.5%<"), (0.025, ">+2.5%<"), (3, ">+300%<"), (49, ">50×<"):
        assert label in load_chart(np.ones(2), -0.01, edge, "planned")
