"""Converting JSON texts to a column in bulk, with no Python object for a value. Unusual texts are left over."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import msgpack  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from mapred.columns.column import Binary, Bytes, Column, Ints, Struct, array_of, binary_of, offsets_of
from mapred.columns.nested import List, Nullable, list_of
from mapred.errors import BadValue
from mapred.io.options import ReadOptions
from mapred.kernels import parse, render
from mapred.parsing.cells import Partial, plain_scalars
from mapred.parsing.json_loading import FromPath, Loader, from_json, loader, members
from mapred.types.annotations import datatype_for
from mapred.types.arrays import FixedArrayType
from mapred.types.containers import MapType, MsgpackType
from mapred.types.datatype import FEW_OBJECTS, DataType
from mapred.types.documents import JsonType, TypedDictType
from mapred.types.fields import is_vector, normalized
from mapred.types.nested import ListType, OptionalType, required
from mapred.types.records import StructType
from mapred.types.scalars import FloatType, IntegerType
from mapred.types.strings import TEXT


@dataclass
class _Node:
    """One place in the record type: the record itself, a field at any depth, or the items of a list."""

    datatype: DataType
    name: str = ""
    default: Callable[[], Any] | None = None
    from_path: FromPath = field(default_factory=FromPath)
    children: range = range(0)
    """The indexes of its fields, or of its items, among the converter's nodes."""

    @cached_property
    def inner(self) -> DataType:
        """The type of the values that are not null, with a vector as the lists that it is written as."""
        inner = required(self.datatype)
        if not (is_vector(inner) and inner.dtype.kind in "biuf"):
            return inner
        lists = datatype_for(inner.dtype.type)
        for _ in inner.dims:
            lists = ListType(list, lists)
        return lists

    @property
    def kind(self) -> str:
        """What the scanning kernel calls such a node."""
        if isinstance(self.inner, StructType):
            return "record"
        if isinstance(self.inner, ListType):
            return "list"
        return "string" if self.inner == TEXT else "token"

    def for_kernel(self) -> tuple[str, bool, bool, int, int]:
        """Describe the node as `parse.JsonSchema` takes it."""
        may_be_null = isinstance(self.datatype, OptionalType)
        is_required = not self.default
        return self.kind, may_be_null, is_required, self.children.start, len(self.children)


class JsonConverter:
    """Converts a column of JSON texts to the values that `json_loading.loader`, which defines them, would give."""

    def __init__(self, datatype: DataType, options: ReadOptions, from_path: FromPath | None = None) -> None:
        self._options = replace(options, decimal=None)
        nodes = [_Node(datatype, from_path=from_path or FromPath())]
        for node in nodes:  # It grows, so that each node's children lie side by side.
            first = len(nodes)
            if isinstance(node.inner, StructType):
                nodes += [_Node(*member) for member in members(node.inner, node.from_path)]
            elif isinstance(node.inner, ListType):
                nodes.append(_Node(node.inner.item))
            node.children = range(first, len(nodes))
        self._nodes = nodes
        self._loaders: dict[DataType, Loader] = {}

        finders = [_FieldFinder([nodes[child].name for child in node.children]) for node in nodes]
        self._schema = parse.JsonSchema(
            [node.for_kernel() for node in nodes], lambda index, key: finders[index].member_of(key)
        )

    def convert(self, texts: Binary) -> Partial:
        """Convert the texts that the kernel can vouch for. The caller gives the others to the loader."""
        data = render.rows([texts, b"\n"], len(texts))
        spans, done = self._schema.scan(data, offsets_of(texts.lengths + 1))
        try:
            return Partial(done, self._column(0, data, spans))
        except BadValue:  # Only the loader can tell in which text, and say so.
            return Partial.nothing(self._nodes[0].datatype, len(texts))

    def _column(self, index: int, data: Bytes, spans: list[Ints]) -> Column:
        """Build the column of the node with this index. `spans` has what the scan found for each node."""
        node = self._nodes[index]
        found = spans[index]
        if not len(found):
            return node.datatype.empty()

        present = found[:, 0] >= 0  # It has a value, which is not null.
        given = found[:, 0] != parse.ABSENT  # It has a value or a null.
        if not present.all():
            found = found.compress(present, axis=0)
        column = self._values(node, data, spans, found)

        inner = required(node.datatype)
        if isinstance(inner, FixedArrayType) and node.kind == "list":
            column = _stacked(inner, column)
        if isinstance(node.datatype, OptionalType):
            valid = present if given.all() else present[given]
            column = Nullable.of_present(valid, column)
        if node.default and not given.all():
            column = Partial(given, column).filled_with(node.datatype.encode([node.default()]), 0)
        return column

    def _values(self, node: _Node, data: Bytes, spans: list[Ints], found: Ints) -> Column:
        """Build the column of a node's values that are not null, whose spans are `found`."""
        children = [self._column(child, data, spans) for child in node.children]
        if node.kind == "record":
            return Struct(*children)
        if node.kind == "list":
            return List(found, children[0], dense=True)
        if node.kind == "token":
            return self._from_tokens(node.inner, Binary(data, found))
        if not parse.unescaped(data, found):
            raise BadValue("a lone surrogate")
        return Binary(data, found)

    def _from_tokens(self, datatype: DataType, tokens: Binary) -> Column:
        """Convert values from their JSON texts: the plain ones in bulk, and the others with the loader."""
        if datatype not in self._loaders:
            self._loaders[datatype] = loader(datatype, self._options.dates)
        load = self._loaders[datatype]
        if isinstance(datatype, JsonType | MapType | TypedDictType):
            plain = _plain_objects(datatype, tokens)
        else:
            padding = " " if isinstance(datatype, IntegerType | FloatType) else '"'
            plain = plain_scalars(datatype, tokens, padding, self._options.decimal, self._options.dates)
        column, faults = plain.completed(datatype, tokens, lambda token: load(from_json(token)))
        if faults:
            _, complaint = faults.popitem()
            raise BadValue(complaint)
        return column


class _FieldFinder:
    """Finds which of a record's fields a key stands for."""

    def __init__(self, names: list[str]) -> None:
        self._is_named = all(names)
        self._positions: dict[str, int | None] = {}
        """Each field's position by its normalized name, or None where several fields share that."""
        for position, name in enumerate(map(normalized, names)):
            self._positions[name] = None if name in self._positions else position

    def member_of(self, key: bytes) -> int | None:
        """The position of the field, or -1 if there is none. None if it takes the loader to tell."""
        if not self._is_named:
            return None
        name = from_json(key.decode())
        return self._positions.get(normalized(name), -1)


def _plain_objects(datatype: MsgpackType, tokens: Binary) -> Partial:
    """Convert the values that are of their type just as `json.loads` gives them."""
    form = datatype.form()
    builder = datatype.builder()
    are_plain: list[bool] = []
    for start in range(0, len(tokens), FEW_OBJECTS):
        values = _parsed(tokens[start : start + FEW_OBJECTS])
        are_plain += map(form.holds, values)
        builder.extend(compress(values, are_plain[start:]))
    column = datatype.column(builder.take())

    # The scan lets no Infinity through, so one is from a number like 1e999.
    packed = binary_of(column).data.tobytes()
    if any(msgpack.packb(infinity) in packed for infinity in (math.inf, -math.inf)):
        raise BadValue("a number past the range of a float")
    return Partial(np.array(are_plain, bool), column)


def _parsed(tokens: Binary) -> list[Any]:
    """Parse values that the scan has found whole, all in one call."""
    items = render.rows([tokens, b","], len(tokens))[:-1].tobytes().decode()
    try:
        values: list[Any] = json.loads(f"[{items}]")
    except ValueError as error:  # An integer has thousands of digits.
        raise BadValue(str(error)) from None
    return values


def _stacked(vector: FixedArrayType, lists: Column) -> Column:
    """Turn nested lists into a column of vectors. Raises BadValue if lists at one depth differ in length."""
    shape = [len(lists)]
    for _ in vector.dims:
        lengths = list_of(lists).lengths
        shape.append(int(lengths.max(initial=0)))
        if (lengths != shape[-1]).any():
            raise BadValue("lists of different lengths")
        lists = list_of(lists).items
    if not shape[0]:
        return vector.empty()
    return vector.from_array(array_of(lists).reshape(shape))
