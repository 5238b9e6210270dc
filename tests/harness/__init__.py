"""What tests share. The modules apps, formats, pages and samples serve only a few, which import them by name."""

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
