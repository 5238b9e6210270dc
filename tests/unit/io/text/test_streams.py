"""Compressed files, and files that are not text."""

import bz2
import gzip
import random

import pyarrow as pa
import pytest
from harness import write
from harness.formats import read, refusal


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": zstd}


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
