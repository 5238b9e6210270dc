"""The page about a run, from made-up steps."""

import numpy as np
from harness.pages import Parsed

from mapred.metrics.steps import MEASURES, PHASES, Skew, Step
from mapred.report.page import page


def test_the_page_stays_small_for_many_ranks_and_rounds():
    chance = np.random.default_rng(0)
    ranks = {name: chance.random(4096) for name in (*MEASURES, *PHASES)}
    steps = [Step("<b>", "auto", skew=Skew(hash_load=chance.random(4096)), ranks=ranks) for _ in range(1000)]
    found = Parsed(html := page("<i>", 4096, steps, {"<u>": 1}))
    assert len(html) < 150_000 and "rank 4,095" in found.text and not {"i", "u"} & set(found.tags)
