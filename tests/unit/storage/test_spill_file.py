"""Columns written to scratch come back whole."""

import os

import numpy as np
import pytest

from mapred.columns.column import Primitive, Struct
from mapred.storage.memory import Memory
from mapred.storage.spill_file import SpillFile


@pytest.mark.parametrize("at_once", [None, 24, 1001])
def test_a_wide_column_is_spilled_whole_however_little_the_system_writes_at_once(monkeypatch, at_once):
    if at_once:
        monkeypatch.setattr(os, "writev", lambda file, parts: os.write(file, b"".join(parts)[:at_once]))
    fields = np.arange(4500).reshape(1500, 3)
    file = SpillFile(Memory(1 << 20))
    for spilled in [file.write(Struct(*map(Primitive, fields))) for _ in range(2)]:
        assert [leaf.array.tolist() for leaf in spilled.load().leaves()] == fields.tolist()
