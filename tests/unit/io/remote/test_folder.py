"""Folders in a store: what a name stands for, and writes that are whole or not at all."""

from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest
from harness.formats import read, refusal, save

from mapred import JobError
from mapred.io.paths import find_files
from mapred.io.remote import requests

TABLE = "memory://data/t.csv/"


class Row(NamedTuple):
    day: int
    n: int


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "name", ["in", "in/", "in/*.txt", "in/*/b.txt", "in/**", "in/**/b.txt", "in/?", "in/[a].txt", "in/_SUCCESS"]
)
def test_a_name_stands_for_the_same_files_as_on_a_disk(store, name):
    paths = ["a.txt", "a-b.txt", "x/b.txt", "x/y/b.txt", ".hidden/b.txt", "_SUCCESS", "_temporary/b.txt", "_data.txt"]
    for path in paths:
        Path("in", path).parent.mkdir(parents=True, exist_ok=True)
        Path("in", path).write_text(path)
        store.pipe(f"data/in/{path}", path.encode())
    store.pipe("data/input.txt", b"beside it")
    assert sorted(find_files([f"memory://data/{name}"])) == sorted(f"memory://data/{x}" for x in find_files([name]))


@pytest.mark.parametrize("name", ["t", "t/day=1", "t/day=*/*.csv", "t/day=1/*.csv"])
def test_a_table_with_a_log_is_refused(store, name):
    store.pipe({"data/t/day=1/a.csv": b"n\n1\n", "data/t/_delta_log/0.json": b"{}"})
    assert "Delta Lake" in refusal(f"memory://data/{name}", Row)


def test_the_modes_work_as_on_a_disk(store):
    save(TABLE, Row, [Row(1, 1), Row(2, 2)], ["day"])
    with pytest.raises(JobError, match="holds the partition day=2"):
        save(TABLE, Row, [Row(1, 3)], ["day"])
    save(TABLE, Row, [Row(1, 4)], ["day"], mode="overwrite_partitions")
    save(TABLE, Row, [Row(1, 5), Row(3, 6)], ["day"], mode="append")
    assert read(TABLE, Row) == [Row(1, 4), Row(1, 5), Row(2, 2), Row(3, 6)]
    save(TABLE, Row, [Row(7, 7)], mode="overwrite")
    assert [path.removeprefix("/data/t.csv/") for path in store.find("data")] == [
        ".mapred-csv-0-1",
        "_SUCCESS",
        "part-00000.csv",
    ]


@pytest.mark.parametrize("name", ["out.parquet", "out.npy", "out.npy/", "out.csv.gz"])
def test_one_object_can_be_written(store, name):
    assert read(save(f"memory://data/{name}", Row, [Row(1, 2)]), Row) == [Row(1, 2)]


def outcome():
    try:
        return read(TABLE, Row)
    except JobError as error:
        assert "did not finish" in str(error) or "no such object" in str(error)
        return "refused"


def save_until(monkeypatch, limit, fault, rows, mode):
    """Write with a fault at one request that changes the store. After a kill, none follows. Tell if it came to that."""
    changes = count()
    request = requests._request

    def failing(url, call, verb="read"):
        number = next(changes) if verb != "read" else -1
        if number == limit or (number > limit and fault is Killed):
            raise fault("gone")
        return request(url, call, verb)

    with monkeypatch.context() as patch:
        patch.setattr(requests, "_request", failing)
        try:
            save(TABLE, Row, rows, ["day"], mode=mode)
        except fault:
            return True
    return next(changes) > limit


@pytest.mark.parametrize("fault", [Killed, JobError])
@pytest.mark.parametrize("mode", ["overwrite", "append"])
@pytest.mark.parametrize("earlier", [[], [Row(1, 1), Row(2, 2)]], ids=["first", "later"])
def test_a_write_that_ends_at_any_request_loses_nothing(store, monkeypatch, earlier, mode, fault):
    rows = [Row(2, 3), Row(3, 4)]
    after = earlier * (mode == "append") + rows
    for limit in count():
        store.store.clear()
        if earlier:
            save(TABLE, Row, earlier, ["day"])
        if not save_until(monkeypatch, limit, fault, rows, mode):
            break
        found = outcome()
        assert found in (earlier, after) or (found == "refused" and (fault is Killed or not earlier))
        save(TABLE, Row, [Row(9, 9)], ["day"], mode="append")
        assert outcome() == [*(after if found == after else earlier), Row(9, 9)]
        assert not [path for path in store.find("data") if "staging" in path]
    assert limit > 10 and outcome() == after


def test_a_later_job_makes_an_earlier_one_fail(store, monkeypatch):
    upload = requests.upload

    def with_another_job(url, file):
        monkeypatch.setattr(requests, "upload", upload)
        save(TABLE, Row, [Row(2, 2)], mode="append")
        upload(url, file)

    monkeypatch.setattr(requests, "upload", with_another_job)
    with pytest.raises(JobError, match="another job has begun"):
        save(TABLE, Row, [Row(1, 1)], mode="append")
    assert outcome() == [Row(2, 2)]
