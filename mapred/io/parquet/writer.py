"""Writing Parquet. A nested record's fields become columns with dots in their names."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from mapred.columns.column import Bytes, Column
from mapred.io.parquet import convert
from mapred.types.datatype import DataType
from mapred.types.fields import flatten

_GROUP_BYTES = 8 << 20


def _schema(datatype: DataType) -> pa.Schema:
    return pa.schema((field.name, convert.type_of(field.datatype)) for field in flatten(datatype))


def renderer(datatype: DataType) -> Callable[[Column], Bytes]:
    """Rows travel to the rank that saves them as Arrow's record batches."""
    schema, fields = _schema(datatype), flatten(datatype)

    def render(column: Column) -> Bytes:
        arrays = [convert.to_array(field.datatype, leaf) for field, leaf in zip(fields, column.leaves(), strict=True)]
        return np.frombuffer(pa.record_batch(arrays, schema=schema).serialize(), np.uint8)

    return render


def save(file: BinaryIO, datatype: DataType, chunks: Iterable[Bytes]) -> None:
    schema, group, nbytes = _schema(datatype), [], 0
    with pq.ParquetWriter(file, schema) as writer:
        for chunk in chunks:
            group.append(pa.ipc.read_record_batch(pa.py_buffer(chunk.tobytes()), schema))
            if (nbytes := nbytes + len(chunk)) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, nbytes = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
