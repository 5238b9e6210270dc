"""Sharing rows out among `name=value` folders by some of their fields, which the files then lack."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import TypeVar

import numpy as np

from mapred.columns.column import Column, Primitive, Struct, array_of, coalesced, fields_of
from mapred.columns.group_ids import KeyTable
from mapred.errors import BadValue, UsageError, brief
from mapred.io.hive import partition_name
from mapred.io.output import render
from mapred.parsing.json_values import from_json, to_text
from mapred.storage import external_sort
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.containers import MsgpackType
from mapred.types.datatype import DataType
from mapred.types.fields import column_names, flatten, inner_names, is_vector, nested
from mapred.types.nested import ListType, required
from mapred.types.order import Order, sort_keys
from mapred.types.records import StructType
from mapred.types.scalars import INT
from mapred.types.spelling import nearest
from mapred.types.strings import TEXT

T = TypeVar("T")

MOST_PARTITIONS = 100_000
_LONGEST_NAME = 255  # bytes, on nearly every file system


class Partitioning:
    def __init__(self, datatype: DataType, names: Sequence[str]) -> None:
        fields = flatten(datatype)
        known = [field.name for field in fields]
        for name in names:
            if name not in known:
                found = f"the fields of {datatype.name} are {brief(known)}{nearest([name], known)}"
                raise UsageError(f"cannot partition by {name!r}: {found}")
            inner = required(fields[known.index(name)].datatype)
            if isinstance(inner, ListType | StructType | MsgpackType) or is_vector(inner):
                raise UsageError(f"cannot partition by {name!r}: a folder's name holds one value, not {inner.name}")
            if names.count(name) > 1:
                raise UsageError(f"cannot partition by {name!r} twice")
        self._names, self._positions = names, list(map(known.index, names))
        self._values = StructType([fields[position].datatype for position in self._positions])
        if not isinstance(datatype, StructType) or not (rest := _without(datatype, column_names(datatype), names)):
            raise UsageError("cannot partition by every field: the files need at least one")
        self.rest = rest
        """The type of the rows in the files."""

    def kept(self, items: Sequence[T]) -> list[T]:
        """Of an item for each field, those of the fields that stay in the files."""
        return [item for position, item in enumerate(items) if position not in self._positions]

    def group(self, columns: Iterable[Column], memory: Memory) -> Iterator[tuple[str, Iterator[Column]]]:
        """Each folder and its rows, in their present order. It takes in all the columns before it returns."""
        table, store = KeyTable(TEXT.empty()), Store(memory)
        folders: list[str] = []
        for column in (piece for joined in coalesced(columns) for piece in joined.pieces()):
            # As JSON, values are equal just if their folders are.
            values = render.texts(self._values, Struct(*(column.leaves()[at] for at in self._positions)))
            ids = table.intern(values)
            if len(table) > MOST_PARTITIONS:
                raise BadValue(f"it would have over {MOST_PARTITIONS:,} partitions; pick fields with fewer values")
            if len(new := np.flatnonzero(ids >= len(folders))):
                folders += map(self._folder, TEXT.decode(values[new[np.unique(ids[new], return_index=True)[1]]]))
            store.append(Struct(Primitive(ids.astype(np.int64)), nested(self.rest, iter(self.kept(column.leaves())))))
        in_order = external_sort.sort(store, Order(lambda rows: sort_keys(INT, fields_of(rows)[0])), memory)
        runs = (run for column in in_order for run in _runs(column))
        return ((folders[id], map(itemgetter(1), rows)) for id, rows in groupby(runs, itemgetter(0)))

    def _folder(self, json: str) -> str:
        texts = (None if value is None else to_text(value) for value in from_json(json))
        names = list(map(partition_name, self._names, texts))
        if len(os.fsencode(longest := max(names, key=lambda name: len(os.fsencode(name))))) > _LONGEST_NAME:
            raise BadValue(f"{brief(longest)} is past {_LONGEST_NAME} bytes, too long for a folder; shorten the value")
        return "/".join(names)


def _runs(column: Column) -> Iterator[tuple[int, Column]]:
    ids, rows = array_of(fields_of(column)[0]), fields_of(column)[1]
    starts = np.flatnonzero(np.diff(ids, prepend=-1)).tolist()
    return ((int(ids[start]), rows[start:stop]) for start, stop in pairwise([*starts, len(ids)]))


def _without(record: StructType, labels: Sequence[str], dropped: Sequence[str], prefix: str = "") -> StructType | None:
    """The record without the fields that have these dotted names. The others keep their columns' names."""
    kept: dict[str, DataType | None] = {}
    for label, child in zip(labels, record.children, strict=True):
        if isinstance(child, StructType) and any(name.startswith(f"{prefix}{label}.") for name in dropped):
            kept[label] = _without(child, inner_names(child), dropped, f"{prefix}{label}.")
        elif prefix + label not in dropped:
            kept[label] = child
    names, children = [label for label in kept if kept[label]], list(filter(None, kept.values()))
    return StructType(children, _Rest, names) if names else None


class _Rest(tuple[object, ...]):
    """What is left of a record. Its name is what messages call it."""


_Rest.__name__ = "the rest of the record"
