"""Reading JSON Lines.

Start with `reader.py`. `first_lines.py` checks the start of a file, and `columns.py` converts lines in bulk.
"""
