"""What a snapshot of side inputs copies, and what it shares."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from mapred import UsageError, borrow, mapper
from mapred.udf.side_inputs import SideInputs


def read_only(array):
    array.flags.writeable = False
    return array


def test_only_arrays_that_nobody_can_change_are_shared():
    np.save("a.npy", np.ones(3))
    frozen = [read_only(np.ones(3))[1:], np.frombuffer(b"12345678"), np.load("a.npy", mmap_mode="r")]
    loose = [
        np.ones(3),
        read_only(np.ones(3)[1:]),
        np.frombuffer(memoryview(bytearray(8)).toreadonly()),
        read_only(np.array([[], None], object)),
    ]
    for array in frozen + loose:
        copied = SideInputs({"plain": array, "nested": {"a": [SimpleNamespace(array=array)]}}).copy()
        assert copied["plain"] is copied["nested"]["a"][0].array
        assert (copied["plain"] is array) == any(array is each for each in frozen)


def test_a_closure_can_use_a_borrowed_value():
    table = borrow({"a": 1})
    assert (table["a"], table.get("b"), "a" in table, list(table), len(table)) == (1, None, True, ["a"], 1)
    assert table == {"a": 1} and not borrow(0) and f"{borrow('a')}" == "a" and borrow(abs)(-1) == 1


def test_a_borrowed_value_reaches_the_function_as_it_is():
    @mapper
    def locked(n: int, *, lock: object) -> bool:
        return lock is original

    original = threading.Lock()
    assert locked(1, lock=borrow(original))
    assert locked.bind(locked.snapshot({"lock": borrow(borrow(original))}))(1)
    assert SideInputs({"locks": [borrow(original)]}).copy()["locks"][0] is original
    with pytest.raises(UsageError, match=r"pass what cannot be copied as borrow\(x\)"):
        locked.snapshot({"lock": original})


def test_copies_share_nothing_that_can_change_but_keep_their_own_aliases():
    flat = {"a": 1}
    given = {"flat": flat, "deep": [flat, {2}, (3, [4])]}
    side_inputs = SideInputs(given)
    first = side_inputs.copy()
    assert first == given and first["flat"] is first["deep"][0]
    first["flat"].clear()
    first["deep"][1].clear()
    first["deep"][2][1].clear()
    assert side_inputs.copy() == given == {"flat": {"a": 1}, "deep": [{"a": 1}, {2}, (3, [4])]}
