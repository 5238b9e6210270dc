"""What each mode of a write leaves in a folder, also after a failure, a kill or beside another job."""

import itertools
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from harness import full
from harness.formats import read, refusal, save

from mapred.errors import JobError, UsageError
from mapred.io import atomic
from mapred.io.output import commit

Pair = tuple[int, int]
MODES = [None, "overwrite", "overwrite_partitions", "append"]
OLD, NEW = [(1, 10), (2, 20)], [(2, 21), (1, 11), (3, 31)]


@pytest.fixture(autouse=True)
def without_syncs(monkeypatch):
    monkeypatch.setattr(os, "fsync", id)


def written(rows, mode=None, **options):
    save("t.npy/", Pair, rows, ["key"], mode=mode, **options)


def after(old, new, mode):
    """The oracle: the table's rows, or None if the write is refused."""
    keys = {key for key, _ in new}
    untouched = [row for row in old if row[0] not in keys]
    if mode is None and untouched:
        return None
    kept = {"append": old, "overwrite_partitions": untouched}.get(mode, [])
    return sorted(kept + new, key=lambda row: row[0])


def test_any_series_of_writes_gives_what_the_modes_say():
    chance, table = random.Random(0), []
    for number in range(80):
        rows, mode = [(chance.randrange(4), number) for _ in range(chance.randrange(5))], chance.choice(MODES)
        if (expected := after(table, rows, mode)) is None:
            with pytest.raises(UsageError, match=r"holds the partition key=\d.*overwrite_partitions"):
                written(rows, mode)
        else:
            written(rows, mode)
            table = expected
        assert read("t.npy", Pair) == table
        assert set(os.listdir("t.npy")) == {".mapred-npy-0-0", "_SUCCESS", *(f"key={key}" for key, _ in table)}


@pytest.mark.parametrize("mode", [None, "overwrite_partitions", "append"])
@pytest.mark.parametrize("names", [[], ["value"]])
def test_only_overwrite_changes_the_fields_of_the_partitions(mode, names):
    written(OLD)
    with pytest.raises(UsageError, match="holds key=1, but this write partitions by"):
        save("t.npy/", Pair, NEW, names, mode=mode)
    assert read("t.npy", Pair) == OLD
    assert sorted(read(save("t.npy/", Pair, NEW, names, mode="overwrite"), Pair)) == sorted(NEW)


def test_partitions_that_were_written_alone_can_be_added_to():
    os.mkdir("t.csv")
    save("t.csv/key=1/", int, [10])
    assert read(save("t.csv/", Pair, [(2, 20)], ["key"], mode="overwrite_partitions"), Pair) == OLD


@pytest.mark.parametrize(("path", "mode"), [("t.csv", "append"), (None, "overwrite_partitions"), ("t/", "add")])
def test_a_mode_that_cannot_apply_is_refused(path, mode):
    with pytest.raises(UsageError, match="mode"):
        save(path, Pair, OLD, mode=mode)


def test_an_append_that_is_repeated_replaces_its_own_parts():
    written(OLD, "append", append_id="a" * 16)
    written([(1, 0), (4, 0)], "append", append_id="b" * 16)
    written(NEW, "append", append_id="b" * 16)
    assert read("t.npy", Pair) == after(OLD, NEW, "append")


def at_each_change(monkeypatch, action):
    """Call `action` before each call that changes a folder."""

    def watched(real, *args, **options):
        action()
        return real(*args, **options)

    for name in ("replace", "rename", "unlink", "mkdir", "rmdir"):
        monkeypatch.setattr(os, name, partial(watched, getattr(os, name)))


@pytest.mark.parametrize("old", [OLD, []])
@pytest.mark.parametrize("mode", ["append", "overwrite_partitions", full(None)])
def test_a_kill_at_any_moment_leaves_the_old_table_or_the_new(monkeypatch, mode, old):
    """A copy of the folder at some moment is what a kill would leave."""
    os.mkdir("job")
    monkeypatch.chdir("job")
    if old:
        written(old)
    copies, copying = [], []

    def copy():
        if not copying:
            copying.append(True)
            copies.append(os.path.abspath(shutil.copytree(".", f"../{len(copies)}")))
            copying.clear()

    with monkeypatch.context() as patched:
        at_each_change(patched, copy)
        written(NEW, mode)
    refused = 0
    for folder in copies:
        os.chdir(folder)
        try:
            found = read("t.npy", Pair)
            assert found and found in (old, after(old, NEW, mode))
        except JobError as error:
            assert "did not finish" in str(error) or (not old and "no such file" in str(error))
            refused, found = refused + 1, old
        written([(9, 90)], "append")
        assert read("t.npy", Pair) == [*found, (9, 90)]
        assert os.listdir() == ["t.npy"] and not list(Path("t.npy").glob(".mapred-[slu]*"))
    assert 5 < refused < len(copies)


def test_a_rename_that_fails_is_undone_with_all_before_it(monkeypatch):
    written(OLD)
    before, replace = sorted(Path().rglob("*")), os.replace
    for failing in itertools.count():
        calls = itertools.count()

        def flaky(old, new, calls=calls, failing=failing):
            replace(old, "no/such" if next(calls) == failing else new)

        monkeypatch.setattr(os, "replace", flaky)
        try:
            written(NEW)
            break
        except JobError:
            assert read("t.npy", Pair) == OLD and sorted(Path().rglob("*")) == before
    assert failing > 10


def test_mixed_parts_with_no_record_of_their_renames_can_only_be_replaced():
    written(OLD)
    Path("t.npy", commit.UNFINISHED).touch()
    assert "did not finish" in refusal("t.npy", Pair) and "did not finish" in refusal("t.npy/*/*.npy", Pair)
    with pytest.raises(JobError, match="did not finish"):
        written(NEW, "append")
    written(NEW)
    assert read("t.npy", Pair) == sorted(NEW)


def test_jobs_may_append_at_the_same_time():
    rows = [(number % 2, number) for number in range(40)]
    with ThreadPoolExecutor(4) as jobs:
        list(jobs.map(lambda row: written([row], "append"), rows))
    assert sorted(read("t.npy", Pair)) == sorted(rows)


def test_a_file_system_without_locks_will_do(monkeypatch):
    def no_locks(*_):
        raise OSError(37, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    Path(atomic.temporary_path("t.npy")).touch()
    written(OLD)
    written(NEW, "append")
    assert read("t.npy", Pair) == after(OLD, NEW, "append") and os.listdir() == ["t.npy"]
