"""A file on a web server reads as it does on a disk, however the server behaves."""

import os
import random
from pathlib import Path
from typing import Annotated, NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import full, write
from harness.formats import read, refusal, save
from numpy.typing import NDArray

from mapred import Shape
from mapred.io.filesystem import open_file, remote_object
from mapred.io.remote import objects
from mapred.io.urls import public_name


class Row(NamedTuple):
    n: int
    text: str


ROWS = [Row(n, f'"{n}",\n' * (n % 9)) for n in range(20_000)]


@pytest.fixture(autouse=True)
def small_requests(monkeypatch):
    sizes = {"_SMALL_OBJECT": 1000, "_FIRST_BYTES": 1 << 12, "_READ_AHEAD": 1 << 16, "_CACHED_BYTES": 1 << 18}
    for name, size in sizes.items():
        monkeypatch.setattr(objects, name, size)


def in_hdf5(name):
    with h5py.File(name, "w") as file:
        file["n"] = [row.n for row in ROWS]
        file.create_dataset("text", data=[row.text for row in ROWS], dtype=h5py.string_dtype())
    return name


@pytest.mark.parametrize("server", ["ranges", "no ranges", full("no size")])
@pytest.mark.parametrize("format", ["csv", "parquet", "h5", full("jsonl"), "csv.gz", full("tsv.zst")])
def test_every_format_reads_from_any_server(web, format, server):
    web.takes_ranges = server == "ranges"
    web.tells_size = server != "no size"
    name = in_hdf5("in.h5") if format == "h5" else save(f"in.{format}", Row, ROWS)
    assert read(f"{web.url}/{name}", Row, split=100_000) == ROWS
    if server == "no ranges":
        assert web.gets == [os.path.getsize(name)] * 2  # The first is the look for ranges, which is broken off.


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_fetched_by_rows(web, order):
    array = np.arange(60_000.0).reshape(-1, 2, 3).copy(order)
    np.save("in.npy", array)
    assert np.array_equal(read(f"{web.url}/in.npy", Annotated[NDArray[np.float64], Shape(2, 3)], split=100_000), array)


def test_any_reads_and_seeks_give_the_bytes_of_the_file(web):
    chance = random.Random(1)
    data = chance.randbytes(900_000)
    with open_file(remote_object(f"{web.url}/{write('in.bin', data)}")) as file:
        for _ in range(150):
            start = chance.choice([file.tell(), chance.randrange(len(data) + 9)])
            size = chance.choice([0, 1, 5000, 300_000])
            if chance.random() < 0.1:
                file.prefetch([range(at, at + 400_000) for at in (start, 2 * start)], chance.choice([0, 1 << 20]))
            file.seek(start)
            assert file.read(size) == data[start : start + size]


def test_a_parquet_file_costs_a_request_for_each_column_chunk_that_is_needed(web):
    numbers = np.random.default_rng(1).random((6, 200_000))
    table = pa.table(dict(zip("abcdef", numbers, strict=True)))
    pq.write_table(table, "in.parquet", row_group_size=50_000, data_page_size=20_000, use_dictionary=False)
    found = read(f"{web.url}/in.parquet", NamedTuple("Two", [("b", float), ("e", float)]))
    assert np.array_equal(found, numbers[[1, 4]].T)
    assert len(web.gets) <= 2 * 4 + 2
    assert sum(web.gets) < 0.4 * os.path.getsize("in.parquet")


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_connection_that_drops_is_tried_again(web, takes_ranges):
    web.takes_ranges = takes_ranges
    url = f"{web.url}/{save('in.csv', Row, ROWS)}"
    web.drops = 3
    assert read(url, Row) == ROWS
    web.drops = 1000
    assert f"{url}: cannot be read" in refusal(url, Row, errors="skip")


def test_a_fault_in_an_object_that_has_changed_is_put_down_to_that(web):
    def shortened(request):
        if len(web.gets) > 1:
            write("in.csv", "n,text\n")

    web.status_for = shortened
    assert "has changed since read()" in refusal(f"{web.url}/{save('in.csv', Row, ROWS)}", Row)


@pytest.mark.parametrize(("status", "said"), [(404, "no such object"), (403, "access is refused"), (503, "status 503")])
def test_a_refusal_is_explained_without_the_secrets(web, status, said):
    web.status_for = lambda request: status
    found = refusal(public_name(web.url.replace("//", "//ann:hunter2@") + "/in.csv?token=abc123"), Row)
    assert said in found and "/in.csv" in found and "hunter2" not in found and "abc123" not in found


def test_the_secrets_reach_the_server_as_they_were_spelled(web):
    seen = set()
    web.status_for = lambda request: seen.add((request.path, request.headers["Authorization"]))
    url = web.url.replace("//", "//ann:hunter2@") + f"/{save('in.csv', Row, ROWS[:9])}?sig=a%2Fb%3D&x=1"
    assert read(public_name(url), Row) == ROWS[:9]
    assert seen == {("/in.csv?sig=a%2Fb%3D&x=1", "Basic YW5uOmh1bnRlcjI=")}


def test_a_glob_follows_the_links_of_an_index_page(web):
    Path("logs").mkdir()
    for name in "b.txt", "a.txt", "c.md":
        write(f"logs/{name}", name)
    assert read(f"{web.url}/logs/*.txt", str) == ["a.txt", "b.txt"]
    assert "a web server has no folders" in refusal(f"{web.url}/logs/", str)


def test_what_cannot_work_at_a_url_is_refused(web):
    with h5py.File("links.h5", "w") as file:
        file["n"] = h5py.ExternalLink(in_hdf5("in.h5"), "n")
    assert "cannot be followed at a URL" in refusal(f"{web.url}/links.h5", int, group="n")
    assert "a Path cannot stand for a URL" in refusal(f"{web.url}/in.h5", Path)
    assert "no kind of URL that starts with s4://" in refusal("s4://data/in.csv", Row)
