"""All that is needed only to compare values with a lineage of version 1.

It must give the fingerprints that are in folders that exist, so it must not change.
"""
