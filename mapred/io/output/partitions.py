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
from mapred.parsing.json_dumping import to_text
from mapred.parsing.json_loading import from_json
from mapred.storage import external_sort
from mapred.storage.memory import Memory
from mapred.storage.store import Store
from mapred.types.containers import MsgpackType
from mapred.types.datatype import DataType
from mapred.types.fields import Field, column_names, flatten, inner_names, is_vector, nested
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
    """Splits a record type into the fields that name a row's folder and the rest, and groups rows by folder."""

    def __init__(self, datatype: DataType, names: Sequence[str]) -> None:
        fields = flatten(datatype)
        _require_partition_fields(datatype, fields, names)
        known = [field.name for field in fields]
        self._names = names
        self._positions = list(map(known.index, names))
        self._values = StructType([fields[position].datatype for position in self._positions])
        """The type of the fields that name a folder."""

        rest = _without(datatype, column_names(datatype), names) if isinstance(datatype, StructType) else None
        if not rest:
            raise UsageError("cannot partition by every field: the files need at least one")
        self.rest = rest
        """The type of the rows in the files."""

    def kept(self, items: Sequence[T]) -> list[T]:
        """Take a list with an item for each field, and give the items of the fields that stay in the files."""
        return [item for position, item in enumerate(items) if position not in self._positions]

    def group(self, columns: Iterable[Column], memory: Memory) -> Iterator[tuple[str, Iterator[Column]]]:
        """Give each folder with its rows, in their present order. It takes in all the columns before it returns."""
        table = KeyTable(TEXT.empty())
        store = Store(memory)
        folders: list[str] = []  # By group id.
        for column in (piece for joined in coalesced(columns) for piece in joined.pieces()):
            # As JSON, values are equal just if their folders are.
            leaves = column.leaves()
            values = render.texts(self._values, Struct(*(leaves[at] for at in self._positions)))
            ids = table.intern(values)
            if len(table) > MOST_PARTITIONS:
                raise BadValue(f"it would have over {MOST_PARTITIONS:,} partitions; pick fields with fewer values")

            new_rows = np.flatnonzero(ids >= len(folders))
            if len(new_rows):
                _, first_of_each = np.unique(ids[new_rows], return_index=True)
                folders += map(self._folder, TEXT.decode(values[new_rows[first_of_each]]))
            id_column = Primitive(ids.astype(np.int64))
            store.append(Struct(id_column, nested(self.rest, iter(self.kept(leaves)))))

        by_id = Order(lambda rows: sort_keys(INT, fields_of(rows)[0]))
        in_order = external_sort.sort(store, by_id, memory)
        runs = (run for column in in_order for run in _runs(column))
        return ((folders[group_id], map(itemgetter(1), rows)) for group_id, rows in groupby(runs, itemgetter(0)))

    def _folder(self, json: str) -> str:
        """Give the relative path of the folder for these values of the partition fields, which are a JSON array."""
        texts = (None if value is None else to_text(value) for value in from_json(json))
        names = list(map(partition_name, self._names, texts))
        longest = max(names, key=lambda name: len(os.fsencode(name)))
        if len(os.fsencode(longest)) > _LONGEST_NAME:
            raise BadValue(f"{brief(longest)} is past {_LONGEST_NAME} bytes, too long for a folder; shorten the value")
        return "/".join(names)


def _require_partition_fields(datatype: DataType, fields: Sequence[Field], names: Sequence[str]) -> None:
    """Refuse a name that is no field's, that is given twice, or whose field holds more than one value."""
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


def _runs(column: Column) -> Iterator[tuple[int, Column]]:
    """Cut a sorted column of (group id, row) where the id changes. Give each id with its rows."""
    id_column, rows = fields_of(column)
    ids = array_of(id_column)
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

    names = [label for label, child in kept.items() if child]
    children = [child for child in kept.values() if child]
    return StructType(children, _Rest, names) if names else None


class _Rest(tuple[object, ...]):
    """What is left of a record. Its name is what messages call it."""


_Rest.__name__ = "the rest of the record"
