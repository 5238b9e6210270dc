"""How rows lie in memory and as bytes, and how they are grouped by key. Nothing here knows a data type.

Start with `column.py`, which defines a column, and `nested.py`. `keys.py` encodes keys, `group_ids.py` numbers them,
and `grouping.py` holds the values of each. `serialize.py` turns a column into bytes and back.
"""
