"""Reading and writing Parquet files.

Start with `reader.py` or `writer.py`. The reader finds the fields by the file's `layout`, skips what the `statistics`
rule out, and has `row_group` decode the rest in batches that fit in memory. For that, `chunk_sizes` predicts the rows'
sizes from their `pages`, and `large_pages` reads the pages that are too large for Arrow. `int96` and `calendar` deal
with the times of Spark and Hive. `decoding` and `open_file` open Arrow's readers, and `thrift` encodes and decodes
footers and the headers of pages.
"""
