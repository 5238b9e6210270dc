"""JSON Lines: a record on each line that is not empty."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from numpy.typing import NDArray
from pyarrow import json

from mapred.columns.column import Column, Primitive, Struct
from mapred.errors import BadValue
from mapred.io import arrow
from mapred.io.reader import FileRange, Rows
from mapred.io.text.blocks import Block, TextReader
from mapred.kernels import render
from mapred.types.datatype import DataType
from mapred.types.json_values import EXACT_FLOATS, from_json, loader
from mapred.types.records import StructType
from mapred.types.scalars import BOOL, FLOAT, INT
from mapred.types.strings import TEXT

_PLAIN: dict[DataType, pa.DataType] = {BOOL: pa.bool_(), INT: pa.int64(), FLOAT: pa.float64(), TEXT: pa.string()}


class JsonReader(TextReader):
    def read(self, file_range: FileRange) -> Iterator[Rows]:
        for block in self.blocks(file_range):
            block = self.decoded(block).filled(b" \t\x1a", (self.options.comment or "").encode(), indents=True)
            if len(block.starts):
                column = self._plain(block)
                yield self._loaded(block) if column is None else (column, partial(self.where, block))

    @cached_property
    def _schema(self) -> pa.Schema | None:
        datatype = self.datatype
        if (
            not isinstance(datatype, StructType)
            or not (datatype.names or datatype.is_pair)
            or set(datatype.children) - set(_PLAIN)
        ):
            return None
        return pa.schema(zip(datatype.names or ("key", "value"), map(_PLAIN.get, datatype.children), strict=True))

    def _plain(self, block: Block) -> Column | None:
        """Arrow's quicker reading of flat objects with exactly the right names and types. None on any doubt."""
        records = block.records
        if self._schema is None:
            return None
        first, last = records.data[records.spans[:, 0]], records.data[records.spans[:, 1] - 1]
        if (first != ord("{")).any() or (last != ord("}")).any():
            return None
        data = render.rows([records, b"\n"], len(records))
        try:
            table = json.read_json(
                pa.BufferReader(pa.py_buffer(data)),
                json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        if len(table) != len(records) or any(column.null_count for column in table.columns):
            return None
        leaves: list[Column] = []
        for array in (column.combine_chunks() for column in table.columns):
            if array.type == pa.float64() and _doubtful(arrow.numbers(array)):
                return None
            leaves.append(arrow.binary(array) if array.type == pa.string() else Primitive(arrow.numbers(array)))
        return Struct(*leaves)

    def _loaded(self, block: Block) -> Rows:
        load, values, kept = loader(self.datatype, self.options.dates), [], []
        for row, line in enumerate(TEXT.decode(block.records)):
            try:
                values.append(load(from_json(line)))
                kept.append(row)
            except BadValue as error:
                spread = line.strip() in ("[", "{") or line.lstrip().startswith(("[{", "[ {"))
                remedy = "; JSON Lines has one whole record on each line, as `jq -c '.[]'` writes them" * spread
                self.reject(partial(self.where, block), row, f"{error}{remedy}")
        return self.datatype.encode(values), partial(self.where, block.pick(np.array(kept, np.int64)))


def _doubtful(floats: NDArray[np.float64]) -> bool:
    """Arrow rounds long integers, has spellings of its own for what is not finite, and gives -0 a sign."""
    return not (np.abs(floats) < EXACT_FLOATS).all() or bool(np.signbit(floats[floats == 0]).any())
