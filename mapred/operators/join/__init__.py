"""Joins: by a key filter, by a broadcast or a partitioned hash join, or by a shuffle of both sides.

Start with `step.py`, the entry point, and `choice.py`, which decides what is done next. `execution.py` does that, and
`matching.py` makes the rows of the result.
"""
