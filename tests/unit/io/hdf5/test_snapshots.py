"""The parts of a snapshot that have no particles of a type."""

from typing import Annotated, NamedTuple

import h5py
import numpy as np
import pytest
from harness.formats import read, refusal
from harness.hdf5 import complaint, saved, values

from mapred import Alias


def snapshot(counts, *, empty_groups=False, header=True):
    for part, count in enumerate(counts):
        with h5py.File(f"snap.{part}.h5", "w") as file:
            file["PartType1/x"] = np.zeros(2)
            if header:
                file.create_group("Header").attrs["NumPart_ThisFile"] = [0, 2, 0, 0, count, 0]
            if count or empty_groups:
                file.create_group("PartType4")
                file["StarsParticles"] = h5py.SoftLink("/PartType4")
            if count:
                file["PartType4/x"] = np.ones(count)
    return "snap.*.h5"


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("empty_groups", [True, False])
def test_parts_may_lack_a_particle_type(empty_groups, header):
    class Star(NamedTuple):
        mass: Annotated[float, Alias("PartType4/x")]

    parts = snapshot([0, 2, 0, 3], empty_groups=empty_groups, header=header)
    for group in "PartType4", "/StarsParticles/":
        assert values(parts, float, group=group) == [1] * 5
    assert read(parts, float, group="PartType4/x") == [1] * 5
    assert read(parts, Star) == [(1,)] * 5
    for group in "PartTyp4", "PartType9":
        assert f"has no group {group!r}" in complaint(parts, float, group=group)
    assert "needs y" in refusal(parts, NamedTuple("Row", [("y", float)]), group="PartType4")


def test_a_snapshot_from_before_the_first_star():
    assert values(snapshot([0, 0]), float, group="PartType4") == []


@pytest.mark.parametrize("lost", ["PartType4", "PartType4/x"])
def test_a_part_must_have_what_its_header_counts(lost):
    parts = snapshot([2, 3])
    with h5py.File("snap.1.h5", "a") as file:
        del file[lost]
    assert "snap.1.h5: has no datasets in PartType4, though its Header counts 3" in complaint(
        parts, float, group="PartType4"
    )


def test_a_halo_catalogue_may_have_a_part_with_no_halos():
    with h5py.File("empty.h5", "w") as file:
        file.create_group("Header").attrs["Nsubgroups_ThisFile"] = 0
    assert values(["empty.h5", saved({"Subhalo/x": [1]})], int, group="Subhalo") == [1]


def test_any_other_file_must_have_the_group():
    paths = [saved({"gas/x": [1]}), saved({"Gas/x": [2]}, "other.h5")]
    assert "other.h5: has no group 'gas'" in complaint(paths, int, group="gas")
