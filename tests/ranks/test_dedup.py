"""The app that removes near-duplicates, against a plain loop."""

import json
import random
import re
from pathlib import Path

import pytest
import xxhash
from harness import failure, full, mapred, succeeded, write

PRIME = 2**61 - 1


def documents_in(path):
    return {row["id"]: row["text"] for row in map(json.loads, Path(path).read_text("utf-8").splitlines())}


def is_prose(text):
    words = text.split()
    lines = [line for line in text.split("\n") if line.strip()]
    if len(words) < 20 or not 3 <= len("".join(words)) / len(words) <= 10:
        return False
    with_letters = [word for word in words if any(map(str.isalpha, word))]
    return len(with_letters) >= 0.8 * len(words) and len(set(lines)) >= 0.7 * len(lines)


def kept_by_a_loop(documents, bands, rows):
    chance = random.Random(0)
    permutations = [(chance.randrange(1, PRIME), chance.randrange(PRIME)) for _ in range(bands * rows)]
    least = {number: number for number, text in documents.items() if is_prose(text)}
    first_in_band = {}
    for number in least:
        words = re.findall(r"\w+", documents[number].lower())
        runs = [" ".join(words[start : start + 5]) for start in range(len(words) - 4)]
        hashes = [xxhash.xxh3_64_intdigest(run.encode()) for run in runs]
        signature = [min((a * each + b) % PRIME for each in hashes) for a, b in permutations]
        for band in range(bands):
            other = first_in_band.setdefault((band, *signature[band * rows : (band + 1) * rows]), number)
            low, high = sorted([least[number], least[other]])
            if low != high:
                least.update({each: low for each, label in least.items() if label == high})
    return {number: documents[number] for number, label in least.items() if number == label}


@pytest.mark.parametrize(("ranks", "tier"), [(3, "always"), full(None, "never"), full(7, "auto")])
def test_it_keeps_what_a_plain_loop_keeps(ranks, tier):
    succeeded(mapred("generate", "documents", "--count", 400, "--words", 60, "-o", "made.jsonl"))
    documents = documents_in("made.jsonl")
    documents |= {-1: documents[0].replace("a", "ä"), -2: documents[0].replace("a", "Ä"), -3: "Too short."}
    write(
        "corpus.jsonl", "".join(f"{json.dumps({'id': number, 'text': text})}\n" for number, text in documents.items())
    )
    flags = "--bands", 6, "--rows", 3, "--compile", tier, "--stats", "stats.json"
    succeeded(mapred("run", "apps.dedup", "corpus.jsonl", *flags, "-o", "kept.jsonl", ranks=ranks))
    kept = documents_in("kept.jsonl")
    assert kept == kept_by_a_loop(documents, bands=6, rows=3)
    assert 200 < len(kept) < 290 and -2 in kept and -1 not in kept
    if tier == "always":
        functions = json.loads(Path("stats.json").read_text())["functions"]
        assert [each for each in functions if not each["compiled"] or each["interpreted_records"]] == []


def test_an_id_that_comes_twice_is_refused():
    write("corpus.jsonl", f"{json.dumps({'id': 7, 'text': 'some more words ' * 9})}\n" * 2)
    assert "2 documents have the id 7" in failure("apps.dedup", "corpus.jsonl")
