"""mapred's command line, and what a job leaves behind."""

import json
import subprocess
from pathlib import Path

from harness import pool
from harness.processes import python, succeeded

POOLED = False
"""Whether commands run on pooled ranks. tests/ranks/conftest.py sets it for the tests in its folder."""


def mapred(*args, ranks=3, **options):
    """Run `python -m mapred` with these arguments, under mpiexec unless `ranks` is None."""
    if not POOLED:
        return python("-m", "mapred", *args, ranks=ranks, **options)
    words = list(map(str, args))
    assert not {"-n", "--checkpoint"} & set(words), "this needs its own process: move it to tests/cli"
    statuses, out, err = pool.call(ranks or 1, "run_command", words, **options)
    return subprocess.CompletedProcess(words, max(statuses), out, err)


def rows(*args, **options):
    """The rows of a job that must succeed."""
    succeeded(mapred("run", *args, "-o", "result.jsonl", **options))
    return [json.loads(line) for line in Path("result.jsonl").read_bytes().splitlines()]


def table(*args, **options):
    """The pairs of a job that must succeed and give each key once."""
    found = rows(*args, **options)
    result = {tuple(row["key"]) if isinstance(row["key"], list) else row["key"]: row["value"] for row in found}
    assert len(result) == len(found)
    return result


def failure(*args, status=(1, 2), **options):
    """What a job that must fail says."""
    done = mapred("run", *args, timeout=30, **options)
    assert done.returncode in status, (done.returncode, done.stderr)
    return done.stderr


def steps(path="stats.json"):
    return json.loads(Path(path).read_text())["steps"]
