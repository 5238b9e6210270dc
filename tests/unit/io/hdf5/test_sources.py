"""Values that lie in other files: those of virtual datasets, of links, and of raw storage."""

import os
import random
import re
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest
from harness import write
from harness.formats import read, refusal
from harness.hdf5 import complaint, saved, snapshot_parts, values, virtual, with_attributes

UNLIMITED = h5py.h5s.UNLIMITED


class WithDefault(NamedTuple):
    id: int
    x: float = 0.0


def linked(link, **datasets):
    with h5py.File(saved(datasets), "a") as file:
        file["x"] = link
    return "in.h5"


def mapped(layout, **options):
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("x", layout, **options)
    return "in.h5"


def test_many_sources_at_two_levels():
    virtual("all.h5", snapshot_parts(70))
    virtual("top.h5", ["all.h5"], rows=280)
    assert values("all.h5", float, split=3000) == values("top.h5", float) == list(range(280))
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_DATASET) == 0


@pytest.mark.parametrize("top", ["all.h5", "top.h5"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (os.remove, "which is missing"),
        (lambda path: write(path, "text"), "not HDF5"),
        (lambda path: write(path, Path(path).read_bytes()[:-8]), "truncated"),
        (lambda path: (os.remove(path), os.mkdir(path)), "cannot be read"),
        (lambda path: saved({"y": np.ones(4)}, path), "has no dataset x"),
        (lambda path: saved({"x": np.ones(3)}, path), r"has the shape \(3,\)"),
        (lambda path: saved({"x": np.ones(5)}, path), r"has the shape \(5,\)"),
        (lambda path: virtual(path, ["all.h5"], rows=4), "its own source|has the shape"),
        (lambda path: virtual(path, [path]), "its own source"),
        (lambda path: virtual(path, [saved({"x": [1, 2]}, "half.h5"), None], rows=2), "no source"),
        (lambda path: with_attributes(np.ones(4), path, scale_factor=2.0), "CF attributes"),
    ],
)
def test_a_bad_source_is_refused_at_any_depth(damage, cause, top):
    virtual("all.h5", snapshot_parts())
    virtual("top.h5", ["all.h5"], rows=12)
    damage("snap.1.h5")
    assert re.match(f"{top}: .*snap.1.h5.*({cause})", complaint(top, float, errors="skip"))


@pytest.mark.parametrize("seed", range(15))
def test_random_mappings_are_read_if_they_leave_no_gap(seed):
    chance = random.Random(seed)
    stored = np.arange(1, 97).reshape(12, 8)
    source = h5py.VirtualSource(saved({"x": stored}, "part.h5"), "x", stored.shape)
    layout = h5py.VirtualLayout((6, 4), int)
    right = np.zeros((6, 4), int)
    row_sets = chance.choice([[np.s_[:2], np.s_[2:]], [np.s_[::2], np.s_[1::2]], [[0, 1, 4], [2, 3, 5]]])
    column_sets = chance.choice([[np.s_[:]], [np.s_[::2], np.s_[1::2]], [np.s_[:1], np.s_[1:]]])
    for target in [(rows, columns) for rows in row_sets for columns in column_sets]:
        if chance.random() < 0.85:
            height, width = right[target].shape
            step = chance.choice([1, 2])
            taken = np.s_[1 : 1 + height * step : step, :width]
            layout[target] = source[taken]
            right[target] = stored[taken]
    mapped(layout)
    if right.all():
        assert values("in.h5", list[int], split=400) == right.tolist()
    else:
        assert f"no source for all or part of its row {right.all(axis=1).argmin()};" in complaint("in.h5", list[int])


def test_a_gap_is_none_if_an_attribute_says_so():
    virtual("in.h5", [saved({"x": [5]}, "part.h5"), None], rows=1, _FillValue=0)
    assert values("in.h5", float | None) == [5, None]


def test_a_fill_value_of_a_source_is_never_data():
    virtual("in.h5", [with_attributes([5], "part.h5", _FillValue=-9)], rows=1)
    assert values("in.h5", float) == [5]
    with_attributes([-9], "part.h5", _FillValue=-9)
    assert "a fill value that the virtual dataset lacks" in complaint("in.h5", float | None)
    assert values(virtual("in.h5", ["part.h5"], rows=1, _FillValue=-9), float | None) == [None]


def test_every_third_row_of_a_virtual_dataset():
    layout = h5py.VirtualLayout((53,), "f8")
    layout[:] = h5py.VirtualSource(virtual("all.h5", snapshot_parts(40)), "x", (160,))[1::3]
    assert values(mapped(layout), float, split=300) == list(range(1, 160, 3))
    os.remove("snap.39.h5")
    assert "snap.39.h5, which is missing" in complaint("in.h5", float, split=300)


def test_sources_of_another_shape_or_type():
    layout = h5py.VirtualLayout((5,), "i1")
    layout[:4] = h5py.VirtualSource(saved({"x": [[1, 2], [3, 4]], "one": 5}, "part.h5"), "x", (2, 2))
    layout[4] = h5py.VirtualSource("part.h5", "one", ())
    assert values(mapped(layout), int) == [1, 2, 3, 4, 5]
    saved({"x": [[1, 2], [3, 400]], "one": 5}, "part.h5")
    assert "cannot hold its source's value 400" in complaint("in.h5", int)


def test_mappings_that_grow_with_their_sources():
    layout = h5py.VirtualLayout((2,), int, maxshape=(None,))
    for index, data in enumerate([[0, 2, 4], [1, 3, 5]]):
        path = saved({"x": data}, f"{index}.h5", maxshape=(None,))
        layout[index:UNLIMITED:2] = h5py.VirtualSource(path, "x", (1,), maxshape=(None,))[:UNLIMITED]
    assert values(mapped(layout), int) == list(range(6))
    saved({"x": [1]}, "1.h5", maxshape=(None,))
    assert "no source for all or part of its row 3" in complaint("in.h5", int)
    os.remove("1.h5")
    assert "1.h5, which is missing" in complaint("in.h5", int)


def test_a_series_of_numbered_sources():
    snapshot_parts()
    space = h5py.h5s.create_simple((0,), (UNLIMITED,))
    space.select_hyperslab((0,), (UNLIMITED,), (4,), (4,))
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_virtual(space, b"snap.%b.h5", b"x", h5py.h5s.create_simple((4,)))
    with h5py.File("in.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_DOUBLE, space, dcpl=plist)
    assert values("in.h5", float) == list(range(12))
    for name in "snap.1.h5", "snap.0.h5":
        os.remove(name)
        assert f"{name}, which is missing" in complaint("in.h5", float)


def test_sources_are_found_where_hdf5_finds_them(monkeypatch):
    os.mkdir("run")
    for name, number in ("part.h5", 1), ("run/part.h5", 2), ("run/moved.h5", 3), ("here.h5", 4):
        saved({"x": [number]}, name)
    virtual("run/all.h5", ["part.h5", "/no/longer/moved.h5", "here.h5"], rows=1)
    assert values("run/all.h5", float) == [2, 3, 4]
    os.mkdir("far")
    os.rename("run/moved.h5", "far/moved.h5")
    monkeypatch.setenv("HDF5_VDS_PREFIX", "nowhere:far")
    assert values("run/all.h5", float) == [2, 3, 4]
    os.remove("far/moved.h5")
    assert "moved.h5, which is missing" in complaint("run/all.h5", float)


def test_a_file_that_stands_for_others_of_the_input_is_refused():
    parts = snapshot_parts()
    virtual("all.h5", parts)
    virtual("top.h5", ["all.h5"], rows=12)
    linked(h5py.ExternalLink("snap.2.h5", "x"))
    os.symlink("snap.2.h5", "other_name.h5")
    for path in "all.h5", "top.h5", "in.h5":
        assert re.match(f"{path}: .*snap.2.h5.*count twice", complaint(["other_name.h5", path], float))
    assert values(parts, float) == list(range(12))


def test_files_may_share_some_of_their_datasets():
    linked(h5py.ExternalLink(saved({"id": [1], "x": [0.5]}, "first.h5"), "x"), id=[2])
    assert read(["first.h5", "in.h5"], WithDefault) == [(1, 0.5), (2, 0.5)]


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        (h5py.SoftLink("/gone"), "/gone, which is not there"),
        (h5py.SoftLink("/x"), "itself"),
        (h5py.ExternalLink("gone.h5", "x"), "gone.h5, which is missing"),
        (h5py.ExternalLink("other.h5", "x"), "x in other.h5, which is not there"),
        (h5py.ExternalLink("text.h5", "x"), "text.h5, which is truncated, damaged or not HDF5"),
    ],
)
def test_a_broken_link_is_no_default(link, cause):
    saved({}, "other.h5")
    write("text.h5", "text")
    linked(link, id=[1])
    assert f"/x is a link to {cause}" in refusal("in.h5", WithDefault)
    assert f"/x is a link to {cause}" in refusal("in.h5", WithDefault, group="x/inner")
    assert read("in.h5", NamedTuple("Row", [("id", int)])) == [(1,)]


def test_links_to_groups_are_followed():
    with h5py.File(saved({"deep/real/id": [1]}, "other.h5"), "a") as file:
        file["deep/alias"] = h5py.SoftLink("real")
    assert read(linked(h5py.ExternalLink("other.h5", "/deep/alias")), WithDefault, group="x") == [(1, 0)]


def test_raw_storage_is_whole_or_refused():
    saved({"x": np.arange(4.0)}, external=[("a.raw", 0, 16), ("b.raw", 8, h5py.h5f.UNLIMITED)])
    virtual("top.h5", ["in.h5"])
    assert values("in.h5", float) == values("top.h5", float) == [0, 1, 2, 3]
    os.truncate("b.raw", 23)
    for path in "in.h5", "top.h5":
        assert "b.raw, which is truncated: it has 23 bytes of 24" in complaint(path, float)
    os.remove("a.raw")
    assert "a.raw, which is missing" in complaint("in.h5", float)


def test_raw_storage_is_not_taken_from_another_run():
    os.mkdir("run")
    saved({"x": [1.0]}, "run/in.h5", external="x.raw")
    np.array([2.0]).tofile("run/x.raw")
    assert "HDF5_EXTFILE_PREFIX" in complaint("run/in.h5", float)
