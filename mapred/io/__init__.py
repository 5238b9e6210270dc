"""Reading and writing files.

Start with `source.py`, which is what the engine asks of an input, and `files.py`, the source for files of any format.
`paths.py` finds the files, `splits.py` cuts them, and `reader.py` is the base of each format's reader. The formats are
in `text/`, `csv/`, `json/`, `parquet/`, `hdf5/` and `npy.py`. `output/` writes, and `remote/` reaches URLs.
"""
