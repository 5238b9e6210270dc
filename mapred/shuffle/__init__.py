"""Moving pairs to the ranks that a plan names.

Follow the pairs: `writer.py` groups them on the map side, `plan.py` says where each key goes, `routing.py` sends them
through `exchange.py`, and `reader.py` groups them again on the reduce side.
"""
