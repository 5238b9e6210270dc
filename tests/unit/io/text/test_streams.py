"""Compressed files, and files that are not text."""

import bz2
import gzip
import lzma
import random
import struct
import tarfile
import zlib
from pathlib import Path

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


TEXT = b"alpha beta\ngamma delta\n"


def hadoop(codec):
    packed = pa.compress(TEXT, codec, asbytes=True)
    return struct.pack(">II", len(TEXT), len(packed)) + packed


def tarred(data):
    entry = tarfile.TarInfo("in.txt")
    entry.size = len(data)
    return entry.tobuf() + data


@pytest.mark.parametrize("record", [str, bytes, tuple[int, int]])
@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".snappy", hadoop("snappy")),
        (".lz4", hadoop("lz4_raw")),
        (".LZ4", pa.compress(TEXT, "lz4", asbytes=True)),
        (".deflate", zlib.compress(TEXT)),
        (".xz", lzma.compress(TEXT)),
        (".lzma", lzma.compress(TEXT, lzma.FORMAT_ALONE)),
        (".Z", b"\x1f\x9d\x90a\xd8\xc0"),
        (".tar", tarred(TEXT)),
        (".tgz", gzip.compress(tarred(TEXT))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_unpacked_is_refused_under_any_name(suffix, content, record):
    names = [write(f"in.txt{suffix}", content), write("in.txt", content), write("in.jsonl", content)]
    for name in [*names, write("in.txt.gz", gzip.compress(content))]:
        for options in {"errors": "skip"}, {"errors": "replace", "encoding": "shift_jis"}:
            said = refusal(name, record, **options)
            assert said.startswith(f"{name}: ") and "unpack" in said
    assert read(names[0], Path) == [Path(names[0])]


def test_a_codec_with_no_signature_is_known_by_its_suffix():
    assert "cannot unpack .br files" in refusal(write("in.txt.br", pa.compress(TEXT, "brotli", asbytes=True)), bytes)


def test_text_that_only_starts_like_packed_data_is_read():
    assert read(write("in.z", "x^2\n" * 2000), str) == ["x^2"] * 2000
    assert read(write("in.txt", "x^2"), str) == ["x^2"]


def bgzip_block(data):
    deflated = zlib.compress(data, wbits=-15)
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(deflated) + 25)
    return header + deflated + struct.pack("<II", zlib.crc32(data), len(data))


@pytest.mark.parametrize("name", ["in.txt.gz", "in.bgz"])
def test_a_bgzip_file_that_is_cut_between_blocks_is_refused(name):
    blocks = bgzip_block(b"a\n") + bgzip_block(b"b\n")
    assert read(write(name, blocks + bgzip_block(b"")), str) == ["a", "b"]
    assert refusal(write(name, blocks), bytes, errors="skip").startswith(f"{name}: is truncated: it lacks the EOF")


def test_a_long_zstd_window_is_not_called_damage():
    def frame(window_bits):
        return b"\x28\xb5\x2f\xfd\x00" + bytes([(window_bits - 10) << 3]) + b"\x21\0\0a\nb\n"

    assert read(write("in.txt.zst", frame(27)), str) == ["a", "b"]
    assert "window past the limit of 128 MiB" in refusal(write("in.txt.zst", frame(28)), str)
