"""The page about a run."""

from pathlib import Path

from harness import mapred, succeeded, table, write
from harness.pages import Parsed


def test_keys_are_text_and_the_page_loads_nothing():
    key = "</td><script>alert(1)</script>&amp;"
    table("apps.wordcount", write("in.txt", f"{key}\n" * 5000 + "a b"), "--no-combine", "--report", "run.html")
    found = Parsed(Path("run.html").read_text("utf-8"))
    assert key in found.text and "hashing alone" in found.text and "5,000" in found.text
    assert "1 step and 1 pass on 3 ranks, in " in found.text and "Timeline" in found.text and "rank 2: " in found.text
    assert "svg" in found.tags and "script" not in found.tags and not {"src", "href"} & found.attributes


def test_explain_writes_the_page_for_other_ranks():
    succeeded(mapred("explain", "apps.components", "--ranks", 512, "--report", "run.html"))
    found = Parsed(Path("run.html").read_text("utf-8"))
    assert "Predicted load on 512 ranks" in found.text and "label changes" in found.text
