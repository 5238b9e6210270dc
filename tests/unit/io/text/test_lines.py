"""Lines of text, wherever the file is cut."""

import random
import re

import pytest
from harness import write
from harness.formats import read, refusal

from mapred.io.text import blocks, quotes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_line_comes_once_wherever_the_cuts_fall(encoding, monkeypatch):
    rng = random.Random(1)
    for _ in range(60):
        monkeypatch.setattr(blocks.TextReader, "block_bytes", rng.choice([4, 9, 1000]))
        text = "".join(rng.choices(["a", "é€", " ", '"', "\n", "\r\n", "\r", "\f"], k=rng.randrange(40)))
        expected = [line.decode() for line in text.encode().splitlines()]
        write("in.txt", text.encode(encoding))
        for split in (1, 2, 7, None):
            assert read("in.txt", str, split=split, encoding=encoding) == expected, (text, split)


def test_bytes_are_not_decoded():
    assert read(write("in.txt", b"\xff\xfe\x00\ncaf\xe9\n"), bytes) == [b"\xff\xfe\x00", b"caf\xe9"]


def test_a_bad_byte_is_located_skipped_or_replaced():
    write("in.txt", b"one\r\ntwo\r\ncaf\xe9\r\nfour")
    assert re.search(r"in.txt:3: byte 0xe9 .*--encoding", refusal("in.txt", str, split=4))
    assert read("in.txt", str, errors="skip") == ["one", "two", "four"]
    assert read("in.txt", str, errors="replace") == ["one", "two", "caf\ufffd", "four"]


def test_a_record_past_the_limit_is_refused(monkeypatch):
    for module in blocks, quotes:
        monkeypatch.setattr(module, "LONGEST_RECORD", 1 << 20)
    write("in.txt", b"short\n" + b"x" * (3 << 20))
    assert refusal("in.txt", str).startswith("in.txt:2: this record is past the limit of 1 MiB")
