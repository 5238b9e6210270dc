"""What a job measures as it runs: steps, counters and progress. `mapred.report` turns the figures into text.

Start with `steps.py`, which has what is recorded of one step, and `history.py`, which gathers that on rank 0.
"""
