"""Input and output at URLs, through fsspec. Only `requests.py` calls that.

Start with `objects.py`, which reads an object by ranges, and keeps large downloads on disk (`spool.py`).
`listing.py` finds the objects that a name stands for, and `folder.py` writes.
"""
