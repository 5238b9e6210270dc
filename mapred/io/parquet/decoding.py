"""Opening Arrow's reader of Parquet."""

from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

# The class that pyarrow.parquet wraps. That module also loads the clients of S3, Azure and Google, which takes long.
from pyarrow._parquet import FileMetaData, ParquetReader  # type: ignore[import-untyped]

from mapred.errors import BadValue

POOL = pa.system_memory_pool()
"""numpy's allocator, so that each can use what the other has freed. Arrow's own keeps tens of megabytes to itself."""


def open_reader(source: pa.NativeFile, footer: FileMetaData | None = None, unit: str = "us", **options: Any) -> Any:
    """`unit` is that of INT96 timestamps."""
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
    return BadValue(f"is truncated, damaged or not Parquet ({detail}); get a whole copy")
