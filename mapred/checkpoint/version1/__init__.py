"""All that is needed only to compare values with a lineage of version 1. Start with `value_dependencies.py`.

This code must give the fingerprints that are in existing folders, so its results must not change.
"""
