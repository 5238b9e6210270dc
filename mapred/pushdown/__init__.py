"""What the functions of a pass use of its input, read from their syntax trees.

Start at `plan.py`. `field_uses.py` finds the fields that no function uses, and `predicate.py` tells from the range of
each field whether the first stages are sure to drop some rows.
"""
