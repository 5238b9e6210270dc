"""numpy's own format: a record for each entry of the array's first axis."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapred.columns.column import BATCH_BYTES, Bytes, Column, Primitive
from mapred.errors import BadValue
from mapred.io.reader import FileRange, Reader, Rows, input_error
from mapred.io.text.streams import compression_of
from mapred.types.datatype import DataType
from mapred.types.fields import by_position, flatten, is_vector, nested, shaped, takes_all
from mapred.types.records import StructType


class NpyReader(Reader):
    def inspect(self) -> int:
        return len(self._open())

    def split(self, facts: int, size: int, goal: int) -> list[FileRange]:
        step = max(1, goal * facts // size)
        starts = range(0, facts, step)
        return [
            FileRange(min(step, facts - start) * size // facts, start, min(start + step, facts)) for start in starts
        ]

    def read(self, file_range: FileRange) -> Iterator[Rows]:
        # Mapped anew for each range, so that its pages are let go.
        array = self._open()[file_range.start : file_range.stop]
        step = max(1, BATCH_BYTES // max(1, array[:1].nbytes))
        for start in range(0, len(array), step):
            yield from self.bisect_bad_rows(
                self._column, np.array(array[start : start + step], order="C"), file_range.start + start
            )

    def _column(self, array: NDArray[Any]) -> Column:
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.dtype.names or not isinstance(self.datatype, StructType) or array.ndim != 2:
            return self.datatype.from_array(array[:, None] if array.ndim == 1 and is_vector(self.datatype) else array)
        fields, width = flatten(self.datatype), array.shape[1]
        positions = by_position(fields, width)
        needed = sum(map(len, positions))
        if needed > width or not all(positions) or (needed < width and takes_all(self.datatype)):
            raise input_error(self.path, f"has {width} columns, which do not make a {self.datatype.name}")
        leaves = (
            shaped(field.datatype, len(array), array[:, columns])
            if is_vector(field.datatype)
            else field.datatype.from_array(np.ascontiguousarray(array[:, columns[0]]))
            for field, columns in zip(fields, positions, strict=True)
        )
        return nested(self.datatype, leaves)

    def _open(self) -> NDArray[Any]:
        if compression_of(self.path):
            raise BadValue("a compressed .npy file cannot be read in pieces; unpack it first")
        try:
            array = np.lib.format.open_memmap(self.path, "r")
        except (ValueError, EOFError) as error:
            raise BadValue(f"is not a whole .npy file of fixed-width values ({error})") from None
        if not array.ndim:
            raise BadValue("holds a single value, not an array of records")
        return np.asarray(array)


def header(datatype: DataType, rows: int, shapes: Sequence[tuple[int, ...]]) -> Bytes:
    """What comes before the rows' bytes."""
    empty = datatype.empty()
    leaves = (
        Primitive(np.empty((0, *shape), leaf.array.dtype))
        for leaf, shape in zip(empty.leaves(), shapes, strict=True)
        if isinstance(leaf, Primitive)
    )
    array, file = datatype.to_array(empty.with_leaves(leaves)), io.BytesIO()
    description = np.lib.format.header_data_from_array_1_0(array) | {"shape": (rows, *array.shape[1:])}
    try:
        np.lib.format.write_array_header_1_0(file, description)
    except ValueError:
        raise BadValue(
            f"{datatype.name} has too many fields for .npy, or names outside Latin-1; write .parquet"
        ) from None
    return np.frombuffer(file.getvalue(), np.uint8)
