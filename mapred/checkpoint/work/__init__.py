"""Saving the work inside a step. Each rank keeps a log of its own, so no save waits for another rank.

Start with `saver.py`, which opens a `StepLog` (`step_log.py`) for the work of each step. `call_log.py` and
`split_log.py` keep work as it ends, in memory, and replay what was saved. `pace.py` decides when the kept work is
saved, and `log_file.py` writes it. `resuming.py` decides whether the logs of earlier runs hold.
"""
