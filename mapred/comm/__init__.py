"""The ranks of a job, and what keeps them in step when one fails.

Start with `communicator.py`, which has the collectives, and then `agreement.py`, which has the failure protocol under
them. `mpi.py` starts MPI and waits on it, and `ring.py` ends the job when a rank dies.
"""
