"""Columns to and from Arrow, for Parquet, JSON and frames. Import it late: Arrow is slow to load.

Start with `to_arrow.py` for writing, or with `table.py` for reading. That finds the Arrow column of each field, and
converts it by `direct` or else `from_arrow`, which leaves numbers and times to `scalars`. `stream` exchanges whole
frames, and `ragged` prepares arrays that have no Shape.

The common paths go through an array's `buffers`, because Arrow's own conversions import pandas or pyarrow.compute.
"""
