"""Text and HTML about a job.

Start with `summary.py`, the lines that `ending` logs after a run. `functions` adds what was compiled. `page` and its
`charts` are for --report, `explain` is for the command of that name, and `observers` gathers the figures that only
those two need. `rows` prints records as a table.
"""
