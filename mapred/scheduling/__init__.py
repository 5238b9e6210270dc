"""Who computes a result, and when. Which rank owns it follows from the plan, and never depends on this package.

Start with `work.py`, which is what a caller hands in, and `scheduler.py`, which gives the results back in order.
A rank's tasks (`task.py`) wait in `backlog.py` and run in `executor.py`; `costs.py` and `ranking.py` order them.
Work stealing starts in `stealing.py`: `victim.py` gives, `thief.py` asks, and `protocol.py` has their messages.
"""
