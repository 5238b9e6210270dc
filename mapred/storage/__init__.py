"""The memory budget, and columns that spill to disk past it.

Start with `memory.py`, which names each share of the budget, and `store.py`, the list of columns that spills. What
spills goes through `spill_file.py` into the process's one file in `scratch.py`. `external_sort.py` sorts a store.
"""
