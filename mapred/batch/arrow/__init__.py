"""Columns to and from Arrow, for Parquet, JSON and frames. Import it late: Arrow is slow to load.

The common paths go through an array's buffers, because Arrow's own conversions import pandas or pyarrow.compute.
"""
