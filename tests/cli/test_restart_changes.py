"""A restart in a new process gives what a fresh run gives, and skips its saved work if nothing has changed."""

import json
import shutil
import time
from pathlib import Path

import pytest
from harness import full, python, succeeded

JOBS = Path(__file__).with_name("restart_jobs")


def outcomes(program, setting, *, ranks=None, saved="saved", now=None):
    """The outcome of each job of a program, by its name."""
    for name in "running.py", program:
        shutil.copy(JOBS / name, name)
    Path("settings/deep").mkdir(parents=True, exist_ok=True)
    Path("settings/deep/limits.py").touch()
    env = {"SETTING": str(setting), "SAVED": saved, "NOW": str(now or time.time())}
    found = json.loads(succeeded(python(program, ranks=ranks, env=env)).stdout)
    assert found
    assert [outcome for outcome in found.values() if outcome["result"].startswith("failed")] == []
    return found


def results(found):
    return {name: outcome["result"] for name, outcome in found.items()}


def redone(found):
    return {name: outcome["said"] for name, outcome in found.items() if outcome["worked"]}


@pytest.mark.full
@pytest.mark.parametrize("ranks", [None, 3])
def test_a_change_is_noticed_and_no_change_is_not(ranks):
    now = time.time()
    first = outcomes("changed.py", 3, ranks=ranks, now=now)
    assert redone(first).keys() == first.keys()
    again = outcomes("changed.py", 3, ranks=ranks, now=now)
    assert redone(again) == {}
    assert results(again) == results(first)
    changed = outcomes("changed.py", 5, ranks=ranks, now=now)
    assert [name for name in first if changed[name]["result"] == first[name]["result"]] == []
    assert [name for name in first if not changed[name]["said"]] == []
    if ranks:
        assert results(changed) == results(outcomes("changed.py", 5, ranks=ranks, saved="", now=now))


@pytest.mark.full
def test_on_another_number_of_ranks_only_what_follows_from_that_is_allowed_for():
    now = time.time()
    outcomes("changed.py", 3, ranks=2, now=now)
    shutil.copytree("saved", "copy")
    assert redone(outcomes("changed.py", 3, ranks=3, now=now)) == {}
    changed = outcomes("changed.py", 5, ranks=3, saved="copy", now=now)
    fresh = outcomes("changed.py", 5, ranks=3, saved="", now=now)
    stale = {name for name in fresh if changed[name]["result"] != fresh[name]["result"]}
    assert stale == {"order_of_a_dict", "last_bit_of_a_float", "order_of_local_rows"}


@pytest.mark.parametrize(("ranks", "later"), [(None, [None]), full(None, [3]), full(3, [3, 2, None])])
def test_loggers_timers_caches_and_the_like_do_not_keep_a_job_from_resuming(ranks, later):
    first = outcomes("unchanged.py", 3, ranks=ranks)
    assert {name: said for name, said in redone(first).items() if not said}.keys() == first.keys(), redone(first)
    for ranks in later:
        again = outcomes("unchanged.py", 3, ranks=ranks)
        assert redone(again) == {}
        assert results(again) == results(first)


@pytest.mark.parametrize("ranks", [None, full(3)])
def test_what_steps_change_outside_their_results_is_not_lost(ranks):
    outcomes("stateful.py", 3, ranks=ranks)
    again = outcomes("stateful.py", 5, ranks=ranks)
    assert results(again) == results(outcomes("stateful.py", 5, ranks=ranks, saved=""))
    assert [name for name, outcome in again.items() if not outcome["said"]] == []
