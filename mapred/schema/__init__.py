"""Finding a record type for files that have none declared, for the commands `schema` and `head`.

Start at `inference.py`. A module for each format makes a `Guess`, and `source_code.py` spells that in Python.
"""
