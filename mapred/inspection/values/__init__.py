"""The values that a function can reach, and their fingerprints.

Start with `fingerprints.py`, which takes the fingerprint of one value with the help of `object_parts.py`. `reach.py`
walks from values to all that they lead to, such as the variables of `free_variables.py` and the random generators of
`shared_generators.py`.
"""
