"""The ranks of a job, and what keeps them in step when one fails."""

from mapred.comm.team import Team

__all__ = ["Team"]
