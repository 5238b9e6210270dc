"""The ranks of a job, and what keeps them in step when one fails."""
