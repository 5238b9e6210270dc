"""The files that `--stats` and `--report` write about a run."""

import json
import os
from typing import Any

from mapred.errors import UsageError
from mapred.execution.job import Job
from mapred.io.atomic import remove_leftovers, replace_file
from mapred.io.targets import folders_of_part

_OPENINGS = {"stats": b'{"format": 1, "ranks": ', "report": b'<!doctype html>\n<html lang="en"><meta charset="utf-8">'}
"""How the file of each flag starts."""


def check_figures(options: dict[str, Any]) -> None:
    """Refuse a path that cannot be written, or that holds anything but the same figures of an earlier run."""
    taken = {}
    if options["output"]:
        taken[os.path.realpath(options["output"])] = "-o"
    for flag, opening in _OPENINGS.items():
        path = options[flag]
        if not path:
            continue
        folder = os.path.dirname(path) or "."
        if os.path.isdir(path) or not os.path.isdir(folder):
            raise UsageError(f"cannot write {path}: name a file in a folder that exists")
        if os.path.exists(path) and not os.path.isfile(path):
            continue  # A pipe or a device loses nothing.
        real = os.path.realpath(path)
        for output in (real, *folders_of_part(real)):
            if output in taken:
                raise UsageError(f"--{flag} would replace {path}, which {taken[output]} writes; name another file")
        taken[real] = f"--{flag}"
        if _first_bytes(path, len(opening)) not in (b"", opening):
            raise UsageError(f"--{flag} would replace {path}, which it did not write; name another file, or remove it")


def _first_bytes(path: str, count: int) -> bytes:
    if not os.path.exists(path):
        return b""
    with open(path, "rb") as file:
        return file.read(count)


def write_figures(job: Job, app: str, options: dict[str, Any], functions: list[dict[str, object]]) -> None:
    """Write the stats file and the report, if they were asked for. Only rank 0 has their content."""
    check_figures(options)  # The driver may have written to their paths.
    history = job.history
    if options["stats"]:
        _save(options["stats"], json.dumps(history.stats() | {"functions": functions}) + "\n")
    if options["report"]:
        from mapred.report.page import page

        text = page(app, history.steps, history.seconds, history.peak_memory, history.shares, job.counters.values)
        _save(options["report"], text)


def _save(path: str, text: str) -> None:
    remove_leftovers(path)
    with replace_file(path) as file:
        file.write(text.encode(errors="replace"))
