"""What a function may do outside itself, found by following its source over the real values that it can reach.

This is abstract interpretation. Read `things.py` first, for the abstract values, and then `calls.py`, which follows a
call. `frames.py` follows statements, `scopes.py` looks names up, and `library.py` knows what installed functions do.
`heap.py` models attributes and items, `real_values.py` looks into real objects, and `changes.py` records the effects.
"""
