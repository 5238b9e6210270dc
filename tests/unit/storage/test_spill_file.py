"""Columns written to scratch come back whole."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

from mapred.columns.column import Primitive, Struct
from mapred.storage.memory import Memory
from mapred.storage.scratch import PAGE_BYTES, scratch_file
from mapred.storage.spill_file import SpillFile


@pytest.mark.parametrize("at_once", [None, 2400, 1001])
def test_a_wide_column_is_spilled_whole_however_little_the_system_writes_at_once(monkeypatch, at_once):
    if at_once:
        monkeypatch.setattr(os, "pwritev", lambda file, parts, at: os.pwrite(file, b"".join(parts)[:at_once], at))
    fields = np.arange(4500).reshape(1500, 3)
    file = SpillFile(Memory(1 << 20))
    for spilled in [file.write(Struct(*map(Primitive, fields))) for _ in range(2)]:
        assert [leaf.array.tolist() for leaf in spilled.load().leaves()] == fields.tolist()


def test_files_that_come_and_go_keep_their_rows_and_the_space_is_used_again():
    chance, memory = random.Random(0), Memory(1 << 20, Path.cwd())
    slots, descriptors = [(SpillFile(memory), []) for _ in range(4)], len(os.listdir("/dev/fd"))
    for start in range(400):
        slot = chance.randrange(4)
        if len(slots[slot][1]) == 3:
            for spilled, rows in slots[slot][1]:
                assert np.array_equal(spilled.load().array, rows)
            slots[slot] = SpillFile(memory), []
        rows = start + np.arange(chance.choice([0, 1, 5000, PAGE_BYTES // 8, PAGE_BYTES // 3]))
        slots[slot][1].append((slots[slot][0].write(Primitive(rows)), rows))
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert os.fstat(scratch_file(".").descriptor).st_size <= 5 * 9 * PAGE_BYTES < memory.spilled / 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_many_files_share_one_descriptor():
    memory, descriptors = Memory(1 << 20, Path.cwd()), len(os.listdir("/dev/fd"))
    spilled = [SpillFile(memory).write(Primitive(np.array([n]))) for n in range(1200)]
    assert len(os.listdir("/dev/fd")) <= descriptors + 1
    assert [each.load().array.item() for each in spilled] == list(range(1200))


def test_a_forked_child_that_drops_a_file_leaves_it_to_its_parent():
    spilled = SpillFile(Memory(1 << 20)).write(Primitive(np.arange(9000)))
    if not (child := os.fork()):
        del spilled
        os._exit(0)
    os.waitpid(child, 0)
    assert spilled.load().array.tolist() == list(range(9000))
