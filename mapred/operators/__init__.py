"""What Dataset's methods do across ranks: reduce, join, sort, sample, rebalance, iterate and the actions.

An operator is a collective function of the job and of pipelines. Start with `reduce.py`, which is the whole of a
MapReduce step. The joins have a package of their own.
"""
