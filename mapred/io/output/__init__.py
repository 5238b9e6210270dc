"""Writing a dataset to standard output, a file or a folder of parts, whole or not at all.

Start with `write.py`. `formats.py` and `render.py` turn rows into bytes. `single.py` puts those in one file or on
standard output, and `parts.py` in a folder, with `partitions.py` for `name=value` folders and `modes.py` for earlier
output. `folder.py` is what a folder must offer, which `local_folder.py` and `commit.py` do on a file system.
"""
