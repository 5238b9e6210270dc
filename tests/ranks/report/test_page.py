"""The page about a run."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from harness import mapred, succeeded, table, write

from mapred.metrics.steps import MEASURES, PHASES, Skew, Step
from mapred.report.page import page


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_keys_are_text_and_the_page_loads_nothing():
    key = "</td><script>alert(1)</script>&amp;"
    table("apps.wordcount", write("in.txt", f"{key}\n" * 5000 + "a b"), "--no-combine", "--report", "run.html")
    found = Parsed(Path("run.html").read_text("utf-8"))
    assert key in found.text and "hashing alone" in found.text and "5,000" in found.text
    assert "svg" in found.tags and "script" not in found.tags and not {"src", "href"} & found.attributes


def test_explain_writes_the_page_for_other_ranks():
    succeeded(mapred("explain", "apps.components", "--ranks", 512, "--report", "run.html"))
    found = Parsed(Path("run.html").read_text("utf-8"))
    assert "Predicted load on 512 ranks" in found.text and "label changes" in found.text


def test_the_page_stays_small_for_many_ranks_and_rounds():
    chance = np.random.default_rng(0)
    ranks = {name: chance.random(4096) for name in (*MEASURES, *PHASES)}
    steps = [Step("<b>", "auto", skew=Skew(hash_load=chance.random(4096)), ranks=ranks) for _ in range(1000)]
    found = Parsed(html := page("<i>", 4096, steps, {"<u>": 1}))
    assert len(html) < 150_000 and "rank 4,095" in found.text and not {"i", "u"} & set(found.tags)
