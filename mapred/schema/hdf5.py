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
    """Attributes only say what may be, so each dataset gets the first of its candidates that reads its first rows."""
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
    return FileGuess(guess.record(fields) if fields else guess.UNSEEN, sampled_rows, is_whole, notes)


def _candidates_by_name(path: str, group: str, files: OpenFiles) -> tuple[dict[str, list[Guess]], tuple[str, ...]]:
    """Give the types to try for each field, and notes on what is left out."""
    node = files.find(files.open(path), group)
    if node is None:  # A part of a snapshot may lack the group. If not, reading says so.
        return {}, ()
    if isinstance(node, h5py.Dataset):
        members = node.dtype.names if node.ndim == 1 else None
        if not members:
            return {"value": _candidates(node.dtype, node.shape[1:], coding_of(node))}, ()
        return {name: _candidates(node.dtype[name], (), coding_of(node).member(name)) for name in members}, ()
    dimensions = netcdf.Dimensions()
    by_length: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, dataset in islice(_datasets(files, node, ""), _MOST_DATASETS):
        by_length[dimensions.rows(dataset)][name] = dataset
    if not by_length:
        return {}, ()
    chosen = max(by_length.values(), key=lambda some: sum(prod(dataset.shape) for dataset in some.values()))
    others = [name for some in by_length.values() if some is not chosen for name in some]
    notes = (f"Left out, as their lengths differ: {brief(others)}. Name one, or its group, with --group.",)
    found = {name: _candidates(each.dtype, each.shape[1:], coding_of(each)) for name, each in chosen.items()}
    return found, notes if others else ()


def _datasets(files: OpenFiles, group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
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
    return [of_dtype(dtype, shape), lists[-1]] if may_be_missing else [of_dtype(dtype, shape)]


def _element_candidates(dtype: np.dtype[Any], coding: Coding) -> list[Guess]:
    item = h5py.check_vlen_dtype(dtype)
    if h5py.check_string_dtype(dtype):
        return [guess.STR, Guess("bytes")]
    if h5py.check_enum_dtype(dtype):
        return [guess.STR, guess.INT]
    if isinstance(item, np.dtype):
        return [guess.list_of(of_dtype(item))]
    if dtype.names:
        members = {name: _candidates(dtype[name], (), coding.member(name)) for name in dtype.names}
        return [guess.record({name: found[end] for name, found in members.items()}) for end in (0, -1)]
    return [guess.DATETIME, of_dtype(dtype)] if " since " in coding.units else [of_dtype(dtype)]
