"""The memory budget, and columns that spill to disk past it."""
