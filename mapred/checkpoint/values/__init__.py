"""The values that a step is made from, and how a restart compares them.

Start with `dependencies.py`. On another number of ranks it falls back on `loose.py`, which compares floats through
`float_sketch.py`. `quick_digest.py` shows cheaply that a round has left a large value unchanged.
"""
