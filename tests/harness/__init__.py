"""What tests share. The modules apps, formats, pages and samples serve only a few, which import them by name."""

import zlib

import pytest

from harness.commands import failure, mapred, rows, steps, table
from harness.files import app, write
from harness.pool import on_ranks
from harness.processes import MPIEXEC, ROOT, finish, python, start, succeeded, wait_for

__all__ = [
    "MPIEXEC",
    "ROOT",
    "app",
    "failure",
    "finish",
    "full",
    "mapred",
    "mostly_full",
    "on_ranks",
    "python",
    "rows",
    "start",
    "steps",
    "succeeded",
    "table",
    "wait_for",
    "write",
]


def full(*values):
    """A case of a parametrized test that only `make test-full` runs."""
    return pytest.param(*values, marks=pytest.mark.full)


def mostly_full(cases, *, one_in):
    """Leave most of these cases, each a text or a tuple of texts, to `make test-full`.

    A checksum of each decides, so that adding a case does not change which of the others `make test` runs.
    """
    marked = []
    for case in cases:
        values = case if isinstance(case, tuple) else (case,)
        is_quick = zlib.crc32(values[-1].encode()) % one_in == 0
        marked.append(case if is_quick else full(*values))
    return marked
