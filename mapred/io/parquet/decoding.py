"""Opening Arrow's reader of Parquet."""

from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

# pyarrow.parquet exports these same classes, but importing it also loads pyarrow.fs with the clients of S3, Azure,
# Google and HDFS, and ssl. That would slow the start of every rank that reads or writes Parquet.
from pyarrow._parquet import FileMetaData, ParquetReader  # type: ignore[import-untyped]

from mapred.errors import BadValue

POOL = pa.system_memory_pool()
"""numpy's allocator, so that each can use what the other has freed. Arrow's own keeps tens of megabytes to itself."""


def open_reader(source: pa.NativeFile, footer: FileMetaData | None = None, unit: str = "us", **options: Any) -> Any:
    """Open Arrow's reader, with the file's `footer` if that has been read. INT96 timestamps are read in `unit`."""
    reader = ParquetReader(POOL)
    reader.open(
        source,
        metadata=footer,
        pre_buffer=False,
        arrow_extensions_enabled=True,
        coerce_int96_timestamp_unit=unit,
        page_checksum_verification=True,
        **options,
    )
    return reader


def damaged(detail: str) -> BadValue:
    """Make the error for a file that is not valid Parquet."""
    return BadValue(f"is truncated, damaged or not Parquet ({detail}); get a whole copy")
