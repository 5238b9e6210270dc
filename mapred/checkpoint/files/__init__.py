"""The files, folders and environment variables that a step is made from.

Start with `dependencies.py`, which collects them for a point and compares them on a restart. `accesses.py` learns of
them as the user's code runs, and `named.py` finds them in its strings. `keys.py` names them, and `fingerprints.py`
tells whether one has changed. `step_files.py` and `loop_outputs.py` follow what steps and rounds write.
"""
