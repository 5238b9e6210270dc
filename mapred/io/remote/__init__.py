"""Input and output at URLs, through fsspec. Only `requests.py` calls that.

`objects.py` reads an object by ranges, `listing.py` finds the objects that a name stands for, and `folder.py` writes.
"""
