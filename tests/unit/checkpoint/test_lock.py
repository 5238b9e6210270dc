"""One job at a time, on file systems with and without flock."""

import errno
import fcntl
from pathlib import Path

import pytest

from mapred.checkpoint import lock
from mapred.checkpoint.lock import Lock
from mapred.errors import UsageError


@pytest.fixture(params=["flock", "no flock", "flock within a node"], autouse=True)
def file_system(request, monkeypatch, in_empty_folder):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for name, seconds in ("_BEAT", 0.02), ("_GRACE", 0.01), ("_LEASE", 0.5):
        monkeypatch.setattr(lock, name, seconds)
    if request.param == "no flock":
        monkeypatch.setattr(fcntl, "flock", unsupported)
    if request.param == "flock within a node":
        monkeypatch.setattr(fcntl, "flock", lambda *_: None)
        monkeypatch.setattr(lock, "_process_space", map(str, range(9)).__next__)


def test_a_second_job_is_kept_out_until_the_first_ends():
    first = Lock(Path())
    with pytest.raises(UsageError, match=r"in use by another job \(process"):
        Lock(Path())
    first.require_held()
    first.release()
    Lock(Path()).release()


def test_a_job_that_died_on_another_node_holds_nothing_and_one_that_stalled_is_told():
    Path(lock.NAME).write_text("7 elsewhere 1 abc")
    mine = Lock(Path())
    mine.require_held()
    Path(lock.NAME).write_text("8 elsewhere 1 def")
    with pytest.raises(UsageError, match="process 8 on elsewhere"):
        mine.require_held()
    mine.release()
