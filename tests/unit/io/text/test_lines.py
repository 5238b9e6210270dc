"""Lines, paths and archives, and `read`, with which all the readers are tested in one process."""

import bz2
import gzip
import os
import random
import re
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
from harness import write

from mapred.errors import JobError, UsageError
from mapred.io import files as inputs
from mapred.io.files import ReadOptions, find_files, open_source
from mapred.io.text import blocks
from mapred.types.annotations import codec_for


class Alone:
    """A team of one rank that does not start MPI."""

    rank, size = 0, 1

    def allgather(self, value):
        return [value]

    def funnel(self, messages):
        return iter(messages)

    def from_root(self, compute):
        return compute()

    def tick(self):
        pass

    agree = tick


def read(paths, record, *, split=None, **options):
    """The records, read in splits of `split` bytes, or else each file in one."""
    source = open_source(
        find_files(paths if isinstance(paths, list) else [paths]), codec_for(record), ReadOptions(**options)
    )
    with mock.patch.multiple(inputs, SPLIT_BYTES=split or 1 << 40, _SPLITS_PER_RANK=1):
        sizes = source.prepare(Alone())
    return [item for index in range(len(sizes)) for batch in source.read(index) for item in batch]


def refusal(paths, record, **options):
    with pytest.raises(JobError) as caught:
        read(paths, record, **options)
    return str(caught.value)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": zstd}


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


@pytest.mark.parametrize("suffix", PACKERS)
def test_an_archive_is_read_to_its_last_member(suffix):
    pack = PACKERS[suffix]
    assert read(write(f"in.txt.{suffix}", pack(b"a\nb") + pack(b"c\nd\n")), str) == ["a", "bc", "d"]
    assert read(write(f"in.csv.{suffix}", pack(b"1,2\n") + pack(b"3,4\n")), tuple[int, int]) == [(1, 2), (3, 4)]


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("keep", [0, 5, -3])
def test_a_truncated_archive_is_an_error_even_when_skipping(suffix, keep):
    name = write(f"in.txt.{suffix}", PACKERS[suffix](random.Random(1).randbytes(5000).hex().encode())[:keep])
    assert refusal(name, str, errors="skip").startswith(f"{name}: is truncated")


@pytest.mark.parametrize("record", [str, tuple[int, int]])
@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("1 2".encode("utf-16"), "--encoding utf-16"),
        (gzip.compress(b"1 2"), "ends in .gz"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
    ids=["utf-16", "gzip", "zip"],
)
def test_a_file_that_is_not_text_is_named_for_what_it_is(record, content, remedy):
    assert remedy in refusal(write("in.txt", content), record)


def test_a_record_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(blocks, "LONGEST_RECORD", 1 << 20)
    write("in.txt", b"short\n" + b"x" * (3 << 20))
    assert refusal("in.txt", str).startswith("in.txt:2: this record is past the limit of 1 MiB")


def test_folders_and_globs_give_visible_files_in_order():
    os.makedirs("books/old")
    for name in ("books/b.txt", "books/a.txt", "books/.hidden", "books/old/c.md"):
        write(name, name)
    assert read("books", str) == ["books/a.txt", "books/b.txt", "books/old/c.md"]
    assert read("books/**/*.md", Path) == [Path("books/old/c.md")]
    assert refusal("books/*.csv", str) == "books/*.csv: no file matches this pattern"
    assert refusal("boks", str) == "boks: no such file or folder"


@pytest.mark.parametrize(
    "option",
    [{"format": "xlsx"}, {"sep": "::"}, {"encoding": "klingon"}, {"dates": "%d"}, {"decimal": ";"}, {"errors": "no"}],
    ids=str,
)
def test_a_wrong_option_is_refused_by_its_value(option):
    with pytest.raises(UsageError, match=repr(*option.values())):
        ReadOptions(**option)
