"""Text files as streams, blocks of records and lines.

Start with `blocks.py`, whose `TextReader` is the base of the readers of lines (`lines.py`), tables and JSON Lines.
`streams.py` unpacks and decodes a file, and `signatures.py` refuses one that is not text. `quotes.py` and `escapes.py`
find faults in a table's quoting.
"""
