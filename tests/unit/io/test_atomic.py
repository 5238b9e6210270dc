"""Replacing a file on file systems that can do less than a local disk."""

import errno
import os
from pathlib import Path

import pytest

from mapred.errors import JobError
from mapred.io.atomic import remove_leftovers, replace_file, temporary_path


def failing(number):
    def fail(*args):
        raise OSError(number, os.strerror(number))

    return fail


def replace():
    Path("out").write_text("old")
    with replace_file("out") as file:
        file.write(b"new")


def test_the_file_is_synced_before_it_replaces_the_old_and_its_folder_after(monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.path.isdir(file), Path("out").read_text())))
    replace()
    assert seen == [(False, "old"), (True, "new")]


@pytest.mark.parametrize(("call", "number"), [("fsync", errno.EINVAL), ("chmod", errno.EPERM)])
def test_what_a_file_system_cannot_do_is_no_failure(monkeypatch, call, number):
    monkeypatch.setattr(os, call, failing(number))
    replace()
    assert Path("out").read_text() == "new"


def test_a_sync_that_fails_keeps_the_old_file(monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.EDQUOT))
    with pytest.raises(JobError, match="cannot write out"):
        replace()
    assert os.listdir() == ["out"] and Path("out").read_text() == "old"


@pytest.mark.parametrize("name", ["out", "long" * 60])
def test_only_the_temporary_files_of_dead_jobs_for_this_output_are_removed(name):
    dead, other = (Path(temporary_path(each)) for each in (name, name + "2"))
    dead.touch()
    other.touch()
    with replace_file(name) as running:
        remove_leftovers(name)
        running.write(b"new")
    assert sorted(os.listdir()) == [other.name, name]
