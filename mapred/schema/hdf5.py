"""The datasets of an HDF5 file that make records together, and their types."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from mapred.errors import BadValue, JobError, brief
from mapred.io.hdf5 import netcdf
from mapred.io.hdf5.conventions import Coding, coding_of
from mapred.io.hdf5.files import OpenFiles, with_files
from mapred.schema import guess
from mapred.schema.arrays import of_dtype
from mapred.schema.guess import FileGuess, Guess
from mapred.schema.sampling import Sampler
from mapred.schema.source_code import datatype_of

import h5py  # type: ignore[import-untyped]  # isort: skip  # `mapred.io.hdf5` has said how to install it.

_MOST_DATASETS = 1000
_DEEPEST = 4  # levels of groups


def of_hdf5(sampler: Sampler) -> FileGuess:
    """Guess the type of the rows of an HDF5 file.

    Attributes only say what a dataset may hold, so each gets the first candidate type that reads its first rows.
    """
    candidates, notes = with_files(partial(_candidates_by_name, sampler.path, sampler.options.group or "/"))

    fields = {}
    sampled_rows = None
    is_whole = True
    for name, (*narrower, widest) in candidates.items():
        fields[name] = widest
        for candidate in narrower:
            try:
                rows = sampler.read(datatype_of(guess.record({name: candidate})))
            except JobError:
                continue
            fields[name] = candidate
            sampled_rows = len(rows.column)
            is_whole &= rows.is_whole
            break

    row = guess.record(fields) if fields else guess.UNSEEN
    return FileGuess(row, sampled_rows, is_whole, notes)


def _candidates_by_name(path: str, group: str, files: OpenFiles) -> tuple[dict[str, list[Guess]], tuple[str, ...]]:
    """Give the types to try for each field, and notes on what is left out."""
    node = files.find(files.open(path), group)
    if node is None:  # A part of a snapshot may lack the group. If not, reading says so.
        return {}, ()
    if isinstance(node, h5py.Dataset):
        return _candidates_of_dataset(node), ()

    # Only datasets of one length make records together. Those that hold the most values in all are chosen.
    dimensions = netcdf.Dimensions()
    by_length: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, dataset in islice(_datasets(files, node, prefix=""), _MOST_DATASETS):
        by_length[dimensions.rows(dataset)][name] = dataset
    if not by_length:
        return {}, ()
    chosen = max(by_length.values(), key=_value_count)
    found = {name: _candidates(each.dtype, each.shape[1:], coding_of(each)) for name, each in chosen.items()}

    others = [name for datasets in by_length.values() if datasets is not chosen for name in datasets]
    if not others:
        return found, ()
    note = f"Left out, as their lengths differ: {brief(others)}. Name one, or its group, with --group."
    return found, (note,)


def _value_count(datasets: dict[str, Any]) -> int:
    return sum(prod(dataset.shape) for dataset in datasets.values())


def _candidates_of_dataset(dataset: Any) -> dict[str, list[Guess]]:
    """Give the types to try for each member of a compound dataset of one axis, or else for the one field `value`."""
    members = dataset.dtype.names if dataset.ndim == 1 else None
    if not members:
        return {"value": _candidates(dataset.dtype, dataset.shape[1:], coding_of(dataset))}
    return {name: _candidates(dataset.dtype[name], (), coding_of(dataset).member(name)) for name in members}


def _datasets(files: OpenFiles, group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the datasets in a group and in the groups below it, each with its path after `prefix`."""
    for name, stored_name in netcdf.children(group).items():
        try:
            node = files.find(group, stored_name)
        except BadValue:  # A broken link matters only to a field that names it.
            continue
        if isinstance(node, h5py.Group) and prefix.count("/") < _DEEPEST:
            yield from _datasets(files, node, f"{prefix}{name}/")
        elif isinstance(node, h5py.Dataset) and node.shape and not netcdf.is_bare_dimension(node):
            yield prefix + name, node


def _candidates(dtype: np.dtype[Any], shape: tuple[int, ...], coding: Coding) -> list[Guess]:
    """List the types that rows may have, from the most telling to the one that reads the most."""
    shape += dtype.shape
    dtype = dtype.base
    if coding.scale is not None or coding.offset is not None:
        dtype = np.dtype(np.float64)
    elif coding.is_unsigned:
        dtype = np.dtype(dtype.str.replace("i", "u"))

    may_be_missing = bool(coding.fills) or coding.least is not None or coding.most is not None
    is_characters = dtype == "S1" and len(shape) == 1
    elements = _element_candidates(dtype, coding)
    if may_be_missing and not dtype.names:
        elements = [variant for element in elements for variant in (element, element.optional())]
    if not shape or is_characters:
        return elements

    lists = elements
    for _ in shape:
        lists = list(map(guess.list_of, lists))
    if dtype.kind not in "biufc" or h5py.check_enum_dtype(dtype):
        return lists
    array = of_dtype(dtype, shape)
    return [array, lists[-1]] if may_be_missing else [array]


def _element_candidates(dtype: np.dtype[Any], coding: Coding) -> list[Guess]:
    """List the types that a single element may have, from the most telling to the one that reads the most."""
    item = h5py.check_vlen_dtype(dtype)
    if h5py.check_string_dtype(dtype):
        return [guess.STR, Guess("bytes")]
    if h5py.check_enum_dtype(dtype):
        return [guess.STR, guess.INT]
    if isinstance(item, np.dtype):
        return [guess.list_of(of_dtype(item))]
    if dtype.names:
        members = {name: _candidates(dtype[name], (), coding.member(name)) for name in dtype.names}
        narrowest = guess.record({name: found[0] for name, found in members.items()})
        widest = guess.record({name: found[-1] for name, found in members.items()})
        return [narrowest, widest]
    if " since " in coding.units:  # as in "days since 1970-01-01"
        return [guess.DATETIME, of_dtype(dtype)]
    return [of_dtype(dtype)]
