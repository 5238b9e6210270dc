"""Saving, being killed, and going on."""

import json
import os
import random
import re
import shutil
import signal
import sys
import time
from pathlib import Path
from textwrap import dedent

import pytest
from harness import ROOT, app, failure, finish, full, mapred, rows, start, steps, succeeded, table, wait_for, write
from harness.processes import ranks_of

from mapred.checkpoint.journal import HEAD, JournalWriter
from mapred.checkpoint.manifest import Manifest

JOB = """
    @mapper
    def parse(line: str) -> tuple[str, int]:
        return line, 1

    @reducer
    def grow(key: str, values: list[int], *, calls: Counter) -> int:
        calls.add()
        return sum(values) + 1

    @job
    def main(ctx: Context, inputs: list[Path], *, rounds: int = 5) -> Dataset[tuple[str, int]]:
        calls = ctx.counter("calls")

        def reached(point: str) -> None:
            if ctx.rank == 0:
                with open("log", "a") as log:
                    print(point, file=log)
                time.sleep(float(os.environ.get("PAUSE", 0)))
                if os.environ.get("DIE") == point and not os.path.exists("died"):
                    Path("died").touch()
                    os.kill(os.getpid(), 9)

        def step(state, round):
            reached(str(round))
            return (state[0].reduce(grow, calls=calls), state[1] + np.arange(2)), False

        data = ctx.read(inputs, str).map(parse).reduce(grow, calls=calls)
        keys = data.count()
        reached("between")
        for _ in range(3):
            data = data.reduce(grow, calls=calls)
        data, array = ctx.iterate(step, (data, np.zeros(2, int)), max_rounds=rounds)
        reached("end")
        extra = [("keys", keys), ("calls", calls.value), ("array", array[1])]
        return data.union(ctx.from_local(extra if ctx.rank == 0 else [], tuple[str, int]))
"""
EXPECTED = {"a": 11, "b": 10, "keys": 2, "calls": 18, "array": 5}


@pytest.fixture
def job(in_empty_folder):
    Path("in").mkdir()
    write("in/one.txt", "a\nb\na\n")
    return [app(JOB), "in", "--checkpoint", "saved"]


def logged():
    return Path("log").read_text().split() if Path("log").exists() else []


@pytest.mark.parametrize(
    ("point", "ranks", "repeated"),
    [("3", 5, "3 4"), full("between", 5, "0 1 2 3 4"), full("3", 3, "3 4"), full("3", 1, "3 4"), full("end", 5, "")],
)
def test_the_same_command_continues_on_any_rank_count(job, point, ranks, repeated):
    assert mapred("run", *job, env={"DIE": point}).returncode != 0
    Path("log").unlink()
    assert table(*job, ranks=ranks) == EXPECTED
    assert logged() == ["between", *repeated.split(), "end"]


def test_only_what_a_restart_needs_is_kept(job):
    Path("saved").mkdir()
    write("saved/notes.txt", "the user's")
    write("saved/point-9-round-0-0-0123abcd-rank-7.frames", "what a killed job left")
    assert mapred("run", *job, env={"DIE": "3"}).returncode != 0
    assert table(*job, ranks=None) == EXPECTED
    assert len(list(Path("saved").glob("point-4-*"))) == 2 and len(list(Path("saved").glob("journal-*"))) == 1
    kept = {path.name.rsplit("-", 3)[0] for path in Path("saved").glob("*.frames")}
    assert kept == {"point-0-round-0-0", "point-3-round-0-0", "point-4-round-5-0", "point-4-round-5-values"}
    assert json.loads(Path("saved/mapred-checkpoint.json").read_text())["format"] == 3
    assert Path("saved/notes.txt").exists()


def flip(path):
    data = bytearray(Path(path).read_bytes())
    data[-20] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize(("ranks", "every"), [(None, 3), full(None, 1), full(3, 1)])
def test_what_has_changed_is_refused_by_name(job, ranks, every):
    assert mapred("run", *job, env={"DIE": "3"}).returncode != 0
    (data,), manifest = Path("saved").glob("point-4-round-3-0-*-rank-1.frames"), "saved/mapred-checkpoint.json"
    future = Path(manifest).read_text().replace('"format": 3', '"format": 4')
    originals = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for change, flags, named in [
        (lambda: write("in/one.txt", "a\nb\nb\n"), [], "in/one.txt has changed"),
        (lambda: write("in/two.txt", "c\n"), [], "in/two.txt is new"),
        (lambda: os.remove("in/one.txt"), [], "in/one.txt is missing"),
        (lambda: app(JOB.replace("+ 1", "+ 2")), [], "app.py"),
        (lambda: None, ["--rounds", 6], "rounds has changed from '5' to '6'"),
        (lambda: None, ["--encoding", "latin-1"], "input 1 is read"),
        (lambda: flip(data), [], f"{data} is damaged"),
        (lambda: os.remove(data), [], f"{data} is missing"),
        (lambda: flip(manifest), [], f"{manifest} is damaged"),
        (lambda: write(manifest, future), [], "format 4"),
    ][::every]:
        change()
        said = failure(*job, *flags, status=[2], ranks=ranks)
        assert named in said and "checkpoint" in said
        Path("in/two.txt").unlink(missing_ok=True)
        for path, content in originals.items():
            path.write_bytes(content)
    assert table(*job) == EXPECTED


def test_retries(job):
    assert table(*job, "-n", 3, "--retries", 1, ranks=None, env={"DIE": "2"}) == EXPECTED
    assert logged() == ["between", "0", "1", "2", "between", "2", "3", "4", "end"]


@pytest.mark.parametrize("stops", [1, full(6)])
def test_a_time_limit_stops_at_each_saved_point_until_the_job_is_done(job, stops):
    statuses = [mapred("run", *job, "--time-limit", "0s", "-o", "out.tsv").returncode for _ in range(stops)]
    assert statuses == [75] * stops and not Path("out.tsv").exists()
    assert table(*job) == EXPECTED


def test_a_job_does_not_stop_in_work_that_a_restart_would_repeat():
    source = """
        @job
        def main(ctx: Context) -> list[int]:
            losses = []
            ctx.iterate(lambda n, round: (losses.append(round) or n, False), 0, max_rounds=3)
            return losses
    """
    done = succeeded(mapred("run", app(source), "--checkpoint", "saved", "--time-limit", "0s"))
    assert done.stdout.split() == ["0", "1", "2"]
    assert "the variable losses" in done.stderr and "asked to stop, but goes on" in done.stderr


def test_a_job_that_is_redone_at_each_start_is_not_stopped_for_ever():
    source = """
        @job
        def main(ctx: Context) -> int:
            salt = ctx.comm.bcast(os.urandom(8))
            return ctx.iterate(lambda n, round: (n + len(salt), False), 0, max_rounds=3)
    """
    runs = [mapred("run", app(source), "--checkpoint", "saved", "--time-limit", "0s") for _ in range(3)]
    assert [done.returncode for done in runs] == [75, 75, 2]
    assert "without progress" in runs[2].stderr and "the variable salt" in runs[2].stderr


def test_no_secret_is_saved_in_clear():
    source = """
        @mapper
        def signed(i: int, *, key: object) -> int:
            return i + len(key) + len(os.environ["TOKEN"]) + os.path.exists(key[0])

        @job
        def main(ctx: Context, *, password: str, pin: int) -> Dataset[int]:
            with suppress(OSError):
                open(password)
            key = password, Path(password), pin
            return ctx.range(3).map(signed, key=key).filter(lambda i: password).distinct()
    """
    job = app("from contextlib import suppress\n" + dedent(source)), "--checkpoint", "saved", "--pin", 918273645
    succeeded(mapred("run", *job, "--password", "opensesame", env={"TOKEN": "abracadabra"}))
    saved = b"".join(path.read_bytes() for path in Path("saved").iterdir())
    assert b"TOKEN" in saved and not re.search(b"opensesame|abracadabra|918273645", saved)
    assert "the argument password has changed;" in failure(*job, "--password", "other")
    write("opensesame", "")
    done = succeeded(mapred("run", *job, "--password", "opensesame", env={"TOKEN": "abracadabra"}))
    assert "opensesame has changed" in done.stderr


@pytest.mark.parametrize(("flags", "ranks"), [full([], 3), full(["-n", 3], None), (["-n", 3, "--retries", 2], None)])
def test_sigusr1_stops_at_the_next_saved_point(job, flags, ranks):
    process = start("-m", "mapred", "run", *job, *flags, ranks=ranks, env={"PAUSE": "0.5"})
    wait_for(lambda: "0" in logged())
    process.send_signal(signal.SIGUSR1)
    assert finish(process).returncode == 75 and "end" not in logged()
    assert table(*job) == EXPECTED


@pytest.mark.full
@pytest.mark.parametrize(("trials", "iterations"), [(1, 15), (6, 30)])
def test_pagerank_killed_at_random_moments(trials, iterations):
    succeeded(mapred("generate", "rmat", "--scale", 10, "-o", "graph.npy"))
    job, chance = ["apps.pagerank", "graph.npy", "--iterations", iterations, "--tolerance", 0], random.Random(0)
    expected = table(*job)
    for trial in range(trials):
        folder = Path(f"saved-{trial}")
        process = start("-m", "mapred", "run", *job, "--checkpoint", folder)
        wait_for(folder.exists)
        victim = chance.choice(ranks_of(process.pid))
        time.sleep(chance.uniform(0, 0.3))
        if process.poll() is None:
            os.kill(victim, signal.SIGKILL)
        finish(process)
        assert table(*job, "--checkpoint", folder, ranks=chance.choice([1, 3, 5])) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("ranks", [full(1), 3])
def test_a_checkpoint_of_format_1_opens_whole(ranks):
    shutil.copytree(ROOT / "tests/data/checkpoint-format-1", ".", dirs_exist_ok=True)
    job = "stored.py", "in.txt", "--sort"
    assert rows(*job, "--checkpoint", "saved", ranks=ranks, env={"FIRST_ROUND": "2"}) == rows(*job)


@pytest.mark.parametrize("ranks", [None, full(3)])
def test_optionals_lists_and_enums_of_format_1_open_and_so_does_a_folder_of_both_formats(ranks):
    shutil.copytree(ROOT / "tests/data/checkpoint-format-1-nested", ".", dirs_exist_ok=True)
    expected = rows("stored.py", "--sort", ranks=None)
    for first_round in "1", "2":
        found = rows("stored.py", "--sort", "--checkpoint", "saved", ranks=ranks, env={"FIRST_ROUND": first_round})
        assert found == expected


@pytest.mark.parametrize("ranks", [None, full(3)])
def test_a_checkpoint_of_format_2_opens_and_nothing_saved_is_redone(ranks):
    shutil.copytree(ROOT / "tests/data/checkpoint-format-2", ".", dirs_exist_ok=True)
    job = "stored.py", "in.txt"
    env = {"FIRST_ROUND": "1"} if sys.version_info[:2] == (3, 11) else {}  # Other bytecode has the steps redone.
    assert rows(*job, "--checkpoint", "saved", ranks=ranks, env=env) == rows(*job, ranks=None)


@pytest.mark.parametrize("ranks", [full(2), 3])
def test_a_lineage_of_version_2_holds(ranks):
    shutil.copytree(ROOT / "tests/data/checkpoint-format-2-lineage-2", ".", dirs_exist_ok=True)
    env = {"FIRST_ROUND": "2"} if sys.version_info[:2] == (3, 11) else {}
    assert rows("stored.py", "--checkpoint", "saved", ranks=ranks, env=env) == rows("stored.py", ranks=None)


@pytest.mark.parametrize("ranks", [full(2), 3])
def test_the_logs_and_the_rejects_of_format_3_open_and_nothing_saved_is_redone(ranks):
    shutil.copytree(ROOT / "tests/data/checkpoint-format-3", ".", dirs_exist_ok=True)
    env = {"RESUMED": "1"} if sys.version_info[:2] == (3, 11) else {}
    found = rows("stored.py", "--checkpoint", "saved", "--rejects", "bad.jsonl", ranks=ranks, env=env)
    assert found == [19, 190, 38, 57]
    assert json.loads(Path("bad.jsonl").read_text())["record"] == 0


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="other bytecode has the steps redone anyway")
def test_a_lineage_of_version_1_is_still_compared():
    shutil.copytree(ROOT / "tests/data/checkpoint-format-2", ".", dirs_exist_ok=True)
    (journal,) = Path("saved").glob("journal-*")
    head = json.loads(Path("saved", HEAD).read_text())["content"]
    manifest = Manifest(head["facts"])
    for line in journal.read_text().splitlines():
        manifest.apply(line)
    manifest.points[1].lineage.values["the side input round of stamped"][1] = "0" * 32
    JournalWriter(Path("saved"), journal.name).commit(manifest)
    done = succeeded(mapred("run", "stored.py", "in.txt", "--checkpoint", "saved", ranks=None))
    assert "the side input round of stamped has changed, so step 2" in done.stderr


@pytest.mark.parametrize(("edit", "kept"), [("", True), ("total", False)])
def test_an_edited_bundled_app_continues_where_its_points_fit(edit, kept):
    """The folder is from the released word count, on 2 ranks."""
    shutil.copytree(ROOT / "tests/data/checkpoint-format-1-wordcount", ".", dirs_exist_ok=True)
    source = (ROOT / "apps/wordcount.py").read_text() + "\n# edited\n"
    write("wordcount.py", source.replace(edit, "renamed") if edit else source)
    assert table("wordcount.py", "in.txt", "--checkpoint", "saved", "--stats", "stats.json") == {"a": 2, "b": 1}
    assert bool(steps()) != kept


@pytest.mark.parametrize(("code", "is_released"), [("7fd10ce46048d117c4ef32cd7b4b93ad", True), full("0" * 32, False)])
def test_a_bundled_app_that_an_upgrade_has_changed_continues(code, is_released):
    job = "apps.pagerank", write("edges.txt", "1 2\n2 3\n3 1\n3 4\n"), "--iterations", 2, "--checkpoint", "saved"
    expected = table(*job, ranks=None)
    (journal,) = Path("saved").glob("journal-*")
    facts = json.loads(Path("saved", HEAD).read_text())["content"]["facts"]
    manifest = Manifest(facts | {"the code of apps.graphs (graphs.py)": code})
    for line in journal.read_text().splitlines():
        manifest.apply(line)
    JournalWriter(Path("saved"), journal.name).commit(manifest)
    if is_released:
        assert table(*job, ranks=None) == expected
    else:
        assert "apps.graphs (graphs.py) has changed" in mapred("run", *job, ranks=None).stderr
