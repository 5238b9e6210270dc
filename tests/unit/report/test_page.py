"""The page about a run, from made-up steps."""

import numpy as np
from harness.pages import Parsed

from mapred.metrics.steps import MEASURES, PHASES, Skew, Step
from mapred.report.charts import load_chart
from mapred.report.page import page


def test_the_page_stays_small_for_many_ranks_and_rounds():
    chance = np.random.default_rng(0)
    ranks = {name: chance.random(16_384) for name in (*MEASURES, *PHASES)}
    skew, peaks = Skew(hash_load=chance.random(16_384)), chance.integers(10**8, 10**9, 16_384)
    peaks[12_345] = 2 * 10**9
    steps = [Step("<b>", "auto", skew=skew, ranks=ranks, start=i, end=i + 0.75) for i in range(1000)]
    found = Parsed(html := page("<i>", steps, 1200.0, peaks, {"<u>": 1}))
    assert len(html) < 150_000 and "rank 16,383" in found.text and not {"i", "u"} & set(found.tags)
    assert "1,000 steps on 16,384 ranks, in 20 min 0 s" in found.text and "2 GB on rank 12,345" in found.text
    assert "12 min 30 s" in found.text and "7 min 30 s" in found.text


def test_a_job_with_no_steps_has_a_page():
    assert "0 steps on 1 rank, in 0.50 s" in Parsed(page("job", [], 0.5, np.array([10**8]), {})).text


def test_the_axis_tells_small_deviations_apart():
    for edge, label in (0.015, ">+1.5%<"), (0.025, ">+2.5%<"), (3, ">+300%<"), (49, ">50×<"):
        assert label in load_chart(np.ones(2), -0.01, edge, "planned")
