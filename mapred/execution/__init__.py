"""What all operators share: the job, lazy pipelines and the shuffle.

Start with `job.py`, which holds a job's state, and `pipeline.py`, which is a lazy dataset. `scan.py` runs one pass over
a pipeline through the stages in `chain.py`, and `shuffle.py` takes the pairs of a step from there to their ranks.
"""
