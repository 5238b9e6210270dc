"""The typed views of columns that user code sees.

Start with `batch.py` (`Batch`, `Part` and `pairs`), and then `groups.py` (`Groups`). `comparisons`, `sums`,
`partial_sums` and `quantiles` do their arithmetic, and `fold_table` folds values as they arrive. `bad_rows` has the
errors that say which rows do not fit a type. `frames` recognises a data frame, and `arrow/` converts to and from Arrow.
"""
