"""Before version 3, and in its legacy mode, Spark counts days before 1582-10-15 in the Julian calendar.

Python extends the Gregorian calendar backwards, so it would give such a day another date.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from mapred.batch.arrow.buffers import innermost, numbers
from mapred.errors import BadValue

_FIRST_GREGORIAN_DAY = np.datetime64("1582-10-15")


def is_julian(metadata: Mapping[bytes, bytes] | None) -> bool:
    """From the key-value pairs of a file's footer."""
    keys = {key.removeprefix(b"org.apache.spark."): value for key, value in (metadata or {}).items()}
    return keys.get(b"version", b"").startswith((b"1.", b"2.")) or b"legacyDateTime" in keys or b"legacyINT96" in keys


def require_gregorian(batch: pa.RecordBatch) -> None:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        for array in innermost([column]):
            if pa.types.is_date(array.type) or pa.types.is_timestamp(array.type):
                days = numbers(array.drop_null()).astype("M8[D]")
                if (days < _FIRST_GREGORIAN_DAY).any():
                    raise BadValue(
                        f"in column {name!r}, {days.min()} was written in Spark's old calendar, where it is another "
                        "date; write the file again with Spark 3.1 or later and the rebase mode CORRECTED"
                    )
