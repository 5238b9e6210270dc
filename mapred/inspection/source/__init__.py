"""What the user's source shows of how a variable or a line is used.

Start with `roles.py`, which tells data from caches, timers and tallies. `cache_uses.py` recognises caches, and
`idle_code.py` code that cannot change a result. All of them work on the syntax trees of `syntax.py`.
"""
