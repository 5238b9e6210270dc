"""Writing small HDF5 files, and reading their dataset x."""

from typing import NamedTuple

import h5py
import numpy as np

from harness.formats import read, refusal


def saved(datasets, path="in.h5", **options):
    with h5py.File(path, "w") as file:
        for name, data in datasets.items():
            file.create_dataset(name, data=data, **options)
    return path


def with_attributes(data, path="in.h5", **attributes):
    with h5py.File(path, "w") as file:
        file["x"] = data
        file["x"].attrs.update(attributes)
    return path


def virtual(path, sources, rows=4, dtype="f8", **attributes):
    """A virtual dataset x that has the x of each source in turn, of so many rows each."""
    layout = h5py.VirtualLayout((rows * len(sources),), dtype)
    for index, source in enumerate(sources):
        if source is not None:
            layout[rows * index : rows * (index + 1)] = h5py.VirtualSource(source, "x", (rows,))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout).attrs.update(attributes)
    return path


def snapshot_parts(count=3):
    """snap.0.h5 and so on, which count up from 0 with four numbers each."""
    return [saved({"x": np.arange(4.0) + 4 * index}, f"snap.{index}.h5") for index in range(count)]


def values(paths, kind, **options):
    return [row.x for row in read(paths, NamedTuple("Row", [("x", kind)]), **options)]


def complaint(paths, kind, **options):
    return refusal(paths, NamedTuple("Row", [("x", kind)]), **options)
